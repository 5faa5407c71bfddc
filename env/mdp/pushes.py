"""Random pushes."""

import numpy as np

from env.engines.base import Engine
from env.settings import EpisodeSettings
from env.spec import Array


class RandomPushes:
    """Each character is pushed after random gaps, as DeepMimic's `perturb` keys describe."""

    def __init__(self, settings: EpisodeSettings, engine: Engine) -> None:
        self._settings, self._engine = settings, engine
        self._step_seconds = 1 / engine.physics.control_rate
        self._bodies = settings.perturb_part_ids or range(len(engine.character.joints))
        self._waits = np.full(engine.num_envs, np.inf)  # s until the next push
        self._pushes: list[tuple[int, int, Array, float]] = []  # env, body, force, seconds left

    def restart(self, ids: Array, rng: np.random.Generator) -> None:
        self._pushes = [push for push in self._pushes if push[0] not in ids]
        self._draw_waits(ids, rng)

    def apply(self, rng: np.random.Generator) -> None:
        """Apply the forces of the coming step."""
        settings, step = self._settings, self._step_seconds
        self._waits -= step
        due = np.flatnonzero(self._waits <= 0)
        self._draw_waits(due, rng)
        for env in due.tolist():
            direction = rng.uniform(-1, 1, 3)
            newtons = rng.uniform(settings.min_perturb, settings.max_perturb)
            seconds = rng.uniform(settings.min_pertrub_duration, settings.max_perturb_duration)
            force = direction / np.linalg.norm(direction) * newtons
            self._pushes.append((env, int(rng.choice(self._bodies)), force, seconds))
        for env, body, force, seconds in self._pushes:
            self._engine.apply_force(env, body, force * min(seconds / step, 1.0))
        self._pushes = [(*push[:3], push[3] - step) for push in self._pushes if push[3] > step]

    def _draw_waits(self, ids: Array, rng: np.random.Generator) -> None:
        shortest, longest = self._settings.perturb_time_min, self._settings.perturb_time_max
        if shortest is not None:
            self._waits[ids] = rng.uniform(shortest, longest or shortest, len(ids))
