# The phases that a preset can list. docs/reference/training.md has the meaning of each field.

teaching:
  when: untrained
  needs: [teacher_file]

search:
  when: start
  label: learning

# A clip's state can be one that no body could go on from as the clip does, such as a flight that is
# slower than gravity. Recovering means leaving the clip for a while, which the usual terminations
# forbid. With most episodes short and begun there, the assistive force acts, and then fades.
drill:
  when: falls
  column: Drill
  label: hard starts
  notice: Some episodes still fall, so most now start where those did. The return dips at first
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
  label: robustness
  notice: >-
    The skill is learned and saved. Robustness training now adds pushes (--sturdiness 0 skips it)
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
  label: sim-to-sim
  notice: The policy does worse on --engine than where it trained, so training moves there
