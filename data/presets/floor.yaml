# Up to 5 s of clips that do not loop, and in which no contact is a fall, such as a get-up.

# No push is too large, so pushes would only cost tracking.
sturdiness: 0.0

first_order:
  # skill.yaml gives the reasons. With its lighter action-rate penalty, limbs rattle on the floor.
  search_samples: 6000000
  noise_end: 0.03
  success_value: null
