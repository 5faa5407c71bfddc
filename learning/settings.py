"""The settings of a run, and those that every algorithm shares. Imports no torch."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from env.spec import Fixed, Settings

Widths = Fixed[tuple[Annotated[int, Field(ge=1, le=16384)], ...]]
Activation = Literal["elu", "relu", "leaky_relu", "silu"]
MAX_CRITICS = 16
MIN_BINS = 16


class AgentSettings(Settings):
    """Agent (the keys of an agent file; any may also be given as --key)"""

    defaults: ClassVar[dict[str, Any]] = {}  # an algorithm's own, of keys that it inherits
    segment_steps: ClassVar[int] = 16  # that each character plays in an iteration, on simd
    refining: ClassVar[float] = 2.0  # samples after a skill is found, for each one before
    hardening_share: ClassVar[float] = 0.625  # of `search_samples`
    hardening_cost: ClassVar[float | None] = None  # the return that it may lose, if that is bounded
    first_value: ClassVar[float] = 0.0  # that a new critic gives every state

    algorithm: Fixed[str] = "ppo"
    """first_order, ppo, amp, amp_first_order, awr, cacla, reinforce, world_model, or one of yours.
    A recurrent or gated policy gets ppo."""
    actor_layers: Widths = (128, 128)
    """Widths of the actor's hidden layers. On over 30 s of tracked clips, or for first_order 120,
    the default is 256 256."""
    critic_layers: Widths = (128, 128)
    """The same for the critic."""
    activation: Fixed[Activation] = "relu"
    """Nonlinearity of the networks. leaky_relu has a slope of 0.1 below zero."""
    recurrent_size: Fixed[int] = Field(0, ge=0, le=4096)
    """Size of the state of a GRU that gives the policy a memory; 0 for none."""
    critic_count: Fixed[int] = Field(1, ge=1, le=MAX_CRITICS)
    """Critics in the pool, whose mean is the value."""
    value_bins: Fixed[int] = Field(0, ge=0, le=4096)
    """Bins over which each critic predicts a distribution of returns; 0 for a single number."""
    gated: Fixed[bool] = False
    """Let the task's goal scale and shift each hidden layer, as in DeepMimic's task agents."""
    actor_output_scale: float = Field(0.01, gt=0)
    """The actor's last weights start uniform within plus or minus this."""
    optimizer: Fixed[Literal["soap", "adam", "momentum"]] = "soap"
    """soap (Adam in each layer's own eigenbasis), adam, or momentum (SGD)."""
    actor_stepsize: float = Field(8e-4, gt=0)
    """The actor's learning rate; where --target_kl is set, its first value."""
    critic_stepsize: float = Field(3e-3, gt=0)
    """The critic's learning rate."""
    actor_momentum: float = Field(0.6, ge=0, lt=1)
    """Decay of the actor's running mean of gradients."""
    critic_momentum: float = Field(0.6, ge=0, lt=1)
    """The same for the critic."""
    actor_weight_decay: float = Field(0.0, ge=0)
    """Weight of half the sum of the actor's squared weights in its loss."""
    critic_weight_decay: float = Field(0.0, ge=0)
    """The same for the critic."""
    max_gradient_norm: float | None = Field(1.0, gt=0)
    """Each network's gradient is scaled down to at most this norm."""
    target_kl: float | None = Field(0.2, gt=0)
    """The actor's learning rate follows this KL divergence per iteration. Unset: it stays fixed."""
    final_stepsize_share: float = Field(0.15, gt=0, le=1)
    """By the end of the schedules, the learning rates, or the target KL, fall to this share."""
    averaged_share: float = Field(0.0, ge=0, le=1)
    """The schedules, or the budget, end on the mean of the weights over this last share."""
    discount: Fixed[float] = Field(0.95, ge=0, lt=1)
    """Discount per control step."""
    td_lambda: float = Field(0.9, ge=0, le=1)
    """Lambda of the TD(lambda) returns."""
    success_value: float | None = Field(1.0, ge=0, le=1)
    """Value of reaching the end of a clip, as a share of the largest return. DeepMimic's is 0.
    None is the batch's mean reward, for a critic that cannot see the end coming."""
    batch_size: int = Field(8192, ge=1, le=2**24)
    """Samples per iteration, over all ranks."""
    minibatch_size: int = Field(1024, ge=1)
    """Samples per gradient step, over all learners."""
    epochs: int = Field(1, ge=1)
    """Passes over each batch."""
    action_weight: float = Field(0.05, ge=0)
    """Weight of the loss on the size of mean actions, which keeps idle joints from drifting."""
    action_bound_weight: float = Field(0.0, ge=0)
    """Weight of the loss on mean actions outside their bounds."""
    critic_loss_scale: float = Field(1.0, gt=0)
    """Factor on the critic's loss, which is on returns scaled into [0, 1]."""
    memory_size: int = Field(65536, ge=1, le=2**27)
    """Steps in the playback memory (the replay buffer), over all learners; at least one batch."""
    init_samples: int = Field(4096, ge=1)
    """Samples of the INIT stage, on which offset-scale (input normalization) is first fitted."""
    normalizer_samples: int = Field(0, ge=0)
    """Offset-scale goes on being fitted until this many samples."""
    pretrain_iterations: int = Field(1, ge=0)
    """Iterations of the PRETRAIN stage, which fits the critic alone."""
    noise_start: float = Field(0.25, gt=0)
    """Standard deviation of exploration noise at first, in units of the action's scale."""
    noise_end: float = Field(0.03, gt=0)
    """The same at the end of the schedule."""
    learn_noise_shape: bool = True
    """Let the policy move noise between joints; the schedule sets their geometric mean."""
    exploration_rate_start: float = Field(1.0, gt=0, le=1)
    """Share of steps that explore, at first. The others take the mean action."""
    exploration_rate_end: float = Field(1.0, gt=0, le=1)
    """The same at the end of the schedule."""
    temperature_start: float = Field(1.0, gt=0)
    """Factor on the noise while collecting, at first. It is not saved with the policy."""
    temperature_end: float = Field(1.0, gt=0)
    """The same at the end of the schedule."""
    schedule_samples: int | None = Field(None, ge=1)
    """Samples over which the schedules run, if the budget does not end first."""

    @property
    def is_discounted(self) -> bool:
        """Whether returns are, and so lie within [0, 1]."""
        return True

    def of_network(self, name: str, key: str) -> float:
        """A network's `stepsize`, `momentum` or `weight_decay`: its own key, or the critic's."""
        return float(getattr(self, f"{name}_{key}", getattr(self, f"critic_{key}")))

    @model_validator(mode="after")
    def _critic_can_hold_the_returns(self) -> AgentSettings:
        if 0 < self.value_bins < MIN_BINS:
            raise ValueError(f"--value_bins must be 0, or at least {MIN_BINS}")
        if self.value_bins and not self.is_discounted:
            raise ValueError("--reward_mode average has unbounded values, so needs --value_bins 0")
        return self


