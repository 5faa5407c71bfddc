"""The trainer: actors, learners, playback memory and servers. Knows environments by `env.spec`."""
