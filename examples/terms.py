"""Add an observation, a reward and an event. Each is one function, and one key of the run."""

import numpy as np

import kinemimic

HEAD = 2  # the humanoid's body on its neck joint


def head_speed(state: kinemimic.Kinematics, reference: kinemimic.Kinematics) -> np.ndarray:
    """(characters, 1) its upward speed, beyond the clip's."""
    return state.body_velocities[:, HEAD, 1:2] - reference.body_velocities[:, HEAD, 1:2]


def head_height(state: kinemimic.Kinematics, reference: kinemimic.Kinematics) -> np.ndarray:
    """(characters,) 1 with the head at the clip's height."""
    metres = state.body_positions[:, HEAD, 1] - reference.body_positions[:, HEAD, 1]
    return np.exp(-400 * metres**2)


def gusts(env: kinemimic.CharacterEnv) -> None:
    """About once a second, a head is pushed from the side."""
    ids = np.flatnonzero(env.rng.random(env.num_envs) < 1 / 30)
    env.push(ids, HEAD, env.rng.normal(0, 20, (len(ids), 1)) * (0, 0, 1), seconds=0.3)


kinemimic.register_observation("head_speed", head_speed)
kinemimic.register_reward("head_height", head_height, weight=0.25)
kinemimic.register_event("gusts", gusts)

# The same three lines can stand in a preset or an arg file.
KEYS = {"observation_layout": "+head_speed", "rewards": ["+head_height"], "events": ["+gusts"]}

if __name__ == "__main__":
    walk = "args/train_humanoid3d_walk_args.txt"
    print(kinemimic.train(arg_file=walk, output_path="output/terms", **KEYS))
