# Up to 5 s of clips, on uneven ground. long.yaml gives the reasons.
observation_layout: preview
late_contacts: true
balance_weight: 0.3
stray_speed: 1.5
sturdiness: 0.0

first_order:
  # A walk is soon found on easy ground. The hardest needs the phase of hard starts.
  search_samples: 6000000
  noise_end: 0.04
