# Adversarial motion priors: every task that rewards style.
algorithm: amp
discriminator_layers: [128, 128]
gradient_penalty: 30.0
penalty_reach: 1.0
memory_size: 100000
discount: 0.98
target_kl: 0.12
actor_stepsize: 3.0e-4
critic_stepsize: 1.0e-3
actor_momentum: 0.9
critic_momentum: 0.9
activation: elu
batch_size: 4096
minibatch_size: 512
epochs: 3
noise_start: 0.15
noise_end: 0.08
# Actions are whole joint angles here, so neither their size nor their change is a fault.
action_weight: 0.0
smoothness: 0.0
action_bound_weight: 10.0
# With a teacher, it is the teacher's.
foot_damping: null
