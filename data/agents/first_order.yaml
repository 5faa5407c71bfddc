# Policy gradients through a learned model of one step. Copy this file, add
# the keys to change, and give it as --agent_files. docs/reference/keys.md lists the agent's keys.
version: 3
algorithm: first_order
# dynamics_layers: [384, 384]
