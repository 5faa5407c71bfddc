"""A run's figures, as data and as text."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kinemimic.logs.groups import Group
from kinemimic.logs.result import ENDINGS, Result, read_result
from kinemimic.logs.run_log import RunLog


def summarize(log: RunLog, findings: Sequence[str]) -> dict[str, Any]:
    """One entry of `runs` under --json; nan and None are what the log does not say."""
    iterations, samples = log.last("Iteration"), log.last("Samples")
    result = read_result(log.path)
    return {
        "path": str(log.path),
        "iterations": int(iterations) if math.isfinite(iterations) else None,
        "samples": int(samples) if math.isfinite(samples) else None,
        "hours": log.last("Wall_Time"),
        "best_test_return": log.best("Test_Return"),
        "best_normalized_return": log.best("Normalized_Return"),
        "phases": [{"name": name, "samples": log["Samples"][row]} for row, name in log.phases()],
        "ending": result and result.ending,
        "saved_policy": result and result.policy and result.policy.model_dump(),
        "findings": list(findings),
    }


def progress(log: RunLog) -> str:
    hours = log.last("Wall_Time")
    return _join([
        ("iteration {:,.0f}", log.last("Iteration")),
        ("{:,.0f} samples", log.last("Samples")),
        ("{:.1f} min", hours * 60) if hours < 2 else ("{:.1f} h", hours),
        ("train return {:.1f}", log.last("Train_Return")),
        ("test return {:.1f}", log.last("Test_Return")),
        ("score {:.3f}", log.last("Normalized_Return")),
        ("survival {:.0%}", log.last("Survival_Rate")),
    ])  # fmt: skip


def describe(log: RunLog, findings: Sequence[str]) -> str:
    hours = log.last("Wall_Time")
    rate = log.last("Samples") / hours / 3600 if hours > 0 else math.nan
    shares = {name: log.time_share(name) for name in log.starting("Time_")}
    parts = {
        "latest": progress(log),
        "best": _join([
            ("test return {:.1f}", log.best("Test_Return")),
            ("score {:.3f}", log.best("Normalized_Return")),
        ]),
        "phases": ", ".join(
            f"{name} from {log['Samples'][row]:,.0f} samples" for row, name in log.phases()
        ),
        **_describe_result(read_result(log.path)),
        "reward": ", ".join(
            f"{short_name(name)} {log.last(name):.2f}" for name in log.starting("Reward_")
        ),
        "speed": _join([
            ("{:,.0f} samples/s overall", rate),
            ("at most {:,.0f} MB a rank", log.best("Memory_MB")),
        ]),
        "time": ", ".join(f"{short_name(name)} {share:.0%}" for name, share in shares.items()),
    }  # fmt: skip
    lines = [str(log.path), *(f"  {name:9} {text}" for name, text in parts.items() if text)]
    for number, finding in enumerate(findings or ["none"]):
        lines += textwrap.wrap(
            finding,
            100,
            initial_indent=f"  {'' if number else 'findings':9} ",
            subsequent_indent=" " * 14,
            break_on_hyphens=False,
        )
    return "\n".join(lines)


def _describe_result(result: Result | None) -> dict[str, str]:
    parts = {"ended": ENDINGS.get(result.ending, f"by {result.ending}")} if result else {}
    if result and (policy := result.policy):
        score = policy.normalized_return
        parts["saved"] = (
            f"the {'robust ' * policy.is_hardened}policy of {policy.samples:,} samples, "
            + ("not yet tested" if score is None else f"score {score:.3f}")
        )
    return parts


def compare(groups: Sequence[Group]) -> str:
    """A table of each setting's best test, as the mean and range over its seeds."""
    has_scores = all(log.has("Normalized_Return") for group in groups for log in group.logs)
    name = "Normalized_Return" if has_scores else "Test_Return"
    lines = [f"{'best ' + name:26} runs  setting"]
    for group in groups:
        best = np.array([log.best(name) for log in group.logs if log.has(name)])
        text = f"{best.mean():.3g}" if best.size else "no test yet"
        if best.size > 1:
            text += f" ({best.min():.3g} to {best.max():.3g})"
        lines.append(f"{text:26} {len(group.logs):4}  {group.label}")
    return "\n".join(lines)


def short_name(column: str) -> str:
    """`Reward_End_Effector` is `end effector`."""
    return column.partition("_")[2].replace("_", " ").lower()


def _join(figures: Iterable[tuple[str, float]]) -> str:
    return ", ".join(form.format(value) for form, value in figures if math.isfinite(value))
