# Adversarial motion priors, as data/presets/amp.yaml has them. Copy this file, add the keys to
# change, and give it as --agent_files.
version: 3
algorithm: amp
# task_reward_share: 0.7
