"""Run an exported robot policy in plain MuJoCo, as BeyondMimic's controller would on hardware.

    python examples/robot_in_mujoco.py policy.onnx robot.xml [--seconds 60] [--tries 20]

The policy comes from `kinemimic export`. So may the model, or it is any MJCF or URDF of that robot:
the gains are the policy's. The robot starts at rest in its default pose, and the clip is moved onto
it. It needs only mujoco, onnxruntime and scipy.
"""

import argparse
from collections import deque
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime
from scipy.spatial.transform import Rotation


def turn(quaternion: np.ndarray) -> Rotation:
    return Rotation.from_quat(quaternion, scalar_first=True)


def numbers(meta: dict[str, str], key: str) -> np.ndarray:
    return np.array(meta[key].split(","), float)


def open_policy(path: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more would only spin, between such small calls
    return onnxruntime.InferenceSession(path, options)


def load(path: Path, meta: dict[str, str]) -> mujoco.MjModel:
    """Free, on a floor, and with the controller's PD in place of the model's own actuators."""
    spec, kinds = mujoco.MjSpec.from_file(str(path)), mujoco.mjtJoint
    for mesh in spec.meshes:
        if mesh.file and (path.parent / mesh.file).is_file():  # a URDF may name its folder twice
            mesh.file = str(path.absolute().parent / mesh.file)
    for each in [*spec.sensors, *spec.actuators, *spec.keys]:
        spec.delete(each)
    if not any(joint.type == kinds.mjJNT_FREE for joint in spec.joints):
        spec.worldbody.bodies[0].add_freejoint()
    if not spec.worldbody.geoms:
        floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
        floor.contype = floor.conaffinity = 2**15 - 1
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # stable at any Kd
    step = 1 / float(meta["control_rate"])
    spec.option.timestep = step / max(round(step / spec.option.timestep), 1)
    gains = numbers(meta, "joint_stiffness"), numbers(meta, "joint_damping")
    for name, kp, kd in zip(meta["joint_names"].split(","), *gains, strict=True):
        servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp, kd)
        servo.gear[0], servo.ctrllimited, servo.forcelimited = 1, False, False
    return spec.compile()


def stand(
    model: mujoco.MjModel, meta: dict[str, str], pose: np.ndarray
) -> tuple[mujoco.MjData, list[int], list[int]]:
    """At rest, with these angles, on the floor. Also where qpos and qvel have those joints."""
    data, joints = mujoco.MjData(model), [model.joint(n) for n in meta["joint_names"].split(",")]
    angles, speeds = [each.qposadr[0] for each in joints], [each.dofadr[0] for each in joints]
    data.qpos[:7], data.qpos[angles] = (0, 0, 2, 1, 0, 0, 0), pose
    while data.qpos[2] > -2 and model.geom_bodyid[data.contact.geom].all():  # body 0 has the floor
        data.qpos[2] -= 0.001
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
    return data, angles, speeds


