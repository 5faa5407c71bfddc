"""Retrain what ships, and make the tables and the curves of docs/benchmarks.md.

    python scripts/results.py FOLDER [--skills] [--publish]

The machine should be otherwise idle. Each policy is trained by its arg file with seed 1, on a core
of its own, and is then scored. FOLDER gets the runs and a .json of each result; one that is there
is not measured again. --skills stops after the 15 stock skills. --publish copies the tables and
the picture into docs/, and the policies into data/policies/.
"""

import argparse
import json
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kinemimic.logs import LOG_NAME
from kinemimic.logs.reader import read_log
from kinemimic.training import launch

ROOT = Path(__file__).resolve().parent.parent
POLICY = "agent0_model.pt"
# Millions of samples in DeepMimic's paper (Peng et al. 2018).
PAPER = {
    "backflip": 72, "cartwheel": 51, "crawl": 68, "dance_a": 67, "dance_b": 79,
    "getup_facedown": 49, "getup_faceup": 66, "jump": 86, "kick": 50, "punch": 60, "roll": 81,
    "run": 53, "spin": 191, "spinkick": 67, "walk": 61,
}  # fmt: skip
PAPER_PUSHES = {  # N, forward and sideways
    "walk": (240, 300),
    "run": (720, 300),
    "backflip": (440, 100),
    "cartwheel": (200, 470),
    "spinkick": (690, 600),
}
SKILLS = [f"humanoid3d_{skill}" for skill in PAPER]
# Each is after its teacher, and the longest come early so that the cores end together.
OTHERS = [
    *("humanoid3d_skills", "amp_dribble_humanoid3d", "humanoid3d_walk_and_jab"),
    *("amp_heading_getup_humanoid3d", "amp_strike_humanoid3d", "amp_heading_humanoid3d_walk"),
    *("amp_target_humanoid3d_walk", "humanoid3d_walk_rough", "amp_humanoid3d_walk"),
]
MEASURES = {  # of the others; the first that one has is shown
    "get_up_rate": "{:.0%} of falls got up from",
    "targets_reached": "{:.0%} of targets reached",
    "heading_error_degrees": "{:.0f}° of heading error",
    "time_warped_error_cm": "{:.1f} cm of joint error",
    "joint_error_cm": "{:.1f} cm of joint error",
}
Result = dict[str, Any]


def kinemimic(*words: object) -> Result:
    command = launch.rank_command(1, [*map(str, words), "--quiet", "true", "--json"])
    result: Result = json.loads(subprocess.check_output(command))
    return result


def kept(path: Path, make: Callable[[], Result]) -> Result:
    if not path.exists():
        path.write_text(json.dumps(make(), indent=1))
    result: Result = json.loads(path.read_text())
    return result


def train_all(names: list[str], folder: Path) -> Result:
    def train(name: str) -> Result:
        arg_file = ROOT / f"args/train_{name}_args.txt"
        words = ["--arg_file", arg_file, "--rand_seed", 1, "--output_path", folder / name]
        if found := re.search(r"--teacher_file \S+/(\w+)\.pt", arg_file.read_text()):
            if found[1] in runs:
                runs[found[1]].result()
            words += ["--teacher_file", folder / found[1] / POLICY]
        started = time.monotonic()
        return kinemimic("train", *words, "--overwrite") | {"seconds": time.monotonic() - started}

    started, runs = time.monotonic(), dict[str, Future[Result]]()
    with ThreadPoolExecutor(launch.core_count()) as pool:
        for name in sorted(names, key=lambda name: name != "humanoid3d_spin"):  # the longest skill
            runs[name] = pool.submit(kept, folder / f"{name}.json", partial(train, name))
    return {name: run.result() for name, run in runs.items()} | {"all": time.monotonic() - started}


def score(name: str, folder: Path) -> Result:
    words = ["--model_files", folder / name, "--episodes", 64, "--push_plot", "none"]
    pushes = "--push_curve", name.removeprefix("humanoid3d_") in PAPER_PUSHES
    return kept(folder / f"{name}_eval.json", lambda: kinemimic("eval", *words, *pushes))


