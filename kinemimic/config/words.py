"""The words of a command line, an arg file or Python's keywords, grouped by key."""

import difflib
import re
import types
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from env.formats.files import MAX_SETTINGS_BYTES, read_text
from env.spec import InputError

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


def from_command_line(words: Sequence[str]) -> tuple[list[str], dict[str, Given]]:
    """The words before the first key, and each key's own."""
    split = [part for word in words for part in (word.split("=", 1) if _is_key(word) else [word])]
    return _group((word, 0) for word in split)


def from_keywords(keywords: Mapping[str, Any]) -> dict[str, Given]:
    """`None` leaves a key unset."""
    return {
        _ALIASES.get(key, key): Given(to_words(value))
        for key, value in keywords.items()
        if value is not None
    }


def to_words(value: Any) -> tuple[str, ...]:
    """As one would type it."""
    if isinstance(value, list | tuple):
        return tuple(map(str, value)) or ("none",)
    return (str(value).lower() if value is None or isinstance(value, bool) else str(value),)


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
    word = single(words, place)
    if any(word.lower() in typing.get_args(kind) for kind in kinds):  # one of a Literal's
        return word.lower()
    if type(None) in kinds and word.lower() in ("none", "inf"):
        return None
    if int in kinds and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d{1,2}", word):
        return float(word)  # 3.2e7 is a whole number
    return word


def single(words: Sequence[str], place: str) -> str:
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
