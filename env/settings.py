"""The settings of a scene. Keys that DeepMimic also has keep its names and meanings."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, model_validator

from env.spec import Settings

EngineName = Literal["pybullet", "mujoco", "simd"]
BodyIds = tuple[Annotated[int, Field(ge=0)], ...]
MIN_CONTROL_RATE = 0.1  # Hz; a step is then thousands of PD updates


class PhysicsSettings(Settings):
    """Physics"""

    engine: EngineName = "pybullet"
    """The simulator that the policy is trained for and scored on: pybullet, mujoco or simd. Where
    PyBullet is not installed, simd takes its place."""
    control_rate: float = Field(30.0, ge=MIN_CONTROL_RATE, le=1000)
    """Policy steps per second."""
    num_update_substeps: int | None = Field(None, ge=1, le=1000)
    """PD updates per 1/60 s. Unset: 4 on PyBullet and simd, 3 on MuJoCo."""
    num_sim_substeps: int = Field(1, ge=1, le=100)
    """Physics steps per PD update."""
    gravity: tuple[float, float, float] = (0.0, -9.8, 0.0)
    """In m/s^2; Y is up."""
    friction: float = Field(0.81, ge=0)
    """Coefficient of friction of every contact."""
    torque_limit_mode: Literal["norm", "axis"] = "norm"
    """Whether a spherical joint's limit bounds its torque's norm or each axis."""
    self_collision: Literal["all", "no_ancestors"] = "all"
    """Bodies collide with all but their parent, or with all but their ancestors."""


class EpisodeSettings(Settings):
    """Episodes"""

    fall_contact_bodies: BodyIds | None = None
    """Bodies whose contact with the ground is a fall. Unset: those that --character_files
    marks, if the clip allows; else those that each clip keeps off the ground."""
    enable_char_contact_fall: bool = True
    """Whether such contact counts as a fall."""
    enable_fall_end: bool = True
    """Whether a fall ends a training episode."""
    time_lim_min: float = Field(2.0, gt=0)
    """Shortest time limit of a training episode, in seconds. In AMP's scenes the default is 10."""
    time_lim_max: float = Field(6.0, gt=0)
    """Longest such limit; 10 in AMP's scenes."""
    time_lim_exp: float = Field(1.0, gt=0)
    """Mean of the exponential draw, under --timer_type exp."""
    time_end_lim_min: float | None = Field(None, gt=0)
    """--time_lim_min after annealing."""
    time_end_lim_max: float | None = Field(None, gt=0)
    """--time_lim_max after annealing."""
    time_end_lim_exp: float | None = Field(None, gt=0)
    """--time_lim_exp after annealing."""
    timer_type: Literal["uniform", "exp"] = "uniform"
    """How an episode's limit is drawn between the shortest and the longest."""
    anneal_samples: int = -1
    """Samples over which the time limits anneal; below 1, they do not."""
    enable_rand_perturbs: bool = False
    """Push the character at random, in training and playback."""
    perturb_time_min: float | None = Field(None, ge=0)
    """Shortest gap between pushes, in seconds. Unset: no push comes."""
    perturb_time_max: float | None = Field(None, ge=0)
    """Longest gap."""
    min_perturb: float = Field(50.0, ge=0)
    """Weakest push, in newtons."""
    max_perturb: float = Field(100.0, ge=0)
    """Strongest push."""
    min_pertrub_duration: float = Field(0.1, ge=0)
    """Shortest push, in seconds (DeepMimic's spelling)."""
    max_perturb_duration: float = Field(0.5, ge=0)
    """Longest push."""
    perturb_part_ids: BodyIds = ()
    """Bodies that may be pushed. Unset: all."""

    @model_validator(mode="after")
    def _ranges_are_in_order(self) -> EpisodeSettings:
        _check_order(
            self,
            ("time_end_lim_min", "time_end_lim_max"),
            ("perturb_time_min", "perturb_time_max"),
            ("min_perturb", "max_perturb"),
            ("min_pertrub_duration", "max_perturb_duration"),
        )
        return self


