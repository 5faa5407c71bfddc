"""Score a policy."""

from __future__ import annotations

from dataclasses import asdict

from pydantic import Field

from env.spec import Settings
from kinemimic.commands import Outcome
from kinemimic.config import Arguments
from kinemimic.settings import SCENE_GROUPS, SeedSettings


class EvalSettings(Settings):
    """Evaluation"""

    episodes: int = Field(32, ge=1, le=100_000)
    """Episodes to play, each from a random time in the clip."""
    push_sweep: bool = False
    """Also find the largest forward and sideways push survived, as the DeepMimic paper does."""


SETTINGS = (EvalSettings, *SCENE_GROUPS)


def run(arguments: Arguments) -> Outcome:
    settings, seed = arguments.build(EvalSettings), arguments.build(SeedSettings).rand_seed or 0
    from kinemimic.policies import load_policy
    from kinemimic.push_sweep import sweep
    from kinemimic.scoring import evaluate

    policy = load_policy(arguments)
    pushes = sweep(policy) if settings.push_sweep else {}
    result = evaluate(policy, settings.episodes, seed)
    terms = ", ".join(f"{name} {value:.3f}" for name, value in result.reward_terms.items())
    lines = [
        f"normalized_return  {result.normalized_return:.3f}",
        f"survival_rate      {result.survival_rate:.3f}",
        f"episodes           {result.episodes}",
        f"joint_error_cm     {result.joint_error_cm:.1f}",
        f"reward_terms       {terms}",
        f"engine             {result.engine}",
    ]
    for direction, newtons in pushes.items():
        verdict = "none: it falls without a push" if newtons is None else f"{newtons} N"
        lines.append(f"{f'{direction} push':19}{verdict}")
    return Outcome("\n".join(lines), asdict(result) | ({"push_sweep": pushes} if pushes else {}))
