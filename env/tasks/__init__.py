"""Tasks: each gives the start state, observation, reward and ending of an episode."""
