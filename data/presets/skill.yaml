# Up to 5 s of clips, on level ground. The keys' own defaults are tuned for this.

first_order:
  # A flip or a spin takes longer to find than a take of its length, and is then hardened.
  search_samples: 6000000
  # A short clip needs less of a margin for the judge.
  noise_end: 0.03
