# CACLA from the playback memory, with one-step returns.
# Keys that are left out are the preset's: see docs/reference/keys.md.
version: 3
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
activation: elu
batch_size: 4096
minibatch_size: 512
epochs: 3
critic_stepsize: 1.0e-3
actor_momentum: 0.9
critic_momentum: 0.9
discount: 0.97
noise_end: 0.08
