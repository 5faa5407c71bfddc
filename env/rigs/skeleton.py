"""A rig's tree of joints, and its forward kinematics in the character's world."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from env.formats.bvh import Take
from env.math import rotation, trees
from env.retarget.joint_names import SIDES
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
    first_joint: int = 0  # the nodes before it only hold the rig in its scene
    turn: Array = field(default_factory=rotation.IDENTITY.copy)  # from the file's axes to ours
    scale: float = 1.0  # m to one of the file's units: it gives the rig the character's legs
    # A foot that is an IK bone has the shin for its parent here. This is its parent in the file,
    # which its rotations are still relative to. Either parent may come after it.
    loose: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def chains(self) -> list[list[int]]:
        """For each node, the path from the root down to it, both included."""
        return [trees.chain(self.parents, node) for node in range(len(self.parents))]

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
        for node in self._order:
            parent = self.parents[node]
            above, start = (turns[:, parent], positions[:, parent]) if node else (self.turn, 0.0)
            holder = turns[:, self.loose[node]] if node in self.loose else above
            if node in driven:
                local[:, node] = rotation.relative(holder, driven[node])
            turns[:, node] = rotation.multiply(holder, local[:, node])
            positions[:, node] = start + rotation.rotate(above, offsets[node])
        return Pose(local, turns, positions)

    def with_feet_on_shins(
        self, roles: Mapping[str, int], example: Take | None = None
    ) -> "Skeleton":
        """Loose feet keep the place on their shins that they have in `example`, or else at rest."""
        parents, offsets, loose = list(self.parents), self.offsets.copy(), dict(self.loose)
        for knee, ankle in ((roles[f"{side}_knee"], roles[f"{side}_ankle"]) for side in SIDES):
            if knee in self.chains[ankle]:
                continue
            if example:
                places, turns = example.forward([knee, ankle])
                shins = rotation.unrotate(turns[knee], places[ankle] - places[knee])
            else:
                shins = (self.rest.positions[:, ankle] - self.rest.positions[:, knee]) / self.scale
                shins = rotation.unrotate(self.rest.rotations[:, knee], shins)
            loose[ankle], parents[ankle] = parents[ankle], knee
            offsets[ankle] = np.median(shins, axis=0)
        return replace(self, parents=parents, offsets=offsets, loose=loose)

    def loose_offsets(
        self, local_rotations: Array, offsets: Mapping[int, Array]
    ) -> dict[int, Array]:
        """(frames, 3) for each loose foot, from its parent in the file. `offsets` are of the nodes
        that slide."""

        def place(end: int) -> tuple[Array, Array]:
            position, turn = np.zeros(3), rotation.IDENTITY
            for node in self.chains[end]:
                position = position + rotation.rotate(turn, offsets.get(node, self.offsets[node]))
                turn = rotation.multiply(turn, local_rotations[:, node])
            return position, turn

        found = {}
        for foot, holder in self.loose.items():
            start, turn = place(holder)
            found[foot] = rotation.unrotate(turn, place(foot)[0] - start)
        return found

    @cached_property
    def _order(self) -> list[int]:
        """Loose feet and their toes come last."""
        nodes = range(len(self.parents))
        return sorted(nodes, key=lambda node: not self.loose.keys().isdisjoint(self.chains[node]))


def local_rotations(take: Take, frames: Array) -> Array:
    """(frames, nodes, 4) as captured. End sites do not turn."""
    turns = np.tile(rotation.IDENTITY, (len(frames), len(take.names), 1))
    turns[:, : take.joint_count] = take.rotations[frames]
    return turns
