"""The scene in which a skill that is found, but still falls from some starts, practises those.

A clip's state can be one that no body could go on from as the clip does, such as a flight that is
slower than gravity. Recovering means leaving the clip for a while, which the usual endings forbid.
With most episodes short and begun there, the helping hand acts, and then fades as it is learned.
"""

from __future__ import annotations

from dataclasses import replace

from env.character_env import TASKS
from env.scene import Scene
from env.tasks.imitate import Imitate

_HARD_START_SHARE = 0.8
_STRAY_FACTOR = 3.0
_TIME_LIMITS = {"time_lim_min": 1.5, "time_lim_max": 3.0}  # s, at most


def suits(scene: Scene) -> bool:
    """Not where the user has turned off the aids that it rests on."""
    task = scene.task
    return (
        issubclass(TASKS[task.scene], Imitate)
        and min(task.hard_start_share, task.helping_share) > 0
    )


def of(scene: Scene) -> Scene:
    task, episode = scene.task, scene.episode
    strays = task.model_dump(include={"stray_angle", "stray_distance", "stray_speed"})
    aids = {key: limit and _STRAY_FACTOR * limit for key, limit in strays.items()}
    aids["hard_start_share"] = max(task.hard_start_share, _HARD_START_SHARE)
    limits = {key: min(getattr(episode, key), most) for key, most in _TIME_LIMITS.items()}
    return replace(
        scene, task=task.model_copy(update=aids), episode=episode.model_copy(update=limits)
    )
