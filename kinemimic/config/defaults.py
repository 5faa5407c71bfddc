"""The defaults that runs really get, as one would type them: for `--help` and the reference."""

from functools import cache
from typing import Any

from pydantic.fields import FieldInfo

from kinemimic.config import presets
from kinemimic.config.words import to_words
from learning.settings import DynamicsSettings

_USUAL = "skill", "first_order"  # the preset and the algorithm of one short clip
_AGENT_KEYS = {*DynamicsSettings.model_fields, "smoothness"}


def usual(key: str, field: FieldInfo) -> str:
    return _under(key, field, *_USUAL)


def others(key: str, field: FieldInfo) -> list[str]:
    """Each as `where: value`."""
    places: dict[str, list[str]] = {}
    if (of_ppo := _under(key, field, _USUAL[0], "ppo")) != usual(key, field) and key != "algorithm":
        places[of_ppo] = ["other algorithms"]
    for name in presets.files():
        own = _preset(name).get("algorithm")
        first, second = (_under(key, field, name, own or each) for each in presets.SECTIONS)
        if first != (of_ppo if own and key != "algorithm" else usual(key, field)):
            places.setdefault(first, []).append(name)
        if second not in (first, of_ppo):
            places.setdefault(second, []).append(f"{name} with ppo")
    return [f"{', '.join(names)}: {value}" for value, names in places.items()]


def _under(key: str, field: FieldInfo, preset: str, algorithm: str) -> str:
    values = {"algorithm": algorithm} | presets.with_section(_preset(preset), algorithm)
    if key == "search_samples" and algorithm in presets.SECTIONS:
        values.setdefault(key, presets.SECTIONS[algorithm][0])
    if key not in values and key in _AGENT_KEYS:
        from learning.algorithms import ALGORITHMS  # which imports torch

        values = ALGORITHMS[algorithm].Settings.defaults | values
    return "required" if field.is_required() else " ".join(to_words(values.get(key, field.default)))


@cache
def _preset(name: str) -> dict[str, Any]:
    return presets.read(name)
