"""What is wrong with a clip, and which bodies it puts on the ground. Frames count from 0."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy  # which imports each of its parts at first use

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.character.model import REVOLUTE, Character
from env.character.roles import roles
from env.math import rotation
from env.math.rotation import wrap_angle
from env.motion.clips import Clip
from env.spec import Array

# The limits sit just above what DeepMimic's own walk and run do, since those train well.
_ROOT_JUMP_M, _JOINT_JUMP_RAD = 0.25, 1.0
_JUMP_RATIO = 3.0  # a jump is this many times faster than the steps on both sides of it
_ROOT_SPEED, _JOINT_SPEED = 15.0, 60.0  # m/s, rad/s
_SEAM_HEIGHT_M, _SEAM_RAD = 0.03, 0.65
_DIP_M, _SUNK_M = 0.08, 0.03  # under the floor in one frame, and in every frame
_HOVER_M = 0.1  # above it in every frame
_PAST_LIMIT_RAD = 0.1
# Published robots' clips that train well slide at up to 0.33 m/s, and overlap by 2.3 cm.
_SLIDE_SPEED, _LASTING_SECONDS, _OVERLAP_M = 0.4, 0.5, 0.03
SLIDE_SECONDS = 0.1  # over which a slide is measured, so that jitter counts for little
_BEARING_M = 0.02  # above the floor, or above the lowest point
_MOST_COLLIDED_FRAMES = 5000

_TOUCHING_M, _REACHING_M, _LYING_M = 0.01, 0.08, 0.15
# A last pose can be held if the body is this slow, and this near to being over what it rests on.
_HELD_SPEED, _HELD_LEAN, _RESTING_M = 1.5, 0.25, 0.05  # m/s, m


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    fatal: bool = False  # it prevents the clip's use


def check_clip(character: Character, clip: Clip) -> list[Problem]:
    """At most one problem of each kind, naming its worst frame."""
    if problem := _misread(character, clip):
        return [problem]  # any others would only follow from it
    return [
        *_check_steps(character, clip),
        *_check_seam(character, clip),
        *_check_floor(character, clip),
        *_check_limits(character, clip),
        *_check_slide(character, clip),
        *_check_overlap(character, clip),
    ]


def certain_contacts(character: Character, clip: Clip) -> list[int]:
    """The bodies that the clip itself puts on the floor."""
    return np.flatnonzero(_least_heights(character, clip) < _TOUCHING_M).tolist()


def ground_contacts(character: Character, clip: Clip) -> list[int]:
    """The bodies that may touch the ground without it being a fall.

    They are the feet, any other end effector that reaches for the floor and, in a clip that
    kneels or crawls, every body but the root that comes near it. Where the root itself lies on the
    floor, they are all.
    """
    heights = _least_heights(character, clip)
    ends = np.isin(np.arange(len(heights)), character.end_effectors)
    allowed = np.isin(np.arange(len(heights)), roles(character).feet) | (
        ends & (heights < _REACHING_M)
    )
    if ((heights < _TOUCHING_M) & ~allowed).any():
        allowed[1:] |= heights[1:] < _LYING_M
        allowed |= heights[0] < _REACHING_M
    return np.flatnonzero(allowed).tolist()


def can_be_held(character: Character, clip: Clip) -> bool:
    """Whether a body can stay in its last pose."""
    first = max(int(clip.times.searchsorted(clip.seconds - 0.1)) - 1, 0)
    state = kinematics.forward(character, clip.poses[[first, -1]])
    before, centre = state.com[:, :3]
    resting = state.body_positions[1, state.clearances[1] < _RESTING_M]
    if not len(resting):
        return False
    lean = (centre - centre.clip(resting.min(axis=0), resting.max(axis=0)))[::2]
    speed = np.linalg.norm(centre - before) / (clip.seconds - clip.times[first])
    return bool(speed < _HELD_SPEED and np.linalg.norm(lean) < _HELD_LEAN)


def slides(character: Character, now: Kinematics, then: Kinematics) -> Array:
    """(n,) metres along the floor, of the stillest of the points that are lowest `now`.

    So a foot that rolls or pivots does not count, nor one that skims while the other stands.
    """
    joints = np.arange(len(character.joints))
    before, after = (kinematics.ball_bottoms(character, each, joints) for each in (now, then))
    is_low = before[..., 1] <= before[..., 1].min(axis=(1, 2), keepdims=True) + _BEARING_M
    ways = np.linalg.norm((after - before)[..., ::2], axis=-1)
    return ways.min(axis=(1, 2), where=is_low, initial=np.inf)


def _least_heights(character: Character, clip: Clip) -> Array:
    """(joints,) with each frame lifted out of the floor, as a reset lifts it."""
    clearances = kinematics.forward(character, clip.poses).clearances
    return (clearances - np.minimum(clearances.min(axis=1, keepdims=True), 0.0)).min(axis=0)


def _steps(character: Character, start: Array, end: Array) -> tuple[Array, Array]:
    """(n, 1) how far the root moves, and (n, joints) how far each joint turns."""
    change = kinematics.difference(character, start, end)
    hinges = character.links["dof_start"][character.links["kind"] == REVOLUTE]
    change[:, hinges] = wrap_angle(change[:, hinges])
    owners = character.dof_joints[3:, None] == np.arange(len(character.joints))
    travel = np.linalg.norm(change[:, :3], axis=1, keepdims=True)
    return travel, np.sqrt(change[:, 3:] ** 2 @ owners)


def _worst(values: Array) -> tuple[int, int, float]:
    """The frame, the joint and the value of the largest of (frames, joints)."""
    frame, joint = np.unravel_index(values.argmax(), values.shape)
    return int(frame), int(joint), float(values[frame, joint])


def _misread(character: Character, clip: Clip) -> Problem | None:
    """A clip in another tool's conventions."""
    parts = np.abs(clip.poses[:, character.quaternion_columns[1:]])  # (frames, joints, 4)
    # Joints stay nearer to their rest than to a half turn, so w is the largest part.
    if parts.size and parts[..., 3].mean() > max(0.7, 2 * parts[..., 0].mean()):
        message = "the quaternions seem to be x, y, z, w, but their order must be w, x, y, z"
        return Problem("quaternion_order", message, fatal=True)
    low = kinematics.forward(character, clip.poses).clearances.min(axis=1)  # (frames,) heights
    if np.median(np.abs(low)) <= _HOVER_M:
        return None
    turned = clip.poses.copy()
    turned[:, :3] = rotation.rotate(rotation.Z_TO_Y, turned[:, :3])
    turned[:, 3:7] = rotation.multiply(rotation.Z_TO_Y, turned[:, 3:7])
    turned_low = kinematics.forward(character, turned).clearances.min(axis=1)
    fits_turned = 2 * np.median(np.abs(turned_low)) < _HOVER_M
    # Turning a clip that merely hovers can put its flank on the floor by chance.
    is_taller = np.median(turned[:, 1] - turned_low) > np.median(clip.poses[:, 1] - low)
    if fits_turned and (is_taller or np.median(low) < 0):
        message = "the clip seems to have Z up, but Y must be up; turn it by -90 degrees about X"
        return Problem("up_axis", message, fatal=True)
    return None


