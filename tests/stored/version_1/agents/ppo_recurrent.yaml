# PPO with a GRU, trained on packed episodes.
# Keys that are left out have the defaults that ppo.yaml shows.
version: 1
algorithm: ppo
recurrent_size: 32
