# PPO with a GRU, trained on packed episodes.
# Keys that are left out are the preset's: see docs/reference/keys.md.
version: 3
algorithm: ppo
recurrent_size: 32
