"""The rates of the bare engine and of our environment, in this process."""

import time
from contextlib import closing

import numpy as np

from env.environment import CharacterEnv
from env.scene import Scene
from env.spec import Done


def measure(scene: Scene, num_envs: int, noise: float, seconds: float) -> tuple[float, float]:
    """Samples per second of the engine's steps alone, and of the environment around them.

    Both come from one loop, under an untrained policy's actions, so they see the same contacts.
    """
    rng = np.random.default_rng(0)
    with closing(CharacterEnv(scene, num_envs, seed=0)) as env:
        spec, samples, engine_seconds = env.spec, 0, 0.0
        actions = spec.action_mean + noise * spec.action_std * rng.normal(
            size=(64, num_envs, spec.action_size)
        )
        env.reset()
        env.step(actions[0])  # loads the kernels
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds or not samples:
            step = env.step(actions[rng.integers(len(actions))])
            if (step.done != Done.RUNNING).any():
                env.reset(np.flatnonzero(step.done != Done.RUNNING))
            samples += num_envs
            engine_seconds += step.engine_seconds
    return samples / engine_seconds, samples / elapsed
