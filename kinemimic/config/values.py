"""What the user asked for, as typed values."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from env.spec import InputError, Settings
from kinemimic.config import resources

Group = TypeVar("Group", bound=Settings)


@dataclass(frozen=True)
class Config:
    """The keys that were given and that the command reads. `resolve` has checked each one.

    They are the last of the `layers`.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    arg_file: Path | None = None
    from_file: Collection[str] = ()  # the keys that only it gave
    operands: tuple[str, ...] = ()  # the words before the first key
    started: float = 0.0  # the `time.monotonic()` from which a budget of time runs
    replaces_clip: bool = False  # `motion_file` is another clip than the arg file's

    def __contains__(self, key: object) -> bool:
        return key in self.values

    def build(self, group: type[Group], base: Mapping[str, Any] | None = None) -> Group:
        """The group's defaults, overridden by `base`, overridden by the keys given."""
        values = {**(base or {}), **self.values}
        try:
            return group(**{key: values[key] for key in group.model_fields if key in values})
        except ValidationError as error:
            fault = error.errors()[0]
            place = f"--{fault['loc'][0]}: " if fault["loc"] else ""
            raise InputError(place + fault["msg"].removeprefix("Value error, ")) from None

    def find(self, key: str, default: str | None = None) -> Path:
        """The existing file that `key` names, or that `default` does."""
        name = self.values.get(key, default)
        if name is None:
            raise InputError(f"--{key} is required")
        named_in = self.arg_file if key in self.from_file else None
        try:
            return resources.find(name, named_in)
        except InputError as error:
            raise InputError(f"{f'{named_in}: ' if named_in else ''}--{key} {error}") from None

    def deferring(self, keys: Collection[str]) -> Config:
        """Without the arg file's values of `keys`, where a stored policy or run knows better."""
        kept = {k: v for k, v in self.values.items() if not (k in keys and k in self.from_file)}
        return replace(self, values=kept)
