"""What just happened in the viewer, as a file for the browser to download."""

import math
import tempfile
from collections import deque
from pathlib import Path

import numpy as np

from env.environment import CharacterEnv
from env.formats.gltf import Prop
from env.motion.clips import Clip
from env.rigs.base import RigFile
from env.rigs.files import output_suffix
from env.spec import Array, InputError
from kinemimic.evaluation.simulation import even_clip, moving_prop, resample
from kinemimic.motions.writing import frame_rate, write_motion
from kinemimic.viewer.playback import Frame

_REACTION_SECONDS = 2.0  # that someone takes to reach for the button
_SAVED_SECONDS = 60.0  # the most of an episode that is kept, beyond a clip that ends
_Step = tuple[Frame, list[Array]]  # with the poses of the substeps that led to it, if traced


class History:
    """The last steps of this episode, and of the one before."""

    def __init__(self, env: CharacterEnv, name: str, clip: Clip | None) -> None:
        """`clip` is the one that every episode tracks from its start, if there is one."""
        self._env, self.name, self.clip = env, name, clip
        self._rate = env.scene.physics.control_rate
        seconds = _SAVED_SECONDS + (clip.seconds if clip else 0.0)
        self._steps: deque[_Step] = deque(maxlen=round(seconds * self._rate) + 1)
        self._before: list[_Step] = []

    def begin(self, frame: Frame) -> None:
        self._before = list(self._steps)
        self._steps.clear()
        self.add(frame, [])

    def add(self, frame: Frame, substeps: list[Array]) -> None:
        self._steps.append((frame, substeps))

    def motion(self, rate: float | None = None) -> tuple[Clip, Prop | None]:
        """As `export` gives it: from the origin, and with substeps at a `rate` that shows them."""
        steps, env = self._recent(), self._env
        if self.clip and self.clip.loops and steps[0][0].time:
            # A rig's captured joints are played from the start of a cycle.
            steps = steps[round(-steps[0][0].time % self.clip.seconds * self._rate) :]
        if len(steps) < 2:
            raise InputError("nothing has been played yet; press Play or Step first")
        frames, traces = zip(*steps, strict=True)
        poses = np.array([frame.pose for frame in frames])
        boxes = np.array([[math.nan] * 7 if f.prop_pose is None else f.prop_pose for f in frames])
        seconds = (len(poses) - 1) / self._rate
        # An uneven ground is written with the motion, and differs from place to place.
        start = poses[0, :3:2].copy() * (env.uneven_ground is None)
        boxes[:, :3:2] -= start
        prop = moving_prop(env, self._clip(poses, seconds), list(boxes))
        if rate and rate > self._rate and all(traces[1:]):
            poses = np.vstack([poses[0], *(each for trace in traces[1:] for each in trace)])
        poses[:, :3:2] -= start
        clip = self._clip(poses, seconds)
        return resample(env.scene.character, clip, rate) if rate else clip, prop

    def file(self, rig: RigFile | None) -> tuple[str, bytes]:
        """A name and the content: on the rig, or else the character and the box."""
        suffix, env = output_suffix(rig.path) if rig else ".glb", self._env
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"motion{suffix}")
            clip, prop = self.motion(frame_rate(path, rig, None))
            write_motion(path, env.scene.character, clip, rig, prop, env.uneven_ground)
            return self.name + suffix, path.read_bytes()

    def _recent(self) -> list[_Step]:
        """This episode, or the one before if this has hardly begun and that is longer."""
        is_new = len(self._steps) < min(_REACTION_SECONDS * self._rate, len(self._before))
        return self._before if is_new else list(self._steps)

    def _clip(self, poses: Array, seconds: float) -> Clip:
        return even_clip(self.name, poses, seconds / (len(poses) - 1))
