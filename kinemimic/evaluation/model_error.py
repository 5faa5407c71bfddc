"""How well a policy's learned model foresees the reward."""

from collections import deque
from contextlib import closing

import numpy as np

from env.environment import CharacterEnv
from env.spec import Array, Done, Step
from env.tasks.tracking import Tracking
from kinemimic.policy.policy import Policy
from learning.planning import predict_rewards
from learning.rollout import Rollout

STEPS_AHEAD = 5


class Predictions:
    """A metric: what the model expected of each step, from the actions and an earlier observation.
    That is the reward that it learned, with the shaping that a score leaves out."""

    def __init__(self, env: CharacterEnv) -> None:
        self._task = env.task
        self._steps: deque[tuple[Array, Array]] = deque(maxlen=STEPS_AHEAD)
        self.rewards: deque[Array] = deque(maxlen=STEPS_AHEAD + 1)  # the real ones
        self.expected: Array | None = None  # (envs,)

    def __call__(self, rollout: Rollout, step: Step) -> None:
        task = self._task
        self.rewards.append(
            task.shaped(step.rewards) if isinstance(task, Tracking) else step.rewards
        )
        self._steps.append((rollout.met, rollout.actions))
        if len(self._steps) == STEPS_AHEAD:
            taken = np.array([each for _, each in self._steps])
            self.expected = predict_rewards(rollout.inference, self._steps[0][0], taken)


def reward_errors(policy: Policy, episodes: int, seed: int) -> dict[str, float]:
    """Mean absolute errors of training's reward `STEPS_AHEAD` steps on, in episodes as the score
    plays them: the model's, and that of assuming no change."""
    errors = [np.zeros((2, 0))]

    def compare(rollout: Rollout, step: Step) -> None:
        if rollout.steps > STEPS_AHEAD:
            guesses = np.array([predictions.expected, predictions.rewards[0]])
            is_up = rollout.playing & (step.done != Done.FAILED)
            errors.append(abs(guesses - predictions.rewards[-1])[:, is_up])

    with closing(CharacterEnv(policy.scene, episodes, "test", seed)) as env:
        Rollout(env, policy.inference, metrics=[predictions := Predictions(env), compare]).run()
    model, no_change = np.hstack(errors).sum(axis=1) / (np.hstack(errors).shape[1] or np.nan)
    return {"model": float(model), "no_change": float(no_change)}
