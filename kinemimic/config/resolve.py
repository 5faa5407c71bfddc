"""From words to a `Config`. Every rule between the command line and the arg file is here."""

import filecmp
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from env.settings import FALL_KEYS, TaskSettings
from env.spec import InputError, Settings, log
from kinemimic.config import deepmimic_keys, keys, resources
from kinemimic.config.settings import BUDGET_KEYS, CutSettings, DeepMimicSettings
from kinemimic.config.values import Config
from kinemimic.config.words import Given, convert, read_arg_file, single, suggest
from kinemimic.migrations import RETIRED_KEYS
from learning.settings import AgentSettings

Groups = Collection[type[Settings]]
_IDLE_KEYS = *deepmimic_keys.IDLE_KEYS, *RETIRED_KEYS


def resolve(
    typed: Mapping[str, Given],
    groups: Groups,
    every_group: Callable[[], Groups],
    operands: Sequence[str] = (),
    on_unread: Callable[[list[str]], None] | None = None,
) -> Config:
    """The keys of `groups`, from those `typed` and the arg file that they name.

    Any key of `every_group` is accepted. Typed ones that are not read go to `on_unread`; without
    that, they are refused.
    """
    started = time.monotonic()
    arg_file, in_file = _read_arg_file(typed)
    given = deepmimic_keys.screen({**in_file, **typed})
    given.pop("arg_file", None)
    fields = keys.fields_of(groups)
    idle = [key for key in given if key in _IDLE_KEYS]
    unread = [key for key in given if key not in fields and key not in idle]
    for key in unread:
        known: Collection[str] = (
            _known(key, every_group) if on_unread or given[key].file else fields
        )
        if key not in known:
            raise InputError(f"{given[key].place(key)} is not a setting; {suggest(key, known)}")
    if on_unread and (typed_in_vain := [key for key in unread if key in typed]):
        on_unread(typed_in_vain)
    if idle := sorted(idle + [key for key in unread if key not in typed]):
        log.info("These have no effect here: --%s", ", --".join(idle))

    values = {key: parse(key, given[key], fields[key]) for key in given if key in fields}
    config = Config(
        values, arg_file, frozenset(values.keys() - typed.keys()), tuple(operands), started
    )
    if "terrain_file" in config:
        deepmimic_keys.check_terrain(config.find("terrain_file"))
    if config.build(DeepMimicSettings).fast:
        config = config.deferring(deepmimic_keys.SLOW_KEYS)
    if any(key in typed for key in BUDGET_KEYS):  # it replaces the file's, whichever its unit
        config = config.deferring(BUDGET_KEYS)
    is_retyped = "motion_file" in config and "motion_file" in typed.keys() & in_file.keys()
    if is_retyped and not _is_same_clip(config, in_file["motion_file"]):
        its_clips = (*FALL_KEYS, *CutSettings.model_fields)
        config = replace(config.deferring(its_clips), replaces_clip=True)
    return replace(config, values=MappingProxyType(config.values))


def peek(typed: Mapping[str, Given], group: type[Settings], key: str) -> Any:
    """One key's value, for what must be decided before the rest can be resolved."""
    given, field = {**_read_arg_file(typed)[1], **typed}.get(key), group.model_fields[key]
    return parse(key, given, field) if given else field.default


def parse(key: str, given: Given, field: FieldInfo, place: str = "") -> Any:
    """A key's words as a value of its type, wherever they stood."""
    place = place or given.place(key)
    kind = Annotated[field.annotation, *field.metadata, None]  # type: ignore[name-defined]
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
        value = adapter.validate_python(convert(given.words, field.annotation, place))
    except ValidationError as error:
        raise InputError(f"{place} {' '.join(given.words)}: {error.errors()[0]['msg']}") from None
    if key in ("scene", "algorithm"):  # in any case, unless a registered name has capitals
        group = TaskSettings if key == "scene" else AgentSettings
        return value if value.islower() or value in keys.choices(group) else value.lower()
    return value.lower() if key == "preset" and value else value


def _read_arg_file(typed: Mapping[str, Given]) -> tuple[Path | None, dict[str, Given]]:
    name = single(typed["arg_file"].words, "--arg_file") if "arg_file" in typed else "none"
    if name.lower() == "none":
        return None, {}
    path = Config({"arg_file": name}).find("arg_file")
    return path, read_arg_file(path)


def _known(key: str, every_group: Callable[[], Groups]) -> Collection[str]:
    """Tasks' and algorithms' own keys are slow to import, so they are asked for last."""
    shared = {each for group in every_group() for each in group.model_fields}
    return shared if key in shared else {*keys.fields_of(every_group()), *_IDLE_KEYS}


def _is_same_clip(config: Config, in_file: Given) -> bool:
    try:
        typed = config.find("motion_file")
        own = resources.find(single(in_file.words, "--motion_file"), in_file.file)
    except InputError:
        return False
    return typed.samefile(own) or filecmp.cmp(typed, own, shallow=False)
