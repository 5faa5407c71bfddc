"""The settings of a scene. Keys that DeepMimic also has keep its names and meanings."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, model_validator

from env.spec import Fixed, Settings

EngineName = Literal["pybullet", "mujoco", "simd"]
BodyIds = tuple[Annotated[int, Field(ge=0)], ...]
FALL_KEYS = ("fall_contact_bodies", "enable_char_contact_fall")
MIN_CONTROL_RATE = 0.1  # Hz; a step is then thousands of PD updates


class PhysicsSettings(Settings):
    """Physics"""

    engine: Fixed[EngineName] = "pybullet"
    """The evaluation simulator, on which every score is taken: pybullet, mujoco or simd; where
    PyBullet is not installed, simd takes its place."""
    control_rate: Fixed[float] = Field(30.0, ge=MIN_CONTROL_RATE, le=1000)
    """Policy steps per second."""
    num_update_substeps: Fixed[int | None] = Field(None, ge=1, le=1000)
    """PD updates per 1/60 s. Unset: 4, but 3 on MuJoCo with no --foot_damping."""
    num_sim_substeps: Fixed[int] = Field(1, ge=1, le=100)
    """Physics steps per PD update."""
    gravity: Fixed[tuple[float, float, float]] = (0.0, -9.8, 0.0)
    """In m/s^2; Y is up."""
    friction: Fixed[float] = Field(0.81, ge=0)
    """Coefficient of friction of every contact."""
    torque_limit_mode: Fixed[Literal["norm", "axis"]] = "norm"
    """Whether a spherical joint's limit bounds its torque's norm or each axis."""
    self_collision: Fixed[Literal["all", "no_ancestors"]] = "all"
    """Bodies collide with all but their parent, or with all but their ancestors."""
    late_contacts: Fixed[bool] = False
    """On simd a box meets the ground only once it has sunk in, as on PyBullet."""
    foot_damping: Fixed[float | None] = Field(0.01, gt=0)
    """The feet's Kd is at most their Kp times this many seconds; none leaves the character's own.
    Under DeepMimic's gains a foot is too slow to balance on. A robot keeps its own."""
    ground_slope: Fixed[float] = Field(0.0, ge=-45, le=45)
    """Degrees at which the floor rises along +X, or falls if negative. Training also meets gentler
    slopes, both ways."""
    ground_steps: Fixed[float] = Field(0.0, ge=0)
    """The floor is tiles 1 m wide, each up to this many metres above or below its neighbours."""

    @property
    def is_uneven(self) -> bool:
        return bool(self.ground_slope or self.ground_steps)


class EpisodeSettings(Settings):
    """Episodes"""

    fall_contact_bodies: Fixed[BodyIds | None] = None
    """Bodies whose contact with the ground is a fall. Unset: those that --character_files
    marks, if the clip allows; else those that each clip keeps off the ground."""
    enable_char_contact_fall: Fixed[bool] = True
    """Whether such contact counts as a fall."""
    enable_fall_end: bool = True
    """Training only: whether a fall ends an episode."""
    time_lim_min: float = Field(2.0, gt=0)
    """Training only: shortest time limit of an episode, in seconds; 10 in AMP's tasks."""
    time_lim_max: float = Field(6.0, gt=0)
    """Training only: longest such limit; 10 in AMP's tasks."""
    time_lim_exp: float = Field(1.0, gt=0)
    """Training only: mean of the exponential draw, under --timer_type exp."""
    time_end_lim_min: float | None = Field(None, gt=0)
    """Training only: --time_lim_min after annealing."""
    time_end_lim_max: float | None = Field(None, gt=0)
    """Training only: --time_lim_max after annealing."""
    time_end_lim_exp: float | None = Field(None, gt=0)
    """Training only: --time_lim_exp after annealing."""
    timer_type: Literal["uniform", "exp"] = "uniform"
    """Training only: how an episode's limit is drawn between the shortest and the longest."""
    anneal_samples: int = -1
    """Training only: samples over which the time limits anneal; below 1, they do not."""
    enable_rand_perturbs: bool = False
    """Push the character at random, in training and playback."""
    perturb_time_min: float | None = Field(None, ge=0)
    """Shortest gap between pushes, in seconds. Unset: no push comes."""
    perturb_time_max: float | None = Field(None, ge=0)
    """Longest such gap, in seconds."""
    min_perturb: float = Field(50.0, ge=0)
    """Weakest push, in newtons."""
    max_perturb: float = Field(100.0, ge=0)
    """Strongest push, in newtons."""
    min_pertrub_duration: float = Field(0.1, ge=0)
    """Shortest push, in seconds (DeepMimic's spelling)."""
    max_perturb_duration: float = Field(0.5, ge=0)
    """Longest push, in seconds."""
    perturb_part_ids: BodyIds = ()
    """Bodies that may be pushed. Unset: all."""

    @model_validator(mode="after")
    def _ranges_are_in_order(self) -> EpisodeSettings:
        self.check_order(
            ("time_end_lim_min", "time_end_lim_max"),
            ("perturb_time_min", "perturb_time_max"),
            ("min_perturb", "max_perturb"),
            ("min_pertrub_duration", "max_perturb_duration"),
        )
        return self


class TaskSettings(Settings):
    """Task"""

    scene: Fixed[str] = "imitate"
    """The task: imitate, imitate_robot (a robot's default), imitate_amp, heading_amp, target_amp,
    heading_amp_getup, strike_amp, dribble_amp, kin_char (only plays the clip), or one that you
    registered."""
    observation_layout: Fixed[str] = "tracking"
    """What the policy observes. In AMP's tasks the default is body."""
    action_layout: Fixed[str] = "reference_offset"
    """How an action becomes PD targets. In AMP's tasks the default is absolute."""
    observe_ground: Fixed[bool] = False
    """The policy also sees the heights around it. On uneven ground the default is true."""
    sync_char_root_pos: Fixed[bool] = True
    """At each cycle's end, move the reference onto the character. False for the `robot` layout."""
    sync_char_root_rot: Fixed[bool] = False
    """At each cycle's end, turn the reference to the character's heading."""
    enable_rand_rot_reset: bool = False
    """Start each episode facing a random direction."""

    @property
    def name(self) -> str:
        """The task's. Its key is DeepMimic's word; here a scene is all that an environment is."""
        return self.scene
