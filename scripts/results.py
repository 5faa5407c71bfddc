"""Make every figure of docs/results.md on this machine, which should be otherwise idle.

    python scripts/results.py FOLDER [--publish]

It trains on every core, then scores, then runs the benchmark. FOLDER gets the runs, results.json,
table.md and curves.png; what results.json already holds is not measured again. --publish copies
the table and the picture into docs/, and the 15 policies into data/policies/.
"""

import argparse
import json
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kinemimic.logs import LOG_NAME
from kinemimic.logs.reader import read_log
from kinemimic.training import launch

ROOT = Path(__file__).resolve().parent.parent
POLICY = "agent0_model.pt"
# Millions of samples, and the return, in DeepMimic's paper (Peng et al. 2018).
PAPER = {
    "backflip": (72, 0.729),
    "cartwheel": (51, 0.804),
    "crawl": (68, 0.932),
    "dance_a": (67, 0.863),
    "dance_b": (79, 0.822),
    "getup_facedown": (49, 0.885),
    "getup_faceup": (66, 0.838),
    "jump": (86, 0.947),
    "kick": (50, 0.854),
    "punch": (60, 0.812),
    "roll": (81, 0.735),
    "run": (53, 0.951),
    "spin": (191, 0.664),
    "spinkick": (67, 0.748),
    "walk": (61, 0.985),
}
BUDGETS = (("walk", 520_000),)
SEEDS = (1, 2, 3)


@dataclass(frozen=True)
class Run:
    skill: str
    budget: int | None = None  # samples
    seed: int = 1

    @property
    def name(self) -> str:
        return f"{self.skill}_{self.budget}_seed{self.seed}" if self.budget else self.skill


SHIPPED = [Run(skill) for skill in PAPER]
TIMED = [[Run(skill, budget, seed) for seed in SEEDS] for skill, budget in BUDGETS]


def kinemimic(*words: object) -> dict[str, Any]:
    command = launch.rank_command(1, [*map(str, words), "--quiet", "true", "--json"])
    result: dict[str, Any] = json.loads(subprocess.check_output(command))
    return result


def train(run: Run, folder: Path, *more: object) -> dict[str, Any]:
    words = ["--arg_file", f"args/train_humanoid3d_{run.skill}_args.txt", "--rand_seed", run.seed]
    words += ["--output_path", folder / run.name, "--overwrite", "true", "--num_workers", "auto"]
    words += ["--max_samples", run.budget] if run.budget else []
    started = time.monotonic()
    return kinemimic("train", *words, *more) | {"seconds": time.monotonic() - started}


def score(run: Run, folder: Path) -> dict[str, Any]:
    episodes = 32 if run.budget else 64
    return kinemimic("eval", "--model_files", folder / run.name, "--episodes", episodes)


def measure(folder: Path) -> dict[str, Any]:
    path = folder / "results.json"
    results: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}

    def record(key: str, result: dict[str, Any]) -> None:
        results[key] = result
        path.write_text(json.dumps(results, indent=1))
        shown = ("seconds", "samples", "ending", "normalized_return", "survival_rate")
        print(key, {name: result[name] for name in shown if name in result}, flush=True)

    runs = [*SHIPPED, *(run for seeds in TIMED for run in seeds)]
    train(runs[0], folder, "--dry_run", "true")  # compiles the kernels
    for run in runs:
        if f"train {run.name}" not in results:
            record(f"train {run.name}", train(run, folder))
    unscored = [run for run in runs if f"eval {run.name}" not in results]
    with ThreadPoolExecutor(launch.core_count()) as pool:
        scores = pool.map(lambda run: score(run, folder), unscored)
        for run, result in zip(unscored, scores, strict=True):
            record(f"eval {run.name}", result)
    if "bench" not in results:
        record("bench", kinemimic("bench", "--bench_seconds", 5, "--bench_samples", 1_000_000))
    return results


def table(results: dict[str, Any]) -> str:
    def cell(runs: list[Run], part: str, key: str, style: str, scale: float = 1.0) -> str:
        values = (results[f"{part} {run.name}"][key] for run in runs)
        return ", ".join(format(scale * value, style) for value in values if value is not None)

    lines = [
        "| Skill | Seconds | Samples, millions | Return | Untrained | Survival "
        "| Joint error, cm | Jerk ratio | Slide, cm/s | The clip's | Standing "
        "| Paper's samples, millions | Paper's return |",
        "|---" * 13 + "|",
    ]
    for runs in (*([run] for run in SHIPPED), *TIMED):
        skill, budget = runs[0].skill, runs[0].budget
        cells = [
            f"{skill}, with a budget" if budget else skill,
            cell(runs, "train", "seconds", ".0f"),
            cell(runs[:1], "train", "samples", ".1f", 1e-6),
            cell(runs, "eval", "normalized_return", ".3f"),
            cell(runs[:1], "eval", "untrained_return", ".2f"),
            cell(runs, "eval", "survival_rate", ".0%"),
            cell(runs, "eval", "joint_error_cm", ".1f"),
            cell(runs[:1], "eval", "jerk_ratio", ".1f"),
            cell(runs[:1], "eval", "foot_slide_cm_per_s", ".1f"),
            cell(runs[:1], "eval", "clip_foot_slide_cm_per_s", ".1f"),
            cell(runs[:1], "eval", "standing_rate", ".0%"),
            *(("", "") if budget else map(str, PAPER[skill])),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def draw(results: dict[str, Any], folder: Path) -> None:
    figure = Figure((12, 6.2), layout="constrained")
    panels = figure.subplots(3, 5, sharey=True)
    for axes, run in zip(panels.flat, SHIPPED, strict=True):
        log = read_log(folder / run.name / LOG_NAME)
        seconds = results[f"train {run.name}"]["seconds"]
        for column, label in ("Probe_Survival", "survival"), ("Probe_Return", "return"):
            hours, values = log.series(column, "Wall_Time")
            colour = "C0" if label == "return" else "0.7"
            axes.plot(3600 * hours, values, color=colour, label=f"{label} in probes, on simd")
        final = results[f"eval {run.name}"]["normalized_return"]
        axes.plot(seconds, final, "o", color="C3", label="return on PyBullet, 64 episodes")
        axes.set(title=run.skill, xlim=(0, 1.06 * seconds), ylim=(0, 1.04))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("seconds of training")
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(folder / "curves.png", dpi=80)


def publish(folder: Path) -> None:
    page, rows = ROOT / "docs/results.md", (folder / "table.md").read_text()
    page.write_text(re.sub(r"(^\|.*\n)+", rows, page.read_text(), count=1, flags=re.MULTILINE))
    shutil.copy(folder / "curves.png", ROOT / "docs")
    for run in SHIPPED:
        shutil.copy(folder / run.name / POLICY, ROOT / f"data/policies/humanoid3d_{run.skill}.pt")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--publish", action="store_true")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    results = measure(given.folder)
    (given.folder / "table.md").write_text(table(results))
    draw(results, given.folder)
    minutes = sum(results[f"train {run.name}"]["seconds"] for run in SHIPPED) / 60
    print(f"{table(results)}\nThe 15 skills took {minutes:.1f} minutes.")
    print(json.dumps(results["bench"], indent=1))
    if given.publish:
        publish(given.folder)


if __name__ == "__main__":
    main()
