# A robot, on up to 12 clips. long.yaml gives the reasons.
balance_weight: 0.3
stray_speed: 1.5
# It is pushed, and its physics varies, from the start.
sturdiness: 0.0

first_order:
  helping_share: 0.0
  path_weight: 2.0
  # As long a horizon as a figure's, at 50 Hz.
  discount: 0.98

ppo:
  # The horizon is 1.7 s at 50 Hz.
  discount: 0.988
  td_lambda: 0.5
  noise_start: 0.27
  noise_end: 0.05
