# Advantage-weighted regression from the playback memory.
# Keys that are left out are the preset's: see docs/reference/keys.md.
version: 3
algorithm: awr
memory_size: 16384
awr_temperature: 1.0
critic_count: 1
target_interval: 1
reward_mode: discounted
target_kl: null
final_stepsize_share: 0.3
noise_start: 0.22
activation: elu
batch_size: 4096
minibatch_size: 512
epochs: 3
critic_stepsize: 1.0e-3
actor_momentum: 0.9
critic_momentum: 0.9
discount: 0.97
td_lambda: 0.75
noise_end: 0.08
