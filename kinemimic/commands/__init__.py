"""The commands. Each is a module with:

- a docstring, whose first line is its summary in `--help`;
- `SETTINGS`, the groups of keys that it reads;
- `OPERANDS`, if it takes words before its first key: their name in the usage line;
- `run(arguments) -> Outcome`.

Every command module is imported to learn the keys, so each imports torch, MPI, Numba and the
simulators only inside its functions.
"""

from dataclasses import dataclass, field
from typing import Any

# Command name: module name.
COMMANDS: dict[str, str] = {
    "train": "train",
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
