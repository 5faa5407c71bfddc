# REINFORCE with a baseline: whole returns, and one pass over each batch.
# Keys that are left out are the preset's: see docs/reference/keys.md.
version: 3
algorithm: reinforce
td_lambda: 1.0
temperature_start: 1.2
temperature_end: 1.0
max_gradient_norm: 1.0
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
