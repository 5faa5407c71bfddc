"""Teach the character a clip.

kinemimic train --arg_file args/train_humanoid3d_walk_args.txt --num_workers auto
kinemimic train --motion_file my_take.bvh --num_workers auto --output_path my_run
kinemimic train --character_files g1.xml --motion_file my_take.bvh --num_workers auto
mpiexec -n 16 kinemimic train --motion_file takes/ --max_minutes 30 --resume true
"""

from __future__ import annotations

import importlib
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from env.formats import ownership
from kinemimic.commands import Outcome
from kinemimic.config.settings import TRAIN_GROUPS
from kinemimic.config.values import Config
from kinemimic.logs.result import ENDINGS
from kinemimic.training import launch
from kinemimic.training.settings import TrainSettings
from learning.settings import RunSettings

if TYPE_CHECKING:
    from kinemimic.training.run import TrainingResult

SETTINGS = TRAIN_GROUPS
COMMON = """motion_file start end loop character_files char_ctrl_files model_files output_path
    num_workers max_minutes max_samples target_return resume overwrite rand_seed algorithm
    sturdiness ground_slope ground_steps scene dry_run"""
_USABLE_SURVIVAL = 0.5


def run(config: Config) -> Outcome:
    with launch.importing_quickly():
        importlib.import_module("kinemimic.config.runs")
    result = train(config)
    data = {key: str(x) if isinstance(x, Path) else x for key, x in asdict(result).items()}
    return Outcome(_summary(result, config), data)


def train(config: Config) -> TrainingResult:
    from kinemimic.config.runs import make_setup  # these import torch
    from kinemimic.training.run import run_training

    with launch.agreeing_on_input():
        settings, is_dry = config.build(RunSettings), config.build(TrainSettings).dry_run
    with ownership.guarding(may_overwrite=True):  # a run guards its own folder
        return run_training(settings, is_dry, partial(make_setup, config), config.started)


def describe_shares(shares: dict[str, float]) -> str:
    return ", ".join(f"{phase} {share:.0%}" for phase, share in shares.items() if share >= 0.005)


def _summary(result: TrainingResult, config: Config) -> str:
    if result.ending == "dry_run":
        return "Everything loads and the simulation steps. Nothing was written."
    reason = ENDINGS.get(result.ending, f"by {result.ending}")
    lines = [
        f"Stopped {reason}, after {result.samples:,} samples and {result.minutes:.1f} minutes."
    ]
    for role, shares in result.time_shares.items() if len(result.time_shares) > 1 else ():
        lines.append(f"Time as {role}: {describe_shares(shares)}")
    if result.ending not in ENDINGS:
        lines.append("The run is saved: --resume true carries it on.")
    if result.ending == "stalled":
        lines.append("A new run with a larger --max_samples explores for longer.")
    if result.normalized_return is not None:
        score = f"normalized return {result.normalized_return:.3f}"
        lines.append(f"Saved policy: {score}, survival {result.survival_rate:.0%}.")
    if result.model_file:
        for purpose, *words in _next_steps(result, result.model_file, config):
            lines += [f"{purpose}:", f"  {launch.own_command(*words)}"]
    return "\n".join(lines)


def _next_steps(result: TrainingResult, file: Path, config: Config) -> list[tuple[str, ...]]:
    """Each one's purpose, and its words."""
    from env.formats.takes import take_format
    from kinemimic.policy.loader import open_policy

    policy, run = open_policy(file), launch.as_a_value(file.parent)
    export, out = ("export", "--model_files", run), f"{run}/result"
    take = config.find("motion_file") if "motion_file" in config else None
    if (result.survival_rate or 0.0) < _USABLE_SURVIVAL:
        step: tuple[str, ...] = "To see why it falls", "logs", run
    elif policy.scene.is_library:
        step = "To perform a take with it", "perform", "TAKE", "--model_files", run
    elif policy.suits_a_controller and len(policy.scene.clips) == 1:
        step = "To check it for hardware and write it as ONNX", *export, "--out", f"{out}.onnx"
    elif take and take_format(take) == "bvh" and not policy.scene.character.robot:
        rig = "--rig", launch.as_a_value(take)
        step = "To write its motion on the take's skeleton", *export, *rig, "--out", f"{out}.bvh"
    else:
        step = "To write its motion for Blender", *export, "--out", f"{out}.glb"
    return [("To watch it", "play", "--model_files", run), step]
