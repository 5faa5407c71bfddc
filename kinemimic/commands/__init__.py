"""The commands. Each is a module with:

- a docstring, whose first line is its summary in `--help`, and whose others are examples;
- `SETTINGS`, the groups of keys that it reads, and `COMMON`, the keys that most people need;
- `OPERANDS`, if it takes words before its first key: their name in the usage line;
- `run(config) -> Outcome`.

Every command module is imported to learn the keys, so each imports torch, MPI, Numba and the
simulators only inside its functions.
"""

import importlib
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from env.spec import Settings
from kinemimic.config.settings import CommonSettings

# Command name: module name.
COMMANDS: dict[str, str] = {
    "train": "train",
    "perform": "perform",
    "eval": "evaluate",
    "bench": "bench",
    "play": "play",
    "logs": "logs",
    "export": "export",
    "inspect": "inspect",
    "import": "import_take",
}


@dataclass(frozen=True)
class Outcome:
    """What a command has to say. Notices and progress go through `logging`, to standard error."""

    text: str = ""  # standard output
    data: dict[str, Any] = field(default_factory=dict)  # standard output under --json
    status: int = 0  # 1 for a failed run or check


def command(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{COMMANDS[name]}")


def every_group() -> list[type[Settings]]:
    groups = [group for name in COMMANDS for group in command(name).SETTINGS]
    return list(dict.fromkeys([CommonSettings, *groups]))
