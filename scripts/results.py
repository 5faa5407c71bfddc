"""Make every figure of docs/results.md on this machine, which should be otherwise idle.

    python scripts/results.py FOLDER [--only NAME ...] [--publish]

It trains and scores each shipped policy on a core of its own, then the timed runs on every core,
then runs the benchmark. FOLDER gets the runs, a .json of each result and the pictures; a
result that is there is not measured again. --only makes just those policies, such as
humanoid3d_walk. --publish copies the tables and the pictures into docs/, and the policies into
data/policies/.
"""

import argparse
import json
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kinemimic.logs import LOG_NAME
from kinemimic.logs.reader import read_log
from kinemimic.policy.loader import open_policy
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
PAPER_PUSHES = {  # N, forward and sideways
    "walk": (240, 300),
    "run": (720, 300),
    "backflip": (440, 100),
    "cartwheel": (200, 470),
    "spinkick": (690, 600),
}
OTHERS = (
    *("humanoid3d_walk_rough", "amp_heading_getup_humanoid3d", "amp_strike_humanoid3d"),
    *("amp_humanoid3d_walk", "amp_heading_humanoid3d_walk", "amp_target_humanoid3d_walk"),
)
BUDGETS = (("walk", 520_000),)
SEEDS = (1, 2, 3)
Results = dict[str, dict[str, Any]]  # by run: what `train` said, and under "eval" what that did


@dataclass(frozen=True)
class Run:
    policy: str
    budget: int | None = None  # samples
    seed: int = 1

    @property
    def skill(self) -> str:
        return self.policy.removeprefix("humanoid3d_")

    @property
    def name(self) -> str:
        return f"{self.policy}_{self.budget}_seed{self.seed}" if self.budget else self.policy


SKILLS = [Run(f"humanoid3d_{skill}") for skill in PAPER]
SHIPPED = [*SKILLS, *map(Run, OTHERS)]
TIMED = [[Run(f"humanoid3d_{skill}", budget, seed) for seed in SEEDS] for skill, budget in BUDGETS]


def kinemimic(*words: object) -> dict[str, Any]:
    command = launch.rank_command(1, [*map(str, words), "--quiet", "true", "--json"])
    result: dict[str, Any] = json.loads(subprocess.check_output(command))
    return result


def train(run: Run, folder: Path, *more: object) -> dict[str, Any]:
    words = ["--arg_file", f"args/train_{run.policy}_args.txt", "--rand_seed", run.seed]
    words += ["--output_path", folder / run.name, "--overwrite", "true"]
    words += ["--max_samples", run.budget, "--num_workers", "auto"] if run.budget else []
    started = time.monotonic()
    return kinemimic("train", *words, *more) | {"seconds": time.monotonic() - started}


def score(run: Run, folder: Path) -> dict[str, Any]:
    words = ["--model_files", folder / run.name, "--episodes", 32 if run.budget else 64]
    if run.skill in PAPER_PUSHES and not run.budget:
        words += ["--push_curve", "true", "--push_plot", folder / run.name / "push_curve.png"]
    return kinemimic("eval", *words)


