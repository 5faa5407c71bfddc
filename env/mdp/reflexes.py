"""A biped's balance reflexes: linear feedback from its errors to its hips, knees and ankles.

They are SIMBICON's kind (Yin et al. 2007): a stance leg rights the pelvis and presses with its
ankle, and a swing leg reaches toward a fall. Unlike a network's, they hold on any clip.
"""

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import States
from env.character.model import SPHERICAL, Character
from env.character.roles import legs
from env.compiling import inline
from env.math import vectors as v
from env.math.lanes import Index, broadcast
from env.mdp.context import provide
from env.mdp.reflex_gains import GAINS
from env.mdp.reflex_rule import RULE
from env.spec import Array, InputError

# Each signal's usual size, and the power of length in its unit. An error is the character's value
# less the reference's. These turn a joint about the pitch axis, and again about the roll axis.
_LEVEL = {
    "tilt": (0.1, 0),  # the root's error
    "tilt rate": (0.7, 0),
    "spin": (0.05, 2),  # the angular momentum's, per kilogram
    "foot tilt": (0.15, 0),
    "speed": (0.25, 1),  # the centre of mass's
    "lean": (0.06, 1),  # that of its place over this foot
    "other lean": (0.06, 1),
    "drift": (0.15, 1),  # that of its place in the world
    "foot speed": (0.6, 1),
    "surge": (0.2, 1),  # the change of the reference's velocity that is about to come
}
_PITCH = {
    "height": (0.04, 1),
    "climb": (0.25, 1),
    "clearance": (0.03, 1),
    "bound": (0.3, 1),  # the surge upward
    "bend": (1.0, 0),  # a constant
}
_OUTWARD = {"stride width": (1.0, 0), "crowding": (0.5, 0)}  # a constant; 1 as the feet meet
_YAW = {"yaw": (0.15, 0), "yaw spin": (0.03, 2), "foot yaw": (0.2, 0)}
# The moment about each joint of the reference's weight: from the foot, and from above.
_LOADS = {"thrust": (0.1, 1), "weight": (0.1, 1)}
SIGNALS = {
    **{f"{name}, pitch": unit for name, unit in _LEVEL.items()},
    **_PITCH,
    **{f"{name}, roll": unit for name, unit in _LEVEL.items()},
    **_OUTWARD,
    **_YAW,
    **_LOADS,
}
_ROLL_AT = len(_LEVEL) + len(_PITCH)
_YAW_AT = _ROLL_AT + len(_LEVEL) + len(_OUTWARD)
_LOADS_AT, _LEVEL_COUNT = _YAW_AT + len(_YAW), len(_LEVEL)
_MOST_SIGNAL = 2.5  # usual sizes
_AHEAD = 0.1  # s
_LEG_METRES = 0.88  # of the body on which the gains were fitted, and that these lengths suit
_DOWN_METRES, _DOWN_SPEED, _TOUCHING_METRES, _CROWDED_METRES = 0.025, 1.0, 0.01, 0.15


class Reflexes:
    def __init__(self, character: Character) -> None:
        if (found := legs(character)) is None:
            raise InputError(
                "--action_layout reflex_offset needs two legs, each of a spherical hip, a hinged "
                "knee and a spherical ankle"
            )
        self._legs = found
        self._size = k.standing_height(character) / _LEG_METRES
        self._units = np.array([usual * self._size**power for usual, power in SIGNALS.values()])
        # (signals, joints, gates) radians for a signal of its usual size
        self._gains = np.reshape([GAINS[name] for name in SIGNALS], (len(SIGNALS), 3, 4)) / 1000
        self.tables = self._legs, self._units, self._gains, self._size

    def describe(self) -> dict[str, object]:
        """All that another program needs to compute `add_reflexes`."""
        return {
            "legs": self._legs,
            "size": self._size,
            "units": dict(zip(SIGNALS, self._units, strict=True)),
            "gains": dict(zip(SIGNALS, self._gains, strict=True)),
            "rule": RULE,
        }


