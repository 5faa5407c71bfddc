"""Something to watch, frame by frame, and the playback of a bare clip."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from env.character.model import Body, Character
from env.engines.base import THROWN_BOX
from env.motion.clips import Clip, Motions
from env.scene import Scene
from env.spec import Array
from kinemimic.viewer import appearance

if TYPE_CHECKING:
    from kinemimic.performing.performance import Performance
    from kinemimic.viewer.figure import Figure


@dataclass(frozen=True)
class Frame:
    time: float  # seconds into the episode or clip
    pose: Array  # (pose,)
    reference_pose: Array | None = None
    prop_pose: Array | None = None  # (7,) position and rotation
    readings: dict[str, float] = field(default_factory=dict)  # `reward`, its terms, and `value`
    marker: Array | None = None  # (3,) the target, or a point along the heading
    push: tuple[int, Array] | None = None  # a body, and the (3,) force on it
    cuts: int = 0  # how often the playback has jumped to another moment
    marker_color: tuple[int, int, int] = appearance.MARKER


class Playback(ABC):
    """Runs without end: what finishes starts again."""

    character: Character
    clips: Sequence[Clip]
    step_seconds: float
    prop: Body = THROWN_BOX  # what a frame's `prop_pose` is of
    ground: Array | None = None  # an uneven one, as a row of `env.terrain`
    figure: "Figure | None" = None  # drawn in place of the character

    @abstractmethod
    def advance(self, seconds: float) -> Frame:
        """Move on by any time, 0 included, and return what is then to be seen."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the start."""

    def step(self) -> None:
        """Move on by one control step."""
        self.advance(self.step_seconds)

    def sequence_seconds(self) -> float | None:
        """How long its sequence of skills takes, if it has one."""
        return None

    def close(self) -> None:  # noqa: B027
        """Free the simulator, if there is one."""

    def frames(self, count: int, rate: float) -> Iterator[Frame]:
        """The present frame and those after it, `rate` to a second."""
        return (self.advance(1 / rate if index else 0.0) for index in range(count))


class ClipPlayback(Playback):
    """One of some clips, with no physics."""

    def __init__(self, character: Character, clips: Sequence[Clip], step_seconds: float) -> None:
        self.character, self.clips, self.step_seconds = character, clips, step_seconds
        self._motions = Motions(character, clips)
        self._cuts = 0
        self.seek(0, 0.0)

    def seek(self, clip_id: int, time: float) -> None:
        self.clip_id, self._time = clip_id, min(time, self.clips[clip_id].seconds)
        self._cycles = 0  # a looping clip travels on
        self._cuts += 1

    def reset(self) -> None:
        self.seek(self.clip_id, 0.0)

    def advance(self, seconds: float) -> Frame:
        clip = self.clips[self.clip_id]
        self._time += seconds
        if self._time > clip.seconds + 1e-9:
            cycles, self._time = divmod(self._time, clip.seconds)
            self._cycles += int(cycles) * clip.loops
        # A loop's very end would be sampled as the next cycle's first frame.
        time = self._cycles * clip.seconds + min(self._time, clip.seconds - 1e-9)
        poses, _ = self._motions.sample(np.array([self.clip_id]), np.array([time]))
        return Frame(self._time, poses[0], cuts=self._cuts)


class PerformancePlayback(ClipPlayback):
    """A take's physical version, with the take for its reference."""

    def __init__(self, scene: Scene, performance: "Performance") -> None:
        step_seconds, self.performance = 1 / scene.physics.control_rate, performance
        super().__init__(scene.character, [performance.motion.clip], step_seconds)
        self._take = scene.motions

    def advance(self, seconds: float) -> Frame:
        frame, box = super().advance(seconds), self.performance.motion.prop
        place = box.poses[round(frame.time / self.step_seconds)] if box else None
        return replace(
            frame,
            reference_pose=self._take.sample(np.zeros(1, int), np.array([frame.time]))[0][0],
            prop_pose=place if place is not None and np.isfinite(place[0]) else None,
        )
