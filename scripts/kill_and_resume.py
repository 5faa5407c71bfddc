"""Kill a two-rank training job at random moments, and check that it ends whole and resumes.

    python scripts/kill_and_resume.py FOLDER [TRIALS] [--key value ...]

Trials take turns to kill a rank, the launcher, and a rank while it writes a checkpoint.
"""

from __future__ import annotations

import random
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from kinemimic.logs.reader import read_log
from kinemimic.training import launch
from learning.models.checkpoint import Checkpoints

_PATIENCE = 120.0  # s


@dataclass(frozen=True)
class Trial:
    victim: str
    during_save: bool
    seconds_to_end: float
    seconds_lost: float  # of training, between the checkpoint and the last row of the log
    faults: list[str]


def run_trials(
    folder: Path, words: Sequence[str], trials: int, longest_wait: float, seed: int
) -> list[Trial]:
    rng = random.Random(seed)
    words = [*words, "--output_path", str(folder), "--resume", "true", "--max_minutes", "600"]
    return [
        _trial(folder, words, index % 3, rng.uniform(0, longest_wait)) for index in range(trials)
    ]


def _trial(folder: Path, words: Sequence[str], kind: int, delay: float) -> Trial:
    log, saves = folder / "agent0_log.txt", folder / "checkpoints"
    checkpoints, faults, aims_at_save = Checkpoints(saves), [], kind == 2
    resumed_from, started = checkpoints.load(), time.time()
    often = ["--checkpoint_seconds", "0"] if aims_at_save else []
    command = launch.rank_command(2, [*words, *often])
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            first_row = resumed_from["counters"]["iteration"] if resumed_from else 0
            if not _wait(lambda: _has_new_row(log, started, first_row)):
                faults.append("it did not resume")
            time.sleep(delay)
            family = psutil.Process(job.pid).children(recursive=True)
            ranks = {each.environ().get("PMI_RANK"): each for each in family}
            if aims_at_save:
                _wait(lambda: _has_partial_save(saves, started), pause=5e-4)
            (job if kind == 1 else ranks["0" if aims_at_save else random.choice("01")]).kill()
            killed = time.monotonic()
            if not _wait(lambda: job.poll() is not None and not any(map(_is_alive, family))):
                faults.append("a process was left behind")
            seconds_to_end = time.monotonic() - killed
        finally:
            job.kill()
    state, columns = checkpoints.load(), read_log(log).columns
    assert state is not None
    if job.returncode == 0:
        faults.append("the job reported success")
    if columns["Iteration"].tolist() != list(range(len(columns["Iteration"]))):
        faults.append("the log has missing or repeated rows")
    lost = max(3600 * float(columns["Wall_Time"][-1]) - state["counters"]["seconds"], 0.0)
    if lost > 60:
        faults.append("over a minute was lost")
    during_save = _has_partial_save(saves, started)
    return Trial("launcher" if kind == 1 else "rank", during_save, seconds_to_end, lost, faults)


def _has_new_row(log: Path, since: float, first_row: int) -> bool:
    return log.stat().st_mtime > since and log.read_text().count("\n") > first_row + 1


def _has_partial_save(folder: Path, since: float) -> bool:
    return any(path.stat().st_mtime > since for path in folder.glob(".*.partial"))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _wait(condition: Callable[[], bool], pause: float = 0.01) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            if condition():
                return True
        except FileNotFoundError:  # not made yet, or just renamed
            pass
        time.sleep(pause)
    return False


if __name__ == "__main__":
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 20
    keys = ["--arg_file", "args/train_humanoid3d_walk_args.txt", *sys.argv[3:]]
    results = run_trials(Path(sys.argv[1]), keys, count, longest_wait=6.0, seed=0)
    print(*results, sep="\n")
    sys.exit(any(result.faults for result in results))
