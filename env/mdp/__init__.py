"""The terms of a task: observations, actions, rewards, terminations, events and start samplers."""
