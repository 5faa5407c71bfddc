# AMP for its harder tasks: heading_amp_getup, strike_amp and dribble_amp.
# Keys that are left out have their defaults: see docs/keys.md.
version: 2
algorithm: amp
actor_layers: [256, 256]
critic_layers: [256, 256]
discriminator_layers: [128, 128]
gradient_penalty: 30.0
penalty_reach: 1.0
memory_size: 100000
discount: 0.98
td_lambda: 0.7
target_kl: 0.12
actor_stepsize: 3.0e-4
# Actions are whole joint angles here, so their size is no fault.
action_weight: 0.0
action_bound_weight: 10.0
noise_start: 0.17
noise_end: 0.06
level_advantages: false
