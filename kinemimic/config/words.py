"""Arg files and the command line, read into `Settings` groups."""

from __future__ import annotations

import copy
import difflib
import re
import types
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from env.formats.files import read_text
from env.spec import InputError, Settings
from kinemimic.config import resources

Group = TypeVar("Group", bound=Settings)
MAX_SETTINGS_BYTES = 2**20
_ALIASES = {"character_file": "character_files", "state_file": "state_files"}
# Not shlex, which would take the backslashes out of a Windows path. Only the groups are words.
_WORD = re.compile(
    r"""(--\w+)= | "([^"]+)" | '([^']+)'(?!\S) | \#.* | \\(?!\S) | (\S+)""", re.VERBOSE
)


@dataclass(frozen=True)
class Given:
    """The words given for one key, and where."""

    words: tuple[str, ...]
    file: Path | None = None  # None: the command line
    line: int = 0

    def place(self, key: str) -> str:
        return f"{self.file}, line {self.line}: --{key}" if self.file else f"--{key}"


class Arguments:
    """Every key that the user gave. The command line wins over the arg file."""

    def __init__(self, given: Mapping[str, Given], operands: Sequence[str] = ()) -> None:
        self.given = dict(given)
        self.operands = list(operands)  # words before the first key
        self.in_file: dict[str, Given] = {}  # the arg file's, those overridden included
        if "arg_file" in self.given and self._single("arg_file").lower() == "none":
            del self.given["arg_file"]
        if "arg_file" in self.given:
            self.in_file = read_arg_file(self.find("arg_file"))
            self.given = self.in_file | self.given

    @classmethod
    def from_command_line(cls, words: Sequence[str]) -> Arguments:
        split = [
            part for word in words for part in (word.split("=", 1) if _is_key(word) else [word])
        ]
        operands, given = _group((word, 0) for word in split)
        return cls(given, operands)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Arguments:
        """For Python callers: `None` leaves a key unset, and a sequence gives several values."""
        return cls({
            _ALIASES.get(key, key): Given(
                tuple(map(str, value if isinstance(value, list | tuple) else [value]))
            )
            for key, value in keywords.items()
            if value is not None
        })  # fmt: skip

    def __contains__(self, key: str) -> bool:
        return key in self.given

    def on_command_line(self, key: str) -> bool:
        return key in self.given and self.given[key].file is None

    def without(self, keys: Collection[str]) -> Arguments:
        """A copy that lacks `keys`, even if the arg file has them."""
        kept = copy.copy(self)
        kept.given = {key: given for key, given in self.given.items() if key not in keys}
        return kept

    def without_from_file(self, keys: Collection[str]) -> Arguments:
        """A copy that lacks those of `keys` that only the arg file gives."""
        return self.without([key for key in keys if not self.on_command_line(key)])

    def with_path(self, key: str, path: Path) -> Arguments:
        changed = self.without([key])
        changed.given[key] = Given((str(path),))
        return changed

    def reject_unknown(self, known: Collection[str]) -> None:
        for key, given in self.given.items():
            if key not in known:
                raise InputError(f"{given.place(key)} is not a setting; {suggest(key, known)}")

    def find(self, key: str, default: str | None = None) -> Path:
        """The existing file that `key` names, or that `default` does."""
        given = self.given.get(key)
        if given is None:
            if default is None:
                raise InputError(f"--{key} is required")
            return resources.find(default)
        name = self._single(key)
        try:
            return resources.find(name, given.file)
        except InputError as error:
            raise InputError(f"{given.place(key)} {error}") from None

    def build(self, group: type[Group], base: Mapping[str, Any] | None = None) -> Group:
        """The group's defaults, overridden by `base`, overridden by the keys given."""
        values = {key: value for key, value in (base or {}).items() if key in group.model_fields}
        for key, field in group.model_fields.items():
            if key in self.given:
                given = self.given[key]
                values[key] = convert(given.words, field.annotation, given.place(key))
        try:
            return group.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            message = fault["msg"].removeprefix("Value error, ")
            if not fault["loc"]:
                raise InputError(message) from None
            key = str(fault["loc"][0])
            if key not in self.given:
                raise InputError(f"--{key}: {message}") from None
            given = self.given[key]
            raise InputError(f"{given.place(key)} {' '.join(given.words)}: {message}") from None

    def _single(self, key: str) -> str:
        return _single(self.given[key].words, self.given[key].place(key))


def convert(words: Sequence[str], annotation: Any, place: str) -> Any:
    """A key's words in the form that pydantic can convert to `annotation`."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    kinds = typing.get_args(annotation) if is_union else (annotation,)
    if any(typing.get_origin(kind) is tuple for kind in kinds):
        items = " ".join(words).replace(",", " ").split()
        if [*map(str.lower, items)] == ["none"]:
            return None if type(None) in kinds else ()
        return items
    if bool in kinds and not words:
        return True
    word = _single(words, place)
    if any(word.lower() in typing.get_args(kind) for kind in kinds):  # one of a Literal's
        return word.lower()
    if type(None) in kinds and word.lower() in ("none", "inf"):
        return None
    if int in kinds and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d{1,2}", word):
        return float(word)  # 3.2e7 is a whole number
    return word


def _single(words: Sequence[str], place: str) -> str:
    if len(words) != 1:
        raise InputError(f"{place} takes one value, but has {len(words)}")
    return words[0]


def suggest(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower().replace("-", "_"), known, n=1)
    return f"did you mean {close[0]}?" if close else "--help lists them"


def read_arg_file(path: Path) -> dict[str, Given]:
    """`--key value ...` across lines. `#` starts a comment; the first of a repeated key wins."""
    lines = read_text(path, MAX_SETTINGS_BYTES).splitlines()
    words = [
        (match[match.lastindex], number)
        for number, line in enumerate(lines, start=1)
        for match in _WORD.finditer(line)
        if match.lastindex
    ]
    stray, given = _group(words, path)
    if stray:
        raise InputError(f"{path}: not an arg file: it starts with {stray[0]!r:.40}, not a --key")
    given.pop("arg_file", None)  # as in DeepMimic, one arg file does not include another
    return given


def _is_key(word: str) -> bool:
    return word.startswith("--") and len(word) > 2


def _group(
    words: Iterable[tuple[str, int]], file: Path | None = None
) -> tuple[list[str], dict[str, Given]]:
    """Split (word, line) pairs into those before the first key, and each key's own."""
    leading: list[str] = []
    current = leading
    keys: list[tuple[str, int, list[str]]] = []
    for word, line in words:
        if _is_key(word):
            current = []
            keys.append((_ALIASES.get(word[2:], word[2:]), line, current))
        else:
            current.append(word)
    # DeepMimic's files keep the first of a repeated key; shell users expect the last to win.
    ordered = reversed(keys) if file else keys
    return leading, {key: Given(tuple(values), file, line) for key, line, values in ordered}
