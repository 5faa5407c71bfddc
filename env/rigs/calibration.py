"""How a rig's joints lie in the humanoid's: the constants that retargeting needs.

A joint's own axes are arbitrary, so each is related to the humanoid's through example poses: a
take's frames, read as `import` reads them, or a character's one standing pose.
"""

from dataclasses import dataclass

import numpy as np

from env.math import geometry as g
from env.math import rotation
from env.retarget.joint_names import LIMBS, SIDES
from env.retarget.landmarks import Landmarks, frame_of
from env.retarget.skeleton import Roles
from env.rigs.skeleton import Pose, Rig
from env.spec import Array

_IN_THE_BODY = 0.35  # of a leg's length: a joint this near the hips is part of the pelvis
_TELLING_BEND = np.radians((10, 25))  # of a modelled limb, over which its plane comes to be trusted
_TELLING_VARIANCE = 0.003  # rad^2, of a spine's bend, for its sharing to be measured


@dataclass(frozen=True, eq=False)
class Link:
    """A joint of the trunk. It turns with a frame part of the way from `start` to `end`."""

    node: int
    start: str  # the humanoid's joints
    end: str
    shares: Array  # (3,) of the turn about each of the humanoid's axes
    fixed: Array  # (4,) the node in that frame


@dataclass(frozen=True, eq=False)
class Limb:
    roles: tuple[str, ...]  # top, hinge and end
    nodes: list[int]
    axis: Array  # (3,) the hinge's, in the top node's frame; the humanoid's is Z
    fixed: Array  # (4,) the end node in the humanoid's foot or forearm

    @property
    def is_leg(self) -> bool:
        return self.roles in LIMBS[:2]


@dataclass(frozen=True, eq=False)
class Calibration:
    links: list[Link]  # the first is the pelvis, which carries the whole body
    limbs: list[Limb]  # legs, then arms

    def body(self, skeleton: Rig) -> set[int]:
        """The nodes that the humanoid's motion decides. Collar bones and wrists are not of them."""
        nodes = {above for link in self.links for above in skeleton.chains[link.node]}
        for limb in self.limbs:
            chain = skeleton.chains[limb.nodes[2]]
            nodes.update(chain if limb.is_leg else chain[chain.index(limb.nodes[0]) : -1])
        return nodes


def calibrate(skeleton: Rig, roles: Roles, examples: Pose, marks: Landmarks) -> Calibration:
    """`marks` are the directions of `examples`, frame for frame and in the same axes."""
    frames = {
        role: frame_of(marks, role)
        for role in ("root", "chest", "neck", "right_ankle", "left_ankle")
    }
    hips = [skeleton.chains[roles[f"{side}_hip"]][:-1] for side in SIDES]
    to_chest, to_head = (skeleton.chains[roles[role]] for role in ("chest", "neck"))
    pelvis = _find_pelvis(skeleton, roles, examples)
    with_hips = sorted({node for chain in hips for node in chain[chain.index(pelvis) :]})
    spine = [node for node in to_chest if node > pelvis and node not in with_hips]
    neck = [node for node in to_head if node not in to_chest and node not in with_hips]
    links = [
        _fit_link(node, *ends, (at + 1) / len(nodes), frames, examples.rotations[:, node])
        for nodes, ends in (
            (with_hips, ("root", "root")),
            (spine, ("root", "chest")),
            (neck, ("chest", "neck")),
        )
        for at, node in enumerate(nodes)
    ]
    limbs = []
    for names in LIMBS:
        top, hinge, end = nodes = [roles[name] for name in names]
        axes = marks[f"{names[1]}.axis"]
        axis = rotation.unrotate(examples.rotations[:, top], axes).mean(axis=0)
        if names[2] not in frames:
            forearm = examples.positions[:, hinge] - examples.positions[:, end]
            frames[names[2]] = rotation.facing(forearm, axes)
        fixed = rotation.mean(rotation.relative(frames[names[2]], examples.rotations[:, end]))
        limbs.append(Limb(names, nodes, g.unit(axis), fixed))
    return Calibration(links, limbs)


def _find_pelvis(skeleton: Rig, roles: Roles, examples: Pose) -> int:
    """The highest joint inside the hips. One above it, on the floor, only marks the place."""
    at = {role: examples.positions[:, node] for role, node in roles.items()}
    chains = [skeleton.chains[roles[role]] for role in ("right_hip", "left_hip", "chest")]
    *above, pelvis = sorted(set.intersection(*map(set, chains)))
    leg = g.length(np.diff([at[role][0] for role in LIMBS[0]], axis=0)).sum()
    for node in reversed(above):
        gaps = g.length(examples.positions[:, node] - (at["right_hip"] + at["left_hip"]) / 2)
        if np.quantile(gaps, 0.9) > _IN_THE_BODY * leg or node < skeleton.first_joint:
            break
        pelvis = node
    return pelvis


def _fit_link(
    node: int, start: str, end: str, share: float, frames: dict[str, Array], turns: Array
) -> Link:
    """A spine shares its bend evenly, unless the examples show how this one does."""
    bends = rotation.to_rotvec(rotation.relative(frames[start], frames[end]))
    bends -= bends.mean(axis=0)

    def fitted(shares: Array) -> Link:
        frame = rotation.slerp(frames[start], frames[end], shares)
        return Link(node, start, end, shares, rotation.mean(rotation.relative(frame, turns)))

    link = fitted(np.full(3, share))
    for _ in range(3 * (share < 1)):
        frame = rotation.multiply(turns, rotation.conjugate(link.fixed))
        own = rotation.to_rotvec(rotation.relative(frames[start], frame))
        evidence = (own * bends).mean(axis=0) + _TELLING_VARIANCE * share
        link = fitted(np.clip(evidence / (bends.var(axis=0) + _TELLING_VARIANCE), 0, 1))
    return link


def standing_marks(points: dict[str, Array]) -> Landmarks:
    """The directions of a figure that stands on flat feet and faces X, in a T or an A pose.

    `points` are (1, 3) by role. A limb that is modelled straight bends as if it had been swung out
    from the side without twisting: knees backwards and elbows forwards.
    """
    marks = {}
    for role in ("root", "chest", "neck", "right_ankle", "left_ankle"):
        marks[f"{role}.up"], marks[f"{role}.right"] = g.UP[None], g.RIGHT[None]
    for limb in LIMBS:
        upper, lower = g.unit(np.diff([points[role] for role in limb], axis=0))
        usual = rotation.rotate(rotation.swing(-g.UP, upper), g.RIGHT)
        normal = g.unit(np.cross(upper, lower)) * (-1 if limb in LIMBS[:2] else 1)
        trust = np.interp(g.angle_between(upper, lower), _TELLING_BEND, (0, 1))
        trust *= g.dot(normal, usual) > 0
        marks[f"{limb[1]}.axis"] = g.across(usual + trust * (normal - usual), upper)
    return marks
