"""Each hinge's motor: as the user's gains file says, or the model, or as its load suggests."""

from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import yaml
from pydantic import Field, ValidationError, field_validator

from env.formats.files import MAX_SETTINGS_BYTES, describe, read_text
from env.spec import Array, InputError, Settings

VERSION = 1
_FULL_TORQUE_ERROR = 1.0  # rad, at which a derived Kp gives the torque limit
_DAMPING_SECONDS = 0.04  # Kd over Kp
_ARMATURE_PER_TORQUE = 1.5e-4  # kg m^2 per N m: about that of the Unitree G1's motors
# A derived limit, in the robot's weight times its root's height.
_LEG_TORQUE, _ANKLE_TORQUE, _LEAST_TORQUE = 0.4, 0.2, 0.02
_ANKLE_HEIGHT = 0.2  # of the root's
_LOAD_MARGIN = 5.0  # of any other joint, over holding its load out level


class _Motor(Settings):
    kp: float | None = Field(None, ge=0)
    kd: float | None = Field(None, ge=0)
    torque_limit: float | None = Field(None, gt=0)
    armature: float | None = Field(None, ge=0)
    default: float | None = None


class GainsFile(Settings):
    """Joints are named by shell patterns, in any letter case, and a later one wins."""

    version: int = Field(VERSION, ge=1, le=VERSION)
    joints: dict[str, _Motor] = Field(default_factory=dict)
    feet: tuple[str, ...] = ()
    hands: tuple[str, ...] | None = None
    torso: str | None = None

    @field_validator("joints", mode="before")
    @classmethod
    def _in_any_case(cls, joints: Any) -> Any:
        is_table = isinstance(joints, dict)
        return {name: _lowered(each) for name, each in joints.items()} if is_table else joints


def read_gains(path: Path) -> GainsFile:
    try:
        content = yaml.safe_load(read_text(path, MAX_SETTINGS_BYTES))
        return GainsFile.model_validate(_lowered(content))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split()):.300}") from None
    except ValidationError as error:
        raise InputError(f"{path}: not a robot's gains file: {describe(error)}") from None


def _lowered(table: Any) -> Any:
    is_table = isinstance(table, dict)
    return {str(key).lower(): value for key, value in table.items()} if is_table else table


@dataclass
class Motors:
    """Every array is (hinges,), and NaN where nothing has said yet."""

    kp: Array
    kd: Array
    torque_limit: Array
    armature: Array
    default: Array
    damping: Array  # that is left to the hinge itself


def of_model(model: Any, path: Path) -> Motors:
    """A hinge's spring counts as its gains, as in MimicKit; so does a servo's hinge's damping."""
    count = model.njnt - 1
    kp, kd, limit = np.full((3, count), np.nan)
    is_driven = np.full(count, model.nu == 0)
    for index in range(len(model.actuator_trntype)):
        if model.actuator_trntype[index] != mujoco.mjtTrn.mjTRN_JOINT:
            raise InputError(
                f"{path}: the actuator {model.actuator(index).name!r:.60} drives a tendon or a "
                "site, which no engine here can do; give each driven hinge a motor of its own"
            )
        hinge, gear = model.actuator_trnid[index, 0] - 1, abs(model.actuator_gear[index, 0])
        bias, bounds = model.actuator_biasprm[index], [np.inf]
        if model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE and bias[1] < 0:
            kp[hinge], kd[hinge] = -bias[1] * gear**2, -bias[2] * gear**2 or np.nan
        elif model.actuator_ctrllimited[index]:
            bounds.append(model.actuator_ctrlrange[index, 1] * model.actuator_gainprm[index, 0])
        if model.actuator_forcelimited[index]:
            bounds.append(model.actuator_forcerange[index, 1])
        is_driven[hinge], limit[hinge] = True, gear * min(bounds)
    limit = np.fmin(
        limit, np.where(model.jnt_actfrclimited, model.jnt_actfrcrange[:, 1], np.inf)[1:]
    )
    limit[np.isinf(limit) | (limit <= 0)] = np.nan
    springs, damping = model.jnt_stiffness[1:], model.dof_damping[6:].copy()
    kp = np.where(np.isnan(kp) & (springs > 0), springs, kp)
    takes_damping = np.isfinite(kp) & np.isnan(kd) & (damping > 0)
    kd[takes_damping], damping[takes_damping] = damping[takes_damping], 0.0
    for gains in kp, kd:  # a hinge with no actuator, where others have one, is passive
        gains[~is_driven & np.isnan(gains)] = 0.0
    armature = np.where(model.dof_armature[6:] > 0, model.dof_armature[6:], np.nan)
    default = model.key_qpos[0, 7:].copy() if model.nkey else np.full(count, np.nan)
    return Motors(kp, kd, limit, armature, default, damping)


def settle(
    motors: Motors, file: GainsFile, names: list[str], loads: Array, rest: Array
) -> list[str]:
    """Lay the gains file over the model's `motors`, derive what is left, and say which is which.

    `loads` are derived torque limits, and `rest` the angles that stand in for a default pose.
    """
    sources = {key: np.full(len(names), "the model", object) for key in _Motor.model_fields}
    for pattern, motor in file.joints.items():
        matches = [fnmatchcase(name.lower(), pattern.lower()) for name in names]
        if not any(matches):
            raise InputError(
                f"--char_ctrl_files: no joint matches {pattern!r:.60}; the robot has "
                f"{', '.join(names):.1000}"
            )
        for key, value in motor.model_dump(exclude_none=True).items():
            getattr(motors, key)[matches], sources[key][matches] = value, "the gains file"

    def derive(key: str, values: Array, rule: str) -> None:
        unset = np.isnan(getattr(motors, key))
        getattr(motors, key)[unset], sources[key][unset] = values[unset], rule

    derive("torque_limit", loads, "derived from its load")
    derive("armature", _ARMATURE_PER_TORQUE * motors.torque_limit, "derived from its limit")
    derive("kp", motors.torque_limit / _FULL_TORQUE_ERROR, "derived from its limit")
    derive("kd", _DAMPING_SECONDS * motors.kp, "derived from its kp")
    derive("default", rest, "the model's zero pose")
    return [
        f"each joint's {key}: "
        + "; ".join(f"{how} ({count})" for how, count in Counter(found.tolist()).items())
        for key, found in sources.items()
    ]


def loads(model: Any, data: Any, feet: list[int], floor: float) -> Array:
    """(hinges,) N m. `data` has the robot standing on the bodies `feet`, at the height `floor`."""
    weight, height = 9.81 * model.body_subtreemass[1], data.xpos[1, 2] - floor
    bodies, legs = model.jnt_bodyid[1:], set()
    for body in feet:
        while body > 1:
            legs.add(body)
            body = model.body_parentid[body]
    arms = np.linalg.norm(data.subtree_com[bodies] - data.xanchor[1:], axis=1)
    held = _LOAD_MARGIN * 9.81 * model.body_subtreemass[bodies] * arms / (weight * height)
    is_ankle = data.xanchor[1:, 2] - floor < _ANKLE_HEIGHT * height
    in_legs = np.where(is_ankle, _ANKLE_TORQUE, _LEG_TORQUE)
    shares = np.where(np.isin(bodies, list(legs)), in_legs, held.clip(_LEAST_TORQUE, _LEG_TORQUE))
    return weight * height * shares
