# AMP for its harder tasks: heading_amp_getup and strike_amp.
# Keys that are left out are the preset's: see data/presets/amp.yaml.
version: 3
algorithm: amp
actor_layers: [256, 256]
critic_layers: [256, 256]
activation: relu
batch_size: 8192
minibatch_size: 1024
epochs: 1
critic_stepsize: 3.0e-3
actor_momentum: 0.6
critic_momentum: 0.6
td_lambda: 0.7
noise_start: 0.17
noise_end: 0.06
