"""Groups of keys that several commands share."""

from typing import Literal

from pydantic import Field

from env.settings import EpisodeSettings, PhysicsSettings, TaskSettings
from env.spec import Fixed, Settings
from kinemimic.training.settings import TrainSettings
from learning.settings import AgentSettings, RunSettings

NO_TIME_LIMIT = 1e9  # seconds; stands for DeepMimic's `inf`
BUDGET_KEYS = ("max_samples", "max_minutes")


class CommonSettings(Settings):
    """Every command"""

    arg_file: str | None = None
    """A file of --key value pairs. The command line wins over it."""
    train_agents: bool = True
    """With no command: train if true, play if false."""
    quiet: bool = False
    """Leave out notices and progress; warnings still show."""


class FileSettings(Settings):
    """Files (sought in the working folder, beside the file that names them, then in Kinemimic)"""

    motion_file: str | None = None
    """A DeepMimic clip, a take, a robot's CSV, NPZ or pickle, a dataset or folder of them, or a
    .pt policy for its clips. The policy in --model_files brings its own."""
    motion_fps: float | None = Field(None, ge=1, le=2000)
    """Frames per second of a motion file that does not say. Unset: its format's own, which for a
    robot's is 30."""
    character_files: str = "data/characters/humanoid3d.txt"
    """A DeepMimic character, or a robot as MJCF or URDF."""
    char_ctrl_files: str = "data/controllers/humanoid3d_ctrl.txt"
    """Its controller, which gives the PD gains. For a robot, a YAML gains file, if you have one."""
    model_files: str | None = None
    """A policy, a DeepMimic checkpoint, or a run's folder. For train, the policy to start from:
    for one clip on a robot that has a shipped general policy, the default is that one."""


class CutSettings(Settings):
    """Cutting a take or a clip (of a dataset or a folder, each one)"""

    start: float = Field(0.0, ge=0)
    """Seconds into the take or the clip at which to start."""
    end: float | None = Field(None, gt=0)
    """Seconds into it at which to stop."""
    loop: Literal["auto", "wrap", "none"] = "auto"
    """wrap: make a loop of its best cycle. none: play it once, whole. auto: a take that holds
    nothing but a cycle becomes a loop, and a clip is as its file says."""


class PresetSettings(Settings):
    """Preset"""

    preset: Fixed[str | None] = None
    """A file of data/presets, whose values replace the defaults: skill, floor, long, rough,
    library, finetune, robot, robot_library, robot_finetune, amp or deepmimic. Unset: a
    policy's own, or the one that suits the task, the character and the clips."""


class AgentFileSettings(Settings):
    """Agent file and teacher (for training; a policy brings its own layouts)"""

    agent_files: str | None = None
    """Agent settings to lay over the preset's: our YAML, or DeepMimic's JSON."""
    teacher_file: str | None = None
    """AMP: a tracking policy, whose actions the new policy copies in the PRETRAIN stage."""


class DeepMimicSettings(Settings):
    """DeepMimic's arg files (its other keys are accepted, and listed as having no effect)"""

    fast: bool = False
    """Set aside the arg file's agent, substeps and time limits for Kinemimic's own."""
    terrain_file: str | None = None
    """A DeepMimic terrain; only a plane is supported."""
    char_types: str = "general"
    """The only kind of character."""
    char_ctrls: str = "ct_pd"
    """The only kind of controller: actions are PD targets."""
    kin_ctrl: str = "motion"
    """motion or clips. Either way, --motion_file is read as what it holds."""


class PlanningSettings(Settings):
    """Planning"""

    planning: bool = False
    """Look ahead through the policy's learned model before each action. Only
    data/agents/world_model.yaml learns one. In train, the tests plan."""


class SeedSettings(Settings):
    """Randomness"""

    rand_seed: int | None = Field(None, ge=0, lt=2**63)
    """Seed of every random draw. Unset: training draws one and records it; the rest use 0."""


class OutputSettings(Settings):
    """Files that are written"""

    overwrite: bool = False
    """Replace a file that Kinemimic did not write, or that the command or its policy was made
    from. In an arg file this has no effect, since there it is meant for train."""


class HardwareSettings(Settings):
    """Hardware"""

    hardware: bool | None = None
    """Check a robot's policy for hardware, in simulation. With true, eval gives that report and
    draws hardware.png. export writes no ONNX file that fails it, unless this is false."""


class LaunchSettings(Settings):
    """Launch"""

    num_workers: int | Literal["auto"] | None = None
    """Start this many MPI ranks on this machine; auto is one per core. Not needed under mpiexec."""


# Every command that builds a scene reads these.
SCENE_GROUPS: tuple[type[Settings], ...] = (
    FileSettings,
    CutSettings,
    PresetSettings,
    AgentFileSettings,
    DeepMimicSettings,
    SeedSettings,
    PlanningSettings,
    PhysicsSettings,
    EpisodeSettings,
    TaskSettings,
)
TRAIN_GROUPS: tuple[type[Settings], ...] = (
    LaunchSettings,
    TrainSettings,
    RunSettings,
    *SCENE_GROUPS,
    AgentSettings,
)