class TaskSettings(Settings):
    """Task"""

    scene: str = "imitate"
    """The task: imitate, imitate_amp, heading_amp, target_amp, kin_char (only plays the clip), or
    one that you registered."""
    observation_layout: str = "tracking"
    """What the policy observes. In AMP's scenes the default is body."""
    action_layout: str = "reference_offset"
    """How an action becomes PD targets. In AMP's scenes the default is absolute."""
    sync_char_root_pos: bool = True
    """At each cycle's end, move the reference onto the character."""
    sync_char_root_rot: bool = False
    """At each cycle's end, turn the reference to the character's heading."""
    enable_rand_rot_reset: bool = False
    """Start each episode facing a random direction."""
    enable_root_rot_fail: bool = False
    """A root more than 90 degrees from the reference's counts as a fall."""
    hold_end_frame: float = Field(0.0, ge=0)
    """Seconds for which training holds the last frame of a clip that does not loop."""
    stray_angle: float | None = Field(1.0, gt=0)
    """Training only: end an episode whose root turns this many radians from the reference's."""
    stray_distance: float | None = Field(0.4, gt=0)
    """Training only: end an episode whose root is this many metres above or below it."""
    stray_speed: float | None = Field(0.8, gt=0)
    """Training only: end an episode whose centre of mass is this many m/s off the reference's,
    beyond the spread of that velocity over the clip."""
    balance_weight: float = Field(0.7, ge=0, le=1)
    """Training only: share of the reward that is lost with the reference's momentum and tilt."""
    limb_weight: float = Field(7.0, ge=0)
    """Training only: the reward is divided by 1 + this * --balance_weight * the square of the
    farthest that any joint is from its place on the root, in metres."""
    helping_share: float = Field(0.6, ge=0, le=1)
    """Training only: share of the budget in which a force may help where episodes keep failing."""
    hard_start_share: float = Field(0.3, ge=0, le=1)
    """Share of training episodes that start just before others failed, or where those that failed
    early started. Above 0, the others also favour the start of a clip that does not loop."""
    extra_rewards: tuple[str, ...] = ()
    """Training only: names of reward terms that you registered."""
    enable_amp_obs_local_root: bool = True
    """AMP: the discriminator sees the root in its heading frame, not in world axes."""
    rand_target_time_min: float | None = Field(None, gt=0)
    """AMP: shortest time between changes of goal, in seconds. Unset: 0.2 (heading), 1 (target)."""
    rand_target_time_max: float | None = Field(None, gt=0)
    """AMP: the longest. Unset: 0.5 (heading), 5 (target)."""
    tar_speed: float = Field(1.0, gt=0)
    """AMP: the wanted speed, in m/s."""
    enable_min_tar_vel: bool = False
    """AMP: going faster than wanted loses no reward."""
    steering_weight: float = Field(0.7, ge=0, le=1)
    """AMP, training only: share of the reward for speed that goes to facing and holding course."""
    tar_speed_min: float | None = Field(None, gt=0)
    """heading_amp: the lowest speed that is drawn. Unset: --tar_speed."""
    tar_speed_max: float | None = Field(None, gt=0)
    """heading_amp: the highest. Unset: --tar_speed."""
    max_heading_turn_rate: float = Field(0.15, ge=0)
    """heading_amp: deviation of a change of heading, in radians."""
    sharp_turn_prob: float = Field(0.025, ge=0, le=1)
    """heading_amp: chance that a change is to any heading at all."""
    speed_change_prob: float = Field(0.1, ge=0, le=1)
    """heading_amp: chance that a change draws a new speed."""
    vel_reward_scale: float = Field(1.0, ge=0)
    """heading_amp: the reward is exp(-this * the speed's squared error)."""
    max_target_dist: float = Field(3.0, gt=0)
    """target_amp: a new target is up to this many metres away."""
    target_succ_dist: float = Field(0.5, gt=0)
    """target_amp: a target is reached within this many metres."""
    tar_fail_dist: float | None = Field(None, gt=0)
    """target_amp: an episode fails this many metres from its target."""
    pos_reward_scale: float = Field(1.0, ge=0)
    """target_amp: 0.6 of the reward is exp(-this * the squared distance)."""

    @property
    def speed_range(self) -> tuple[float, float]:
        return self.tar_speed_min or self.tar_speed, self.tar_speed_max or self.tar_speed

    @model_validator(mode="after")
    def _ranges_are_in_order(self) -> TaskSettings:
        _check_order(self, ("rand_target_time_min", "rand_target_time_max"))
        if self.speed_range[0] > self.speed_range[1]:
            raise ValueError("--tar_speed_min is above --tar_speed_max; unset, each is --tar_speed")
        return self


def _check_order(settings: Settings, *ranges: tuple[str, str]) -> None:
    for low, high in ranges:
        bounds = getattr(settings, low), getattr(settings, high)
        if None not in bounds and bounds[0] > bounds[1]:
            raise ValueError(f"--{low} ({bounds[0]}) is above --{high} ({bounds[1]})")
