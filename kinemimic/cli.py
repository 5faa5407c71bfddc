"""The `kinemimic` command: picks a command, and turns its outcome into output and a status."""

from __future__ import annotations

import importlib
import json
import logging
import math
import os
import sys
import textwrap
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from env.spec import InputError, RunError, Settings
from kinemimic.commands import COMMANDS, Outcome
from kinemimic.config import deepmimic_keys
from kinemimic.config.settings import LaunchSettings
from kinemimic.config.words import Arguments, suggest
from kinemimic.training import launch
from learning import signals

log = logging.getLogger("kinemimic")


class CommonSettings(Settings):
    """Every command"""

    arg_file: str | None = None
    """A file of --key value pairs. The command line wins over it."""
    train_agents: bool = True
    """With no command: train if true, play if false."""
    quiet: bool = False
    """Leave out notices and progress; warnings still show."""


@signals.noted(signals.SAVING)  # from the start, or a request to save would end the run
def main(words: Sequence[str] | None = None) -> int:
    """Run a command line and return its status: 0, 1 for a failed run, 2 for bad input."""
    words = list(sys.argv[1:] if words is None else words)
    launch.use_one_maths_thread()
    _send_notices_to_stderr()
    name = words[0] if words and not words[0].startswith("-") else None
    try:
        with launch.agreeing_on_input():
            if name is not None and name not in COMMANDS:
                raise InputError(f"{name} is not a command; {suggest(name, COMMANDS)}")
            if not words or "--help" in words or "-h" in words:
                return _finish(Outcome(_help(name)), as_json=False)
            arguments = Arguments.from_command_line(words[1:] if name else words)
            as_json = _pop_json(arguments)
            name = _check(name, arguments)
            if name == "train":
                launch.start_ranks(arguments.build(LaunchSettings).num_workers, words)
        deepmimic_keys.announce_idle(arguments, keys_read_by(name))
        if name == "train" or launch.is_first_rank():
            return _finish(_command(name).run(arguments), as_json)
        return 0
    except (InputError, RunError) as error:
        return launch.fail(error)
    except KeyboardInterrupt:
        return launch.fail(RunError("interrupted"))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except MemoryError as error:
        return launch.fail(RunError(f"out of memory: {str(error) or 'ask for less'}"))
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            return launch.fail(InputError(f"{error.filename}: {error.strerror}"))
        launch.end_other_ranks()
        raise


def known_keys() -> set[str]:
    groups = [group for name in COMMANDS for group in _command(name).SETTINGS]
    keys = {key for group in (CommonSettings, *groups) for key in group.model_fields}
    return keys | set(deepmimic_keys.IDLE_KEYS)


def keys_read_by(name: str) -> set[str]:
    keys = {key for each in (CommonSettings, *_command(name).SETTINGS) for key in each.model_fields}
    return keys if name == "train" else keys - {"agent_files"}  # a policy brings its own layouts


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"kinemimic.commands.{COMMANDS[name]}")


def _pop_json(arguments: Arguments) -> bool:
    given = arguments.given.pop("json", None)
    if given is None:
        return False
    if [word.lower() for word in given.words] in (["true"], ["false"]):
        return given.words[0].lower() == "true"
    arguments.operands.extend(given.words)  # `logs --json output`
    return True


def _check(name: str | None, arguments: Arguments) -> str:
    """Refuse keys and words that mean nothing, and return the command to run."""
    deepmimic_keys.screen(arguments)
    arguments.reject_unknown(known_keys())
    common = arguments.build(CommonSettings)
    if common.quiet:
        log.setLevel(max(log.level, logging.WARNING))
    if name is None:
        scene = arguments.given.get("scene")
        is_clip_only = scene is not None and [*map(str.lower, scene.words)] == ["kin_char"]
        name = "train" if common.train_agents and not is_clip_only else "play"
    command = _command(name)
    if arguments.operands and not hasattr(command, "OPERANDS"):
        raise InputError(f"{name} takes only --key value pairs, not {arguments.operands[0]!r}")
    read = keys_read_by(name) | set(deepmimic_keys.IDLE_KEYS)
    unread = [key for key in arguments.given if key not in read and arguments.on_command_line(key)]
    if unread:
        log.warning("%s has no use for --%s", name, ", --".join(unread))
    return name


def _finish(outcome: Outcome, as_json: bool) -> int:
    if launch.is_first_rank():
        if as_json:
            print(json.dumps(_without_nan(outcome.data)), flush=True)
        elif outcome.text:
            print(outcome.text, flush=True)
    return outcome.status


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity; they become null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _send_notices_to_stderr() -> None:
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO if launch.is_first_rank() else logging.ERROR)
    log.propagate = False


def _help(name: str | None) -> str:
    names = [name] if name else list(COMMANDS)
    operands = getattr(_command(name), "OPERANDS", "") if name else ""
    usage = f"kinemimic {name or '[COMMAND]'} {operands} [--arg_file FILE] [--key value ...]"
    lines = [f"usage: {' '.join(usage.split())} [--json]", ""]
    lines += [f"  {each:8} {(_command(each).__doc__ or '').splitlines()[0]}" for each in names]
    groups = [CommonSettings, *(group for each in names for group in _command(each).SETTINGS)]
    for group in dict.fromkeys(groups):
        lines += ["", (group.__doc__ or "").splitlines()[0].rstrip(".") + ":"]
        for key, field in group.model_fields.items():
            default = "required" if field.is_required() else _as_words(field.default)
            lines.append(f"  --{key} ({default})")
            lines += textwrap.wrap(
                field.description or "", 96, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
    return "\n".join(lines)


def _as_words(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(map(str, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
