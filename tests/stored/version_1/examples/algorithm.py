"""Add an algorithm: make the actions that did better than expected more likely."""

from typing import Any

import kinemimic


class ImitateTheBest(kinemimic.Algorithm):
    def update(self, episodes: Any, optimize: Any) -> dict[str, float]:
        observations, actions = self.tensor(episodes.observations), self.tensor(episodes.actions)
        temperatures = self.tensor(episodes.temperatures)
        returns, values = self.returns_and_values(episodes, observations)
        is_good = (returns > values).float() * self.tensor(episodes.exploring)
        for rows in self.minibatches(len(episodes)):
            means = self.model.mean_actions(observations[rows])
            likelihoods = self.model.log_probabilities(means, actions[rows], temperatures[rows])
            losses = {  # sums over the rows, not means
                "actor": -(is_good[rows] * likelihoods).sum(),
                "critic": self.critic_loss(observations[rows], returns[rows]),
            }
            optimize(losses, len(rows))
        return {"Adv_Mean": (returns - values).mean().item()}  # by log column


kinemimic.register_algorithm("imitate_the_best", ImitateTheBest)

if __name__ == "__main__":
    walk = "args/train_humanoid3d_walk_args.txt"
    print(kinemimic.train(arg_file=walk, algorithm="imitate_the_best", output_path="output/best"))
