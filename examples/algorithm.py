"""Add an algorithm: make the actions that beat a high expectile of the advantage more likely."""

from typing import Any

from pydantic import Field

import kinemimic


class ImitateTheBest(kinemimic.Algorithm):
    class Settings(kinemimic.Algorithm.Settings):
        expectile: float = Field(0.7, gt=0, lt=1)
        """How high the bar is that an action must clear; 0.5 is the mean advantage."""

    @classmethod
    def networks(cls, spec: kinemimic.EnvSpec, settings: Any) -> dict[str, kinemimic.Network]:
        return {"bar": kinemimic.Network((spec.observation_size, 64, 1))}

    def update(self, episodes: Any, optimize: Any) -> dict[str, float]:
        model, expectile = self.model, self.settings.expectile
        observations, actions = self.tensor(episodes.observations), self.tensor(episodes.actions)
        temperatures, exploring = map(self.tensor, (episodes.temperatures, episodes.exploring))
        returns, values = self.returns_and_values(episodes, observations)
        features = model.norm("observation")(observations[:, : self.spec.observation_size])
        for rows, means in self.policy_minibatches(episodes, observations):
            margins = (returns - values)[rows] - 0.01 * model.network("bar")(features[rows])[:, 0]
            is_good = (margins > 0).float()
            likelihoods = model.log_probabilities(means, actions[rows], temperatures[rows])
            losses = {  # by network: sums over the rows, not means
                "actor": -(is_good * exploring[rows] * likelihoods).sum(),
                "critic": self.critic_loss(observations[rows], returns[rows]),
                "bar": (abs(1 - expectile - is_good) * margins**2).sum(),
            }
            optimize(losses, len(rows))
        return {"Adv_Mean": (returns - values).mean().item()}  # by log column


kinemimic.register_algorithm("imitate_the_best", ImitateTheBest)

if __name__ == "__main__":
    keys = {"algorithm": "imitate_the_best", "expectile": 0.6, "output_path": "output/best"}
    print(kinemimic.train(arg_file="args/train_humanoid3d_walk_args.txt", **keys))
