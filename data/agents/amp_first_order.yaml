# AMP with gradients through a learned model, which sees how a touch moves a ball: dribble_amp
# learns only with this. Keys that are left out are the preset's: see data/presets/amp.yaml.
version: 3
algorithm: amp_first_order
actor_layers: [256, 256]
critic_layers: [256, 256]
activation: silu
batch_size: 8192
minibatch_size: 1024
epochs: 1
target_kl: null
actor_stepsize: 2.0e-3
critic_stepsize: 3.0e-3
actor_momentum: 0.7
critic_momentum: 0.7
smoothness: 0.1
noise_end: 0.07
