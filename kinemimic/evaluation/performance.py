"""Episodes of a tracked clip, watched for more than their reward."""

import numpy as np

from env.environment import CharacterEnv
from env.scene import Mode, Scene
from env.spec import Array, Done, Step
from env.tasks.imitate import Imitate
from kinemimic.evaluation.cleanness import Cleanness
from kinemimic.evaluation.path_error import PathError

FIRST_STATE_SPREAD = 0.01  # rad, and per second
_STANDING_SECONDS = 3.0


class Watch:
    """The cleanness of a policy's motion and of its reference, and its errors from the path."""

    def __init__(self, scene: Scene) -> None:
        step_seconds = 1 / scene.physics.control_rate
        self.own, self.reference = (Cleanness(scene.character, step_seconds) for _ in range(2))
        self.batches: list[tuple[PathError, Array]] = []  # each with (envs,) whether it fell

    def errors(self, first_batch: int = 0) -> dict[str, float]:
        """Means over the episodes, and the share of those that count as performed."""
        batches = [
            path.figures() | {"performed_rate": path.is_performed(fell)}
            for path, fell in self.batches[first_batch:]
        ]
        names = "performed_rate", "root_error_cm", "end_error_cm", "yaw_error_degrees"
        return {name: float(np.hstack([each[name] for each in batches]).mean()) for name in names}

    @property
    def jerk_ratio(self) -> float | None:
        """None for a reference that has no jerk, such as a still pose."""
        return self.own.jerk / self.reference.jerk if self.reference.jerk > 1e-3 else None


class WatchedEnv(CharacterEnv):
    """Shows each character's first episode to a `Watch`, up to the step that ends it."""

    task: Imitate

    def __init__(self, watch: Watch, scene: Scene, num_envs: int, mode: Mode, seed: int) -> None:
        super().__init__(scene, num_envs, mode, seed)
        self._watch, self._playing = watch, np.ones(num_envs, bool)
        watch.own.restart()
        watch.reference.restart()

    def reset(
        self, ids: Array | None = None, start_time: float | None = None, spread: float = 0.0
    ) -> Array:
        observations = super().reset(ids, start_time, spread)
        if ids is None:
            self._watch.batches.append((PathError(self), np.zeros(self.num_envs, bool)))
        return observations

    def step(self, actions: Array) -> Step:
        reference = self.task.reference
        phases = reference.phases(reference.everyone)
        step = super().step(actions)
        path, fell = self._watch.batches[-1]
        path.add(self._playing & ~self.engine.blown)
        fell |= self._playing & (step.done == Done.FAILED)
        self._playing &= step.done == Done.RUNNING
        is_joined = reference.phases(reference.everyone) >= phases
        self._watch.own.add(self.state, self._playing)
        self._watch.reference.add(reference.state, self._playing, is_joined)
        return step


class HeldEnv(CharacterEnv):
    """Episodes go on past their clip's end, on its last pose."""

    task: Imitate

    def __init__(self, scene: Scene, num_envs: int, mode: Mode, seed: int) -> None:
        super().__init__(scene, num_envs, mode, seed)
        self.task.hold_seconds = _STANDING_SECONDS


class FromStartEnv(WatchedEnv):
    """Whole performances, from first states that differ slightly."""

    def reset(
        self, ids: Array | None = None, start_time: float | None = None, spread: float = 0.0
    ) -> Array:
        return super().reset(ids, start_time or 0.0, spread or FIRST_STATE_SPREAD)
