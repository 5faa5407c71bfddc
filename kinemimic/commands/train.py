"""Teach the character a clip."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from kinemimic.commands import Outcome
from kinemimic.config.settings import TRAIN_GROUPS
from kinemimic.config.values import Config
from kinemimic.training import launch

if TYPE_CHECKING:
    from kinemimic.training.run import TrainingResult

SETTINGS = TRAIN_GROUPS

_ENDINGS = {
    "budget": "Spent the budget",
    "target": "Reached the target",
    "converged": "Stopped, since the skill holds and its score has levelled off,",
    "stalled": "Stopped, since the score has levelled off short of its goal,",
}


def run(config: Config) -> Outcome:
    with launch.importing_quickly():
        from kinemimic.config.runs import train

    result = train(config)
    data = asdict(result) | {"model_file": result.model_file and str(result.model_file)}
    return Outcome(_summary(result), data)


def describe_shares(shares: dict[str, float]) -> str:
    return ", ".join(f"{phase} {share:.0%}" for phase, share in shares.items() if share >= 0.005)


def _summary(result: TrainingResult) -> str:
    if result.ending == "dry_run":
        return "Everything loads and the simulation steps. Nothing was written."
    ending = _ENDINGS.get(result.ending, f"Stopped by {result.ending}")
    lines = [f"{ending} after {result.samples:,} samples and {result.minutes:.1f} minutes."]
    for role, shares in result.time_shares.items():
        lines.append(f"Time as {role}: {describe_shares(shares)}")
    if result.ending not in _ENDINGS:
        lines.append("The run is saved: --resume true carries it on.")
    if result.ending == "stalled":
        lines.append("A new run with a larger --max_samples explores for longer.")
    if result.model_file:
        lines.append(
            f"Best policy: normalized return {result.normalized_return:.3f}, "
            f"survival {result.survival_rate:.0%}. To watch it:\n"
            f"  {launch.own_command('play', '--model_files', str(result.model_file))}"
        )
    return "\n".join(lines)