def _check_steps(character: Character, clip: Clip) -> Iterator[Problem]:
    travel, turns = _steps(character, clip.poses[:-1], clip.poses[1:])
    for part, steps, jump, limit, unit in (
        ("root", travel, _ROOT_JUMP_M, _ROOT_SPEED, "m"),
        ("joint", turns, _JOINT_JUMP_RAD, _JOINT_SPEED, "rad"),
    ):
        speeds = steps / clip.durations[:-1, None]
        padded = np.pad(speeds, ((1, 1), (0, 0)))
        # A single wrong frame is two fast steps in a row, so the slower neighbour is the measure.
        padded[0], padded[-1] = padded[2], padded[-3]
        sudden = speeds > _JUMP_RATIO * np.minimum(padded[:-2], padded[2:])
        jumps = sudden & (steps > jump) & (speeds > limit / 2)
        if jumps.any():
            frame, joint, size = _worst(steps * jumps)
            yield Problem(
                f"{part}_jump",
                f"{character.names[joint]} jumps {size:.2f} {unit} from frame {frame} to frame "
                f"{frame + 1}; cut the clip there, or blend the join",
                fatal=part == "root",
            )
        too_fast = (speeds > limit) & ~jumps
        if too_fast.any():
            frame, joint, speed = _worst(speeds * too_fast)
            yield Problem(
                f"{part}_speed",
                f"{character.names[joint]} moves at {speed:.0f} {unit}/s at frame {frame}, past "
                f"the {limit:.0f} {unit}/s that a body can follow; check the frame durations "
                "(seconds) and the units (metres, radians)",
                fatal=bool(too_fast.any(axis=1).mean() > 0.5),
            )


