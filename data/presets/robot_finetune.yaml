# A robot on one clip, from a general policy. robot.yaml and finetune.yaml give the reasons.
balance_weight: 0.3
stray_speed: 1.5
sturdiness: 0.0
helping_share: 0.0
# The policy has met all of the randomization already.
events: [+warm_up=0]
# With more of these two, it stamps to keep to the clip.
planting_weight: 0.3
angle_weight: 4.0
# The skill is soon found, and a probe must come as soon to see that.
test_share: 0.15

first_order:
  discount: 0.98
  path_weight: 2.0
  minibatch_size: 1024
  noise_start: 0.07
  noise_end: 0.03
  actor_stepsize: 0.003

ppo:
  discount: 0.988
  noise_start: 0.1
  noise_end: 0.05
  actor_stepsize: 0.0004