def add_reflexes(
    n: Index,
    actions: Array,  # of the layout `reference_offset`
    state: States,
    reference: States,
    in_100_ms: States,
    links: Array,
    reflexes: tuple[Array, Array, Array, float],
    signals: Array,  # scratch
) -> None:
    legs, units, table, size = reflexes
    rows, wanted, signals = state.rows[n], reference.rows[n], signals[n]
    # They fade as the reference lies down, where its feet no longer carry it.
    strength = max(v.rotate(v.quaternion_at(reference.pose[n], 3), v.UP)[1], 0.0)
    x, _, z = v.rotate(v.quaternion_at(state.pose[n], 3), (0.0, 0.0, 1.0))
    pitch = v.scale((x, 0.0, z), 1 / (v.length((x, 0.0, z)) + 1e-9))
    roll, surge = v.cross(v.UP, pitch), v.apart(in_100_ms.com[n], reference.com[n], 3)
    for leg in range(2):
        foot, other = legs[leg, 2], legs[1 - leg, 2]
        _sense(state, reference, n, foot, other, surge, pitch, 1.0 - 2 * leg, size, signals)
        for i in range(_LOADS_AT):
            signals[i] = v.clip(signals[i] / units[i], -_MOST_SIGNAL, _MOST_SIGNAL)
        stance, other_stance = _stance(wanted[foot], size), _stance(wanted[other], size)
        height = max(rows[foot, k.CLEARANCE], 0.0) / (_TOUCHING_METRES * size)
        gates = 1 - stance, stance, 1 / (1 + height * height) - stance, stance * other_stance
        load = stance / max(stance + other_stance, 1.0)
        sole, centre = v.vector_at(wanted[foot], k.BODY_POSITION), v.vector_at(reference.com[n], 0)
        line = v.scale(v.subtract(centre, sole), 1 / (_LEG_METRES * size))
        for j in range(3):
            joint = legs[leg, j]
            turn = v.scale(pitch, _sum(table, j, gates, signals, 0, _ROLL_AT))
            turn = v.add(turn, v.scale(roll, _sum(table, j, gates, signals, _ROLL_AT, _YAW_AT)))
            turn = v.add(turn, v.scale(v.UP, _sum(table, j, gates, signals, _YAW_AT, _LOADS_AT)))
            place = v.vector_at(wanted[joint], k.JOINT_POSITION)
            thrust = v.cross(line, v.subtract(sole, place))
            for i, moment in enumerate((thrust, v.cross(v.UP, v.subtract(centre, place)))):
                gain = _gain(table[_LOADS_AT + i, j], gates) / units[_LOADS_AT + i]
                turn = v.add(turn, v.scale(moment, gain * load))
            into_joint = v.conjugate(v.quaternion_at(rows[joint], k.JOINT_ROTATION))
            turn, link = v.rotate(into_joint, v.scale(turn, strength)), links[joint]
            action = actions[n][link.dof_start - 6 :]
            if link.kind == SPHERICAL:
                v.put(action, 0, v.add(v.vector_at(action, 0), turn))
            else:
                action[0] += v.dot(turn, v.vector_at(link.axis, 0))


@inline
def _sense(
    state: States,
    now: States,
    n: Index,
    foot: int,
    other: int,
    surge: v.Vector,
    pitch: v.Vector,
    side: float,  # 1 for the right leg, -1 for the left
    size: float,
    signals: Array,  # out, in the order of `SIGNALS`, but for the loads
) -> None:
    own, wanted, roll = state.rows[n], now.rows[n], v.cross(v.UP, pitch)
    tilt, spin = k.root_turn(now.pose[n], state.pose[n]), v.apart(state.spin[n], now.spin[n], 0)
    drift, speed = v.apart(state.com[n], now.com[n], 0), v.apart(state.com[n], now.com[n], 3)
    flat = v.conjugate(v.quaternion_at(wanted[foot], k.BODY_ROTATION))
    foot_tilt = v.to_rotvec(v.multiply(v.quaternion_at(own[foot], k.BODY_ROTATION), flat))
    for i, turn in enumerate((
        tilt,
        v.apart(state.velocity[n], now.velocity[n], 3),
        spin,
        foot_tilt,
        v.cross(v.UP, speed),  # the axis about which it topples
        v.cross(v.UP, v.subtract(drift, v.apart(own[foot], wanted[foot], k.BODY_POSITION))),
        v.cross(v.UP, v.subtract(drift, v.apart(own[other], wanted[other], k.BODY_POSITION))),
        v.cross(v.UP, drift),
        v.cross(v.UP, v.apart(own[foot], wanted[foot], k.BODY_VELOCITY)),
        v.cross(v.UP, surge),
    )):  # fmt: skip
        signals[i], signals[_ROLL_AT + i] = v.dot(turn, pitch), v.dot(turn, roll)
    clearance = own[foot, k.CLEARANCE] - wanted[foot, k.CLEARANCE]
    v.put(signals, _LEVEL_COUNT, (drift[1], speed[1], clearance, surge[1], broadcast(1.0)))
    gap = v.dot(v.apart(own[foot], own[other], k.BODY_POSITION), pitch) * side
    crowding = v.clip(1 - gap / (_CROWDED_METRES * size), 0.0, 1.0)
    v.put(signals, _ROLL_AT + _LEVEL_COUNT, (broadcast(-side), -side * crowding))
    v.put(signals, _YAW_AT, (tilt[1], spin[1], foot_tilt[1]))


@inline
def _stance(row: Array, size: float) -> float:
    """1 for a foot that is down and still, and toward 0 as it lifts or moves."""
    height = max(row[k.CLEARANCE], 0.0) / (_DOWN_METRES * size)
    speed = v.square(v.vector_at(row, k.BODY_VELOCITY)) / (_DOWN_SPEED * size) ** 2
    return 1 / (1 + height * height + speed * speed)


@inline
def _gain(gains: Array, gates: tuple[float, float, float, float]) -> float:
    return gains[0] * gates[0] + gains[1] * gates[1] + gains[2] * gates[2] + gains[3] * gates[3]


@inline
def _sum(
    table: Array,
    joint: int,
    gates: tuple[float, float, float, float],
    signals: Array,
    start: int,
    end: int,
) -> float:
    total = 0.0
    for i in range(start, end):
        total += _gain(table[i, joint], gates) * signals[i]
    return total


provide(reflexes=lambda c: Reflexes(c.character).tables, signals=lambda c: c.batch(len(SIGNALS)))
