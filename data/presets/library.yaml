# Over 12 clips, for a policy that is to track any.
library: true
change_seconds: null
observation_layout: general
start_sampler: library
events: [start_offset, body_shapes, physics=0.6, root_pushes=0.6]
phases: [search, hardening, sim_to_sim]

# As in long.yaml.
late_contacts: true
balance_weight: 0.3
stray_speed: 1.5
sturdiness: 0.0

# From so far off, a standing character must often step.
start_offset: 0.35
# A few test episodes would say most of the clips that they drew.
test_episodes: 32
# Each iteration's weights favour the few takes that it drew.
averaged_share: 0.25

first_order:
  discount: 0.98
  rewards: [+joint_positions, +joint_accelerations, +fourth_root]
  terminations: [+joint_error]
  # From farther off, it flails on the floor to get back.
  start_offset: 0.15
  path_weight: 5.0
  planting_weight: 3.0
  # Nothing that it observes tells how soon a clip ends, so a prize for that is only noise.
  success_value: null
  action_weight: 0.02
  # For a run of an hour, in which weights would else grow by chance.
  actor_layers: [384, 384]
  dynamics_layers: [320, 320]
  # A batch shows each kind of moment only a few times.
  batch_size: 16384
  minibatch_size: 2048
  actor_stepsize: 0.003
  dynamics_stepsize: 0.002
  critic_stepsize: 0.002
  final_stepsize_share: 0.1
  actor_weight_decay: 8.0e-5
  critic_weight_decay: 5.0e-7
  noise_start: 0.14
  noise_end: 0.04

ppo:
  discount: 0.98
  # Planting would cost the steps that save a fall.
  planting_weight: 0.0
  # A batch shows each kind of moment only a few times, and the critic knows each less well.
  batch_size: 16384
  minibatch_size: 2048
  target_kl: 0.08
  td_lambda: 0.8
  noise_start: 0.2
  noise_end: 0.06
  # Over so long a run, weights grow by chance alone. With plain ReLUs and no decay, 80% of the
  # actor's last hidden layer is dead after 40 million samples.
  activation: leaky_relu
  actor_weight_decay: 8.0e-5
  critic_weight_decay: 5.0e-7
  critic_stepsize: 0.002
