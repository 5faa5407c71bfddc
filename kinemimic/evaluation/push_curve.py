"""Survival against the force of a push, over many phases of the clip."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from env.formats.files import write_file
from env.mdp.pushes import PUSH_SECONDS
from env.spec import Array, log
from kinemimic.evaluation import push_sweep as sweep
from kinemimic.policy.policy import Policy

PHASES, LEAST_SURVIVAL = 20, 0.9
_KILOGRAMS_PER_STEP = 4.5  # so the stock humanoid's forces are 10 of the sweep's steps apart
_HOPELESS = 0.1  # the survival at which a curve ends


@dataclass(frozen=True)
class Curve:
    newtons: list[int]  # rising
    survival: list[float]  # the share of phases, at each
    # The largest force that 90% of phases survive, as they do every smaller one that was tried.
    survived_newtons: int | None


def curves(policy: Policy) -> dict[str, Curve]:
    sweep.require_falls(policy.scene, "push_curve")
    return {name: _curve(policy, name) for name in sweep.DIRECTIONS}


def survivors(policy: Policy, force: Array) -> Array:
    """(PHASES,) whether the character stays up when the (3,) `force` comes at that phase."""
    clip = policy.scene.clips[0]
    times = (np.arange(PHASES) + 0.5) / PHASES * clip.seconds
    watched = np.full(PHASES, PUSH_SECONDS + sweep.WATCH_SECONDS)
    if not clip.loops:  # it is watched in its last pose too, since falling takes time
        watched = np.minimum(watched, clip.seconds - times + sweep.AFTER_END_SECONDS)
    return sweep.survivors(policy, times, np.tile(force, (PHASES, 1)), watched)


def plot(found: dict[str, Curve], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, content = Figure((6, 3.6), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    for name, curve in found.items():
        label = name + f": {curve.survived_newtons} N" * (curve.survived_newtons is not None)
        axes.plot(curve.newtons, curve.survival, "o-", markersize=3, label=label)
    axes.axhline(LEAST_SURVIVAL, color="0.6", linestyle=":")
    axes.set_xlabel(f"push on the pelvis for {PUSH_SECONDS} s, N")
    axes.set(ylabel=f"share of {PHASES} phases survived", ylim=(-0.03, 1.03))
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(content, format="png", dpi=120)
    write_file(path, content.getvalue())


def _curve(policy: Policy, direction: str) -> Curve:
    """In wide steps; then the step in which survival first drops under 90% is halved."""
    shares: dict[int, float] = {}

    def measure(newtons: int) -> float:
        force = newtons * np.array(sweep.DIRECTIONS[direction])
        shares[newtons] = float(survivors(policy, force).mean())
        log.info("Pushed %s with %d N, %.0f%% stay up", direction, newtons, 100 * shares[newtons])
        return shares[newtons]

    fine, mass = sweep.STEP_NEWTONS, policy.scene.character.links["mass"].sum()
    wide = fine * max(round(mass / _KILOGRAMS_PER_STEP), 1)
    for newtons in range(0, sweep.MAX_NEWTONS + 1, wide):
        if measure(newtons) <= _HOPELESS:
            break
    high = min((n for n in shares if shares[n] < LEAST_SURVIVAL), default=max(shares) + fine)
    low = max((n for n in shares if n < high), default=None)
    while low is not None and high - low > fine:
        middle = (low + high) // (2 * fine) * fine
        low, high = (middle, high) if measure(middle) >= LEAST_SURVIVAL else (low, middle)
    return Curve(sorted(shares), [shares[n] for n in sorted(shares)], low)
