"""Which files a command may replace: those that Kinemimic wrote, and that it does not depend on.

A CSV or a BVH file has no place for a mark, so each file written leaves its SHA-256 in the user's
state folder. A file that has since been edited, moved or copied is the user's.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from env.spec import InputError


@dataclass
class _Command:
    may_overwrite: bool
    inputs: set[Path] = field(default_factory=set)  # resolved
    sources: set[str] = field(default_factory=set)  # digests of what its policy was made from


_command: ContextVar[_Command] = ContextVar("command")


@contextmanager
def guarding(may_overwrite: bool) -> Iterator[None]:
    """Within this, files that are read are noted, and `check` refuses."""
    token = _command.set(_Command(may_overwrite))
    try:
        yield
    finally:
        _command.reset(token)


def note_input(path: Path) -> None:
    if command := _command.get(None):
        command.inputs.add(path.resolve())


def note_sources(digests: Iterable[str]) -> None:
    if command := _command.get(None):
        command.sources.update(digests)


def inputs() -> dict[str, str]:
    """By its digest, the path of each file that the command has read."""
    paths = _command.get(_Command(True)).inputs
    return {sha256(path): str(path) for path in sorted(paths) if path.is_file()}


def check(*paths: Path) -> None:
    """`write_file` calls this. A command calls it too, before long work or a first file."""
    command = _command.get(_Command(True))
    for path in () if command.may_overwrite else filter(os.path.isfile, paths):
        digest, record = sha256(path), _record_of(path)
        if path.resolve() in command.inputs:
            reason = "this command reads it"
        elif digest in command.sources:
            reason = "the policy was made from it"
        elif not (os.path.isfile(record) and record.read_bytes() == digest.encode()):
            reason = "Kinemimic did not write it, or it has changed since"
        else:
            continue
        raise InputError(
            f"{path} would be overwritten, and {reason}; choose another name, or add "
            "--overwrite true to the command line"
        )


def record(path: Path, content: bytes) -> None:
    with suppress(OSError):  # the file then counts as the user's, which loses nothing
        _record_of(path).parent.mkdir(parents=True, exist_ok=True)
        _record_of(path).write_text(hashlib.sha256(content).hexdigest())


def _record_of(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return platformdirs.user_state_path("kinemimic") / "written" / name


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
