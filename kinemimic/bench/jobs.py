"""Measurements that run in processes of their own."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from env.spec import RunError
from kinemimic.logs.reader import read_log
from kinemimic.training import launch
from learning.messages import Stage
from learning.timing import PHASES


def result_of(module: str, words: Sequence[str], ranks: int = 1) -> Any:
    """What the module's `main` prints after `result`."""
    output = _run(launch.rank_command(ranks, words, module))
    line = next(line for line in output.splitlines() if line.startswith("result "))
    return json.loads(line.removeprefix("result "))


def training(words: Sequence[str], ranks: int, samples: int) -> dict[str, Any]:
    """Real training, measured by its own log over the TRAIN stage. Scoring is left out."""
    with tempfile.TemporaryDirectory() as folder:
        own = ["--output_path", folder, "--max_samples", str(samples), "--test_episodes", "1"]
        _run(launch.rank_command(ranks, ["train", *words, *own, "--pretrain_engine", "none"]))
        columns = read_log(Path(folder, "agent0_log.txt")).columns
    rows = (columns["Stage"] == Stage.TRAIN) & (columns["Time_Test"] == 0)
    if not rows.any():
        raise RunError("the run was too short to measure; raise --bench_samples")
    seconds = 1 / columns["Samples_Per_Second"][rows]  # per sample
    shares = {
        p: float(np.average(columns[f"Time_{p.title()}"][rows], weights=seconds)) for p in PHASES
    }
    rate = float(1 / seconds.mean())
    return {
        "ranks": ranks,
        "samples_per_second": rate,
        "collected_per_second": rate / (shares["simulate"] + shares["observe"] + shares["infer"]),
        "time_shares": shares,
        "peak_memory_mb": float(columns["Memory_MB"].max()),
    }


def _run(command: Sequence[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RunError(f"a measurement failed:\n{done.stderr[-2000:]}")
    return done.stdout
