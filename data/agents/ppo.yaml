# Kinemimic's PPO agent, and its defaults. Copy it, change it, and give it as --agent_files.
version: 2

# The learning algorithm: ppo, amp, awr, cacla, reinforce, world_model, or one of yours.
algorithm: ppo
# Widths of the actor's hidden layers.
actor_layers: [128, 128]
# Widths of the critic's hidden layers.
critic_layers: [128, 128]
# Nonlinearity of the networks: relu, leaky_relu or elu.
activation: relu
# Size of the state of a GRU that gives the policy a memory; 0 for none.
recurrent_size: 0
# Critics in the pool, whose mean is the value.
critic_count: 1
# Bins over which each critic predicts a distribution of returns; 0 for a single number.
value_bins: 0
# Let the task's goal scale and shift each hidden layer, as in DeepMimic's task agents.
gated: false
# The actor's last weights start uniform within plus or minus this.
actor_output_scale: 0.01
# soap (Adam in each layer's own eigenbasis), adam, or momentum (SGD).
optimizer: soap
# The actor's step size; where --target_kl is set, its first value.
actor_stepsize: 0.0008
# The critic's step size.
critic_stepsize: 0.003
# Decay of the actor's running mean of gradients.
actor_momentum: 0.6
# The same for the critic.
critic_momentum: 0.6
# Weight of half the sum of the actor's squared weights in its loss.
actor_weight_decay: 0.0
# The same for the critic.
critic_weight_decay: 0.0
# Each network's gradient is scaled down to at most this norm.
max_gradient_norm: 1.0
# The actor's step size follows this KL divergence per iteration. Unset: it stays fixed.
target_kl: 0.2
# By the end of the budget, the target KL and the critic's step size fall to this share.
final_stepsize_share: 0.15
# A run with a budget ends on the mean of its weights over this last share of it.
averaged_share: 0.0
# Discount per control step.
discount: 0.95
# Lambda of the TD(lambda) returns.
td_lambda: 0.9
# Value of reaching the end of a clip, as a share of the largest return. DeepMimic's is 0.
success_value: 1.0
# Samples per iteration, over all ranks.
batch_size: 8192
# Samples per gradient step, over all learners.
minibatch_size: 1024
# Passes over each batch.
epochs: 1
# PPO's bound on the change of an action's probability.
ratio_clip: 0.6
# Bound on standardized advantages.
advantage_clip: 4.0
# Advantage scaling: divide each by the size that is usual in its state.
level_advantages: true
# Weight of the loss on the change of mean actions from step to step. With no agent file, a new
# tracking run takes 0.2, and layers of 256 for over 30 s of clips.
smoothness: 0.0
# Weight of the loss on the size of mean actions, which keeps idle joints from drifting.
action_weight: 0.05
# Weight of the loss on mean actions outside their bounds.
action_bound_weight: 0.0
# Factor on the critic's loss, which is on returns scaled into [0, 1].
critic_loss_scale: 1.0
# Steps that the playback memory holds, over all learners; never less than one batch.
memory_size: 65536
# Samples of the INIT stage, on which offset-scale is first fitted.
init_samples: 4096
# Offset-scale goes on being fitted until this many samples.
normalizer_samples: 0
# Iterations of the PRETRAIN stage, which fits the critic alone.
pretrain_iterations: 1
# Deviation of the exploration noise at first, in units of the action's scale.
noise_start: 0.25
# The same at the end of the schedule.
noise_end: 0.03
# Let the policy move noise between joints; the schedule sets their geometric mean.
learn_noise_shape: true
# Share of steps that explore, at first. The others take the mean action.
exploration_rate_start: 1.0
# The same at the end of the schedule.
exploration_rate_end: 1.0
# Factor on the noise while collecting, at first. It is not saved with the policy.
temperature_start: 1.0
# The same at the end of the schedule.
temperature_end: 1.0
# Samples over which the schedules run, if the budget does not end first.
schedule_samples: null
