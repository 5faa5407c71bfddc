"""Terminations: how an episode fails, beside a fall. In training they end it early."""

import math

from env.mdp.context import provide
from env.mdp.terms import termination
from env.mdp.tracked import Errors
from env.motion.clips import Frames
from env.motion.reference import Cursors
from env.spec import Array

_MOST_JOINT_ERROR = 0.16  # m, the mean


def fall(env: int, failed: Array, touched: Array, falls_by_clip: Array, cursors: Cursors) -> None:
    failed[env] = False
    for body in range(touched.shape[1]):
        failed[env] |= touched[env, body] & falls_by_clip[cursors.clip_ids[env], body]


def turned_over(env: int, errors: Errors, enable_root_rot_fail: float) -> bool:
    return bool(enable_root_rot_fail and errors.angle[env] > math.pi / 2)


# One that is down cannot stray, since it is not yet on its reference.
@termination
def root_angle(env: int, errors: Errors, is_down: Array, stray_angle: float) -> bool:
    return errors.angle[env] > stray_angle and not is_down[env]


@termination
def root_height(env: int, errors: Errors, is_down: Array, stray_distance: float) -> bool:
    return errors.height[env] > stray_distance and not is_down[env]


@termination
def joint_error(env: int, errors: Errors, is_down: Array) -> bool:
    """On the floor there is no fall, and nothing else would tell that a passage has failed."""
    return errors.joints[env] > _MOST_JOINT_ERROR and not is_down[env]


@termination
def com_velocity(
    env: int,
    errors: Errors,
    is_down: Array,
    stray_speed: float,
    speed_spreads: Array,
    frames: Frames,
    cursors: Cursors,
) -> bool:
    """A reference stops dead at its clip's end, which no body can, unless it has a lead-out."""
    clip = cursors.clip_ids[env]
    own = frames.clips[clip]
    moves = own["loops"] > 0 or own["lead_out"] > 0 or cursors.times[env] < own["seconds"]
    return moves and errors.speed[env] > stray_speed + speed_spreads[clip] and not is_down[env]


provide(
    falls_by_clip=lambda c: c.scene.fall_bodies_by_clip,
    speed_spreads=lambda c: c.scene.motions.com_velocity_spreads,
)
