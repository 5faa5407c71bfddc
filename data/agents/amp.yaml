# Adversarial motion priors, for the tasks imitate_amp, heading_amp and target_amp.
# Keys that are left out have their defaults: see docs/keys.md.
version: 2
algorithm: amp
discriminator_layers: [128, 128]
gradient_penalty: 30.0
penalty_reach: 1.0
memory_size: 100000
discount: 0.98
td_lambda: 0.9
target_kl: 0.12
actor_stepsize: 3.0e-4
# Actions are whole joint angles here, so their size is no fault.
action_weight: 0.0
action_bound_weight: 10.0
noise_start: 0.15
level_advantages: false
activation: elu
batch_size: 4096
minibatch_size: 512
epochs: 3
critic_stepsize: 1.0e-3
actor_momentum: 0.9
critic_momentum: 0.9
noise_end: 0.08
