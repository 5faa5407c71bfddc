"""How soon a steered character is on its way again after a fall."""

from contextlib import closing

import numpy as np

from env.environment import CharacterEnv
from env.mdp.shoves import PUSH_SECONDS
from env.scene import Scene
from env.spec import Array
from env.tasks.amp.getting_up import HeadingGetUp
from env.tasks.amp.steering import directions
from kinemimic.policy.policy import Policy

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
    with closing(CharacterEnv(scene, count, "test", seed)) as env:
        task, rng = env.task, env.rng
        assert isinstance(task, HeadingGetUp)
        observations, hidden = env.reset(), policy.new_hidden(count)
        while (lying := np.flatnonzero(task.is_getting_up)).size:
            observations[lying] = env.reset(lying)
        task.is_commanded, forces = True, np.zeros((count, 3))
        upright_steps, centres = np.zeros(count), []
        for step in range((_MOST_PUSHES + 1) * gap + limit):
            if step % gap == 0 and 0 < step <= _MOST_PUSHES * gap:
                sizes = rng.uniform(*_PUSH_SPEEDS, count) * np.isinf(fell_at) * mass / PUSH_SECONDS
                forces = sizes[:, None] * directions(rng.uniform(-np.pi, np.pi, count))
            share = min(max(PUSH_SECONDS * rate - step % gap, 0.0), 1.0)
            env.engine.apply_root_wrenches(np.pad(share * forces, ((0, 0), (0, 3))))
            observations = env.step(policy.act(observations, hidden)).observations
            fell_at[task.is_getting_up & np.isinf(fell_at)] = step
            heads = env.levelled.body_positions[:, task.head, 1]
            upright_steps = (upright_steps + 1) * (heads > 0.85 * task.settings.getup_height_head)
            centres.append(env.state.com[:, :3] * (1, 0, 1))
            travel = (centres[-1] - centres[max(step - window, 0)]) * rate / window
            along = np.vecdot(travel, directions(task.headings))
            least = np.maximum(task.speeds / 2, np.cos(_COURSE) * np.linalg.norm(travel, axis=1))
            is_back = (along > least) & (upright_steps >= window) & (step - fell_at > window)
            back_at[is_back & np.isinf(back_at)] = step
            if (np.isfinite(back_at) | (step - fell_at >= limit)).all():
                break
    steps = back_at[np.isfinite(fell_at)] - fell_at[np.isfinite(fell_at)]
    return np.where(steps <= limit, steps / rate, np.inf)
