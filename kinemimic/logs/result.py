"""What a log cannot say of a run that has ended: why it did, and which policy it saved."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from env.formats.files import MAX_SETTINGS_BYTES, read_text, write_file
from env.spec import InputError, log
from kinemimic.logs import LOG_NAME, RESULT_NAME

ENDINGS = {  # any other is a signal's name
    "budget": "since it spent the budget",
    "target": "since it reached the target",
    "converged": "since the skill is learned and its return has levelled off",
    "stalled": "since the return has levelled off short of its goal",
}


class SavedPolicy(BaseModel):
    samples: int
    normalized_return: float | None = None  # None if the run was stopped before its test
    is_hardened: bool = False


class Result(BaseModel):
    version: Literal[1] = 1
    ending: Literal["budget", "target", "converged", "stalled", "SIGTERM", "SIGINT"]
    policy: SavedPolicy | None


def write_result(folder: Path, result: Result) -> None:
    write_file(folder / RESULT_NAME, f"{result.model_dump_json()}\n".encode())


def read_result(log_path: Path) -> Result | None:
    """That of the run whose log this is, if it has one."""
    path = log_path.with_name(RESULT_NAME)
    if log_path.name != LOG_NAME or not path.is_file():
        return None
    try:
        return Result.model_validate_json(read_text(path, MAX_SETTINGS_BYTES))
    except (InputError, ValidationError):
        log.warning("%s is damaged, or from a later Kinemimic, and is left out", path)
        return None
