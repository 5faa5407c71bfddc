"""Score a policy.

kinemimic eval --model_files output
kinemimic eval --model_files output --push_curve true
kinemimic eval --model_files robot_run --hardware true
"""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from pydantic import Field

from env import engines
from env.formats import ownership
from env.formats.files import user_path
from env.spec import InputError, Settings
from kinemimic.commands import Outcome
from kinemimic.config.script import SequenceSettings, load_script
from kinemimic.config.settings import SCENE_GROUPS, HardwareSettings, OutputSettings, SeedSettings
from kinemimic.config.values import Config
from kinemimic.training import launch

if TYPE_CHECKING:
    from kinemimic.evaluation.scoring import FromStart
    from kinemimic.policy.policy import Policy


class EvalSettings(Settings):
    """Evaluation"""

    episodes: int = Field(32, ge=1, le=100_000)
    """Episodes to play, each from a random time in the clip. A folder's clips are each performed
    from the start instead: this many times if it is given, else 4."""
    push_sweep: bool = False
    """Also find the largest forward and sideways push survived, as the DeepMimic paper does."""
    push_curve: bool = False
    """Also measure survival against the force of such pushes, over 20 phases of the clip."""
    push_plot: str | None = "push_curve.png"
    """The picture that --push_curve draws; none for no picture."""


_TRIES_OF_A_CLIP, _HARDWARE_PLOT = 4, "hardware.png"
SETTINGS = (EvalSettings, HardwareSettings, OutputSettings, SequenceSettings, *SCENE_GROUPS)
COMMON = """model_files episodes engine push_curve hardware motion_file sequence ground_slope
    ground_steps rand_seed"""


def run(config: Config) -> Outcome:
    with engines.on_cores(launch.core_count()):
        return _evaluate(config)


