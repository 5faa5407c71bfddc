"""Train under Stable-Baselines3 for a few updates: pip install stable-baselines3."""

import gymnasium
from stable_baselines3 import PPO


def main(steps_per_update: int = 2048, updates: int = 4) -> PPO:
    env = gymnasium.make(
        "kinemimic.gym:Kinemimic-v0", motion_file="data/motions/humanoid3d_walk.txt"
    )
    # Actions are radians off the reference, so the default noise of 1 is far too much.
    options = {"log_std_init": -2.0}
    model = PPO(
        "MlpPolicy", env, n_steps=steps_per_update, gamma=0.95, policy_kwargs=options, verbose=1
    )
    model.learn(steps_per_update * updates)
    env.close()
    return model


if __name__ == "__main__":
    main()
