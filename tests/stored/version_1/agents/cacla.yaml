# CACLA from the playback memory, with one-step returns.
# Keys that are left out have the defaults that ppo.yaml shows.
version: 1
algorithm: cacla
memory_size: 16384
td_lambda: 0.0
critic_count: 2
target_interval: 1
reward_mode: discounted
exploration_rate_start: 0.9
exploration_rate_end: 0.7
target_kl: null
final_stepsize_share: 0.3
noise_start: 0.22
