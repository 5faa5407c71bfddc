"""A BVH file as a rig: its hierarchy is kept to the letter, and its frames are replaced."""

import re
from pathlib import Path

import numpy as np

from env.formats.bvh import euler_order, read_bvh
from env.formats.bvh_writer import euler_angles, with_frames
from env.formats.files import naming, read_encoded, read_text, write_file
from env.formats.skeleton import Take
from env.motion.clips import Clip
from env.retarget.humanoid import Humanoid
from env.rigs.base import RigFile, source_of
from env.rigs.captured import Captured
from env.rigs.fitting import Hints, fit_take
from env.rigs.skin import Skin, stick_skin
from env.spec import InputError, log

_MOTION = re.compile(r"motion\s*frames\s*:\s*(\d+)\s*frame\s+time\s*:\s*\S+\s*(.*)", re.IGNORECASE)
_HELD = "MOTION\nFrames: 2\nFrame Time: 0.1\n"
_POSITIONS = {"Xposition", "Yposition", "Zposition"}
_LOST_DEGREES = 5


class BvhRig(RigFile):
    def __init__(
        self, path: Path, model: Humanoid, clip: Clip | None, hints: Hints, text: str | None = None
    ) -> None:
        """`text` stands for a file of another format."""
        self._text = text and (text, "utf-8")
        self._take = take = read_bvh(path.with_suffix(".bvh"), text) if text else _read(path)
        source = source_of(path, clip)
        with naming(path):
            fit = fit_take(model, take, hints, source)
        self._pelvis = fit.retargeter.calibration.links[0].node
        movers = [j for j in take.chains[self._pelvis] if set(take.channels[j]) >= _POSITIONS]
        feet = [j for j in fit.retargeter.skeleton.loose if not set(take.channels[j]) >= _POSITIONS]
        if stuck := (feet if movers else [self._pelvis]):
            raise InputError(
                f"{path}: {take.names[stuck[0]]} has no position channels, so it could not move; "
                "export the take again with that joint's translation"
            )
        super().__init__(path, fit, movers[-1], Captured(take, clip) if clip and source else None)

    def write(self, path: Path, motion: Clip) -> dict[str, str]:
        take, (text, encoding) = self._take, self._text or read_encoded(self.path)
        found = _MOTION.search(text)
        assert found  # the file has been read as BVH
        first_row = iter(map(float, re.findall(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", found[2])))
        turns, offsets = self.animate(motion)
        columns, stiff = [], []
        for joint, channels in enumerate(take.channels):
            angles = euler_angles(turns[:, joint], order := euler_order(channels))
            was = {channel: next(first_row, 0.0) for channel in channels}
            tracks = {f"{axis}rotation": track for axis, track in zip(order, angles.T, strict=True)}
            if any(np.abs(tracks[name]).max() > _LOST_DEGREES for name in tracks.keys() - was):
                stiff.append(take.names[joint])
            # Some tools leave a bone's position channels at zero, and mean its OFFSET.
            if joint in offsets or any(was.get(name) for name in _POSITIONS):
                offset = offsets.get(joint, self.retargeter.skeleton.offsets[joint])
                tracks |= dict(zip(sorted(_POSITIONS), offset.T, strict=True))
            columns += [np.broadcast_to(tracks.get(name, was[name]), len(turns)) for name in was]
        if stiff:
            log.warning(
                "%s: the motion turns %.200s about axes that have no channel, and that is lost",
                self.path,
                ", ".join(stiff),
            )
        text = with_frames(text[: found.start()], np.column_stack(columns), motion.durations[0])
        write_file(path, text.encode(encoding))  # names keep their bytes
        return {}

    def appearance(self) -> tuple[Skin, None]:
        return stick_skin(self.retargeter.skeleton, self._pelvis), None


def _read(path: Path) -> Take:
    """A take has two frames at least, so a rig saved as one pose is read with that twice."""
    text = read_text(path)
    if (found := _MOTION.search(text)) and found[1] == "1" and found[2]:
        text = f"{text[: found.start()]}{_HELD}{found[2]}\n{found[2]}"
    return read_bvh(path, text)
