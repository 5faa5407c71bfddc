"""How well a policy's learned model foresees the reward."""

from collections import deque
from contextlib import closing

import numpy as np

from env.environment import CharacterEnv
from env.mdp.rewards import Errors
from env.spec import Array, Done, Step
from env.tasks.imitate import Imitate
from env.tasks.training_aids import shape
from kinemimic.policy.policy import Policy
from learning.inference import Inference
from learning.planning import predict_rewards

STEPS_AHEAD = 5


class Foresight:
    """Follows a batch of episodes, and says what the model expected of each step."""

    def __init__(self) -> None:
        self._steps: deque[tuple[Array, Array]] = deque(maxlen=STEPS_AHEAD)

    def expect(self, inference: Inference, observations: Array, actions: Array) -> Array | None:
        """(envs,) this step's reward, from the last actions and the observation before them."""
        self._steps.append((observations, actions))
        if len(self._steps) < STEPS_AHEAD:
            return None
        taken = np.array([each for _, each in self._steps])
        return predict_rewards(inference, self._steps[0][0], taken)


def training_rewards(env: CharacterEnv, step: Step) -> Array:
    """(envs,) those that a model learns: the step's, with the shaping that a score leaves out."""
    task = env.task
    if not isinstance(task, Imitate):
        return step.rewards
    return shape(task.settings, step.rewards, Errors.between(env.levelled, task.reference.state))


def reward_errors(policy: Policy, episodes: int, seed: int) -> dict[str, float]:
    """Mean absolute errors of training's reward `STEPS_AHEAD` steps on, in episodes as the score
    plays them: the model's, and that of assuming no change."""
    foresight, errors = Foresight(), [np.zeros((2, 0))]
    rewards: list[Array] = []
    with closing(CharacterEnv(policy.scene, episodes, "test", seed)) as env:
        observations, playing = env.reset(), np.ones(episodes, bool)
        while playing.any():
            actions = policy.act(observations)
            expected = foresight.expect(policy.inference, observations, actions)
            step = env.step(actions)
            playing &= step.done != Done.FAILED
            real = training_rewards(env, step)
            if expected is not None and len(rewards) >= STEPS_AHEAD:
                guesses = np.array([expected, rewards[-STEPS_AHEAD]])
                errors.append(abs(guesses - real)[:, playing])
            playing &= step.done == Done.RUNNING
            observations = step.observations
            rewards.append(real)
    model, no_change = np.hstack(errors).sum(axis=1) / (np.hstack(errors).shape[1] or np.nan)
    return {"model": float(model), "no_change": float(no_change)}
