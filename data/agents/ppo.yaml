# PPO, as the run's preset has it. Copy this file, add the keys to change, and give it as
# --agent_files. docs/reference/keys.md lists the agent's keys, with each preset's values.
version: 3
algorithm: ppo
# actor_layers: [256, 256]
