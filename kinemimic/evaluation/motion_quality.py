"""How clean a simulated motion is, beside its reference: the feet's slide and the joints' jerk."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.character.model import Character
from env.character.roles import roles
from env.motion.clips import Clip
from env.retarget.quality import slips
from env.spec import Array


def clip_slide_cm_per_s(character: Character, clips: Sequence[Clip]) -> float:
    """As `MotionQuality` measures it, between the clips' own frames."""
    speeds, feet = [], roles(character).feet
    for clip in clips:
        corners = kinematics.ball_bottoms(
            character, kinematics.forward(character, clip.poses), feet
        )
        speeds.append(slips(corners[:-1], corners[1:]) / clip.durations[:-1, None])
    touching = np.isfinite(every := np.vstack(speeds))
    return float(100 * every[touching].sum() / max(touching.sum(), 1))


class MotionQuality:
    """Sums over a batch's control steps. It keeps only the last few, so a long take costs no more
    memory than a short one."""

    def __init__(self, character: Character, step_seconds: float) -> None:
        self._character, self._step_seconds = character, step_seconds
        self._feet = roles(character).feet
        self._slip = self._stands = self._squares = self._steps = 0.0
        self.restart()

    def restart(self) -> None:
        """The next states are not a continuation of the last."""
        self._last: tuple[Array, Array] | None = None  # poses, and the feet's corners
        self._turns: deque[Array] = deque(maxlen=3)  # (envs, joint dofs) rad, in the last steps

    def add(self, state: Kinematics, counted: Array, is_joined: Array | bool = True) -> None:
        """Only the (envs,) `counted` count, and their feet only if this state `is_joined` to the
        last: a reference is moved at each cycle's end."""
        corners = kinematics.ball_bottoms(self._character, state, self._feet)
        floors = corners[..., 1].min(axis=2) - state.clearances[:, self._feet]
        corners[..., 1] -= floors[..., None]  # on uneven ground, from the height under each foot
        if self._last:
            ways = slips(self._last[1], corners)[counted & is_joined]
            self._slip += np.nansum(ways)
            self._stands += np.isfinite(ways).sum()
            change = kinematics.difference(self._character, self._last[0], state.pose)
            self._turns.append(change[:, 6:])
        if len(self._turns) == 3:
            self._squares += np.square(np.diff(self._turns, 2, axis=0)[0, counted]).sum()
            self._steps += counted.sum()
        self._last = state.pose.copy(), corners

    @property
    def slide_cm_per_s(self) -> float:
        return float(100 * self._slip / self._step_seconds / max(self._stands, 1))

    @property
    def jerk(self) -> float:
        """rad/s^3: the root mean square over the joints' degrees of freedom."""
        count = max(self._steps * (self._character.dof_count - 6), 1)
        return math.sqrt(self._squares / count) / self._step_seconds**3
