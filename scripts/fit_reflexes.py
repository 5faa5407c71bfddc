"""Refine the gains of the action layout `reflex_offset` by evolution strategies, and print them.

    python scripts/fit_reflexes.py FOLDER [--generations 500] > gains.py

FOLDER has everyday takes. There is no policy: the reflexes alone play 3 s from random moments on
simd, in pairs whose gains are changed in opposite ways. Stored policies rely on the gains of
env/tasks/reflex_gains.py, so new ones need a layout of a new name.
"""

import argparse
import sys
from contextlib import closing

import numpy as np

from env.character_env import CharacterEnv
from env.scene import Scene
from env.spec import Array, Done
from env.tasks.imitate import Imitate
from env.tasks.reflexes import SIGNALS
from kinemimic.config.layers import merge
from kinemimic.config.values import Config

PAIRS, STEPS = 256, 90
DEVIATION, STEPSIZE, MOMENTUM, DECAY = 0.006, 0.0035, 0.6, 0.001
START_SPEED = 0.1  # m/s off the reference's, a deviation
KEYS = {
    "engine": "simd",
    "late_contacts": True,
    "foot_damping": 0.01,
    "action_layout": "reflex_offset",
}
HEADER = '''\
"""The gains of `env.tasks.reflexes`, from scripts/fit_reflexes.py. Stored policies rely on them.

Each is in milliradians for a signal of its usual size. A row has the hip's, the knee's and the
ankle's: each in swing, in stance, for a contact that the reference has not, and in double support.
"""

# fmt: off
GAINS = {'''


class Pairs(Imitate):
    """The second half of the characters start as the first do."""

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        if len(ids) < self.num_envs:  # only to stand the fallen up, where they cost less
            return super().start(ids, rng, 0.0)
        seconds = self.scene.motions.seconds
        clips = rng.choice(len(seconds), PAIRS, p=np.sqrt(seconds) / np.sqrt(seconds).sum())
        times = rng.random(PAIRS) * (seconds[clips] - 1).clip(0)
        pose, velocity = self._start_at(ids, np.tile(clips, 2), np.tile(times, 2), rng)
        velocity[:, :3:2] += np.tile(rng.normal(0, START_SPEED, (PAIRS, 2)), (2, 1))
        return pose, velocity

    def observe(self, state: object, ids: Array) -> Array:
        return np.empty((len(ids), 0))


def play(env: CharacterEnv) -> Array:
    """(envs,) the mean of the reward and of a like term for the joint error; 0 after a fall."""
    env.reset()
    steps = np.minimum(env.task.steps_to_finish(np.arange(env.num_envs)), STEPS)
    totals, playing = np.zeros(env.num_envs), np.ones(env.num_envs, bool)
    for _ in range(STEPS):
        step = env.step(np.zeros((env.num_envs, env.spec.action_size)))
        closeness = 1 / (1 + (step.metrics["joint_error_cm"] / 10) ** 2)
        totals += playing * np.nan_to_num(step.rewards + closeness) / 2
        playing &= step.done == Done.RUNNING
        if (ended := np.flatnonzero(step.done != Done.RUNNING)).size:
            env.reset(ended)
    return totals / steps


def fit(scene: Scene, generations: int) -> Array:
    with closing(CharacterEnv(scene, 2 * PAIRS, "test", 0)) as env:
        env.task = task = Pairs(scene, 2 * PAIRS, "test")
        reflexes = task._actions.reflexes
        assert reflexes
        gains, mean = reflexes.gains[0], 0.0
        is_used = np.ones_like(gains)
        names = list(SIGNALS)
        is_used[names.index("tilt, roll") : names.index("thrust"), 1] = 0  # a knee only pitches
        for generation in range(generations):
            changes = env.rng.normal(size=(PAIRS, *gains.shape)) * is_used
            reflexes.gains = gains + DEVIATION * np.concatenate([changes, -changes])
            scores = play(env)
            leads = scores[:PAIRS] - scores[PAIRS:]
            leads = np.tanh(leads / leads.std())  # a fall says little more than a stumble
            slope = np.tensordot(leads, changes, 1) / np.linalg.norm(leads)
            mean = MOMENTUM * mean + (1 - MOMENTUM) * slope
            gains = gains + (1 - 0.85 * generation / generations) * (
                STEPSIZE * mean - DECAY * gains
            )
            print(generation, f"{scores.mean():.3f}", file=sys.stderr)
        return gains


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--generations", type=int, default=500)
    given = parser.parse_args()
    gains = fit(merge(Config(KEYS | {"motion_file": given.folder}))[0], given.generations)
    print(HEADER)
    for name, row in zip(SIGNALS, gains, strict=True):
        cells = ",".join(f"{round(1000 * gain):5d}" for gain in row.flat)
        print(f"""    {f'"{name}":':20} ({cells}),""")
    print("}")


if __name__ == "__main__":
    main()
