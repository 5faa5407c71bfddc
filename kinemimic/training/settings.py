"""The keys of a run that `learning` does not know of."""

from typing import Literal

from pydantic import Field

from env.spec import Settings


class TrainSettings(Settings):
    """Training"""

    pretrain_engine: Literal["auto", "none", "simd", "mujoco", "pybullet"] = "auto"
    """The simulator that trains, unless a sim-to-sim gap moves training to --engine. auto: simd or,
    for a character that it cannot represent, mujoco. none: --engine."""
    phases: tuple[str, ...] = ("teaching", "search", "drill", "hardening", "sim_to_sim")
    """The run's phases, from data/phases.yaml. Each begins if and when the skill calls for it."""
    teacher_iterations: int = Field(40, ge=1)
    """With --teacher_file, iterations of the PRETRAIN stage, in place of --pretrain_iterations."""
    weight_init: Literal["fan_in", "xavier"] = "fan_in"
    """The spread of a new network's weights. xavier is DeepMimic's."""
    dry_run: bool = False
    """Load and check everything, step once, and write nothing."""
    tensorboard: bool = False
    """Also write TensorBoard events to the output folder."""
