"""A robot's ONNX file in plain MuJoCo, called and started as BeyondMimic's controller does."""

import copy
import os
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from env.character import kinematics
from env.character.roles import roles
from env.environment import TEST_SECONDS
from env.math import rotation
from env.mdp.randomization import CENTRE_SHIFT, ENCODER_OFFSET, ESTIMATOR_NOISE, SENSOR_NOISE
from env.motion.leads import stance
from env.scene import Scene
from env.spec import Array
from kinemimic.policy.robot_onnx import with_its_clip
from learning.networks.weights import Weights

TRIES, HOLD_SECONDS, MOST_DRIFT_CM = 10, 20.0, 10.0
_START_SPREAD = 0.02  # rad: the deviation of each angle from the stance's
_FALLEN = 0.4  # share of its height by which the torso then misses the reference's
_CORNERS = np.abs(rotation.to_z_up(np.array(CENTRE_SHIFT))) * list(product((-1, 1), repeat=3))
_NOISE = {
    "motion_anchor_pos_b": ESTIMATOR_NOISE[0][0],
    "motion_anchor_ori_b": ESTIMATOR_NOISE[0][1],
    "base_lin_vel": ESTIMATOR_NOISE[1][0],
    "base_ang_vel": ESTIMATOR_NOISE[1][1],
    "joint_pos": SENSOR_NOISE[0][2],
    "joint_vel": SENSOR_NOISE[1][2],
}


@dataclass(frozen=True)
class Hazard:
    """How a real robot may differ from its model."""

    delay: float = 0.0  # s, to the nearest control step
    is_noisy: bool = False
    is_off_centre: bool = False  # each try has the next corner of the range
    is_miscalibrated: bool = False  # each encoder is off by the whole range, either way
    mass: float = 1.0  # a factor
    friction: float | None = None


@dataclass(frozen=True)
class Try:
    fell_at: float | None  # s, in the clip or in the hold
    has_finished: bool  # the clip, with its leads
    drift_cm: float | None  # the root's farthest from where the hold began; None without one
    # Until the clip's end, with no hazard: (steps, ...) `targets` and `root`, `wanted` and `yaw`;
    # and for each step of the physics, `angles`, `speeds`, `torques` as asked for, and `forces`.
    tracks: dict[str, Array]

    @property
    def has_stood(self) -> bool:
        return self.fell_at is None and (self.drift_cm or 0.0) < MOST_DRIFT_CM


def finish_rate(tries: list[Try]) -> float:
    return sum(each.has_finished for each in tries) / len(tries)


