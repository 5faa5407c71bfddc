# The phases that a preset can list. docs/training.md has the meaning of each field.

teaching:
  when: untrained
  needs: [teacher_file]

search:
  when: start

# A clip's state can be one that no body could go on from as the clip does, such as a flight that is
# slower than gravity. Recovering means leaving the clip for a while, which the usual terminations
# forbid. With most episodes short and begun there, the assistive force acts, and then fades.
drill:
  when: falls
  column: Drill
  notice: Some episodes still fall, so it drills them; the score will dip at first
  needs: [hard_start_share, helping_share]
  samples: 0.75
  # Without the last of the noise, such a skill relies on its engine's exact contacts.
  exploration: 0.8
  scale: {stray_angle: 3, stray_distance: 3, stray_speed: 3}
  at_least: {hard_start_share: 0.8}
  at_most: {time_lim_min: 1.5, time_lim_max: 3}

# Recovering from a push means steps that the clip does not have, so straying must cost little.
hardening:
  when: holds
  column: Hardening
  notice: >-
    The skill holds, and can be watched. Pushes now make it sturdy, and the score will dip at first;
    --sturdiness 0 leaves this out
  strength: sturdiness
  keys: {stray_speed: null, helping_share: 0}
  scale: {stray_angle: 1.5, stray_distance: 1.5}
  at_least: {time_lim_min: 4, time_lim_max: 8}
  at_most: {balance_weight: 0.3, hard_start_share: 0.1}
  adds:
    events: {adaptive_pushes: null, physics: 0.3}
    rewards: {survival: null}

sim_to_sim:
  when: lags
  notice: The score lags that of the pretraining engine, so training moves to --engine
