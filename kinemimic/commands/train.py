"""Teach the character a clip."""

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


def run(config: Config) -> Outcome:
    with launch.importing_quickly():
        importlib.import_module("kinemimic.config.runs")
    result = train(config)
    data = {key: str(x) if isinstance(x, Path) else x for key, x in asdict(result).items()}
    return Outcome(_summary(result), data)


def train(config: Config) -> TrainingResult:
    from kinemimic.config.runs import make_setup  # these import torch
    from kinemimic.training.run import run_training

    with launch.agreeing_on_input():
        settings, is_dry = config.build(RunSettings), config.build(TrainSettings).dry_run
    with ownership.guarding(may_overwrite=True):  # a run guards its own folder
        return run_training(settings, is_dry, partial(make_setup, config), config.started)


def describe_shares(shares: dict[str, float]) -> str:
    return ", ".join(f"{phase} {share:.0%}" for phase, share in shares.items() if share >= 0.005)


def _summary(result: TrainingResult) -> str:
    if result.ending == "dry_run":
        return "Everything loads and the simulation steps. Nothing was written."
    reason = ENDINGS.get(result.ending, f"by {result.ending}")
    lines = [
        f"Stopped {reason}, after {result.samples:,} samples and {result.minutes:.1f} minutes."
    ]
    for role, shares in result.time_shares.items():
        lines.append(f"Time as {role}: {describe_shares(shares)}")
    if result.ending not in ENDINGS:
        lines.append("The run is saved: --resume true carries it on.")
    if result.ending == "stalled":
        lines.append("A new run with a larger --max_samples explores for longer.")
    if result.normalized_return is not None:
        score = f"normalized return {result.normalized_return:.3f}"
        lines.append(f"Saved policy: {score}, survival {result.survival_rate:.0%}.")
    if result.model_file:
        command = launch.own_command("play", "--model_files", str(result.model_file))
        lines.append(f"To watch it:\n  {command}")
    return "\n".join(lines)
