# Policy gradients through a learned model of one step: see docs/first_order.md. Copy this file, add
# the keys to change, and give it as --agent_files. docs/keys.md lists the agent's keys.
version: 3
algorithm: first_order
# dynamics_layers: [384, 384]
