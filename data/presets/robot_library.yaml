# A robot, on over 12 clips. library.yaml and robot.yaml give the reasons.
library: true
start_sampler: library
events: [+assistive_force=0]
phases: [search, hardening, sim_to_sim]
change_seconds: null
balance_weight: 0.3
stray_speed: 1.5
sturdiness: 0.0
start_offset: 0.35
test_episodes: 32
averaged_share: 0.25

first_order:
  discount: 0.98
  minibatch_size: 1365

ppo:
  discount: 0.988
  planting_weight: 0.0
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
