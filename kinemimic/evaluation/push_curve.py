"""Survival against the force of a push, over many phases of the clip."""

import io
import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from env.environment import CharacterEnv
from env.formats.files import write_file
from env.mdp.shoves import PUSH_SECONDS
from env.spec import Array, Done, log
from kinemimic.evaluation import push_sweep as sweep
from kinemimic.evaluation.rollout import in_clip_axes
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
    scene = in_clip_axes(policy.scene)
    clip, rate = scene.clips[0], scene.physics.control_rate
    times = (np.arange(PHASES) + 0.5) / PHASES * clip.seconds
    leads = np.full(PHASES, int(rate * sweep.LEAD_IN_SECONDS))  # steps before each push
    leads = leads if clip.loops else np.minimum(leads, (rate * times).astype(int))
    ends = leads + math.ceil(rate * (PUSH_SECONDS + sweep.WATCH_SECONDS))
    if not clip.loops:  # it is watched in its last pose too, since falling takes time
        ends = np.minimum(ends, leads + rate * (clip.seconds - times + sweep.AFTER_END_SECONDS))
    standing, hidden = np.ones(PHASES, bool), policy.new_hidden(PHASES)
    with closing(CharacterEnv(scene, PHASES, "test", seed=0)) as env:
        starts = enumerate((times - leads / rate) % clip.seconds)
        observations = np.vstack([env.reset(np.array([n]), start) for n, start in starts])
        count = 0
        while (watched := standing & (count < ends)).any():
            shares = np.minimum(PUSH_SECONDS * rate - (count - leads), 1.0) * (count >= leads)
            for index in np.flatnonzero(watched & (shares > 0)):
                env.engine.apply_force(int(index), sweep.PELVIS, shares[index] * force)
            step = env.step(policy.act(observations, hidden))
            observations, count = step.observations, count + 1
            if (fallen := np.flatnonzero(step.done == Done.FAILED)).size:
                standing[fallen] &= ~watched[fallen]
                observations[fallen] = env.reset(fallen)  # on their feet they cost less
    return standing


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
