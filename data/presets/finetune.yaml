# One clip on level ground, from a library's policy.

# There is no skill to search for, and few falls: all that is left is the fit.
balance_weight: 1.0
stray_speed: 1.5
start_offset: 0.03
helping_share: 0.0
sturdiness: 0.0
# The run is short, and its tests steer little.
test_share: 0.02

# Larger noise and first steps would undo what the policy knows.
first_order:
  noise_start: 0.15
  actor_stepsize: 0.002

ppo:
  noise_start: 0.18
  noise_end: 0.025
  actor_stepsize: 0.0004
  action_weight: 0.03
  batch_size: 4096
  averaged_share: 0.1