def kept(path: Path, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if not path.exists():
        path.write_text(json.dumps(make(), indent=1))
    result: dict[str, Any] = json.loads(path.read_text())
    return result


def measure(run: Run, folder: Path) -> dict[str, Any]:
    result = kept(folder / f"{run.name}.json", lambda: train(run, folder))
    scored = kept(folder / f"{run.name}_eval.json", lambda: score(run, folder))
    figures = {key: scored[key] for key in ("normalized_return", "survival_rate")}
    print(run.name, result["ending"], f"{result['seconds']:.0f} s", figures, flush=True)
    return result | {"eval": scored} | before_hardening(folder / run.name)


def before_hardening(path: Path) -> dict[str, Any]:
    """When the skill held, and what its saved policy's probe has lost since its best until then."""
    log = read_log(path / LOG_NAME)
    row = int(np.append(log["Hardening"], 1).argmax()) - 1
    saved, loss = open_policy(path / POLICY).training, None
    if saved.get("is_hardened") and "probe_return" in saved:
        loss = np.nanmax(log["Probe_Return"][: row + 1]) - saved["probe_return"]
    return {"held": 3600 * log["Wall_Time"][row], "loss": loss}


def table(results: Results) -> str:
    def cell(runs: list[Run], key: str, style: str, scale: float = 1.0) -> str:
        values = ((results[run.name] | results[run.name]["eval"])[key] for run in runs)
        return ", ".join(format(scale * value, style) for value in values if value is not None)

    lines = [
        "| Skill | Holds, s | Ends, s | Samples, millions | Return | Untrained | Survival "
        "| Joint error, cm | Jerk ratio | Slide, cm/s | The clip's | Standing "
        "| Paper's samples, millions | Paper's return |",
        "|---" * 14 + "|",
    ]
    for runs in (*([run] for run in SKILLS), *TIMED):
        skill, budget = runs[0].skill, runs[0].budget
        cells = [
            f"{skill}, with a budget" if budget else skill,
            "" if budget else cell(runs, "held", ".0f"),
            cell(runs, "seconds", ".0f"),
            cell(runs[:1], "samples", ".1f", 1e-6),
            cell(runs, "normalized_return", ".3f"),
            cell(runs[:1], "untrained_return", ".2f"),
            cell(runs, "survival_rate", ".0%"),
            cell(runs, "joint_error_cm", ".1f"),
            cell(runs[:1], "jerk_ratio", ".1f"),
            cell(runs[:1], "foot_slide_cm_per_s", ".1f"),
            cell(runs[:1], "clip_foot_slide_cm_per_s", ".1f"),
            cell(runs[:1], "standing_rate", ".0%"),
            *(("", "") if budget else map(str, PAPER[skill])),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def push_table(results: Results) -> str:
    lines = [
        "| Skill | Forward, N | Sideways, N | The paper's | Return lost to hardening |",
        "|---" * 5 + "|",
    ]
    for skill, paper in PAPER_PUSHES.items():
        result = results[f"humanoid3d_{skill}"]
        newtons = (curve["survived_newtons"] for curve in result["eval"]["push_curve"].values())
        loss = "not hardened" if result["loss"] is None else f"{result['loss']:.3f}"
        cells = skill, *newtons, "{}, {}".format(*paper), loss
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines) + "\n"


def draw_pushes(results: Results, folder: Path) -> None:
    figure = Figure((12, 2.6), layout="constrained")
    for axes, skill in zip(figure.subplots(1, 5, sharey=True), PAPER_PUSHES, strict=True):
        for side, curve in results[f"humanoid3d_{skill}"]["eval"]["push_curve"].items():
            axes.plot(curve["newtons"], curve["survival"], ".-", label=side)
        axes.axhline(0.9, color="0.6", linestyle=":")
        axes.set(title=skill, xlabel="N")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("share of phases survived")
    figure.axes[0].legend(frameon=False)
    figure.savefig(folder / "pushes.png", dpi=80)


def draw(results: Results, folder: Path) -> None:
    figure = Figure((12, 6.2), layout="constrained")
    panels = figure.subplots(3, 5, sharey=True)
    for axes, run in zip(panels.flat, SKILLS, strict=True):
        log = read_log(folder / run.name / LOG_NAME)
        seconds = results[run.name]["seconds"]
        for column, label in ("Probe_Survival", "survival"), ("Probe_Return", "return"):
            hours, values = log.series(column, "Wall_Time")
            colour = "C0" if label == "return" else "0.7"
            axes.plot(3600 * hours, values, color=colour, label=f"{label} in probes, on simd")
        final = results[run.name]["eval"]["normalized_return"]
        axes.axvspan(results[run.name]["held"], seconds, color="0.94", label="after it holds")
        axes.plot(seconds, final, "o", color="C3", label="return on PyBullet, 64 episodes")
        axes.set(title=run.skill, xlim=(0, 1.06 * seconds), ylim=(0, 1.04))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("seconds of training")
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(folder / "curves.png", dpi=80)


def publish(results: Results, folder: Path) -> None:
    for name, rows in ("results", table(results)), ("coping", push_table(results)):
        page = ROOT / f"docs/{name}.md"
        old = r"^\| Skill \|.*\n(\|.*\n)+"
        page.write_text(re.sub(old, rows, page.read_text(), count=1, flags=re.MULTILINE))
    for picture in ("curves.png", "pushes.png"):
        shutil.copy(folder / picture, ROOT / "docs")
    for run in SHIPPED:
        shutil.copy(folder / run.name / POLICY, ROOT / f"data/policies/{run.policy}.pt")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=[run.policy for run in SHIPPED])
    parser.add_argument("--publish", action="store_true")
    given = parser.parse_args()
    folder, runs = given.folder, list(map(Run, given.only or ())) or SHIPPED
    folder.mkdir(parents=True, exist_ok=True)
    if not given.only:
        train(runs[0], folder, "--dry_run", "true")  # compiles the kernels
    with ThreadPoolExecutor(launch.core_count()) as pool:
        measured = pool.map(lambda run: measure(run, folder), runs)
        results = dict(zip((run.name for run in runs), measured, strict=True))
    if given.only:
        return
    results |= {run.name: measure(run, folder) for seeds in TIMED for run in seeds}
    words = "bench", "--bench_seconds", 5, "--bench_samples", 1_000_000
    print(json.dumps(kept(folder / "bench.json", lambda: kinemimic(*words)), indent=1))
    draw(results, folder)
    draw_pushes(results, folder)
    held, ended = (
        sum(results[run.name][key] for run in SKILLS) / 60 for key in ("held", "seconds")
    )
    print(f"{table(results)}\n{push_table(results)}")
    print(f"The 15 skills held after {held:.0f} minutes of one core, and ended after {ended:.0f}.")
    if given.publish:
        publish(results, folder)


if __name__ == "__main__":
    main()
