"""Recognising limbs by the tree's shape and geometry alone."""

from dataclasses import dataclass

import numpy as np

from env.formats.skeleton import Take
from env.math.geometry import length
from env.math.trees import common_ancestor
from env.spec import Array

_STRAIGHT = 1.004  # a bone's path over its chord: twist joints lie on the bone
_SKIP_DISCOUNT = 0.85  # for each joint taken to be a twist joint
_MAX_SKIPPED = 3
_MAX_CANDIDATES = 400


@dataclass(frozen=True)
class Limb:
    """Two straight bones of similar length."""

    joints: tuple[int, int, int]
    lengths: tuple[float, float]
    score: float


@dataclass(frozen=True)
class Pair:
    """Two limbs that mirror each other."""

    first: Limb
    second: Limb
    alternatives: tuple[int, ...]  # the joints of a reading that is nearly as good, if there is one


def find_pairs(take: Take, positions: Array) -> list[Pair]:
    """Every pair of long limbs, the legs first. `positions` is (nodes, frames, 3)."""
    limbs = _candidates(take, positions)
    chains = {limb: take.chains[limb.joints[2]] for limb in limbs}

    def overlap(a: Limb, b: Limb) -> bool:
        return a.joints[1] in chains[b] or b.joints[1] in chains[a]

    def mirrored(a: Limb, b: Limb) -> bool:
        apart = a.joints[0] not in chains[b] and b.joints[0] not in chains[a]
        alike = all(0.8 < x / y < 1.25 for x, y in zip(a.lengths, b.lengths, strict=True))
        if not (apart and alike and len(chains[a]) == len(chains[b])):
            return False
        # Collar bones and the pelvis's links start together; limbs start apart.
        width = length(positions[a.joints[0], 0] - positions[b.joints[0], 0])
        return bool(width > 0.2 * a.lengths[0])

    def depth(pair: Pair) -> int:
        tops = pair.first.joints[0], pair.second.joints[0]
        return len(take.chains[common_ancestor(take.parents, tops)])

    matches = [(a, b) for at, a in enumerate(limbs) for b in limbs[at + 1 :] if mirrored(a, b)]
    matches.sort(key=lambda match: -match[1].score)
    pairs: list[Pair] = []
    while matches and (not pairs or matches[0][1].score > 0.3 * pairs[0].second.score):
        (first, second), *others = matches
        near = [match for match in others if overlap(match[0], first) or overlap(match[0], second)]
        close = [
            limb
            for match in near
            if match[1].score > 0.95 * second.score
            for limb in match
            if overlap(limb, first) or overlap(limb, second)
        ]
        alternatives = {joint for limb in close for joint in limb.joints}
        pairs.append(
            Pair(first, second, tuple(sorted(alternatives - {*first.joints, *second.joints})))
        )
        matches = [
            match
            for match in others
            if not any(overlap(limb, used) for limb in match for used in (first, second))
        ]
    # Legs part nearer the root than arms do. Among equals, they are the longer.
    return sorted(pairs, key=depth)


def _candidates(take: Take, positions: Array) -> list[Limb]:
    links = length(positions - positions[take.parents])  # (nodes, frames)
    bones: list[list[tuple[int, float, int]]] = []  # by far end: near end, length, joints skipped
    for end in range(len(take.names)):
        bones.append([])
        path = np.zeros(positions.shape[1])
        chain = take.chains[end][::-1][: _MAX_SKIPPED + 2]
        for skipped, start in enumerate(chain[1:]):
            path = path + links[chain[skipped]]
            chord = length(positions[end] - positions[start])
            size = float(np.median(chord))
            if size > 0 and np.quantile(path - _STRAIGHT * chord, 0.9) <= 0:
                bones[end].append((start, size, skipped))
    limbs = [
        Limb((top, middle, end), (upper, lower), min(upper, lower) * _SKIP_DISCOUNT ** (a + b))
        for end, ending in enumerate(bones)
        for middle, lower, a in ending
        for top, upper, b in bones[middle]
        if 0.55 < upper / lower < 2.6
    ]
    return sorted(limbs, key=lambda limb: -limb.score)[:_MAX_CANDIDATES]
