"""The scene in which a skill that is found, but still falls from some starts, practises those.

A clip's state can be one that no body could go on from as the clip does, such as a flight that is
slower than gravity. Recovering means leaving the clip for a while, which the usual endings forbid.
With most episodes short and begun there, the assistive force acts, and then fades as it is learned.
"""

from dataclasses import replace

from env.scene import Scene
from env.tasks import TASKS
from env.tasks.imitate import Imitate
from env.tasks.training_aids import AidSettings

_HARD_START_SHARE = 0.8
_STRAY_FACTOR = 3.0
_TIME_LIMITS = {"time_lim_min": 1.5, "time_lim_max": 3.0}  # s, at most


def suits(scene: Scene) -> bool:
    """Not where the user has turned off the aids that it rests on."""
    task = scene.task
    return (
        isinstance(task, AidSettings)
        and issubclass(TASKS[task.name], Imitate)
        and min(task.hard_start_share, task.helping_share) > 0
        and not task.library
    )


def of(scene: Scene) -> Scene:
    task, episode = dict(scene.task), scene.episode
    strays = "stray_angle", "stray_distance", "stray_speed"
    aids = {key: task[key] and _STRAY_FACTOR * task[key] for key in strays}
    aids["hard_start_share"] = max(task["hard_start_share"], _HARD_START_SHARE)
    limits = {key: min(getattr(episode, key), most) for key, most in _TIME_LIMITS.items()}
    return replace(scene, episode=episode.model_copy(update=limits)).with_task(**aids)
