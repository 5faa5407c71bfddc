# A robot, on over 12 clips. library.yaml and robot.yaml give the reasons.
library: true
observation_layout: robot_general
hold_end_frame: 1.0
start_sampler: library
# Less delay and no added damping, since it must also run.
events: [+assistive_force=0, action_delay=1.5, joint_damping=0]
phases: [search, hardening, sim_to_sim]
change_seconds: null
balance_weight: 0.3
stray_speed: 2.5
planting_weight: 0.0
angle_weight: 15.0
limit_weight: 2.0
sturdiness: 0.0
start_offset: 0.35
test_episodes: 32
averaged_share: 0.25

first_order:
  discount: 0.98
  path_weight: 2.0
  smoothness: 0.5
  action_weight: 0.02
  # For a run of an hour, in which weights would else grow by chance.
  actor_layers: [384, 384]
  dynamics_layers: [320, 320]
  batch_size: 16384
  minibatch_size: 2048
  actor_stepsize: 0.004
  dynamics_stepsize: 0.002
  critic_stepsize: 0.002
  final_stepsize_share: 0.1
  actor_weight_decay: 8.0e-5
  critic_weight_decay: 5.0e-7
  noise_start: 0.16
  noise_end: 0.05

ppo:
  discount: 0.988
  batch_size: 16384
  minibatch_size: 2048
  target_kl: 0.08
  td_lambda: 0.8
  noise_start: 0.2
  noise_end: 0.06
  activation: leaky_relu
  actor_weight_decay: 8.0e-5
  critic_weight_decay: 5.0e-7
  critic_stepsize: 0.002