def _check_seam(character: Character, clip: Clip) -> Iterator[Problem]:
    if not clip.loops:
        return
    seam = f"at the loop's seam, from frame {len(clip.poses) - 1} to frame 0"
    remedy = 'make the last frame repeat the first, or set "Loop" to "none"'
    rise = clip.poses[0, 1] - clip.poses[-1, 1]
    if abs(rise) > _SEAM_HEIGHT_M:
        way = "rises" if rise > 0 else "drops"
        yield Problem("seam_height", f"the root {way} {abs(rise) * 100:.0f} cm {seam}; {remedy}")
    _, joint, turn = _worst(_steps(character, clip.poses[-1:], clip.poses[:1])[1])
    if turn > _SEAM_RAD:
        yield Problem(
            "seam_pose", f"{character.names[joint]} turns {turn:.2f} rad {seam}; {remedy}"
        )


def _check_floor(character: Character, clip: Clip) -> Iterator[Problem]:
    depths = -kinematics.forward(character, clip.poses).clearances
    frame, joint, depth = _worst(depths)
    floor = f"the floor is at {character.up_axis} = 0"
    if depth > _DIP_M or depths.max(axis=1).min() > _SUNK_M:
        yield Problem(
            "penetration",
            f"{character.names[joint]} is {depth * 100:.0f} cm under the floor at frame {frame}; "
            f"raise the root there ({floor})",
            fatal=bool(np.median(clip.poses[:, 1]) <= 0),
        )
    elif depth < -_HOVER_M:
        yield Problem(
            "hovering",
            f"the clip never touches the floor: it stays {-depth * 100:.0f} cm above it; lower "
            f"the root by that much ({floor})",
        )


def _check_limits(character: Character, clip: Clip) -> Iterator[Problem]:
    excess = np.zeros((len(clip.poses), len(character.joints)))
    for index, joint in enumerate(character.joints):
        if joint.limits:
            angles = clip.poses[:, character.links["pose_start"][index]]
            excess[:, index] = np.maximum(joint.limits[0] - angles, angles - joint.limits[1])
    frame, index, angle = _worst(excess)
    if angle > _PAST_LIMIT_RAD:
        yield Problem(
            "joint_limit",
            f"{character.names[index]} is {angle:.2f} rad past its limit at frame {frame}; "
            "the simulated joint stops at the limit",
        )


def _check_slide(character: Character, clip: Clip) -> Iterator[Problem]:
    """Of a robot's clip, since another tool has retargeted it. An import plants a take's feet."""
    if not character.robot:
        return
    times = np.arange(0, clip.seconds, SLIDE_SECONDS / 2)
    frames = np.unique(clip.times.searchsorted(times - 1e-6))
    state = kinematics.forward(character, clip.poses[frames])
    is_down = state.clearances.min(axis=1) < _BEARING_M
    starts = np.flatnonzero(is_down[:-2] & is_down[2:])
    window = round(2 * _LASTING_SECONDS / SLIDE_SECONDS) + 1
    if len(starts) < window:
        return
    seconds = clip.times[frames[starts + 2]] - clip.times[frames[starts]]
    speeds = slides(character, state[starts], state[starts + 2]) / seconds
    lasting = scipy.ndimage.median_filter(speeds, window)
    if lasting.max() > _SLIDE_SPEED:
        worst = starts[lasting.argmax()]
        yield Problem(
            "sliding",
            f"{character.names[state.clearances[worst].argmin()]} slides on the floor at "
            f"{100 * lasting.max():.0f} cm/s around frame {frames[worst]}, while nothing else "
            "stands still; the robot cannot follow that, so retarget the clip with planted feet",
        )


def _check_overlap(character: Character, clip: Clip) -> Iterator[Problem]:
    """Of a robot's links, by the contacts of the model that judges it."""
    if not character.robot:
        return
    import mujoco

    model = mujoco.MjModel.from_xml_string(character.robot.mjcf)
    data, deepest = mujoco.MjData(model), (0.0, 0, 0, 0)
    for frame in range(0, len(clip.poses), 1 + len(clip.poses) // _MOST_COLLIDED_FRAMES):
        data.qpos[7:] = clip.poses[frame, 7:]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        for gap, (a, b) in zip(
            data.contact.dist, model.geom_bodyid[data.contact.geom], strict=True
        ):
            if a and b:  # body 0 has the floor
                deepest = max(deepest, (-gap, frame, a, b))
    depth, frame, a, b = deepest
    if depth > _OVERLAP_M:
        yield Problem(
            "overlap",
            f"{model.body(a).name} and {model.body(b).name} overlap by {100 * depth:.1f} cm at "
            f"frame {frame}; the robot cannot take that pose, so retarget the clip with them apart",
        )
