"""Copies of one character under a policy, each with its own smooth noise: a particle filter."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from env.character.model import Body
from env.environment import CharacterEnv, Snapshot
from env.mdp.foot_slip import foot_slip
from env.mdp.rewards import joint_accelerations
from env.mdp.tracked import Errors
from env.spec import Array, Done, InputError
from learning.inference import Inference, Reply
from learning.rollout import Event, Rollout

_NOISE_SECONDS = 0.065  # the time constant of each of its two filters
_FIRST_SECONDS = 0.15  # of the clip, whose velocities the copies start with
# The cost of a second: for a metre of the joints' error and of the root's, and for the training's
# penalties on the feet's slide and the joints' acceleration.
_JOINTS, _ROOT, _SLIDE, _ROUGHNESS = 200.0, 120.0, 160.0, 120.0
_VALUE = 10.0  # on the logarithm of the critic's, whose scale differs from one policy to another
_DRIFT, _AHEAD_SECONDS = 35.0, 0.4  # for a metre by which it will be off its path so soon
_MEMORY = 0.5  # the share of its cost that a copy takes with it

# A copy's past: its past a step ago, and its last action. The first velocity comes before all the
# actions. Copies share what they have in common, and what dies out is freed.
Lineage = tuple[Any, Array] | None


class Saved(NamedTuple):
    """One copy, to start all from again."""

    snapshot: Snapshot
    steps: int
    hidden: Array
    lineage: Lineage
    joint_error: float
    prop: Body | None


class Copies:
    """Each one's lineage is one unbroken simulation, since a copy only ever takes on the whole
    state of another."""

    def __init__(
        self, env: CharacterEnv, inference: Inference, events: list[Event], seed: int
    ) -> None:
        self.env, count, context = env, env.num_envs, env.context
        self._rng, self._rate = np.random.default_rng(seed), env.scene.physics.control_rate
        self.rollout = Rollout(env, inference, env.reset(start_time=0.0), events, (), self._choose)
        self.errors: Errors = context["errors"]
        self.joint_errors = np.zeros(count)  # m, a running mean over about a second
        self._lineages: list[Lineage] = [None] * count
        self._costs, self._noise = np.zeros(count), 0.0
        self._offsets = np.zeros((2, count, env.spec.action_size))  # after each filter
        self._shaped, ones = (context.batch(), context.batch()), context.batch(fill=1.0)
        self._shaping = context.program(
            context.bind(foot_slip, self._shaped[0], reward=ones, planting_weight=1.0)
            + context.bind(joint_accelerations, self._shaped[1], reward=ones)
        )
        self.restore(self.save())

    def step(self, noise: float) -> Array:
        """`noise` is the most deviation of any copy's. Returns (copies,) which have just fallen."""
        self._noise, errors = noise, self.errors
        step = self.rollout.step()
        self._lineages = [*zip(self._lineages, map(np.copy, self.rollout.actions), strict=True)]
        self._shaping.run()
        slide, roughness = (1 / each - 1 for each in self._shaped)
        costs = _JOINTS * errors.joints + _ROOT * np.hypot(errors.path, errors.height)
        self._costs += (costs + _SLIDE * slide + _ROUGHNESS * roughness) / self._rate
        self.joint_errors += (errors.joints - self.joint_errors) / self._rate
        return step.done == Done.FAILED

    def keep(self, is_kept: Array) -> bool:
        """Drop the others. False, and none is dropped, if none would be left."""
        if not (is_left := is_kept & np.isfinite(self._costs)).any():
            return False
        self._costs[~is_left] = np.inf
        return True

    def resample(self) -> None:
        """Systematically, by their costs so far, where they are going, and the critic's value."""
        run, count, context = self.rollout, self.env.num_envs, self.env.context
        gaps = context["state"].com - context["reference"].com
        ranks = self._costs + _DRIFT * np.hypot(
            *(gaps[:, 0:3:2] + _AHEAD_SECONDS * gaps[:, 3::2]).T
        )
        with suppress(InputError):  # another trainer's ONNX file has no critic
            values = run.inference.infer("critic", run.observations, run.hidden).means[:, 0]
            ranks = ranks - _VALUE * np.log(np.fmax(values, 0.01))
        shares = np.exp(ranks.min() - ranks).cumsum()
        marks = (np.arange(count) + self._rng.random()) * shares[-1] / count
        parents = shares.searchsorted(marks, side="right")
        parents = parents[np.argsort(ranks[parents], kind="stable")]
        run.observations = self.env.restore(self.env.snapshot(parents))
        run.hidden, self._lineages = run.hidden[parents], [self._lineages[n] for n in parents]
        self._costs = _MEMORY * (self._costs[parents] - self._costs.min())
        self._offsets, self.joint_errors = self._offsets[:, parents], self.joint_errors[parents]
        self._draw_sizes()

    @property
    def best(self) -> int:
        return int(np.nan_to_num(self._costs, nan=np.inf).argmin())

    def history(self) -> tuple[Array, Array]:
        """The best one's first velocity, and its (steps, actions)."""
        lineage, rows = self._lineages[self.best], []
        while lineage:
            lineage, row = lineage
            rows.append(row)
        return rows.pop(), np.array(rows[::-1])

    def save(self) -> Saved:
        run, best = self.rollout, self.best
        own = run.hidden[best].copy(), self._lineages[best], self.joint_errors[best]
        return Saved(self.env.snapshot(np.array([best])), run.steps, *own, self.env.engine.prop)

    def restore(self, saved: Saved) -> None:
        env, run = self.env, self.rollout
        if env.engine.prop != saved.prop:
            env.engine.set_prop(saved.prop)
        run.observations, run.steps = env.restore(saved.snapshot), saved.steps
        run.hidden = np.tile(saved.hidden, (env.num_envs, 1))
        self._lineages = [saved.lineage] * env.num_envs
        self._costs[:], self._offsets[:], self.joint_errors[:] = 0.0, 0.0, saved.joint_error
        self._draw_sizes()
        if not saved.steps:
            self._draw_first_velocities()

    def _draw_first_velocities(self) -> None:
        """A take's first frames are often wrong, so each has the velocity of one soon after."""
        reference, times = self.env.context["tracked"], np.linspace(0, 1, self.env.num_envs)
        states = [reference.at(np.arange(1), _FIRST_SECONDS * time) for time in times]
        velocities = np.vstack([state.velocity for state in states])
        self.rollout.observations = self.env.set_velocities(velocities)
        self._lineages = [(None, each) for each in velocities]

    def _draw_sizes(self) -> None:
        """The first has none, so where the policy needs no help, nothing shakes it."""
        self._sizes = self._rng.random((self.env.num_envs, 1))
        self._sizes[0] = 0.0

    def _choose(self, reply: Reply) -> Array:
        """White noise is filtered twice, so that not even its slope jumps."""
        offsets, kept = self._offsets, np.exp(-1 / (_NOISE_SECONDS * self._rate))
        gain = np.sqrt((1 - kept**2) ** 3 / (1 + kept**2))  # to a deviation of 1
        white = self._rng.standard_normal(offsets.shape[1:])
        offsets[0] = kept * offsets[0] + gain * self._noise * self._sizes * white
        offsets[1] = kept * offsets[1] + offsets[0]
        return (reply.means + offsets[1] * self.env.spec.action_std).astype(np.float32)
