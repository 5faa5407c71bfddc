"""How soon a steered character is on its way again after a fall."""

from contextlib import closing

import numpy as np

from env.environment import CharacterEnv
from env.mdp.pushes import PUSH_SECONDS
from env.scene import Scene
from env.spec import Array, Step
from env.tasks.amp.getting_up import HeadingGetUp
from env.tasks.amp.steering import directions
from kinemimic.policy.policy import Policy
from learning.rollout import Rollout

RECOVERY_SECONDS = 6.0
_PUSH_SPEEDS = 2.0, 4.0  # m/s that a push adds, every `_GAP` until the character falls
_GAP, _MOST_PUSHES = 1.5, 6
# It is on its way after this long upright, at half the wanted pace and this near to the heading.
_WINDOW, _COURSE = 0.5, np.radians(30)


def recovery_times(policy: Policy, scene: Scene, count: int, seed: int) -> Array:
    """Seconds from each fall, and infinite past `RECOVERY_SECONDS`. Pushes come from any side.

    The wanted heading and pace stay as they began. A character that no push fells is left out.
    """
    rate, mass = scene.physics.control_rate, scene.character.links["mass"].sum()
    gap, window, limit = (max(round(s * rate), 1) for s in (_GAP, _WINDOW, RECOVERY_SECONDS))
    fell_at, back_at = np.full((2, count), np.inf)
    upright_steps, centres = np.zeros(count), list[Array]()

    def push(rollout: Rollout) -> None:
        if rollout.steps % gap == 0 and 0 < rollout.steps <= _MOST_PUSHES * gap:
            sizes = env.rng.uniform(*_PUSH_SPEEDS, count) * np.isinf(fell_at) * mass / PUSH_SECONDS
            forces = sizes[:, None] * directions(env.rng.uniform(-np.pi, np.pi, count))
            env.push(np.arange(count), 0, forces, PUSH_SECONDS)

    def time(rollout: Rollout, _: Step) -> None:
        assert isinstance(task, HeadingGetUp)
        step, heads = rollout.steps - 1, env.above_terrain.body_positions[:, task.head, 1]
        fell_at[task.is_getting_up & np.isinf(fell_at)] = step
        upright_steps[:] = (upright_steps + 1) * (heads > 0.85 * task.settings.getup_height_head)
        centres.append(env.state.com[:, :3] * (1, 0, 1))
        travel = (centres[-1] - centres[max(step - window, 0)]) * rate / window
        along = np.vecdot(travel, directions(task.headings))
        least = np.maximum(task.speeds / 2, np.cos(_COURSE) * np.linalg.norm(travel, axis=1))
        is_back = (along > least) & (upright_steps >= window) & (step - fell_at > window)
        back_at[is_back & np.isinf(back_at)] = step
        is_in_time = rollout.steps < (_MOST_PUSHES + 1) * gap + limit
        rollout.playing &= np.isinf(back_at) & (step - fell_at < limit) & is_in_time

    with closing(CharacterEnv(scene, count, "test", seed)) as env:
        task, observations = env.task, env.reset()
        assert isinstance(task, HeadingGetUp)
        while (lying := np.flatnonzero(task.is_getting_up)).size:
            observations[lying] = env.reset(lying)
        task.is_commanded = True
        Rollout(env, policy.inference, observations, [push], [time]).run(endings=())
    steps = back_at[np.isfinite(fell_at)] - fell_at[np.isfinite(fell_at)]
    return np.where(steps <= limit, steps / rate, np.inf)
