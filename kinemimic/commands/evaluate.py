"""Score a policy."""

from dataclasses import asdict

from pydantic import Field

from env.spec import Settings
from kinemimic.commands import Outcome
from kinemimic.config.settings import SCENE_GROUPS, SeedSettings
from kinemimic.config.values import Config


class EvalSettings(Settings):
    """Evaluation"""

    episodes: int = Field(32, ge=1, le=100_000)
    """Episodes to play, each from a random time in the clip."""
    push_sweep: bool = False
    """Also find the largest forward and sideways push survived, as the DeepMimic paper does."""


SETTINGS = (EvalSettings, *SCENE_GROUPS)


def run(config: Config) -> Outcome:
    settings, seed = config.build(EvalSettings), config.build(SeedSettings).rand_seed or 0
    from kinemimic.config.policies import load_policy
    from kinemimic.evaluation.push_sweep import sweep
    from kinemimic.evaluation.scoring import evaluate, under_the_rules

    policy = load_policy(config)
    pushes = sweep(under_the_rules(policy)) if settings.push_sweep else {}
    result = evaluate(policy, settings.episodes, seed)
    terms = ", ".join(f"{name} {value:.3f}" for name, value in result.reward_terms.items())
    lines = [
        f"{name:23}{value:{style}}"
        for name, value, style in (
            ("normalized_return", result.normalized_return, ".3f"),
            ("survival_rate", result.survival_rate, ".3f"),
            ("untrained_return", result.untrained_return, ".3f"),
            ("episodes", result.episodes, "d"),
            ("joint_error_cm", result.joint_error_cm if terms else None, ".1f"),
            ("reward_terms", terms or None, "s"),
            ("time_warped_error_cm", result.time_warped_error_cm, ".1f"),
            ("heading_error_degrees", result.heading_error_degrees, ".1f"),
            ("targets_reached", result.targets_reached, ".3f"),
            ("engine", result.engine, "s"),
        )
        if value is not None
    ]
    if errors := result.reward_errors:
        lines.append(
            f"{'reward_errors':23}five steps ahead: the model's {errors['model']:.4f}, "
            f"assuming no change {errors['no_change']:.4f}"
        )
    if result.departures:
        lines.append(f"{'departures':23}{' '.join(result.departures)}: not the score's own rules")
    if own := result.own_rules:
        lines.append(
            f"{'own_rules':23}it was trained with {' '.join(own['departures'])}, which the score "
            f"sets aside; by those rules it gives {own['normalized_return']:.3f}, survival "
            f"{own['survival_rate']:.3f}"
        )
    for direction, newtons in pushes.items():
        verdict = "none: it falls without a push" if newtons is None else f"{newtons} N"
        lines.append(f"{f'{direction} push':23}{verdict}")
    return Outcome("\n".join(lines), asdict(result) | ({"push_sweep": pushes} if pushes else {}))
