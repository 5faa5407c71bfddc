"""What a compiled model's actuators, springs and dampers say of each hinge's motor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from env.formats.character_file import Warn
from env.robots.model_text import speed_limits
from env.spec import Array, InputError

_GAIN, _BIAS, _DYNAMICS = mujoco.mjtGain, mujoco.mjtBias, mujoco.mjtDyn
_ON_JOINTS = mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT  # alike, on a hinge
_LAGS = _DYNAMICS.mjDYN_NONE, _DYNAMICS.mjDYN_FILTER, _DYNAMICS.mjDYN_FILTEREXACT
_UNBOUNDED = np.array([-np.inf, np.inf])
_SOFTEST_GAIN = 0.1  # of the torque limit, per radian; a softer spring is only a spring


@dataclass
class Motors:
    """Every array is (hinges, ...), and NaN where nothing has said yet."""

    kp: Array
    kd: Array
    torque_limit: Array
    speed_limit: Array
    armature: Array
    default: Array
    torque_shares: Array  # (hinges, 2) of the limit, each way: -1 and 1 for most motors
    damping: Array  # that is left to the hinge itself, as is its spring's stiffness
    stiffness: Array
    is_passive: Array
    is_follower: Array  # it is passive, and an equality ties it to another hinge


def read_motors(model: Any, loads: Array, path: Path, warn: Warn) -> Motors:
    """The forces of a hinge's actuators add. `loads` stand in for unknown torque limits."""
    count = model.njnt - 1
    (kp, kd), torques = np.zeros((2, count)), np.zeros((count, 2))
    armature, damping = model.dof_armature[6:].copy(), model.dof_damping[6:].copy()
    is_driven, placeholders = np.zeros(count, bool), 0
    for index in range(model.nactuator):
        if model.opt.disableactuator >> model.actuator_group[index].clip(0, 31) & 1:
            continue
        joint = _joint_of(model, index, path)
        hinge, gear = joint - 1, model.actuator_gear[model.actuator_outadr[index], 0]
        own_kp, own_kd, forces = _response(model, index, path)
        is_limited = model.actuator_forcelimited[index]
        bounds = model.actuator_forcerange[index] if is_limited else _UNBOUNDED
        if [*forces, abs(gear)] == [-1, 1, 1] and (is_limited or model.jnt_actfrclimited[joint]):
            forces, placeholders = _UNBOUNDED, placeholders + 1
        is_driven[hinge] = True
        torques[hinge] += np.sort(gear * forces.clip(*bounds)) if gear else 0.0
        kp[hinge] += gear**2 * own_kp
        kd[hinge] += gear**2 * own_kd
        armature[hinge] += gear**2 * model.actuator_armature[index]
        damping[hinge] += gear**2 * model.actuator_damping[index]
    if placeholders:
        warn(
            f"{path}: {placeholders} motors have a ctrlrange of -1 to 1 beside a range of forces, "
            "so it is taken for a placeholder, and passed over"
        )
    torques[~is_driven] = _UNBOUNDED
    bounds = np.where(model.jnt_actfrclimited[:, None], model.jnt_actfrcrange, _UNBOUNDED)[1:]
    torques = torques.clip(bounds[:, :1], bounds[:, 1:])
    limit = _or_unset(np.abs(torques).max(axis=1))
    shares = np.where(np.isnan(limit[:, None]), (-1, 1), torques / limit[:, None])

    is_coupling = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & model.eq_active0
    is_follower = ~is_driven & np.isin(np.arange(1, model.njnt), model.eq_obj1id[is_coupling])
    is_passive = ~is_driven if is_driven.any() else is_follower.copy()
    # MimicKit's models give their gains as springs, each about as strong as its motor.
    stiffness = model.jnt_stiffness[1:].copy()
    is_sprung = ~is_passive & (kp == 0) & (stiffness > 0)
    if (stiffness >= _SOFTEST_GAIN * np.where(np.isnan(limit), loads, limit))[is_sprung].all():
        kp[is_sprung], stiffness[is_sprung] = stiffness[is_sprung], 0.0
    kd[kp == 0] = 0.0  # that of a velocity servo alone says nothing of a position servo's
    takes_damping = (kp > 0) & (kd == 0)
    kd[takes_damping], damping[takes_damping] = damping[takes_damping], 0.0
    default = model.key_qpos[0, 7:].copy() if model.nkey else np.full(count, np.nan)
    stated = speed_limits(path)
    speeds = _or_unset(np.array([stated.get(model.joint(at + 1).name, 0) for at in range(count)]))
    figures = _or_unset(kp), _or_unset(kd), limit, speeds, _or_unset(armature), default
    return Motors(*figures, shares, damping, stiffness, is_passive, is_follower)


def _or_unset(values: Array) -> Array:
    return np.where((values > 0) & np.isfinite(values), values, np.nan)


def _joint_of(model: Any, index: int, path: Path) -> int:
    joint = int(model.actuator_trnid[index, 0])
    if int(model.actuator_trntype[index]) not in map(int, _ON_JOINTS) or joint == 0:
        raise InputError(
            f"{path}: the actuator {model.actuator(index).name or index!r:.60} drives a tendon, a "
            "site or the root, which no engine here can do; give each driven hinge its own motor"
        )
    return joint


def _response(model: Any, index: int, path: Path) -> tuple[float, float, Array]:
    """Before its gear: its Kp, its Kd, and the least and most force that it can be asked for at
    a standstill. A position servo can be asked for any."""
    kind, bias_kind = _GAIN(model.actuator_gaintype[index]), _BIAS(model.actuator_biastype[index])
    gains, controls = model.actuator_gainprm[index], _UNBOUNDED
    first, dynamics = model.actuator_ctrladr[index], _DYNAMICS(model.actuator_dyntype[index])
    if model.actuator_ctrlnum[index] == 1 and model.actuator_ctrllimited[first]:
        controls = model.actuator_ctrlrange[first]
    is_plain = model.actuator_plugin[index] < 0 and not model.actuator_dampingpoly[index].any()
    if is_plain and kind == _GAIN.mjGAIN_DCMOTOR and model.actuator_ctrlnum[index]:
        resistance, constant, _, _, kp, _, kd, most_volts = gains[:8]
        if model.actuator_ctrlspec[index] != mujoco.mjtCtrlInput.mjINPUT_VOLTAGE:
            controls = np.array([-1, 1]) * (most_volts or np.inf)
        return kp, kd, controls * constant / resistance
    if is_plain and bias_kind in (_BIAS.mjBIAS_NONE, _BIAS.mjBIAS_AFFINE):
        push, kp, kd = model.actuator_biasprm[index, :3] * (1, -1, -1) * int(bias_kind)
        if kind == _GAIN.mjGAIN_PID or (kind == _GAIN.mjGAIN_FIXED and kp > 0):
            return kp, kd, _UNBOUNDED
        if kind == _GAIN.mjGAIN_FIXED and gains[0] and kp == 0 and dynamics in _LAGS:
            return kp, kd, np.sort(gains[0] * controls + push)
    raise InputError(
        f"{path}: the actuator on {model.joint(model.actuator_trnid[index, 0]).name!r:.60} is of a "
        f"kind that is not understood ({kind.name}, {dynamics.name}); make it a motor, position, "
        "velocity, pid or dcmotor, with linear damping"
    )
