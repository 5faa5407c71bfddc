# PPO with a GRU, trained on packed episodes.
# Keys that are left out have their defaults: see docs/keys.md.
version: 2
algorithm: ppo
recurrent_size: 32
