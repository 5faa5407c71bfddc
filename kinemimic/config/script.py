"""The keys that direct a performance, and what they mean for one policy's scene."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from env.spec import InputError, Settings, log
from kinemimic.config.values import Config

if TYPE_CHECKING:
    from env.character.model import Character
    from env.scene import Scene
    from env.tasks.sequencer import ScriptStep
    from kinemimic.evaluation.pushes import TimedPush
    from kinemimic.evaluation.script import Script

_MOST = {"push": (10_000, "NEWTONS"), "throw_box": (50, "SPEED")}
_MAX_SECONDS = 3600


class SequenceSettings(Settings):
    """Skills in sequence"""

    sequence: tuple[str, ...] = ()
    """NAME[:SECONDS] ...: clips of the policy's dataset, to perform in turn. A name is a file's
    stem, or its unique ending. Without seconds, a gait lasts 3 and any other is performed once."""


class CueSettings(Settings):
    """Pushes"""

    push: tuple[str, ...] = ()
    """SECONDS:NEWTONS[:SIDE[:BODY]] ...: a push of 0.2 s at each time. SIDE is where it comes
    from: back (the default), front, left, right, or degrees to the left of the front. BODY is a
    joint's name; the default is the root."""
    throw_box: tuple[str, ...] = ()
    """SECONDS:SPEED[:SIDE[:BODY]] ...: likewise a box of 3 kg, thrown from 2.5 m at so many m/s."""


def load_script(config: Config, scene: Scene) -> Script:
    from env.tasks import TASKS, Tracking, make_task
    from kinemimic.evaluation.script import Script

    words, settings = config.build(SequenceSettings).sequence, config.build(CueSettings)
    if words and not issubclass(TASKS[scene.task.name], Tracking):
        raise InputError(f"--sequence needs a policy that tracks clips, not {scene.task.name}")
    acts = [_act(word, [clip.name for clip in scene.clips]) for word in words]
    if len(acts) > 1 and not getattr(scene.task, "change_seconds", None):
        log.warning("This policy has not learned changes; train it further with --change_seconds 2")
    pushes = [_push(key, word, scene.character) for key, given in settings for word in given]
    if "rig" in config and scene.physics.is_uneven:
        raise InputError(
            "--rig keeps feet on a flat floor; give --ground_slope 0 --ground_steps 0, or no rig"
        )
    if settings.throw_box and make_task(scene, 1, "play").prop:
        raise InputError("--throw_box: this scene has a ball, and an engine holds one loose body")
    return Script(acts, pushes)


def refuse_without_a_policy(config: Config) -> None:
    for key in ("sequence", "push", "throw_box", "assist"):
        if config.values.get(key) and key not in config.from_file:
            raise InputError(f"--{key} is for the simulated motion of a policy in --model_files")


def _act(word: str, names: Sequence[str]) -> ScriptStep:
    from env.tasks.sequencer import ScriptStep

    name, seconds = word, None
    if ":" in word and word not in names:
        name, _, number = word.rpartition(":")
        seconds = _number(f"--sequence {word}: SECONDS", number, 1e-3, _MAX_SECONDS)
    return ScriptStep(_find(f"--sequence {word}", name, names, "clip"), seconds)


def _push(key: str, word: str, character: Character) -> TimedPush:
    from kinemimic.evaluation.pushes import TimedPush

    place, parts, (most, unit) = f"--{key} {word}", word.split(":", 3), _MOST[key]
    if len(parts) < 2:
        raise InputError(f"{place}: write SECONDS:{unit}[:SIDE[:BODY]], such as 1.5:8:left:chest")
    time, size, side, body = parts + ["back", character.names[0]][len(parts) - 2 :]
    return TimedPush(
        _number(f"{place}: SECONDS", time, 0, math.inf),
        key == "throw_box",
        _find(place, body, character.names, "joint"),
        _bearing(place, side),
        _number(f"{place}: {unit}", size, 1, most),
    )


def _bearing(place: str, side: str) -> float:
    from kinemimic.evaluation.pushes import BEARINGS

    if any(map(str.isdigit, side)):
        return math.radians(_number(f"{place}: SIDE", side, -360, 360))
    return [*BEARINGS.values()][_find(place, side, [*BEARINGS], "side")]


def _number(place: str, word: str, least: float, most: float) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not (least <= value <= most and math.isfinite(value)):
        span = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
        raise InputError(f"{place} must be a number {span}")
    return value


def _find(place: str, name: str, names: Sequence[str], kind: str) -> int:
    """By the whole name, else by its last words, else by any ending; in any letter case.

    A list's words cannot hold a space or a comma, so `_` stands for those too.
    """
    plain = str.maketrans(" ,", "__")
    wanted, *known = (f"^{each}".lower().translate(plain) for each in (name, *names))
    found: list[int] = []
    for ending in (wanted, f"_{wanted[1:]}", wanted[1:]) if name else ():
        found = found or [index for index, each in enumerate(known) if each.endswith(ending)]
    if len(found) != 1:
        fault = f"{len(found)} {kind}s end so" if found else f"no {kind} has that name"
        raise InputError(f"{place}: {fault}; the {kind}s are: {', '.join(names)}")
    return found[0]
