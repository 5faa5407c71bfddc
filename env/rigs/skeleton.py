"""A rig's skeleton, as it is posed in the character's world."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from env.formats.skeleton import Skeleton, Take, Tracks
from env.math import rotation
from env.retarget.joint_names import SIDES
from env.spec import Array


@dataclass(frozen=True, eq=False)
class Pose:
    """Every node of a rig at some frames. World axes and metres are the character's."""

    local_rotations: Array  # (frames, nodes, 4) in the parent's frame
    rotations: Array  # (frames, nodes, 4)
    positions: Array  # (frames, nodes, 3)


@dataclass(frozen=True, eq=False)
class Rig(Skeleton):
    """Its `scale` gives it the character's legs. What nothing drives holds the neutral pose."""

    neutral: Array  # (nodes, 4) in the parent's frame
    first_joint: int = 0  # the nodes before it only hold the rig in its scene

    @cached_property
    def rest(self) -> Pose:
        """The neutral pose, as one frame."""
        return self.forward(self.neutral[None], {})

    def forward(self, local_rotations: Array, driven: Tracks) -> Pose:
        """`driven` holds (frames, 4) world rotations, which replace those nodes' local ones."""
        local, nodes = dict(enumerate(local_rotations.swapaxes(0, 1))), range(len(self.names))
        positions, turns = self.place(nodes, local, {}, driven)
        tracks = (
            np.broadcast_arrays(*(each[at] for at in nodes)) for each in (local, turns, positions)
        )
        return Pose(*(np.stack(each, axis=1) for each in tracks))

    def with_feet_on_shins(self, roles: Mapping[str, int], example: Take | None = None) -> "Rig":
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

    def loose_offsets(self, local_rotations: Array, offsets: Tracks) -> Tracks:
        """(frames, 3) for each loose foot, from its parent in the file. `offsets` are of the nodes
        that slide."""
        nodes = {at for pair in self.loose.items() for end in pair for at in self.chains[end]}
        places, turns = self.place(nodes, {at: local_rotations[:, at] for at in nodes}, offsets, {})
        return {
            foot: rotation.unrotate(turns[holder], places[foot] - places[holder]) / self.scale
            for foot, holder in self.loose.items()
        }
