"""The scene in which a skill that holds is pushed about, until it is sturdy.

Recovering means steps that the clip does not have, so straying must cost little and end nothing.
"""

from dataclasses import replace

from env.environment import CharacterEnv
from env.scene import Scene
from env.tasks import TASKS
from env.tasks.imitate import Imitate
from env.tasks.training_aids import AidSettings

_STRAY_FACTOR, _BALANCE_WEIGHT, _HARD_START_SHARE = 1.5, 0.3, 0.1
_TIME_LIMITS = {"time_lim_min": 4.0, "time_lim_max": 8.0}  # s, at least


def samples(scene: Scene, usual: float) -> int:
    """That it takes without a budget, given those at a sturdiness of 1; 0 if there is none."""
    task = scene.task
    if not (isinstance(task, AidSettings) and issubclass(TASKS[task.name], Imitate)):
        return 0
    return round(task.sturdiness * usual)


def make_env(scene: Scene, num_envs: int) -> CharacterEnv:
    task, episode = dict(scene.task), scene.episode
    aids = {
        key: task[key] and _STRAY_FACTOR * task[key] for key in ("stray_angle", "stray_distance")
    }
    aids |= {"stray_speed": None, "helping_share": 0.0}
    aids["balance_weight"] = min(task["balance_weight"], _BALANCE_WEIGHT)
    aids["hard_start_share"] = min(task["hard_start_share"], _HARD_START_SHARE)
    limits = {key: max(getattr(episode, key), least) for key, least in _TIME_LIMITS.items()}
    scene = replace(scene, episode=episode.model_copy(update=limits)).with_task(**aids)
    env = CharacterEnv(scene, num_envs)
    assert isinstance(env.task, Imitate)
    env.task.harden()
    return env
