"""A robot's clip, from a motion file. What the file leaves unsaid is settled by evidence."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from warnings import catch_warnings

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from env import kinematics, rotation
from env.character import Character
from env.clip_repairs import repair
from env.formats.character_file import Warn
from env.kinematics import Kinematics
from env.motion import Clip
from env.robots.motion_formats import WXYZ, XYZW, Table, read_table
from env.spec import Array, InputError, log

USUAL_RATE = 30.0
_EVIDENCE_FRAMES = 400
_CLEARLY_WORSE, _NOISE_M = 1.5, 0.002  # a reading loses if its misfit is so many times the best's
_SKATING_SECONDS, _LIMIT_METRES = 0.1, 1.0  # make metres of m/s, and of a joint's mean radians
_OTHER_ROBOT_M, _OTHER_ROBOT_RAD = 0.03, 0.15  # mean error of the bodies; excess of the angles
_NEAR_LOCK, _SWING, _STEADINESS = 1.1, 0.1, 0.5  # rad of the middle hinge; rad a frame; a weight
_MOST_LIFT_M, _STANCE_QUANTILE = 0.1, 0.3


def read_robot_clip(
    path: Path, character: Character, rate: float | None = None, warn: Warn = log.warning
) -> Clip:
    """`rate` serves where the file has none."""
    table, hinges = read_table(path), len(character.hinges)
    if table.rate is None and rate is None:
        log.info("%s has no frame rate, so it is taken as %g; see --motion_fps", path, USUAL_RATE)
    elif table.rate and rate and abs(table.rate - rate) > 1e-3:
        warn(f"{path} has its own frame rate, {table.rate:g}, so --motion_fps is passed over")
    table = replace(table, rate=table.rate or rate or USUAL_RATE)
    columns = _columns_by_name(path, table, character)
    if columns is None and table.angles.shape[1] != hinges:
        raise InputError(
            f"{path} has {table.angles.shape[1]} joints, and this robot {hinges}: the clip is for "
            "another robot; name that one with --character_files"
        )
    if (sizes := np.abs(np.linalg.norm(table.quaternions, axis=1) - 1)).max() > 0.1:
        raise InputError(
            f"{path}: the root's rotation in frame {sizes.argmax()} is no unit quaternion; a "
            "frame is a position (3), a quaternion (4), and then the joints' angles"
        )
    if table.has_rotation_vectors and columns is None:
        table, columns = (
            replace(table, angles=_to_hinges(character, table.angles)),
            np.arange(hinges),
        )
    poses = _settle(path, table, character, columns)
    clip = Clip(path.stem, np.full(len(poses), 1 / (table.rate or 1)), poses, table.loops)
    clip, notices = repair(character, clip)
    for notice in notices:
        warn(f"{path}: {notice}")
    return _within_reach(path, character, clip)


def _columns_by_name(path: Path, table: Table, character: Character) -> Array | None:
    """None if the file's names are mere numbers, or it has none."""
    assert character.robot

    def plain(name: str) -> str:
        return name.lower().removesuffix("_dof").removesuffix("_joint")

    given, own = list(map(plain, table.names)), character.robot.hinge_names
    is_numbered = len({name.rstrip("0123456789]") for name in given}) <= 1
    lacking = [name for name in own if plain(name) not in given]
    if len(given) != table.angles.shape[1] or (lacking and is_numbered):
        return None
    if lacking or len(set(given)) < len(given):
        fault = f"lacks the joints {', '.join(lacking):.300}" if lacking else "names a joint twice"
        raise InputError(f"{path} {fault}: it is for another robot, or names them otherwise")
    return np.array([given.index(plain(name)) for name in own])


def _joint_orders(character: Character) -> dict[str, Array]:
    """By name, the file's column for each hinge."""
    paths: list[tuple[str, ...]] = [()]
    for joint in character.joints[1:]:
        paths.append(paths[joint.parent] + (joint.name,) * joint.dof_count)
    paths = [paths[joint] for joint in character.dof_joints[6:]]
    hinges = range(len(paths))
    return {
        "the model's order": np.array(hinges),
        "breadth-first order": np.argsort(sorted(hinges, key=lambda h: len(paths[h]))),
        "breadth-first order by name": np.argsort(
            sorted(hinges, key=lambda h: (len(paths[h]), paths[h]))
        ),
    }


