"""A rig's tree of joints, and its forward kinematics in the character's world."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from env import rotation
from env.formats.bvh import Take
from env.rigs import quaternions as q
from env.spec import Array


@dataclass(frozen=True, eq=False)
class Pose:
    """Every node of a rig at some frames. World axes and metres are the character's."""

    local_rotations: Array  # (frames, nodes, 4) in the parent's frame
    rotations: Array  # (frames, nodes, 4)
    positions: Array  # (frames, nodes, 3)


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Node 0 is the root, and parents come first. What nothing drives holds the neutral pose."""

    names: list[str]
    parents: list[int]
    offsets: Array  # (nodes, 3) in the parent's frame, in the file's units
    neutral: Array  # (nodes, 4) in the parent's frame
    turn: Array  # (4,) from the file's axes to the character's
    scale: float  # m to one of the file's units: it gives the rig the character's length of leg
    first_joint: int = 0  # the nodes before it only hold the rig in its scene

    @cached_property
    def chains(self) -> list[list[int]]:
        """For each node, the path from the root down to it, both included."""
        chains: list[list[int]] = []
        for node, parent in enumerate(self.parents):
            chains.append([*(chains[parent] if node else []), node])
        return chains

    @cached_property
    def rest(self) -> Pose:
        """The neutral pose, as one frame."""
        return self.forward(self.neutral[None], {})

    def below(self, top: int) -> list[int]:
        """`top` and all that hangs from it."""
        return [node for node, chain in enumerate(self.chains) if top in chain]

    def forward(self, local_rotations: Array, driven: Mapping[int, Array]) -> Pose:
        """`driven` holds (frames, 4) world rotations, which replace those nodes' local ones."""
        local, offsets = local_rotations.copy(), self.scale * self.offsets
        turns, positions = np.empty_like(local), np.empty((*local.shape[:2], 3))
        for node, parent in enumerate(self.parents):
            above, start = (turns[:, parent], positions[:, parent]) if node else (self.turn, 0.0)
            if node in driven:
                local[:, node] = q.relative(above, driven[node])
            turns[:, node] = rotation.multiply(above, local[:, node])
            positions[:, node] = start + rotation.rotate(above, offsets[node])
        return Pose(local, turns, positions)


def local_rotations(take: Take, frames: Array) -> Array:
    """(frames, nodes, 4) as captured. End sites do not turn."""
    turns = np.tile(q.IDENTITY, (len(frames), len(take.names), 1))
    for joint, order in enumerate(take.orders):
        turns[:, joint] = q.of(Rotation.from_euler(order, take.angles[frames, joint], degrees=True))
    return turns
