"""Each hinge's motor: as the user's gains file says, or a policy, or the file shipped for its
robot, or the model, or its load."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import mujoco
import numpy as np

from env.character.model import USUAL_SPEED_LIMIT, Character
from env.formats.character_file import Warn
from env.math.trees import chain
from env.robots.actuators import Motors
from env.robots.gains_file import GainsFile, Motor
from env.spec import Array, InputError

_FULL_TORQUE_ERROR, _FULL_FORCE_ERROR = 1.0, 0.1  # rad and m, at which a derived Kp gives the limit
_DAMPING_SECONDS = 0.04  # Kd over Kp
_ARMATURE_PER_TORQUE = 1.5e-4  # kg m^2 per N m: about that of the Unitree G1's motors
# A derived limit, in the robot's weight times the height of its hips.
_LEG_TORQUE, _ANKLE_TORQUE, _LEAST_TORQUE = 0.4, 0.2, 0.02
_ANKLE_HEIGHT = 0.2  # of the hips'
_LOAD_MARGIN = 5.0  # of any other joint, over holding its load out level
_FAR_TOO_WEAK = 0.1  # of what a joint's load suggests
_ROLL_AND_YAW = 0.25  # of that again, in a leg: working robots have soft ones
_RANGE_SLACK = 0.01  # rad by which a default angle may pass a limit, as when it was rounded
_SAME_MASS = 0.12  # share by which the models of one robot differ, as with other hands


class Loads(NamedTuple):
    """(hinges,) N m, or newtons for one that slides."""

    limits: Array  # derived ones
    least: Array  # with less, it cannot hold the robot up


def loads(model: Any, data: Any, feet: list[int], floor: float, height: float) -> Loads:
    """`data` has the robot standing on the bodies `feet`, with its hips `height` over `floor`."""
    weight, bodies = 9.81 * model.body_subtreemass[1], model.jnt_bodyid[1:]
    legs = [body for foot in feet for body in chain(model.body_parentid, foot)]
    arms = np.linalg.norm(data.subtree_com[bodies] - data.xanchor[1:], axis=1)
    masses, is_leg = model.body_subtreemass[bodies], np.isin(bodies, legs)
    held = _LOAD_MARGIN * 9.81 * masses * arms / (weight * height)
    is_ankle = data.xanchor[1:, 2] - floor < _ANKLE_HEIGHT * height
    in_legs = np.where(is_ankle, _ANKLE_TORQUE, _LEG_TORQUE)
    torques = weight * height * np.where(is_leg, in_legs, np.minimum(held, _LEG_TORQUE))
    full = np.where(slides(model), _LOAD_MARGIN * np.where(is_leg, weight, 9.81 * masses), torques)
    is_pitch = np.abs(data.xaxis[1:]).argmax(axis=1) == 1
    least = _FAR_TOO_WEAK * np.where(is_leg & ~is_pitch, _ROLL_AND_YAW, 1) * full
    return Loads(np.maximum(full, weight * height * _LEAST_TORQUE), least)


def slides(model: Any) -> Array:
    return model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_SLIDE


class Gains:
    """Lays other sources over the model's `motors`, in place, and knows which gave each figure."""

    def __init__(self, model: Any, motors: Motors, names: list[str]) -> None:
        self._model, self._motors, self._names = model, motors, np.array(names)
        self._sources = {
            key: np.full(len(names), "the model", object) for key in Motor.model_fields
        }

    def keep(self, stored: Character) -> None:
        """Those of a policy's robot. A real armature belongs to the model."""
        names, motors = stored.hinge_names, self._motors
        if sorted(self._names) == sorted(names) and tuple(self._names) != names:
            raise InputError(
                "--character_files lists its joints in another order than the policy's robot; "
                f"put its bodies in that order: {', '.join(names):.1000}"
            )
        origins = dict(
            re.findall(
                r"each joint's (\w+): (the real [^;\n]*) \(\d+\)$",
                "\n".join(stored.assumptions),
                re.M,
            )
        )
        for index, (name, joint) in enumerate(zip(names, stored.hinges, strict=True)):
            own = self._names == name
            figures = dict(joint) | {"default": stored.default_angles[index]}
            for key in self._sources:
                is_open = np.isnan(motors.armature) if key == "armature" else True
                self._set(key, own & is_open, figures[key], origins.get(key, "the policy"))
            motors.is_passive[own] = index not in stored.driven_hinges
            if joint.torque_range:
                motors.torque_shares[own] = np.divide(joint.torque_range, figures["torque_limit"])

    def is_robot_of(self, file: GainsFile) -> bool:
        """Other makers use the same names for joints, so the mass must agree too."""
        ratio = self._model.body_subtreemass[1] / (file.mass or np.inf)
        return abs(ratio - 1) < _SAME_MASS and all(self._matches(p).any() for p in file.joints)

    def read(self, file: GainsFile) -> None:
        motors, is_given = self._motors, np.zeros(len(self._names), bool)
        for pattern, motor in file.joints.items():
            if not (matches := self._matches(pattern)).any():
                raise InputError(
                    f"--char_ctrl_files: no joint matches {pattern!r:.60}; the robot has "
                    f"{', '.join(self._names):.1000}"
                )
            for key, value in motor.model_dump(exclude_none=True).items():
                hinges = matches & ~motors.is_follower if key in ("kp", "kd") else matches
                self._set(key, hinges, value, file.name)
                is_given |= hinges & (key == "kp")
        motors.is_passive &= ~is_given | (motors.kp == 0)
        is_limited = self._model.jnt_limited[1:, None]
        ranges = np.where(is_limited, self._model.jnt_range[1:], (-2 * np.pi, 2 * np.pi))
        is_outside = np.abs(motors.default - motors.default.clip(*ranges.T)) > _RANGE_SLACK
        for hinge in np.flatnonzero(is_outside & (self._sources["default"] == file.name)):
            raise InputError(
                f"--char_ctrl_files: the default of {self._names[hinge]:.60} is "
                f"{motors.default[hinge]:g}, outside its range of {ranges[hinge, 0]:.3g} to "
                f"{ranges[hinge, 1]:.3g}; give an angle within that, in radians"
            )

    def complete(self, loads: Loads, rest: Array, warn: Warn) -> None:
        """Derive what is left. `rest` are the angles that stand in for a default pose."""
        motors, least = self._motors, loads.least * ~self._motors.is_passive
        is_models = self._sources["torque_limit"] == "the model"
        # A placeholder is the same figure on every joint, the lightly loaded ones too.
        placeholders = motors.torque_limit[is_models & (motors.torque_limit < least)]
        if (is_void := is_models & np.isin(motors.torque_limit, placeholders)).any():
            motors.torque_limit[is_void] = np.nan
            warn(
                f"the model's torque limits of {self._listed(is_void)} are far too low to carry "
                "the robot, so they are derived from its load; give the real ones with "
                "--char_ctrl_files"
            )

        def derive(key: str, values: Array, rule: str, among: Any = True) -> None:
            unset = np.isnan(getattr(motors, key)) & among
            self._set(key, unset, values[unset], rule)

        errors = np.where(slides(self._model), _FULL_FORCE_ERROR, _FULL_TORQUE_ERROR)
        for key in "kp", "kd":
            self._set(key, motors.is_passive, 0.0, "none, since it is passive")
        derive("torque_limit", loads.limits, "derived from its load")
        derive("speed_limit", np.full(len(errors), USUAL_SPEED_LIMIT), "taken as a usual one")
        derive("armature", _ARMATURE_PER_TORQUE * motors.torque_limit, "derived from its limit")
        derive("kp", motors.torque_limit / errors, "derived from its limit")
        derive("kd", _DAMPING_SECONDS * motors.kp, "derived from its kp")
        derive("default", rest, "the model's zero pose")
        for key, torques in ("torque_limit", motors.torque_limit), ("kp", motors.kp * errors):
            if (is_weak := (torques > 0) & (torques < least)).any():
                warn(
                    f"the {key} of {self._listed(is_weak)} is far too low for its load, so the "
                    "robot may not hold itself up; give the real motors' with --char_ctrl_files"
                )

    def notes(self) -> list[str]:
        return [
            f"each joint's {key}: "
            + "; ".join(f"{how} ({count})" for how, count in Counter(found.tolist()).items())
            for key, found in self._sources.items()
        ]

    def _matches(self, pattern: str) -> Array:
        return np.array([fnmatchcase(name.lower(), pattern) for name in self._names])

    def _set(self, key: str, hinges: Array, values: Any, source: str) -> None:
        getattr(self._motors, key)[hinges], self._sources[key][hinges] = values, source
        if key == "torque_limit":
            self._motors.torque_shares[hinges] = -1, 1

    def _listed(self, hinges: Array) -> str:
        return f"{', '.join(self._names[hinges]):.1000}"
