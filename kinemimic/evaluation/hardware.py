"""The checks that a robot's policy must pass in simulation before anyone switches it on."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from env.scene import Scene
from env.spec import Array
from kinemimic.evaluation.controller import (
    HOLD_SECONDS,
    MOST_DRIFT_CM,
    TRIES,
    Controller,
    Hazard,
    Try,
    finish_rate,
)
from kinemimic.evaluation.path_error import MOST_ROOT_ERROR_CM
from learning.networks.weights import Weights

_CONTROLLER_RATE = 50.0  # Hz; it never reads the file's
_FORCE_SECONDS = 0.02  # over which a force is averaged, since a rigid contact's peak means nothing
_ROUNDING = 1e-4  # rad: more than that of a target in float32
MOST_FOOT_LOAD, MOST_SELF_CONTACT = 3.0, 0.25  # body weights
_HAZARDS = {
    "delay": ("with 40 ms of delay", Hazard(delay=0.04)),
    "noise": ("with BeyondMimic's sensor noise", Hazard(is_noisy=True)),
    "centre_of_mass": ("with the torso's at a corner of its range", Hazard(is_off_centre=True)),
    "calibration": ("with every encoder 0.01 rad off", Hazard(is_miscalibrated=True)),
    "mass_and_friction": ("10% heavier, on a friction of 0.5", Hazard(mass=1.1, friction=0.5)),
}
# Each joint's figures, all shares: what each is, and the most that passes.
JOINT_CHECKS = {
    "peak_torque": ("asked for, over the motor's limit", 1.0),
    "rms_torque": ("over that limit", 0.5),
    "peak_speed": ("over the motor's limit", 1.0),
    "saturated": ("of the time", 0.01),
    "on_a_stop": ("of the time", 0.05),
    "target_rate": ("at its fastest, over the motor's speed limit", 1.0),
    "targets_out_of_range": ("of the steps", 0.0),
    "first_torque": ("in the first step, over the motor's limit", 0.5),
}


@dataclass(frozen=True)
class Check:
    check: str
    value: float | None  # None where the robot fell before it could be measured
    limit: float
    passed: bool
    meaning: str

    @property
    def line(self) -> str:
        verdict, value = (
            "pass" if self.passed else "FAIL",
            "-" if self.value is None else f"{self.value:.3g}",
        )
        return f"{verdict}  {self.check:21}{value:>7}  {self.limit:>5g}  {self.meaning}"


@dataclass(frozen=True)
class Report:
    scene: Scene
    checks: list[Check]
    joints: dict[
        str, dict[str, float]
    ]  # by name, and then by `JOINT_CHECKS`: the worst of the tries
    tries: list[Try]  # with no hazard
    loads: list[Array]  # of each: (physics steps, feet + 1) body weights; the last is self-contact
    floor: Array  # (2,) m along X and Y that the root covers

    @property
    def has_passed(self) -> bool:
        return all(each.passed for each in self.checks)

    def as_json(self) -> dict[str, Any]:
        checks = [asdict(each) for each in self.checks]
        return {"hardware": checks, "joints": self.joints, "floor_m": self.floor.tolist()}

    def text(self) -> str:
        width, failed = max(map(len, self.joints)), sum(not each.passed for each in self.checks)
        keys = list(JOINT_CHECKS)[:5]
        return "\n".join([
            *(note for note in self.scene.character.assumptions if note.startswith("each joint")),
            f"\n{'joint':{width}}  " + "  ".join(keys),
            *(
                f"{name:{width}}  " + "  ".join(f"{own[key]:{len(key)}.0%}" for key in keys)
                for name, own in self.joints.items()
            ),
            f"\nThe root covers {self.floor[0]:.1f} m by {self.floor[1]:.1f} m of the floor.",
            f"\n      {'check':21}  value  limit",
            *(each.line for each in self.checks),
            f"\n{failed} of {len(self.checks)} checks fail, in simulation, over {len(self.tries)} "
            "tries each. For another model under the same gains, add --character_files MODEL.",
        ])  # fmt: skip


def check(scene: Scene, weights: Weights, count: int = TRIES, seed: int = 0) -> Report:
    """`scene` has one clip."""
    controller, character = Controller(scene, weights), scene.character
    tries, rate = controller.play(count, seed), scene.physics.control_rate
    checks = [
        _at_most("guessed_figures", len(character.guesses), 0, "kinds; see --char_ctrl_files"),
        Check("control_rate", rate, _CONTROLLER_RATE, rate == _CONTROLLER_RATE, "Hz"),
        _at_least(
            "from_stance", finish_rate(tries), 0.95, "of the tries get to the end, from rest"
        ),
    ]
    if not scene.clips[0].loops:
        drifts = [each.drift_cm for each in tries if each.drift_cm is not None]
        drift = (
            max(drifts)
            if drifts and all(e.fell_at is None for e in tries if e.has_finished)
            else None
        )
        checks.append(
            _at_most("hold_drift_cm", drift, MOST_DRIFT_CM, f"in {HOLD_SECONDS:g} s after it")
        )
    # A fall would drown every other figure.
    played = [each for each in tries if each.has_finished] or tries
    names = [character.hinge_names[hinge] for hinge in character.driven_hinges]
    figures = np.max(
        [_by_joint(scene, each.tracks, controller.substeps) for each in played], axis=0
    )
    for (key, (meaning, limit)), values in zip(JOINT_CHECKS.items(), figures, strict=True):
        where = f": {names[values.argmax()]}" * bool(values.max())
        checks.append(_at_most(key, values.max(), limit, meaning + where))
    loads = [_loads(controller.model, each.tracks["forces"]) for each in played]
    peaks = np.vstack(loads).max(axis=0)
    errors = [np.linalg.norm(e.tracks["root"] - e.tracks["wanted"], axis=1).mean() for e in played]
    yaws = [np.degrees(np.abs(each.tracks["yaw"]).mean()) for each in played]
    checks += [
        _at_most("foot_force", peaks[:-1].max(), MOST_FOOT_LOAD, "body weights, over 20 ms"),
        _at_most("self_contact", peaks[-1], MOST_SELF_CONTACT, "body weights, over 20 ms"),
        _at_most(
            "root_error_cm", 100 * max(errors), MOST_ROOT_ERROR_CM, "from the path, on average"
        ),
        _at_most("yaw_error_degrees", max(yaws), 15, "on average"),
    ]
    for key, (meaning, hazard) in _HAZARDS.items():
        share = finish_rate(controller.play(count, seed, hazard))
        checks.append(_at_least(key, share, 0.9, f"get to the end {meaning}"))
    joints = {
        name: dict(zip(JOINT_CHECKS, own, strict=True))
        for name, own in zip(names, figures.T.tolist(), strict=True)
    }
    floor = np.ptp(np.vstack([each.tracks["root"] for each in played]), axis=0)
    return Report(scene, checks, joints, played, loads, floor)


def _at_most(name: str, value: float | None, limit: float, meaning: str) -> Check:
    value = value if value is None else float(value)
    return Check(name, value, limit, value is not None and value <= limit, meaning)


def _at_least(name: str, value: float, limit: float, meaning: str) -> Check:
    return Check(name, value, limit, value >= limit, meaning)


def _by_joint(scene: Scene, tracks: dict[str, Array], substeps: int) -> Array:
    """(`JOINT_CHECKS`, motors)"""
    character, targets = scene.character, tracks["targets"]
    joints = [character.hinges[hinge] for hinge in character.driven_hinges]
    least, most = np.transpose(
        [j.torque_range or np.array([-1, 1]) * j.torque_limit for j in joints]
    )
    speed_limits = np.array([joint.speed_limit for joint in joints])
    low, high = character.hinge_limits[:, character.driven_hinges]
    torques = np.maximum(
        tracks["torques"] / most.clip(1e-9), tracks["torques"] / least.clip(None, -1e-9)
    )
    changes = np.abs(np.diff(targets, axis=0)).max(axis=0, initial=0.0)
    return np.array([
        torques.max(axis=0),
        np.sqrt(np.square(torques.clip(0, 1)).mean(axis=0)),
        np.abs(tracks["speeds"]).max(axis=0) / speed_limits,
        (torques >= 1).mean(axis=0),
        ((tracks["angles"] < low) | (tracks["angles"] > high)).mean(axis=0),
        (changes - _ROUNDING).clip(0) * scene.physics.control_rate / speed_limits,
        (np.abs(targets - targets.clip(low, high)) > _ROUNDING).mean(axis=0),
        torques[:substeps].max(axis=0),
    ])  # fmt: skip


def _loads(model: Any, forces: Array) -> Array:
    sizes = np.linalg.norm(forces.reshape(len(forces), -1, 3), axis=2)
    window = max(round(_FORCE_SECONDS / model.opt.timestep), 1)
    return uniform_filter1d(sizes, window, axis=0) / (9.81 * model.body_subtreemass[1])
