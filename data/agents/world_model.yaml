# PPO with learned representation, dynamics and prediction networks. It needs fewer samples and more
# arithmetic, so it suits a slow simulator. Its policies can also plan.
# Keys that are left out are the preset's: see docs/reference/keys.md.
version: 3
algorithm: world_model
activation: elu
batch_size: 2048
minibatch_size: 512
epochs: 3
memory_size: 32768
pretrain_iterations: 2
target_kl: 0.4
actor_stepsize: 5.0e-4
critic_stepsize: 2.0e-3
final_stepsize_share: 0.3
noise_end: 0.05
smoothness: 0.0