def _settle(path: Path, table: Table, character: Character, columns: Array | None) -> Array:
    """(frames, pose) by the reading that fits."""

    def poses(order: tuple[int, ...], joints: Array, frames: Array | slice = slice(None)) -> Array:
        turns = table.quaternions[frames][:, order]
        turns = rotation.to_y_up(turns / np.linalg.norm(turns, axis=1, keepdims=True))
        return np.hstack(
            [rotation.to_y_up(table.positions[frames]), turns, table.angles[frames][:, joints]]
        )

    frames = np.unique(np.linspace(0, len(table.angles) - 2, _EVIDENCE_FRAMES).astype(int))

    def misfit(order: tuple[int, ...], joints: Array) -> float:
        now, then = (
            kinematics.forward(character, poses(order, joints, frames + n)) for n in (0, 1)
        )
        if table.bodies is not None:
            return _distance(character, now, table.bodies[frames])
        return _unnatural(character, now, then, table.rate or 1)

    orders = {"xyzw": XYZW, "wxyz": WXYZ} if table.order is None else {"": table.order}
    lists = _joint_orders(character) if columns is None else {"": columns}
    misfits = {(q, j): misfit(orders[q], lists[j]) for q in orders for j in lists}

    def contenders(keep: Callable[[str, str], bool]) -> list[tuple[str, str]]:
        least = min(each for key, each in misfits.items() if keep(*key))
        bound = _CLEARLY_WORSE * least + _NOISE_M
        return [key for key, each in misfits.items() if keep(*key) and each <= bound]

    listing = contenders(lambda *_: True)[0][1]  # the model's order, unless it clearly loses
    (order, _), *rivals = contenders(lambda _, each: each == listing)
    found = poses(orders[order], lists[listing])
    is_misplaced = table.bodies is not None and misfits[order, listing] > _OTHER_ROBOT_M
    if is_misplaced or _excess(character, found).mean() > _OTHER_ROBOT_RAD:
        fault = (
            "bodies are not where its joints put them"
            if is_misplaced
            else "angles are far past its limits"
        )
        raise InputError(
            f"{path}: on this robot, the clip's {fault}, in any known order of joints: it is for "
            "another robot, or is not in metres and radians"
        )
    if rivals:
        raise InputError(
            f"{path}: its quaternions fit as well in the order x y z w as w x y z; add a header "
            "whose first seven names say which, such as x,y,z,qx,qy,qz,qw, then the joints' names"
        )
    if settled := [f"quaternions as {order}"] * bool(order) + [f"joints in {listing}"] * bool(
        listing
    ):
        log.info("%s fits with its %s", path, " and ".join(settled))
    return found


def body_origins(character: Character, state: Kinematics) -> Array:
    """(n, joints, 3) of the model's bodies."""
    assert character.robot
    origins = np.array(character.robot.origins)
    return state.joint_positions + rotation.rotate(state.joint_rotations, origins)


def _distance(character: Character, state: Kinematics, bodies: Array) -> float:
    """Mean metres from each hinged body of the robot to the nearest of the file's."""
    assert character.robot
    hinged = [joint for joint in character.robot.bodies if character.joints[joint].dof_count]
    own = rotation.to_z_up(body_origins(character, state)[:, hinged])
    return float(np.linalg.norm(own[:, :, None] - bodies[:, None], axis=3).min(axis=2).mean())


def _unnatural(character: Character, now: Kinematics, then: Kinematics, rate: float) -> float:
    """Metres, for a robot that is off the floor, skates on it, or passes its limits."""
    joints, frames = np.arange(len(character.joints)), len(now.pose)
    before, after = (
        kinematics.ball_bottoms(character, each, joints).reshape(frames, -1, 3)
        for each in (now, then)
    )
    heights, lowest = before[..., 1].min(axis=1), before[..., 1].argmin(axis=1)
    speeds = rate * np.linalg.norm((after - before)[np.arange(frames), lowest], axis=1)
    skating = _SKATING_SECONDS * np.median(speeds)
    return float(
        np.abs(heights).mean() + skating + _LIMIT_METRES * _excess(character, now.pose).mean()
    )


def _excess(character: Character, poses: Array) -> Array:
    return np.abs(poses[:, 7:] - poses[:, 7:].clip(*character.hinge_limits))


def _to_hinges(character: Character, angles: Array) -> Array:
    """MimicKit stores a body's three hinges as one rotation vector, in the model's own axes."""
    assert character.robot
    angles, limits = angles.copy(), character.hinge_limits
    for before, joint in pairwise(character.robot.bodies):
        if joint - before != 3:
            continue
        own = character.links["dof_start"][joint] - 8 + np.arange(3)
        axes = rotation.to_z_up(character.links["axis"][before + 1 : joint + 1])
        with catch_warnings(action="ignore"):  # at gimbal lock, any of the answers is right
            found = Rotation.from_rotvec(angles[:, own]).as_davenport(axes, "intrinsic")
        both = np.stack([found, rotation.wrap_angle(found * (1, -1, 1) + np.pi)])  # the same turns
        excess = np.abs(both - both.clip(*limits[:, own])).sum(axis=2)
        found = both[excess.argmin(axis=0), np.arange(len(found))]
        for frame in np.flatnonzero(np.abs(found[1:, 1]) > _NEAR_LOCK) + 1:
            if np.abs(found[frame] - found[frame - 1]).max() > _SWING:
                turn = Rotation.from_rotvec(angles[frame, own])
                found[frame] = _nearby_angles(turn, axes, found[frame - 1], limits[:, own])
        angles[:, own] = found
    return angles


def _nearby_angles(turn: Rotation, axes: Array, last: Array, limits: Array) -> Array:
    """Near gimbal lock the exact outer angles swing wildly, so they give a little to stay put."""

    def errors(angles: Array) -> Array:
        first, second, third = (Rotation.from_rotvec(each) for each in axes * angles[:, None])
        miss = (turn.inv() * first * second * third).as_rotvec()
        return np.append(miss, _STEADINESS * (angles - last)[::2])

    return least_squares(errors, last.clip(*limits), bounds=limits).x


def _within_reach(path: Path, character: Character, clip: Clip) -> Clip:
    """Angles within their limits, and stances on the floor. The checks name a larger fault."""
    poses, excess = clip.poses.copy(), _excess(character, clip.poses)
    poses[:, 7:] = poses[:, 7:].clip(*character.hinge_limits)
    if excess.max() > 0.01:
        log.info("%s: angles up to %.2f rad past their limits are held to them", path, excess.max())
    lowest = kinematics.forward(character, poses).clearances.min(axis=1)
    if abs(height := float(np.quantile(lowest, _STANCE_QUANTILE))) < _MOST_LIFT_M:
        poses[:, 1] -= height
        if abs(height) > 0.01:
            log.info("%s: moved by %+.1f cm, so that it stands on the floor", path, -100 * height)
    return replace(clip, poses=poses)
