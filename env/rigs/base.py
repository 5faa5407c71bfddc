"""What the two kinds of rig file have in common."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from env.formats.files import digest
from env.math import geometry as g
from env.math import rotation
from env.motion.clips import Clip, Source
from env.rigs.captured import Captured
from env.rigs.colors import Colors
from env.rigs.fitting import Fit
from env.rigs.skin import Skin
from env.spec import Array, InputError, log

MAX_NODE_FRAMES = 25_000_000  # nodes times frames, of one export
_BATCH = 2000  # frames


class RigFile(ABC):
    """A user's skeleton or skinned character, fitted to one character."""

    def __init__(self, path: Path, fit: Fit, mover: int, captured: Captured | None) -> None:
        """`mover` is the node whose translation carries the body."""
        self.path, self.retargeter, self.captured = path, fit.retargeter, captured
        self._origin, self._mover = fit.origin, mover

    @property
    def rate(self) -> float | None:
        """The take's frames per second, if the motion came from this file."""
        return 1 / self.captured.take.frame_time if self.captured else None

    @abstractmethod
    def write(self, path: Path, motion: Clip) -> dict[str, str]:
        """Write the rig with `motion`, whose frames are even. Returns what the report adds."""

    @abstractmethod
    def appearance(self) -> tuple[Skin, Colors | None]:
        """What to draw, and its colours if it has any."""

    def animate(self, motion: Clip) -> tuple[Array, dict[int, Array]]:
        """(frames, nodes, 4) local rotations, and the (frames, 3) offsets that change, by node."""
        retargeter, captured, times = self.retargeter, self.captured, motion.times
        skeleton, mover = retargeter.skeleton, self._mover
        if len(times) * len(skeleton.names) > MAX_NODE_FRAMES:
            raise InputError(
                f"{self.path}: {len(times)} frames of {len(skeleton.names)} joints are past the "
                f"limit of {MAX_NODE_FRAMES} in all; lower --seconds or --fps"
            )
        turns, places, speeds = [], [], retargeter.sole_speeds(motion)
        for start in range(0, len(times), _BATCH):
            some = slice(start, start + _BATCH)
            base = captured.rotations(retargeter, times[some]) if captured else None
            details = captured.trunk_details(retargeter, times[some]) if captured else None
            pose = retargeter.pose(motion.poses[some], base, speeds[some], details)
            turns.append(pose.local_rotations)
            places.append(pose.positions[:, mover])
        origin = self._origin + motion.poses[0, :3] * g.HORIZONTAL
        if captured and (source := captured.clip.source):  # a take made on the spot stays there
            first = captured.clip.poses[0, :3] * g.HORIZONTAL
            origin = origin - first + captured.shift(retargeter) + np.outer(times, source["travel"])
        moved = np.vstack(places) - origin - skeleton.rest.positions[0, mover]
        above = skeleton.rest.rotations[0, skeleton.parents[mover]] if mover else skeleton.turn
        moved = rotation.unrotate(above, moved) / skeleton.scale
        offsets = captured.translations(retargeter, times) if captured else {}
        offsets[mover], local = skeleton.offsets[mover] + moved, np.vstack(turns)
        return local, offsets | skeleton.loose_offsets(local, offsets)


def source_of(path: Path, clip: Clip | None) -> Source | None:
    """The clip's source, if that is this very file."""
    if clip is None or clip.source is None:
        return None
    if digest(path) == clip.source["sha256"]:
        return clip.source
    if path.name == clip.source["file"]:
        log.warning(
            "%s has changed since the clip was imported from it, so only its skeleton is used: "
            "fingers and toes hold still",
            path,
        )
    return None