class DynamicsSettings(AgentSettings):
    dynamics_layers: Widths = (192, 192)
    """Widths of the learned model of a step: from a state and an action to the next state, and a
    reward."""
    dynamics_stepsize: float = Field(3e-3, gt=0)
    """Its learning rate."""
    dynamics_momentum: float = Field(0.9, ge=0, lt=1)
    """Decay of its running mean of gradients."""


class RunSettings(Settings):
    """Training run"""

    output_path: str = "output"
    """Folder for the log, the best policy, the settings and the checkpoints."""
    int_output_path: str | None = None
    """Folder for numbered copies of the policy."""
    int_output_iters: int = Field(200, ge=1)
    """Iterations between those copies."""
    max_samples: int | None = Field(None, ge=1)
    """Budget in samples."""
    max_minutes: float | None = Field(None, gt=0)
    """Budget in minutes of wall time, over all resumed parts. With no budget at all, the run
    stops once the skill is learned and its return has levelled off."""
    search_samples: int = Field(8_000_000, ge=1)
    """With no budget, the samples that the schedules span until the skill is found. It is at least
    150,000 for each second of tracked clips, or 400,000 for an algorithm other than first_order."""
    target_return: float | None = Field(None, gt=0, le=1)
    """Stop at the first evaluation with this normalized return and --target_survival."""
    target_survival: float = Field(0.9, ge=0, le=1)
    """The survival rate that --target_return also waits for."""
    test_episodes: int = Field(8, ge=1, le=4096)
    """Episodes of each evaluation during training. Unless simd trains, the default is 16."""
    test_share: float = Field(0.06, gt=0, le=1)
    """Evaluations are spaced to cost about this share of the training, and so are quick ones."""
    num_envs: int | None = Field(None, ge=1, le=16384)
    """Characters per acting rank. Unset: the rank's share of the batch over 16, or for
    first_order 32, from 16 to 512 on simd; elsewhere over 32, from 8 to 64."""
    pretrain_share: float | None = Field(None, gt=0, lt=1)
    """Share of the budget spent on --pretrain_engine. Unset: on simd all of it, unless there is a
    sim-to-sim gap to --engine; on the others 0.9."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the networks run. auto takes a GPU under --inference server, if there is one."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the hidden layers while learning. auto: bfloat16 for wide ones, on a CPU that has it."""
    inference: Literal["local", "server"] = "local"
    """local: every rank acts and learns. server: ranks simulate, and one per GPU does the rest."""
    inference_batch: int | None = Field(None, ge=1)
    """Rows at which the server's batch is full. Unset: one request from each of its actors."""
    inference_deadline_us: float = Field(100.0, ge=0)
    """Microseconds that a request waits for others to join its batch."""
    param_server: Literal["sync", "async"] = "sync"
    """sync: learners step together. async: none waits for another, and rank 0 only serves."""
    max_staleness: int | None = Field(None, ge=0)
    """The async server refuses a gradient more updates old than this. Unset: 4 per learner."""
    checkpoint_seconds: float = Field(30.0, ge=0)
    """Seconds between checkpoints."""
    resume: bool = False
    """Carry on the run in --output_path, or start it if there is none."""
    overwrite: bool = False
    """Replace the run in --output_path."""

    @model_validator(mode="after")
    def _one_way_to_treat_an_old_run(self) -> RunSettings:
        if self.resume and self.overwrite:
            raise ValueError("--resume and --overwrite cannot both be true")
        return self
