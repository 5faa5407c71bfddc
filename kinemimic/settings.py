"""Groups of keys that several commands share."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from env.settings import EpisodeSettings, PhysicsSettings, TaskSettings
from env.spec import Settings


class FileSettings(Settings):
    """Files (looked for in the working folder, beside the file that names them, in the presets)"""

    motion_file: str | None = None
    """A DeepMimic clip, or a dataset of clips. A policy file brings its own."""
    character_files: str = "data/characters/humanoid3d.txt"
    """A DeepMimic character."""
    char_ctrl_files: str = "data/controllers/humanoid3d_ctrl.txt"
    """Its controller, which gives the PD gains."""
    model_files: str | None = None
    """A policy, or a run's folder. For train, the policy to start from."""
    agent_files: str = "data/agents/ppo.yaml"
    """The agent's settings: our YAML, or DeepMimic's JSON."""


class SeedSettings(Settings):
    """Randomness"""

    rand_seed: int | None = Field(None, ge=0, lt=2**63)
    """Seed of every random draw. Unset: training draws one and records it; the rest use 0."""


class LaunchSettings(Settings):
    """Launch"""

    num_workers: int | Literal["auto"] | None = None
    """Start this many MPI ranks on this machine; auto is one per core. Not needed under mpiexec."""


class TrainSettings(Settings):
    """Training"""

    pretrain_engine: Literal["auto", "none", "mujoco", "pybullet"] = "auto"
    """The engine of the run's first part. auto: mujoco, where it is installed."""
    dry_run: bool = False
    """Load and check everything, step once, and write nothing."""
    tensorboard: bool = False
    """Also write TensorBoard events to the output folder."""


# Every command that builds a scene reads these.
SCENE_GROUPS: tuple[type[Settings], ...] = (
    FileSettings,
    SeedSettings,
    PhysicsSettings,
    EpisodeSettings,
    TaskSettings,
)
