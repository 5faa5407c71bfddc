"""The keys of the tracking task: the lists of its terms, and the figures that those terms read."""

from pydantic import Field

from env.mdp.rewards import SCORED
from env.settings import TaskSettings
from env.spec import Fixed


class TrackingSettings(TaskSettings):
    critic_observations: Fixed[tuple[str, ...]] = ()
    """Terms that the critic observes beside the policy's, with no noise."""
    rewards: tuple[str, ...] = (*SCORED, "balance", "limbs", "path", "foot_slip")
    """Training only: the reward's terms. In this list and the others, +NAME adds to the preset's,
    and NAME=NUMBER sets a weight or a strength; 0 removes the term."""
    extra_rewards: tuple[str, ...] = ()
    """Training only: names of reward terms that you registered."""
    terminations: tuple[str, ...] = ("root_angle", "root_height", "com_velocity")
    """Training only: what ends an episode early, beside a fall."""
    events: tuple[str, ...] = ("start_offset", "assistive_force")
    """Training only: what happens to episodes. There are also physics, joint_damping,
    centre_of_mass, action_delay, sensor_noise, estimator_noise, encoder_offsets, root_pushes,
    turning_pushes, adaptive_pushes, body_shapes and warm_up."""
    start_sampler: str = "adaptive"
    """Training only: where episodes start. adaptive favours the moments before failures, and
    library those at which episodes sometimes fail."""
    enable_root_rot_fail: Fixed[bool] = False
    """A root more than 90 degrees from the reference's counts as a fall."""
    leads: Fixed[bool] = False
    """A robot's clip gets a lead-in from its default stance, and a lead-out to it. They are trained
    and go into its ONNX file. For a robot the default is true, unless it has --change_seconds."""
    hold_end_frame: float = Field(0.0, ge=0)
    """Seconds for which training and playback hold the last pose of a clip that does not loop.
    The default is 2 if that pose can be held, and 10 after a lead-out."""
    change_seconds: float | None = Field(None, gt=0)
    """Mean seconds until training asks for another of a dataset's clips. Unset: it learns no
    changes, and no getting up after a fall. On 2 to 12 clips the default is 2."""
    stray_angle: float | None = Field(1.0, gt=0)
    """Training only: early termination when the root turns this many radians from the
    reference's."""
    stray_distance: float | None = Field(0.4, gt=0)
    """Training only: early termination when the root is this many metres above or below it."""
    stray_speed: float | None = Field(0.8, gt=0)
    """Training only: early termination when the centre of mass is this many m/s off the
    reference's, beyond the spread of that velocity over the clip."""
    balance_weight: float = Field(0.7, ge=0, le=1)
    """Training only: share of the reward that is lost with the reference's momentum and tilt."""
    limb_weight: float = Field(7.0, ge=0)
    """Training only: the reward is divided by 1 + this * --balance_weight * the square of the
    farthest that any joint is from its place on the root, in metres."""
    path_weight: float = Field(0.0, ge=0)
    """Training only: the reward is divided by 1 + this * the metres by which the root is off its
    path. It sets in with the foot-slip penalty."""
    planting_weight: float = Field(2.0, ge=0)
    """Training only: the foot-slip penalty. The reward is divided by 1 + this * the m/s at which
    the feet slide, beyond the clip's own. A foot that is down where the clip's is up counts as 0.2.
    The default is 0 for an algorithm other than first_order and PPO."""
    start_offset: float = Field(0.1, ge=0, le=1)
    """Training only: episodes start off the reference, along the floor, with a deviation of this
    many metres and metres a second. Above 0, a take's first frame is also drawn more often."""
    helping_share: float = Field(0.6, ge=0, le=1)
    """Training only: share of the budget in which an assistive force may act where episodes
    keep failing."""
    hard_start_share: float = Field(0.3, ge=0, le=1)
    """Training only: adaptive start-state sampling. This share of episodes starts just before
    others failed. Above 0, the others also favour the start of a clip that does not loop."""
    sturdiness: float = Field(1.0, ge=0, le=3)
    """Training only: the strength and length of robustness training, which adds pushes and domain
    randomization once a short skill is learned. Unless it is given, a target or a short budget
    skips that. The default is 0 for over 5 s of clips, for a robot, for a clip on the floor that
    does not loop, and for an algorithm other than first_order and PPO."""
    library: bool = False
    """Training only: the clips are examples, for a policy that is to track any. Mirrored,
    backward and varied copies join them, the preset is a library's, and the latest policy is saved,
    not the best. On over 12 clips the default is true."""
    angle_weight: float = Field(8.0, ge=0)
    """Training only: hinge_angles divides the reward by 1 + this * the hinges' mean error, in
    radians."""
    limit_weight: float = Field(5.0, ge=0)
    """Training only: joint_limits divides the reward by 1 + this * the radians by which hinges are
    in the outer 5% of their ranges, beyond the clip's own."""
    randomization: float = Field(1.0, ge=0, le=3)
    """Training only: the strength of domain randomization. It scales the events that vary the
    physics, the motors and the sensors, and root_pushes and turning_pushes. 0 turns them off."""
