"""Add a reward term: keep the head at the clip's height."""

import numpy as np

import kinemimic

HEAD = 2  # the humanoid's body on its neck joint


def head_height(state: kinemimic.Kinematics, reference: kinemimic.Kinematics) -> np.ndarray:
    metres = state.body_positions[:, HEAD, 1] - reference.body_positions[:, HEAD, 1]
    return np.exp(-400 * metres**2)


kinemimic.register_reward("head_height", head_height, weight=0.25)

if __name__ == "__main__":
    walk = "args/train_humanoid3d_walk_args.txt"
    print(kinemimic.train(arg_file=walk, extra_rewards=["head_height"], output_path="output/head"))
