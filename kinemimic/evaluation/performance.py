"""Episodes of a tracked clip, watched for more than their reward."""

import numpy as np

from env.environment import CharacterEnv
from env.motion.reference import Reference
from env.scene import Scene
from env.spec import Array, Done, Step
from kinemimic.evaluation.motion_quality import MotionQuality
from kinemimic.evaluation.path_error import PathError
from learning.rollout import Metric, Rollout

FIRST_STATE_SPREAD = 0.01  # rad, and per second


class Watch:
    """The quality of a policy's motion and of its reference, and its errors from the path."""

    def __init__(self, scene: Scene) -> None:
        step_seconds = 1 / scene.physics.control_rate
        self.own, self.reference = (MotionQuality(scene.character, step_seconds) for _ in range(2))
        self.batches: list[tuple[PathError, Array]] = []  # each with (envs,) whether it fell

    def begin(self, env: CharacterEnv) -> Metric:
        """For a batch that has just been reset: it follows each character's first episode."""
        path, fell = PathError(env), np.zeros(env.num_envs, bool)
        reference: Reference = env.context["tracked"]
        phases = reference.phases(reference.everyone)
        self.batches.append((path, fell))
        self.own.restart()
        self.reference.restart()

        def follow(rollout: Rollout, step: Step) -> None:
            path.add(rollout.playing & ~env.engine.state.blown)
            fell[rollout.playing & (step.done == Done.FAILED)] = True
            goes_on, before = rollout.playing & (step.done == Done.RUNNING), phases.copy()
            phases[:] = reference.phases(reference.everyone)
            self.own.add(env.state, goes_on)
            self.reference.add(reference.state, goes_on, is_joined=phases >= before)

        return follow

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
