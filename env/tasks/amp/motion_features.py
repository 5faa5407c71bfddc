"""What AMP's discriminator sees of one control step."""

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics, States
from env.character.model import REVOLUTE
from env.compiling import kernel
from env.math import vectors as v
from env.motion.clips import Motions
from env.spec import Array


class MotionFeatures:
    """DeepMimic's AMP observation, less the zeros that pad its joint velocities.

    The later pose, the earlier pose, then their velocities. Both use the later one's heading.
    """

    def __init__(self, motions: Motions, step_seconds: float, local_root: bool) -> None:
        self._motions, self._step_seconds, self._local_root = motions, step_seconds, local_root
        character = motions.character
        hinges = character.links["pose_start"][character.links["kind"] == REVOLUTE]
        turns, ends = character.quaternion_columns[:, 0].copy(), character.end_effectors
        self._parts = hinges, turns, ends
        self._size = 2 * (1 + len(hinges) + 6 * len(turns) + 3 * len(ends) + character.dof_count)

    def __call__(self, earlier: Kinematics, later: Kinematics) -> Array:
        """(n, features) float32."""
        kinematics.checked(later.pose, *earlier.pose.shape)
        features = np.empty((len(later.pose), self._size), np.float32)
        _features(*self._parts, self._local_root, (later.arrays, earlier.arrays), features)
        return features

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Of the clips, at random times."""
        motions = self._motions
        clip_ids = motions.draw(count, rng)
        times = rng.random(count) * motions.seconds[clip_ids]
        earlier, later = (
            kinematics.forward(motions.character, *motions.sample(clip_ids, moments))
            for moments in (times - self._step_seconds, times)
        )
        return self(earlier, later)


@kernel
def _features(
    hinges: Array,  # where a pose holds its angles,
    turns: Array,  # and its quaternions
    ends: Array,
    local_root: bool,
    later_then_earlier: tuple[States, States],
    features: Array,
) -> None:
    unturned = 1.0, 0.0, 0.0, 0.0
    for n in range(len(features)):
        out, at = features[n], 0
        unturn = v.about_y(-v.heading(v.quaternion_at(later_then_earlier[0].pose[n], 3)))
        root_frame = unturn if local_root else unturned
        for state in later_then_earlier:
            pose = state.pose[n]
            out[at] = pose[1]
            for i in range(len(hinges)):
                out[at + 1 + i] = pose[hinges[i]]
            at += 1 + len(hinges)
            for i in range(len(turns)):
                turn = v.multiply(unturned if i else root_frame, v.quaternion_at(pose, turns[i]))
                at = v.append(out, at, v.rotate(turn, (0.0, 1.0, 0.0)))
                at = v.append(out, at, v.rotate(turn, (1.0, 0.0, 0.0)))
            for end in ends:
                place = v.vector_at(state.rows[n, end], kinematics.BODY_POSITION)
                at = v.append(out, at, v.rotate(unturn, v.subtract(place, v.vector_at(pose, 0))))
        for state in later_then_earlier:
            velocity = state.velocity[n]
            at = v.append(out, at, v.rotate(root_frame, v.vector_at(velocity, 0)))
            at = v.append(out, at, v.rotate(root_frame, v.vector_at(velocity, 3)))
            at = v.copy(velocity[6:], out, at)
