# What DeepMimic does whatever its agent file says. Kinemimic's own aids to learning are all off.
algorithm: ppo
actor_layers: [1024, 512]
critic_layers: [1024, 512]
activation: relu
weight_init: xavier
optimizer: momentum
max_gradient_norm: null
target_kl: null
final_stepsize_share: 1.0
success_value: 0.0
action_bound_weight: 10.0
action_weight: 0.0
pretrain_iterations: 0
learn_noise_shape: false
smoothness: 0.0
pretrain_engine: none
# The skills of its paper took from 41 to 191 million, and most under 90.
max_samples: 100000000

foot_damping: null
library: false
change_seconds: null
hold_end_frame: 0.0
stray_angle: null
stray_distance: null
stray_speed: null
helping_share: 0.0
balance_weight: 0.0
limb_weight: 0.0
planting_weight: 0.0
start_offset: 0.0
hard_start_share: 0.0
sturdiness: 0.0
steering_weight: 0.0
enable_amp_obs_local_root: false
# An episode has no time limit.
time_lim_min: 1.0e+9
time_lim_max: 1.0e+9
