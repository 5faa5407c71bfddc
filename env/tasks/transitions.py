"""Transitions: made-up clips that lead from one clip of a dataset into another.

Each is a cross-fade. A gait keeps stepping through it, so that its stride shrinks or grows with
the speed. Any other clip is left and entered at one moment, its gate, and stands still there.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.math import rotation
from env.motion.clips import Clip, Motions
from env.scene import Scene
from env.spec import Array

TAIL_SECONDS = 0.25  # of the next clip, which a transition holds for the policy to look ahead into
_RATE = 60  # frames a second
_MOMENTS = 48  # of a clip, at which it is examined
_GAIT_SPEED, _GAIT_TURN = 0.3, 0.8  # m/s at least; rad of the root from its first frame at most
_LEAST_SECONDS, _ACCELERATION = 0.5, 2.0  # a transition also takes time to change speed, in m/s^2
_EASE_SECONDS = 0.1  # in which a clip stops at its gate, or sets off from it
_LYING, _RISEN = 0.3, 0.75  # shares of the root's standing height
_HORIZONTAL = np.array([1.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Skill:
    """What a transition needs to know of a clip."""

    clip: Clip
    times: Array  # (moments,)
    states: Kinematics  # at those
    is_gait: bool
    is_get_up: bool
    entry: float  # s, its gates; a gait's depend on the other clip
    exit: float

    def facing(self, time: float) -> float:
        """Radians about Y."""
        if self.is_gait:
            return float(rotation.bearing(self.clip.poses[-1, :3] - self.clip.poses[0, :3]))
        return float(rotation.heading(self.states.pose[self.moment(time), 3:7]))

    def moment(self, time: float) -> int:
        return int(np.abs(self.times - time).argmin())

    def shapes(self, time: float) -> Array:
        """(moments, features) the bodies' places and velocities, facing as it does at `time`."""
        states = self.states
        places = states.body_positions - states.pose[:, None, :3] * _HORIZONTAL
        drift = 0.1 * (states.body_velocities - states.com[:, None, 3:])  # m in a tenth of a second
        both = rotation.rotate(
            rotation.about_y(np.array(-self.facing(time))), np.hstack([places, drift])
        )
        return both.reshape(len(both), -1)


@dataclass(frozen=True, eq=False)
class Transition:
    source: int  # clips
    target: int
    exit: float  # the source's time at its start
    entry: float  # the target's at its end, before the tail
    clip: Clip


def find_skills(scene: Scene) -> list[Skill]:
    character, motions, skills = scene.character, scene.motions, []
    standing = kinematics.standing_height(character)
    for index, clip in enumerate(scene.clips):
        times = np.linspace(0, clip.seconds, _MOMENTS, endpoint=not clip.loops)
        states = kinematics.forward(character, *motions.sample(np.full(_MOMENTS, index), times))
        turns = kinematics.difference(character, states.pose[[0] * _MOMENTS], states.pose)[:, 3:6]
        speed = np.linalg.norm(motions.frames.clips["cycle_travel"][index]) / clip.seconds
        is_gait = speed > _GAIT_SPEED and np.linalg.norm(turns, axis=1).max() < _GAIT_TURN
        first, last = clip.poses[[0, -1], 1] / standing
        gates = (float(times[_stillest(states)]),) * 2 if clip.loops else (0.0, clip.seconds)
        kinds = bool(clip.loops and is_gait), bool(first < _LYING and last > _RISEN)
        skills.append(Skill(clip, times, states, *kinds, *gates))
    return skills


def find_transitions(scene: Scene, skills: list[Skill]) -> list[Transition]:
    """Into each clip but a get-up, from every other, and from itself if it does not loop."""
    transitions, falls = [], scene.fall_bodies_by_clip
    for (a, source), (b, target) in product(enumerate(skills), repeat=2):
        if target.is_get_up or (a == b and source.clip.loops):
            continue
        made = _cross_fade(scene.motions, (a, b), source, target)
        bodies = np.flatnonzero(falls[b] & (falls[a] | source.is_get_up)).tolist()
        transitions.append(replace(made, clip=replace(made.clip, fall_bodies=tuple(bodies))))
    return transitions


def _stillest(states: Kinematics) -> int:
    """Of a loop's moments on the ground."""
    unrest = np.linalg.norm(states.body_velocities, axis=2).mean(axis=1)
    unrest += 10 * np.maximum(states.clearances.min(axis=1), 0)
    return int(np.argmin(sum(np.roll(unrest, shift) for shift in range(-2, 3))))


