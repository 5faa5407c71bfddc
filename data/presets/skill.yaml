# Up to 5 s of clips, on level ground. The keys' own defaults are tuned for this.

first_order:
  # A flip or a spin takes longer to find than a take of its length.
  search_samples: 6000000
  # Else it gives up on starts in mid-flight.
  hard_start_share: 0.5
  # A short clip can be fitted closely, and needs less of a margin for the sim-to-sim gap.
  final_stepsize_share: 0.1
  noise_end: 0.03
  smoothness: 0.5
  # A prize at the end, far above the shaped reward, would outweigh how it gets there.
  success_value: null
