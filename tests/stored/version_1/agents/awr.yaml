# Advantage-weighted regression from the playback memory.
# Keys that are left out have the defaults that ppo.yaml shows.
version: 1
algorithm: awr
memory_size: 16384
awr_temperature: 1.0
critic_count: 1
target_interval: 1
reward_mode: discounted
target_kl: null
final_stepsize_share: 0.3
noise_start: 0.22
