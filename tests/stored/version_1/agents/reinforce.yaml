# REINFORCE with a baseline: whole returns, and one pass over each batch.
# Keys that are left out have the defaults that ppo.yaml shows.
version: 1
algorithm: reinforce
td_lambda: 1.0
temperature_start: 1.2
temperature_end: 1.0
max_gradient_norm: 1.0
target_kl: null
final_stepsize_share: 0.3
noise_start: 0.22
