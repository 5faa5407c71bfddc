# Over 5 s of clips.

# A phase no longer tells what comes next.
observation_layout: preview
# Over a long take, this difference between simd and PyBullet adds up to falls.
late_contacts: true
# A step out of line must cost less than the fall that it saves.
balance_weight: 0.3
stray_speed: 1.5
sturdiness: 0.0

first_order:
  # It passes most hard moments sooner than the assistive force would fade from them.
  helping_share: 0.0
  # The score's root term saturates, and without these some runs give up on the path.
  path_weight: 2.0
  start_offset: 0.2

ppo:
  # A fall is decided a second before it shows, so the horizon is 1.7 s at 30 Hz. A rollout that
  # long is mostly noise, so the returns lean on the critic.
  discount: 0.98
  td_lambda: 0.5
  # The last of the noise keeps a margin for the judge.
  noise_start: 0.27
  noise_end: 0.05