class Controller:
    def __init__(self, scene: Scene, weights: Weights) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the tries share the cores
        self._session = onnxruntime.InferenceSession(with_its_clip(scene, weights), options)
        self._meta, self.scene = self._session.get_modelmeta().custom_metadata_map, scene
        self.model, rate = _with_contact_sensors(scene), scene.physics.control_rate
        self.substeps = round(1 / (rate * self.model.opt.timestep))
        seconds = float(self._meta["clip_seconds"])
        if scene.clips[0].loops:
            seconds = float(self._meta["lead_in_seconds"]) + TEST_SECONDS
        self._steps = round(seconds * rate)

    def play(self, count: int, seed: int, hazard: Hazard | None = None) -> list[Try]:
        """From rest in the stance. With no hazard, a clip that ends is then held."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # MuJoCo and onnxruntime let go of the GIL
            return list(pool.map(lambda n: self._try(n, seed, hazard), range(count)))

    def _try(self, number: int, seed: int, hazard: Hazard | None) -> Try:
        import mujoco

        meta, rate = self._meta, self.scene.physics.control_rate
        is_plain, hazard = hazard is None, hazard or Hazard()
        rng, model = np.random.default_rng((seed, number)), self._changed(hazard, number)
        default = np.array(meta["default_joint_pos"].split(","), float)
        scale = np.array(meta["action_scale"].split(","), float)
        offsets = ENCODER_OFFSET * hazard.is_miscalibrated * rng.choice((-1, 1), len(default))
        data, driven = mujoco.MjData(model), self.scene.character.driven_hinges
        anchor, root = data.body(meta["anchor_body_name"]), data.body(1)
        row = meta["body_names"].split(",").index(anchor.name)
        nothing = np.zeros(self._session.get_inputs()[0].shape[1])
        action, places, turns, command = self._ask(nothing, 0)  # only to fetch the first frame
        self._stand(model, data, anchor, places[row], turns[row], rng)
        queue = deque([data.qpos[7:].copy()] * round(hazard.delay * rate))
        tracks, held, fell_at = defaultdict[str, list[Any]](list), [], None
        hold = round(HOLD_SECONDS * rate) * (is_plain and not self.scene.clips[0].loops)
        wanted_axes, action = np.empty((3, 3)), 0 * action
        for step in range(1, self._steps + hold + 1):
            mujoco.mj_kinematics(model, data)
            mujoco.mju_quat2Mat(wanted_axes.ravel(), turns[row])
            axes, way = anchor.xmat.reshape(3, 3), places[row] - anchor.xpos
            if step > 1 and not abs(way[2]) < _FALLEN * max(places[row, 2], places[:, 2].mean()):
                fell_at = data.time
                break
            terms = {
                "command": command,
                "motion_anchor_pos_b": way @ axes,
                "motion_anchor_ori_b": (axes.T @ wanted_axes)[:, :2].ravel(),
                "base_lin_vel": data.qvel[:3] @ root.xmat.reshape(3, 3),
                "base_ang_vel": data.qvel[3:6],
                "joint_pos": data.qpos[7:] + offsets - default,
                "joint_vel": data.qvel[6:],
                "actions": action,
            }
            for name, width in _NOISE.items() if hazard.is_noisy else ():
                terms[name] = terms[name] + rng.uniform(-width, width, len(terms[name]))
            if is_recorded := is_plain and step <= self._steps:
                turn = axes @ wanted_axes.T
                tracks["root"].append(data.qpos[:2].copy())
                tracks["wanted"].append(places[0, :2])
                tracks["yaw"].append(np.arctan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1]))
            held += [data.qpos[:2].copy()] * (step > self._steps)
            seen = np.concatenate([terms[name] for name in meta["observation_names"].split(",")])
            action, places, turns, command = self._ask(seen, step)
            queue.append(default + scale * action - offsets)
            data.ctrl[:] = queue.popleft()[driven]
            if not is_recorded:
                mujoco.mj_step(model, data, self.substeps)
                continue
            tracks["targets"].append(data.ctrl.copy())
            for _ in range(self.substeps):
                mujoco.mj_step(model, data)
                tracks["angles"].append(data.qpos[7 + driven])
                tracks["speeds"].append(data.qvel[6 + driven])
                tracks["torques"].append(data.actuator_force.copy())
                tracks["forces"].append(data.sensordata.copy())
        drift = (
            100 * float(np.linalg.norm(np.subtract(held, held[0]), axis=1).max()) if held else None
        )
        arrays = {name: np.array(values) for name, values in tracks.items()}
        return Try(fell_at, fell_at is None or step > self._steps, drift, arrays)

    def _ask(self, observation: Array, step: int) -> tuple[Array, Array, Array, Array]:
        """The action; and that step's bodies' places and rotations, and `command`."""
        inputs = {"obs": observation[None].astype("f4"), "time_step": np.full((1, 1), step, "f4")}
        names = "actions", "body_pos_w", "body_quat_w", "joint_pos", "joint_vel"
        action, places, turns, *command = (each[0] for each in self._session.run(names, inputs))
        return action, places, turns.astype(float), np.concatenate(command)

    def _changed(self, hazard: Hazard, number: int) -> Any:
        model = copy.copy(self.model)
        if hazard.is_off_centre:
            model.body(self._meta["anchor_body_name"]).ipos += _CORNERS[number % len(_CORNERS)]
        if hazard.friction is not None:
            model.geom_friction[:, 0] = model.pair_friction[:, :2] = hazard.friction
        model.body_mass[:] *= hazard.mass
        model.body_inertia[:] *= hazard.mass
        return model

    def _stand(
        self,
        model: Any,
        data: Any,
        anchor: Any,
        place: Array,
        turn: Array,
        rng: np.random.Generator,
    ) -> None:
        """The controller moves the clip onto the robot, by the anchor's place and heading. On a
        level floor, moving the robot onto the clip is the same."""
        import mujoco

        character = self.scene.character
        pose = stance(character)
        pose[7:] = rng.normal(pose[7:], _START_SPREAD).clip(*character.hinge_limits)
        placed = kinematics.forward(character, pose[None])
        own = placed.joint_rotations[0, roles(character).torso]
        yaw = rotation.heading(rotation.to_y_up(turn)) - rotation.heading(own)
        height, facing = pose[1] - placed.clearances.min(), rotation.to_z_up(rotation.about_y(yaw))
        data.qpos[:] = 0, 0, height, *facing, *pose[7:]
        mujoco.mj_kinematics(model, data)
        data.qpos[:2] = (place - anchor.xpos)[:2]


def _with_contact_sensors(scene: Scene) -> Any:
    """The judge's model. It senses the whole force on each foot, and then the strongest contact
    between two of its own links: three numbers each."""
    import mujoco

    from env.engines.mujoco_robot import robot_spec

    character, kinds = scene.character, mujoco.mjtObj
    assert character.robot
    spec, root = robot_spec(character.robot, scene.physics), (kinds.mjOBJ_XBODY, character.names[0])
    for sensor in list(spec.sensors):
        spec.delete(sensor)
    force, strongest, net = 1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 2, 3
    feet = [(kinds.mjOBJ_XBODY, character.names[foot]) for foot in roles(character).feet]
    pairs = [(foot, (kinds.mjOBJ_BODY, "world"), net) for foot in feet] + [(root, root, strongest)]
    for (kind, name), (other_kind, other), reduction in pairs:
        sensor = spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=(force, reduction, 1))
        sensor.objtype, sensor.objname, sensor.reftype, sensor.refname = (
            kind,
            name,
            other_kind,
            other,
        )
    return spec.compile()
