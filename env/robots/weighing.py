"""Which reading of a motion file is meant. All are weighed by the same evidence, on the robot."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.character.model import Character
from env.formats.character_file import Warn
from env.math import rotation
from env.math.geometry import UP, unit
from env.motion import checks
from env.robots.readings import Reading, check_turns, exceeds_a_turn, numbered_order, plain
from env.robots.rotation_vectors import to_hinges
from env.spec import Array, InputError, log

_STANCE_QUANTILE, _AIRBORNE_M = 0.3, 0.1
_FRAMES = 400  # that are weighed, at most
_TALLEST_M = 5.0  # a root that is higher may be in a smaller unit

# What a sound clip may show of each error. Misfits are logarithms, so that no error's unit matters.
_SOUND = {
    "bodies": 0.002,  # m from the file's bodies to the robot's
    "height": 0.03,  # m from the floor to its stances
    "bobbing": 0.01,  # m from those to its lowest point
    "slide": 0.05,  # m/s
    "excess": 0.005,  # rad past the limits
    "tilt": 0.5,  # rad of the root from upright
}
_CLEARLY_WORSE, _NO_WORSE = np.log(1.5), np.log(1.05)
_SAME_MOTION = 0.02  # m or rad, between two readings
_MOST_BODIES_M, _MOST_EXCESS_RAD = 0.03, 0.15
_MOST_HEIGHT_M, _MOST_HEIGHT_LYING_M, _LYING_RAD = 0.3, 0.1, 0.8


def settle(
    path: Path, character: Character, listed: list[Reading], rate: float, warn: Warn
) -> Reading:
    """The one that fits, with its units and its joints' columns. `rate` serves if it has none.

    Of two that fit alike, the format's custom is taken with a warning, if it fits no worse.
    """
    readings = [each for one in _usable(path, character, listed) for each in _scaled(one)]
    frames = np.unique(np.linspace(0, len(listed[0].angles) - 2, _FRAMES).astype(int))
    errors = [_errors(character, each, frames, each.rate or rate) for each in readings]
    misfits = np.array([_misfit(each) for each in errors])
    close = np.flatnonzero(misfits <= misfits.min() + _CLEARLY_WORSE)
    first, *others = sorted(close, key=lambda n: (readings[n].departures, misfits[n]))
    best = readings[first]
    if fault := _fault(errors[first]):
        assumed = f" at best, with its {_listing(best.choices)}" * bool(best.choices)
        raise InputError(f"{path}: on this robot{assumed}, {fault}")

    doubts = []
    for n in others:
        rival = readings[n]
        both = (poses(character, each, frames) for each in (best, rival))
        if np.abs(kinematics.difference(character, *both)).max() < _SAME_MOTION:
            continue
        ours = _listing([each for each in best.choices if each not in rival.choices])
        theirs = _listing([each for each in rival.choices if each not in best.choices])
        doubt = f"{path} fits as well with its {ours} as with its {theirs}"
        if rival.departures == best.departures or misfits[first] > misfits[n] + _NO_WORSE:
            raise InputError(
                f"{doubt}; name its joints, and in a CSV add a header that names every column, "
                "such as x,y,z,qx,qy,qz,qw or x,y,z,roll,pitch,yaw, and then the joints"
            )
        doubts.append(doubt)
    if doubts:
        warn(f"{doubts[0]}; the first is taken, as the more usual")
    if best.choices:
        log.info("%s fits with its %s", path, _listing(best.choices))
    assert best.columns is not None
    if unused := [name for at, name in enumerate(best.names) if at not in best.columns]:
        warn(f"{path}: passed over {', '.join(unused)!r:.300}, as this robot has no such joints")
    return best


def poses(character: Character, reading: Reading, frames: Array | slice = slice(None)) -> Array:
    """(frames, pose) with Y up."""
    positions, turns = reading.metres * reading.positions[frames], reading.turns[frames]
    units = [reading.metres if hinge.slides else reading.radians for hinge in character.hinges]
    angles = reading.angles[frames][:, reading.columns] * units
    return np.hstack([rotation.to_y_up(positions), rotation.to_y_up(unit(turns)), angles])


def stance_height(lowest: Array) -> float:
    """Where a clip stands, given (frames,) heights of its lowest point."""
    usual, least = float(np.quantile(lowest, _STANCE_QUANTILE)), float(lowest.min())
    if min(usual, usual - least) < _AIRBORNE_M:
        return usual
    return least if least > _AIRBORNE_M else 0.0  # it is mostly in the air


def body_origins(character: Character, state: Kinematics) -> Array:
    """(n, joints, 3) of the model's bodies."""
    return state.joint_positions + rotation.rotate(state.joint_rotations, character.origins)


def _listing(words: tuple[str, ...] | list[str]) -> str:
    return " and ".join(words) or "numbers as they stand"


def _usable(path: Path, character: Character, listed: list[Reading]) -> list[Reading]:
    """Those that can be this robot's, in each order that their joints may have."""
    usable, faults = list[Reading](), []
    for reading in listed:
        try:
            check_turns(str(path), reading)
            usable += _with_columns(path, character, reading)
        except InputError as error:
            faults.append(error)
    if not usable:
        raise faults[-1]
    return usable