def table(head: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [head.split(", "), ["---"] * len(head.split(", ")), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def tables(results: dict[str, Result]) -> list[str]:
    def cells(name: str, *more: str) -> list[str]:
        result = results[name] | {"millions": results[name]["samples"] / 1e6}
        forms = "{seconds:.0f}", "{millions:.1f}", "{normalized_return:.3f}", "{survival_rate:.0%}"
        return [form.format(**result) for form in (*forms, *more)]

    skills, pushes, others = [], [], []
    for (skill, paper), name in zip(PAPER.items(), SKILLS, strict=True):
        more = "{untrained_return:.2f}", "{joint_error_cm:.1f}", "{jerk_ratio:.1f}"
        skills.append([skill, *cells(name, *more), paper])
    for skill, papers in PAPER_PUSHES.items():
        curves = results[f"humanoid3d_{skill}"]["push_curve"].values()
        pushes.append([skill, *(curve["survived_newtons"] for curve in curves), *papers])
    for name in sorted(results.keys() & {*OTHERS}):
        key = next(key for key in MEASURES if results[name][key] is not None)
        others.append([f"`{name}`", *cells(name)[1:], MEASURES[key].format(results[name][key])])
    shared = "Seconds, Samples (millions), Return, Survival"
    return [
        table(f"Skill, {shared}, Untrained, Joint error (cm), Jerk ratio, Paper's samples", skills),
        table("Pushed skill, Forward (N), Sideways (N), Paper's forward, Paper's sideways", pushes),
        table(f"Policy, {shared.partition(', ')[2]}, Also", others),
    ]


def draw(results: dict[str, Result], folder: Path) -> None:
    figure = Figure((12, 6.2), layout="constrained")
    panels = figure.subplots(3, 5, sharey=True)
    for axes, skill, name in zip(panels.flat, PAPER, SKILLS, strict=True):
        log, seconds = read_log(folder / name / LOG_NAME), results[name]["seconds"]
        for label, colour in ("survival", "0.7"), ("return", "C0"):
            hours, values = log.series(f"Probe_{label.title()}", "Wall_Time")
            axes.plot(3600 * hours, values, color=colour, label=f"{label} on simd")
        pushed = 3600 * log["Wall_Time"][log["Hardening"] > 0].min(initial=seconds / 3600)
        axes.axvspan(pushed, seconds, color="0.94", label="robustness training")
        final = results[name]["normalized_return"]
        axes.plot(seconds, final, "o", color="C3", label="return on PyBullet, 64 episodes")
        axes.set(title=skill, xlim=(0, 1.06 * seconds), ylim=(0, 1.04))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("seconds of training on one core")
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(folder / "curves.png", dpi=80)


def publish(results: dict[str, Result], folder: Path) -> None:
    page = ROOT / "docs/benchmarks.md"
    for new in tables(results)[: 2 + (len(results) > len(SKILLS))]:
        old = rf"^\|{new.split('|')[1]}\|.*\n(\|.*\n)*"
        page.write_text(re.sub(old, new, page.read_text(), count=1, flags=re.MULTILINE))
    shutil.copy(folder / "curves.png", ROOT / "docs/pictures")
    for name in results:
        shutil.copy(folder / name / POLICY, ROOT / f"data/policies/{name}.pt")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--skills", action="store_true")
    parser.add_argument("--publish", action="store_true")
    given, results = parser.parse_args(), dict[str, Result]()
    folder = given.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    kinemimic("train", "--arg_file", f"args/train_{SKILLS[0]}_args.txt", "--dry_run")  # compiles
    for kind, names in [("skills", SKILLS), ("others", OTHERS)][: 1 if given.skills else 2]:
        trained = kept(folder / f"{kind}.json", partial(train_all, names, folder))
        print(f"The {len(names)} {kind} took {trained['all'] / 60:.1f} minutes.", flush=True)
        results |= {name: trained[name] | score(name, folder) for name in names}
    draw(results, folder)
    print(*tables(results), sep="\n")
    if given.publish:
        publish(results, folder)


if __name__ == "__main__":
    main()
