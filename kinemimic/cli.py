"""The `kinemimic` command: picks a command, and turns its outcome into output and a status."""

import atexit
import gc
import json
import logging
import math
import os
import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

from threadpoolctl import threadpool_limits

from env.formats import ownership
from env.formats.files import refuse_unknown_kind, user_path
from env.settings import TaskSettings
from env.spec import InputError, RunError, log
from kinemimic.commands import COMMANDS, Outcome, command, every_group, help
from kinemimic.config.resolve import peek, resolve
from kinemimic.config.settings import AgentFileSettings, CommonSettings, LaunchSettings
from kinemimic.config.values import Config
from kinemimic.config.words import Given, from_command_line, suggest
from kinemimic.training import launch, terminal
from learning import signals
from learning.settings import AgentSettings


@signals.noted(signals.SAVING)  # from the start, or a request to save would end the run
def main(words: Sequence[str] | None = None) -> int:
    """Run a command line and return its status: 0, 1 for a failed run, 2 for bad input."""
    words = list(sys.argv[1:] if words is None else words)
    launch.use_one_maths_thread()
    gc.set_threshold(100_000)  # imports make many lasting objects, which need no searching
    atexit.register(gc.freeze)  # nor at the end
    _send_notices_to_stderr()
    name = words[0] if words and not words[0].startswith("-") else None
    try:
        with launch.agreeing_on_input():
            if name is not None and name not in COMMANDS:
                raise InputError(f"{name} is not a command; {suggest(name, COMMANDS)}")
            if not words or "--help" in words or "-h" in words:
                return _finish(Outcome(help.text(name, "all" in words)), as_json=False)
            operands, typed = from_command_line(words[1:] if name else words)
            as_json = _pop_json(typed, operands)
            if peek(typed, CommonSettings, "quiet"):
                log.setLevel(max(log.level, logging.WARNING))
            name = name or _implied_command(typed)
            _refuse_unknown_kinds(name, typed, operands)
            if name == "train":  # before the slow imports, which every rank then makes itself
                launch.start_ranks(peek(typed, LaunchSettings, "num_workers"), words)
            config = _resolve(name, typed, operands)
        if name == "train" or launch.is_first_rank():
            is_asked = config.deferring(["overwrite"]).values.get("overwrite", False)
            # NumPy is loaded by now, and its idle threads would spin on the other cores.
            with ownership.guarding(is_asked), threadpool_limits(launch.maths_threads(), "blas"):
                return _finish(command(name).run(config), as_json)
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


def _pop_json(typed: dict[str, Given], operands: list[str]) -> bool:
    given = typed.pop("json", None)
    if given is None:
        return False
    if [word.lower() for word in given.words] in (["true"], ["false"]):
        return given.words[0].lower() == "true"
    operands.extend(given.words)  # `logs --json output`
    return True


def _implied_command(typed: dict[str, Given]) -> str:
    """As DeepMimic's keys choose between its two programs."""
    trains = peek(typed, CommonSettings, "train_agents")
    return "train" if trains and peek(typed, TaskSettings, "scene") != "kin_char" else "play"


def _refuse_unknown_kinds(name: str, typed: dict[str, Given], operands: list[str]) -> None:
    """Before the slow imports."""
    named = [typed[key].words for key in ("motion_file", "model_files") if key in typed]
    for word in chain(operands if name != "logs" else (), *named):
        refuse_unknown_kind(user_path(word))


def _resolve(name: str, typed: dict[str, Given], operands: list[str]) -> Config:
    def warn(unread: list[str]) -> None:
        log.warning("%s has no use for --%s", name, ", --".join(unread))

    if operands and not hasattr(command(name), "OPERANDS"):
        raise InputError(f"{name} takes only --key value pairs, not {operands[0]!r}")
    groups = [CommonSettings, *command(name).SETTINGS]
    if AgentFileSettings in groups and AgentSettings not in groups:
        groups.remove(AgentFileSettings)
    with launch.importing_quickly():
        return resolve(typed, groups, every_group, operands, warn)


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
    log.handlers = [terminal.Handler()]
    log.setLevel(logging.INFO if launch.is_first_rank() else logging.ERROR)
    log.propagate = False