def _with_columns(path: Path, character: Character, reading: Reading) -> list[Reading]:
    hinges, width = character.hinge_names, reading.angles.shape[1]
    given = [plain(name) for name in reading.names]
    if given and len(given) != width:
        raise InputError(f"{path} names {len(given)} joints, but has the angles of {width}")
    lacking = [name for name in hinges if plain(name) not in given]
    if not lacking:
        if twice := [name for name in hinges if given.count(plain(name)) > 1]:
            raise InputError(f"{path} names the joint {twice[0]} twice; remove one")
        return [replace(reading, columns=np.array([given.index(plain(name)) for name in hinges]))]
    order = numbered_order(reading.names or ("",) * width)
    if order is None:
        others = [name for name in reading.names if plain(name) not in map(plain, hinges)]
        raise InputError(
            f"{path} lacks the joints {', '.join(lacking):.200}"
            + f", and has {', '.join(others)!r:.200}" * bool(others)
            + ": it is for another robot, or names them otherwise"
        )
    if width != len(hinges):
        raise InputError(
            f"{path} has {width} joints, and this robot {len(hinges)}: the clip is for another "
            "robot; name that one with --character_files"
        )
    if reading.has_rotation_vectors:
        return [replace(reading, angles=to_hinges(character, reading.angles), columns=order)]
    return [
        reading.assuming(f"joints in {name}", is_usual=not n, columns=order[columns])
        for n, (name, columns) in enumerate(_joint_orders(character).items())
    ]


def _joint_orders(character: Character) -> dict[str, Array]:
    """By name, the file's column for each hinge. The first is the usual one."""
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


def _scaled(reading: Reading) -> Iterator[Reading]:
    """In metres and radians, and in smaller units where its numbers are large for those."""
    lengths = [reading]
    if np.median(reading.positions[:, 2]) > _TALLEST_M:
        lengths += [
            reading.assuming("lengths in centimetres", metres=0.01),
            reading.assuming("lengths in millimetres", metres=0.001),
        ]
    yield from lengths
    if exceeds_a_turn(reading.angles[:, reading.columns]):
        for each in lengths:
            yield each.assuming("angles in degrees", is_usual=False, radians=np.pi / 180)


def _errors(character: Character, reading: Reading, frames: Array, rate: float) -> dict[str, float]:
    """The evidence against it, in metres, seconds and radians."""
    now = kinematics.forward(character, poses(character, reading, frames))
    lowest, highest = np.nan_to_num(character.hinge_limits, posinf=np.pi, neginf=-np.pi)
    from_middle = rotation.wrap_angle(now.pose[:, 7:] - (lowest + highest) / 2)  # no whole turns
    excess = (np.abs(from_middle) - (highest - lowest) / 2).clip(0)
    if reading.bodies is not None:
        distance = _distance(character, now, reading.metres * reading.bodies[frames])
        return {"bodies": distance, "excess": excess.mean()}

    lag = max(1, round(checks.SLIDE_SECONDS * rate))
    later = np.minimum(frames + lag, len(reading.angles) - 1)
    then = kinematics.forward(character, poses(character, reading, later))
    heights = now.clearances.min(axis=1)
    stance = stance_height(heights)
    speeds = checks.slides(character, now, then) * rate / (later - frames)
    up = rotation.rotate(now.pose[:, 3:7], UP)[:, 1]
    return {
        "height": stance,
        "bobbing": np.abs(heights - stance).mean(),
        "slide": np.median(speeds[heights <= np.median(heights)]),
        "excess": excess.mean(),
        "tilt": np.arccos(up.clip(-1, 1)).mean(),
    }


def _misfit(errors: dict[str, float]) -> float:
    return sum(np.log(np.hypot(1, error / _SOUND[kind])) for kind, error in errors.items())


def _distance(character: Character, state: Kinematics, bodies: Array) -> float:
    """Mean metres from each hinged body of the robot to the nearest of the file's, or the other
    way if the file has fewer."""
    own = rotation.to_z_up(body_origins(character, state)[:, character.bodies])
    hinged = [character.joints[joint].dof_count > 0 for joint in character.bodies]
    gaps = np.linalg.norm(own[:, :, None] - bodies[:, None], axis=3)  # (frames, own, file's)
    nearest = gaps.min(axis=1) if bodies.shape[1] < sum(hinged) else gaps[:, hinged].min(axis=2)
    return float(nearest.mean())


def _fault(errors: dict[str, float]) -> str:
    """Why even the best reading is none, if it is none."""
    if (distance := errors.get("bodies", 0)) > _MOST_BODIES_M:
        return (
            f"the clip's bodies are {100 * distance:.0f} cm from where its joints put them: it is "
            "for another robot, or its joints are in another order; give their names"
        )
    if errors["excess"] > _MOST_EXCESS_RAD:
        return (
            "the clip's angles are far past their limits: it is for another robot, or its joints "
            "are in another order; give their names"
        )
    height, tilt = errors.get("height", 0), errors.get("tilt", 0)
    if abs(height) > (_MOST_HEIGHT_LYING_M if tilt > _LYING_RAD else _MOST_HEIGHT_M):
        return (
            f"the clip is {abs(height):.2f} m {'above' if height > 0 else 'under'} the floor, with "
            f"its root tilted by {np.degrees(tilt):.0f} degrees; z must be up, the floor at z = 0, "
            "and the root's position and rotation those of this robot's root, in metres"
        )
    return ""