def perform(
    policy: onnxruntime.InferenceSession, model: mujoco.MjModel, keys: argparse.Namespace, seed: int
) -> tuple[float | None, float]:
    """The time of the fall, if there is one, and the metres that it moves after the clip's end."""
    meta, names = policy.get_modelmeta().custom_metadata_map, [o.name for o in policy.get_outputs()]
    default, scale = numbers(meta, "default_joint_pos"), numbers(meta, "action_scale")
    data, angles, speeds = stand(model, meta, np.random.default_rng(seed).normal(default, 0.02))
    anchor = data.body(meta["anchor_body_name"])
    row = meta["body_names"].split(",").index(anchor.name)

    def ask(observation: np.ndarray, step: int) -> dict[str, np.ndarray]:
        inputs = {"obs": np.float32([observation]), "time_step": np.float32([[step]])}
        return {n: v[0] for n, v in zip(names, policy.run(names, inputs), strict=True)}

    # The first call only fetches the first frame. Its anchor goes on the robot's place and yaw.
    clip, action = ask(np.zeros(policy.get_inputs()[0].shape[1]), 0), np.zeros(len(default))
    ways = (turn(each).apply([1, 0, 0]) for each in (anchor.xquat, clip["body_quat_w"][row]))
    onto = Rotation.from_euler("z", np.subtract(*(np.arctan2(y, x) for x, y, _ in ways)))
    shift, held = anchor.xpos - onto.apply(clip["body_pos_w"][row]), []
    queue = deque([data.qpos[angles]] * round(keys.delay / model.opt.timestep))
    rate, has_end = float(meta["control_rate"]), meta["clip_loops"] == "false"
    seconds = keys.seconds or (float(meta["clip_seconds"]) if has_end else 60)

    for step in range(1, round(seconds * rate) + 1):
        mujoco.mj_kinematics(model, data)
        to_anchor, way = (
            turn(anchor.xquat).inv(),
            onto.apply(clip["body_pos_w"][row]) + shift - anchor.xpos,
        )
        error = to_anchor * onto * turn(clip["body_quat_w"][row])
        heights = clip["body_pos_w"][:, 2]  # the anchor's frame may lie on the floor
        if abs(way[2]) > 0.4 * max(heights[row], heights.mean()):
            break
        held += [data.qpos[:2].copy()] * (has_end and step > float(meta["clip_seconds"]) * rate)
        terms = {
            "command": np.r_[clip["joint_pos"], clip["joint_vel"]],
            "motion_anchor_pos_b": to_anchor.apply(way),
            "motion_anchor_ori_b": error.as_matrix()[:, :2].ravel(),
            "base_lin_vel": turn(data.qpos[3:7]).inv().apply(data.qvel[:3]),
            "base_ang_vel": data.qvel[3:6],
            "joint_pos": data.qpos[angles] - default,
            "joint_vel": data.qvel[speeds],
            "actions": action,
        }
        clip = ask(np.hstack([terms[name] for name in meta["observation_names"].split(",")]), step)
        action = clip["actions"]
        for _ in range(round(1 / (rate * model.opt.timestep))):
            queue.append(default + scale * action)
            data.ctrl[:] = queue.popleft()  # the servos are the PD
            mujoco.mj_step(model, data)
    drift = max((float(np.linalg.norm(place - held[0])) for place in held), default=0.0)
    return (data.time if data.time < seconds - 0.75 / rate else None), drift


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", type=open_policy)
    parser.add_argument("robot", type=Path)
    parser.add_argument("--seconds", type=float, help="unset: the clip's, or 60 for a loop")
    parser.add_argument("--tries", type=int, default=1, help="each from slightly other angles")
    parser.add_argument("--friction", type=float, help="of every contact")
    parser.add_argument("--mass", type=float, default=1.0, help="a factor on every body's")
    parser.add_argument("--delay", type=float, default=0.0, help="of each target, in seconds")
    parser.add_argument("--com", type=float, nargs=3, default=0.0, help="the torso's shift, in m")
    keys = parser.parse_args()
    meta = keys.policy.get_modelmeta().custom_metadata_map
    try:
        model = load(keys.robot, meta)
    except ValueError as error:
        parser.error(f"{error}\nMend it with: kinemimic export --character_files MODEL --out M.xml")
    if keys.friction is not None:
        model.geom_friction[:, 0] = model.pair_friction[:, :2] = keys.friction
    model.body_mass[:] *= keys.mass
    model.body_inertia[:] *= keys.mass
    model.body(meta["anchor_body_name"]).ipos += keys.com
    mujoco.mj_setConst(model, mujoco.MjData(model))
    falls, drifts = zip(
        *(perform(keys.policy, model, keys, n) for n in range(keys.tries)), strict=True
    )
    times = [round(time, 1) for time in falls if time is not None]
    print(f"Stayed up in {keys.tries - len(times)} of {keys.tries} tries; falls at {times} s")
    if any(drifts):
        print(f"After the clip's end it moved {100 * max(drifts):.1f} cm at most")
