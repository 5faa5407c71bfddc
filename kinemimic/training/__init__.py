"""A training run: its ranks, its environments, its folder and its progress."""
