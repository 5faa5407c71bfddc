"""Train the walk, score it, and run it step by step. Also runs under mpiexec."""

import logging
from contextlib import closing
from typing import Any

import kinemimic


def main(**keys: Any) -> float:
    result = kinemimic.train(arg_file="args/train_humanoid3d_walk_args.txt", **keys)
    assert result.model_file, "stopped before the first test"
    policy = kinemimic.load_policy(result.model_file)
    print(kinemimic.evaluate(policy, episodes=4))

    total = 0.0
    with closing(kinemimic.make_env(mode="test", model_files=result.model_file)) as env:
        observations = env.reset()
        while True:
            step = env.step(policy.act(observations))
            observations, total = step.observations, total + step.rewards[0]
            if step.done[0] != kinemimic.Done.RUNNING:
                return total


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")  # shows progress
    print("Return of one episode:", main(output_path="output/walk"))
