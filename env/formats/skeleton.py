"""The tree of joints in a user's file, whether a take's or a rig's, and a take's motion."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np

from env.math import rotation, trees
from env.spec import Array

Tracks = dict[int, Array]  # by node, with a row per frame


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Node 0 is the root, and parents come first."""

    names: list[str]
    parents: list[int]  # -1 for the root
    offsets: Array  # (nodes, 3) in the parent's frame, in the file's units
    _: KW_ONLY
    turn: Array = field(default_factory=rotation.IDENTITY.copy)  # from the file's axes to the world
    scale: float = 1.0  # the world's units to one of the file's
    # A foot that is an IK bone may be given the shin for its parent. This is its parent in the
    # file, which its rotations are still relative to. Either parent may come after it.
    loose: dict[int, int] = field(default_factory=dict)

    @cached_property
    def chains(self) -> list[list[int]]:
        """For each node, the path from the root down to it, both included."""
        return [trees.chain(self.parents, node) for node in range(len(self.parents))]

    def below(self, top: int) -> list[int]:
        """`top` and all that hangs from it."""
        return [node for node, chain in enumerate(self.chains) if top in chain]

    def place(
        self, nodes: Iterable[int], rotations: Tracks, translations: Tracks, driven: Tracks
    ) -> tuple[Tracks, Tracks]:
        """World positions (frames, 3) and rotations (frames, 4) of `nodes`, which are whole chains.

        A node that lacks one of `rotations` or `translations` is unturned, or at its offset. One
        that is `driven` has that world rotation, and its own in `rotations` is made to match.
        """
        positions, turns = {-1: np.zeros(3)}, {-1: self.turn}
        is_late = {at: not self.loose.keys().isdisjoint(self.chains[at]) for at in nodes}
        for node in sorted(sorted(is_late), key=is_late.__getitem__):
            parent, holder = self.parents[node], self.loose.get(node, self.parents[node])
            if node in driven:
                rotations[node] = rotation.relative(turns[holder], driven[node])
            turns[node] = rotation.multiply(turns[holder], rotations.get(node, rotation.IDENTITY))
            shift = self.scale * translations.get(node, self.offsets[node])
            positions[node] = positions[parent] + rotation.rotate(turns[parent], shift)
        del positions[-1], turns[-1]
        return positions, turns


@dataclass(frozen=True, eq=False)
class Take(Skeleton):
    """In the file's own units and axes. End sites follow the joints, as leaves named
    `<parent>_end` that have no channels."""

    translations: Array  # (frames, joints, 3) in the parent's frame
    rotations: Array  # (frames, joints, 4) likewise
    frame_time: float
    channels: list[list[str]] = field(default_factory=list)  # per joint, as a BVH file lists them
    animation: str = ""  # which of a file's it is
    roles: dict[str, str] = field(default_factory=dict)  # joints by role, where the file says
    up_axis: str = ""  # such as "y", where the file or its format says

    @property
    def frame_count(self) -> int:
        return len(self.rotations)

    @property
    def joint_count(self) -> int:
        return self.rotations.shape[1]

    def forward(
        self, nodes: Iterable[int], frames: Array | slice = slice(None)
    ) -> tuple[Tracks, Tracks]:
        """As `place`, for `nodes` and their ancestors."""
        nodes = {above for node in nodes for above in self.chains[node]}
        joints = [node for node in nodes if node < self.joint_count]
        own = (
            {at: each[frames, at] for at in joints} for each in (self.rotations, self.translations)
        )
        return self.place(nodes, next(own), next(own), {})

    def local_rotations(self, frames: Array) -> Array:
        """(frames, nodes, 4). End sites do not turn."""
        turns = np.tile(rotation.IDENTITY, (len(frames), len(self.names), 1))
        turns[:, : self.joint_count] = self.rotations[frames]
        return turns