def _nearest_moments(source: Skill, target: Skill) -> tuple[float, float]:
    """A gate for each: a gait's is where it is most like the other."""
    a, b = (
        np.arange(_MOMENTS) if skill.is_gait else np.array([skill.moment(gate)])
        for skill, gate in ((source, source.exit), (target, target.entry))
    )
    gaps = source.shapes(source.exit)[a, None] - target.shapes(target.entry)[b]
    row, column = divmod(int(np.square(gaps).sum(axis=2).argmin()), len(b))
    return float(source.times[a[row]]), float(target.times[b[column]])


def _cross_fade(motions: Motions, ids: tuple[int, int], source: Skill, target: Skill) -> Transition:
    gates = left, entered = _nearest_moments(source, target)
    left = left if source.is_gait else source.exit
    entered = entered if target.is_gait else target.entry
    speeds = [
        np.linalg.norm(motions.frames.clips["cycle_travel"][index]) / skill.clip.seconds
        for index, skill in zip(ids, (source, target), strict=True)
    ] * np.array([source.is_gait, target.is_gait])
    steps = round(_RATE * (_LEAST_SECONDS + np.ptp(speeds) / _ACCELERATION))
    seconds, times = steps / _RATE, np.arange(steps + round(_RATE * TAIL_SECONDS) + 1) / _RATE
    part = np.minimum(times / seconds, 1.0)
    shares = part**2 * (3 - 2 * part)

    # The two clips' clocks. A gait is at its gate when it has faded out, or begins to fade in.
    if source.is_gait and target.is_gait:  # in step, at a pace between theirs
        paces = (1 - shares) / source.clip.seconds + shares / target.clip.seconds
        cycles = np.append(0.0, paces[:-1].cumsum() / _RATE)
        clocks = left + cycles * source.clip.seconds, entered + cycles * target.clip.seconds
    else:
        waiting = _EASE_SECONDS * np.expm1(np.minimum(times - seconds, 0) / _EASE_SECONDS)
        clocks = (
            left + (times - seconds if source.is_gait else _eased(times)),
            entered + (times if target.is_gait else waiting + np.maximum(times - seconds, 0)),
        )
    first, second = (
        _unturned(motions, index, clock, skill.facing(gate))
        for index, clock, skill, gate in zip(ids, clocks, (source, target), gates, strict=True)
    )
    character = motions.character
    change = shares[:, None] * kinematics.difference(character, first, second)
    poses = kinematics.displace(character, first, change)
    ways = [np.diff(each[:, [0, 2]], axis=0) for each in (first, second)]
    poses[0, [0, 2]] = 0.0
    poses[1:, [0, 2]] = np.cumsum(ways[0] + shares[1:, None] * (ways[1] - ways[0]), axis=0)
    acceleration = (speeds[1] - speeds[0]) * 6 * part * (1 - part) / seconds
    leans = np.zeros((len(poses), character.dof_count))
    leans[:, 5] = -np.arctan(acceleration / 9.8)  # a body speeds up by leaning forward
    poses = kinematics.displace(character, poses, leans)
    # Legs between two bends are longer or shorter than the heights between theirs.
    lowest = [
        kinematics.forward(character, p).clearances.min(axis=1) for p in (first, second, poses)
    ]
    poses[:, 1] += lowest[0] + shares * (lowest[1] - lowest[0]) - lowest[2]
    name = f"{source.clip.name} to {target.clip.name}"
    clip = Clip(name, np.full(len(poses), 1 / _RATE), poses, loops=False)
    start, end = (
        float(time % skill.clip.seconds if skill.clip.loops else time)
        for time, skill in ((clocks[0][0], source), (clocks[1][steps], target))
    )
    return Transition(*ids, start, end, clip)


def _eased(times: Array) -> Array:
    return -_EASE_SECONDS * np.expm1(-times / _EASE_SECONDS)


def _unturned(motions: Motions, index: int, times: Array, facing: float) -> Array:
    poses, _ = motions.sample(np.full(len(times), index), times)
    unturn = rotation.about_y(np.array(-facing))
    poses[:, :3] = rotation.rotate(unturn, poses[:, :3])
    poses[:, 3:7] = rotation.multiply(unturn, poses[:, 3:7])
    return poses
