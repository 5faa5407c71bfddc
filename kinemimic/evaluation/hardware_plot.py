"""The picture of a report for hardware."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from env.formats.files import write_file
from kinemimic.evaluation.hardware import JOINT_CHECKS, MOST_FOOT_LOAD, MOST_SELF_CONTACT, Report


def plot(report: Report, path: Path) -> None:
    figure, content = Figure((12, 7), layout="constrained"), io.BytesIO()
    axes = figure.subplot_mosaic("JPC;JFF")  # joints, path, checks and forces
    joints, path_axes, checks, forces = (axes[name] for name in "JPCF")
    rows = np.arange(len(report.joints))
    for at, key in enumerate(list(JOINT_CHECKS)[:3]):
        shares = [own[key] for own in report.joints.values()]
        joints.barh(rows + 0.27 * (at - 1), shares, 0.27, label=key.replace("_", " "))
    joints.set_yticks(rows, report.joints, fontsize=7, parse_math=False)
    joints.set(xlabel="share of the motor's limit", ylim=(len(rows) + 2, -1))
    joints.axvline(1, color="0.6", linestyle=":")

    longest = max((each.tracks["wanted"] for each in report.tries), key=len)
    path_axes.plot(*longest.T, color="0.2", linestyle="--", label="the clip's root")
    for each in report.tries:
        path_axes.plot(*each.tracks["root"].T, color="C0", alpha=0.4, linewidth=0.8)
    path_axes.set(xlabel="x, m", ylabel="y, m")
    path_axes.set_aspect("equal", "datalim")

    worst = max(range(len(report.loads)), key=lambda n: report.loads[n].max())
    loads, steps = report.loads[worst], len(report.tries[worst].tracks["root"])
    times = np.linspace(0, steps / report.scene.physics.control_rate, len(loads))
    for name, values, limit, color in (
        ("the harder foot", loads[:, :-1].max(axis=1), MOST_FOOT_LOAD, "C0"),
        ("self-contact", loads[:, -1], MOST_SELF_CONTACT, "C3"),
    ):
        forces.plot(times, values, color=color, linewidth=0.8, label=name)
        forces.axhline(limit, color=color, linestyle=":")
    forces.set(xlabel="seconds from the start, in the hardest try", ylabel="body weights")

    for at, check in enumerate(report.checks):
        place, color = 1 - at / len(report.checks), "C2" if check.passed else "C3"
        line = check.line.removesuffix(check.meaning)
        checks.text(0, place, line, color=color, family="monospace", size=8, va="top")
    checks.axis("off")
    for each_axes in joints, path_axes, forces:
        each_axes.legend(frameon=False, fontsize=8)
        each_axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(content, format="png", dpi=110)
    write_file(path, content.getvalue())
