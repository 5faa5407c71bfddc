"""Teach the character a clip."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from kinemimic.commands import Outcome
from kinemimic.config.settings import TRAIN_GROUPS
from kinemimic.config.values import Config
from kinemimic.logs.result import ENDINGS
from kinemimic.training import launch

if TYPE_CHECKING:
    from kinemimic.training.run import TrainingResult

SETTINGS = TRAIN_GROUPS


def run(config: Config) -> Outcome:
    with launch.importing_quickly():
        from kinemimic.config.runs import train

    result = train(config)
    data = {key: str(x) if isinstance(x, Path) else x for key, x in asdict(result).items()}
    return Outcome(_summary(result), data)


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
