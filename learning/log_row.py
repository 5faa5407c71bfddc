"""One iteration's measurements as columns of the log."""

import math
from collections.abc import Mapping, Sequence
from typing import get_args

from learning.inference import ModelName
from learning.messages import Command, Report, Stats
from learning.phases import Phase
from learning.score import Score, add_by_key
from learning.timing import PHASES

SERVER_ROLE = "parameter server"  # mostly idle by design, so left out of the time shares
# In every log, though the first iterations have no update to fill them.
UPDATE_COLUMNS = (
    "Critic_Loss",
    "Actor_Loss",
    "Clip_Frac",
    "KL",
    "Adv_Mean",
    "Adv_Std",
    "Explained_Variance",
)


def ratio(total: float, count: float) -> float:
    return total / count if count else math.nan


def experience_columns(stats: Stats) -> dict[str, float]:
    columns = {
        "Train_Reward": ratio(stats["reward"], stats["steps"]),
        "Episode_Length": ratio(stats["episode_steps"], stats["episodes"]),
        "Fall_Rate": ratio(stats["falls"], stats["episodes"]),
        "Memory_MB": stats.memory_mb,
    }
    working: dict[str, float] = {}
    for role, seconds in stats.seconds.items():
        if role != SERVER_ROLE:
            working = add_by_key(working, seconds)
    columns |= {f"Time_{phase.title()}": share for phase, share in shares(working).items()}
    columns |= {
        name.title(): ratio(sum_, stats["steps"]) for name, sum_ in stats.metric_sums.items()
    }
    if stats["inference_batches"]:
        latency = ratio(stats["inference_latency"], stats["inference_requests"])
        columns["Batch_Fill"] = ratio(stats["inference_fill"], stats["inference_batches"])
        columns["Inference_Latency_Ms"] = 1000 * latency
        columns["Device_Use"] = ratio(stats["inference_busy"], stats["inference_serving"])
        for model in get_args(ModelName):
            if batches := stats[f"inference_batches_{model}"]:
                busy = stats[f"inference_busy_{model}"]
                columns[f"Fill_{model.title()}"] = stats[f"inference_fill_{model}"] / batches
                columns[f"Use_{model.title()}"] = busy / stats["inference_serving"]
    return columns


def shares(seconds: Mapping[str, float]) -> dict[str, float]:
    return {phase: ratio(seconds.get(phase, 0.0), sum(seconds.values())) for phase in PHASES}


def command_columns(command: Command, phases: Sequence[Phase]) -> dict[str, float]:
    return {
        "Stage": command.stage.value,
        "Pretrain_Engine": int(command.phase.is_pretraining),
        **{p.log_column: int(p == command.phase) for p in phases},
        "Exp_Rate": command.exploration.rate,
        "Exp_Noise": command.exploration.noise,
        "Exp_Temp": command.exploration.temperature,
    }


def test_columns(score: Score | None, samples: int) -> dict[str, float]:
    return {
        "Test_Return": score.mean_return if score else math.nan,
        "Normalized_Return": score.normalized_return if score else math.nan,
        "Survival_Rate": score.survival_rate if score else math.nan,
        "Test_Samples": samples if score else math.nan,
    }


def probe_columns(score: Score, samples: int) -> dict[str, float]:
    return {
        "Probe_Return": score.normalized_return,
        "Probe_Survival": score.survival_rate,
        "Probe_Samples": samples,
    }


def mean_metrics(reports: Sequence[Report]) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for report in reports:
        for name, value in report.metrics.items():
            values.setdefault(name, []).append(value)
    return {name: sum(each) / len(each) for name, each in values.items()}
