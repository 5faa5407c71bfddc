version: 1
algorithm: ppo
