"""Measure a library's policy on takes that it never saw. It makes docs/library.md's figures.

    python scripts/check_general.py curve FOLDER COPIES EVERYDAY ATHLETIC
    python scripts/check_general.py start FOLDER POLICY TAKES [--count 25]

`curve` scores the policies in the folder COPIES on two folders of takes, and plots their
success against samples. `start` trains some of TAKES, drawn at random, from nothing and from
POLICY, each run on a core of its own. FOLDER keeps each result, which is not measured again.
"""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from matplotlib.figure import Figure
from results import kept, kinemimic

from kinemimic.evaluation.path_error import MOST_JOINT_ERROR_CM
from kinemimic.policy.loader import open_policy
from kinemimic.training import launch

_START_UP = 3.0  # s of a command that its budget does not count


def success(folder: Path, policy: Path, takes: Path) -> float:
    """The share of tries that reach the end, of a take whose mean joint error is small enough."""
    words = "eval", "--model_files", policy, "--motion_file", takes, "--episodes", 4
    rows = kept(folder / f"{policy.stem}_{takes.name}.json", partial(kinemimic, *words))["clips"]
    return fmean(
        row["survival_rate"] * (row["joint_error_cm"] < MOST_JOINT_ERROR_CM) for row in rows
    )


def curve(folder: Path, copies: Path, *sets: Path) -> None:
    by_samples = {open_policy(path).training["samples"]: path for path in copies.glob("*.pt")}
    millions = [samples / 1e6 for samples in sorted(by_samples)]
    policies = [by_samples[samples] for samples in sorted(by_samples)]
    figure = Figure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    with ThreadPoolExecutor(launch.core_count()) as pool:
        for takes in sets:
            shares = list(pool.map(partial(success, folder, takes=takes), policies))
            print(takes.name, *map("{:.0f} M: {:.0%},".format, millions, shares))
            axes.plot(millions, shares, "o-", label=takes.name)
    axes.set(xlabel="millions of samples", ylabel="unseen takes completed", ylim=(0, 1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(folder / "general.png", dpi=90)


def start(folder: Path, policy: Path, takes: Path, count: int) -> None:
    drawn = random.Random(0).sample(sorted(takes.iterdir()), count)
    drawn.sort(key=lambda path: -path.stat().st_size)  # so that the cores finish together
    with ThreadPoolExecutor(launch.core_count()) as pool:
        gains = list(pool.map(partial(gain, folder, policy), drawn))
    wins = sum(each >= 0 for each in gains)
    print(f"In half the time, {wins} of {count} do as well; the median gains {median(gains):+.3f}")


def gain(folder: Path, policy: Path, take: Path) -> float:
    """The return of a run from `policy`, less that of one from nothing that took twice as long."""
    seconds, cold = trained(folder / f"{take.stem}_cold", take)
    words = "--model_files", policy, "--max_minutes", (seconds / 2 - _START_UP) / 60
    half, warm = trained(folder / f"{take.stem}_warm", take, *words)
    print(f"{take.stem}: {cold:.3f} in {seconds:.0f} s, and {warm:.3f} in {half:.0f} s", flush=True)
    return warm - cold


def trained(output: Path, take: Path, *more: object) -> tuple[float, float]:
    """The whole command's seconds, and its policy's return."""

    def run() -> dict[str, Any]:
        words = "--motion_file", take, "--output_path", output, "--overwrite", "true", *more
        started = time.monotonic()
        kinemimic("train", *words, "--algorithm", "ppo", "--sturdiness", 0, "--rand_seed", 1)
        return {"seconds": time.monotonic() - started} | kinemimic("eval", "--model_files", output)

    result = kept(output.with_suffix(".json"), run)
    return result["seconds"], result["normalized_return"]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("check", choices=("curve", "start"))
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=25)
    given = parser.parse_args()
    folder, policies, *sets = given.paths
    folder.mkdir(parents=True, exist_ok=True)
    if given.check == "curve":
        curve(folder, policies, *sets)
    else:
        start(folder, policies, sets[0], given.count)


if __name__ == "__main__":
    main()