def _evaluate(config: Config) -> Outcome:
    settings, seed = config.build(EvalSettings), config.build(SeedSettings).rand_seed or 0
    if settings.push_plot and not settings.push_plot.lower().endswith(".png"):
        raise InputError(f"--push_plot {settings.push_plot}: the name must end in .png")
    if settings.push_curve and settings.push_plot:
        ownership.check(user_path(settings.push_plot))
    from env.tasks import TASKS, Tracking
    from kinemimic.config.policies import load_policy
    from kinemimic.evaluation import by_clip, push_curve
    from kinemimic.evaluation.push_sweep import sweep
    from kinemimic.evaluation.scoring import evaluate, under_the_rules
    from kinemimic.evaluation.sequences import score_sequence
    from kinemimic.policy.onnx_metadata import NO_MOTION

    policy = load_policy(config)
    if policy.scene.clips[0].name.startswith(NO_MOTION):
        raise InputError(
            f"{policy.path} holds no motion to be scored by; give its clips, or the .pt policy "
            "that it came from, as --motion_file"
        )
    if config.build(HardwareSettings).hardware:
        return _for_hardware(policy, config, seed)
    script, more = load_script(config, policy.scene), dict[str, Any]()
    pushes = sweep(under_the_rules(policy)) if settings.push_sweep else {}
    curves = push_curve.curves(under_the_rules(policy)) if settings.push_curve else {}
    is_folder = "motion_file" in config and config.find("motion_file").is_dir()
    each_clip = is_folder and issubclass(TASKS[policy.scene.task.name], Tracking)
    tries = config.values.get("episodes", _TRIES_OF_A_CLIP) if each_clip else settings.episodes
    result = evaluate(policy, tries, seed, each_clip)
    terms = ", ".join(f"{name} {value:.3f}" for name, value in result.reward_terms.items())
    slide = None
    if (own_slide := result.foot_slide_cm_per_s) is not None:
        slide = f"{own_slide:.1f} (the clip's: {result.clip_foot_slide_cm_per_s:.1f})"
    lines = [
        f"{name:23}{value:{style}}"
        for name, value, style in (
            ("normalized_return", result.normalized_return, ".3f"),
            ("survival_rate", result.survival_rate, ".3f"),
            ("performed_rate", result.performed_rate, ".3f"),
            ("untrained_return", result.untrained_return, ".3f"),
            ("episodes", result.episodes, "d"),
            ("joint_error_cm", result.joint_error_cm if terms else None, ".1f"),
            ("joint_error_rad", result.joint_error_rad, ".3f"),
            ("root_error_cm", result.root_error_cm, ".1f"),
            ("end_error_cm", result.end_error_cm, ".1f"),
            ("yaw_error_degrees", result.yaw_error_degrees, ".1f"),
            ("speed_ratio", result.speed_ratio, ".3f"),
            ("foot_slide_cm_per_s", slide, "s"),
            ("jerk_ratio", result.jerk_ratio, ".2f"),
            ("from_start", result.from_start and _performances(result.from_start), "s"),
            ("from_stance", result.from_stance and _performances(result.from_stance), "s"),
            ("hold_drift_cm", result.hold_drift_cm, ".1f"),
            ("standing_rate", result.standing_rate, ".3f"),
            ("reward_terms", terms or None, "s"),
            ("time_warped_error_cm", result.time_warped_error_cm, ".1f"),
            ("heading_error_degrees", result.heading_error_degrees, ".1f"),
            ("targets_reached", result.targets_reached, ".3f"),
            ("get_up_rate", result.get_up_rate, ".3f"),
            ("engine", result.engine, "s"),
        )
        if value is not None
    ]
    if result.clips:
        lines = [*by_clip.table(result.clips), "", *lines]
    if script.acts:
        performed = score_sequence(under_the_rules(policy), script, settings.episodes, seed)
        lines.append(f"{'sequence':23}{_performances(performed)}")
        more["sequence"] = asdict(performed)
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
    for side, newtons in pushes.items():
        verdict = "none: it falls without a push" if newtons is None else f"{newtons} N"
        lines.append(f"{f'{side} push':23}{verdict}")
    for side, curve in curves.items():
        most, points = curve.survived_newtons, zip(curve.newtons, curve.survival, strict=True)
        verdict = "falls without a push" if most is None else f"90% of phases survive {most} N"
        lines.append(f"{f'{side} curve':23}{verdict}")
        lines.append(" " * 23 + ", ".join(f"{size} N {share:.0%}" for size, share in points))
        more.setdefault("push_curve", {})[side] = asdict(curve)
    if curves and settings.push_plot:
        push_curve.plot(curves, user_path(settings.push_plot))
        lines.append(f"Wrote {settings.push_plot}")
    return Outcome(
        "\n".join(lines), asdict(result) | more | ({"push_sweep": pushes} if pushes else {})
    )


def _for_hardware(policy: "Policy", config: Config, seed: int) -> Outcome:
    from kinemimic.config.policies import on_one_clip
    from kinemimic.evaluation import hardware, hardware_plot

    if not (policy.weights and policy.suits_a_controller):
        raise InputError(f"--hardware: {policy.path} is not one that a robot's controller can run")
    ownership.check(picture := user_path(_HARDWARE_PLOT))
    scene, tries = on_one_clip(policy, config).scene, config.values.get("episodes", hardware.TRIES)
    report = hardware.check(scene, policy.weights, tries, seed)
    hardware_plot.plot(report, picture)
    return Outcome(
        f"{report.text()}\nWrote {picture}", report.as_json(), int(not report.has_passed)
    )


def _performances(whole: "FromStart") -> str:
    text = f"survival {whole.survival_rate:.3f}"
    if whole.normalized_return is not None:
        text = f"return {whole.normalized_return:.3f}, {text}"
    commonest = sorted(Counter(round(2 * time) / 2 for time in whole.falls_at).most_common(6))
    falls = ", ".join(f"{count} near {time:g} s" for time, count in commonest)
    return text + f"; falls: {falls}" * bool(falls)
