"""Run an exported robot policy in plain MuJoCo, as BeyondMimic's controller would on hardware.

    python examples/robot_in_mujoco.py policy.onnx robot.xml [--seconds 60] [--tries 20]

Both files come from `kinemimic export`. It needs only mujoco, onnxruntime and scipy.
"""

import argparse
from collections import deque

import mujoco
import numpy as np
import onnxruntime
from scipy.spatial.transform import Rotation


def turn(quaternion: np.ndarray) -> Rotation:
    return Rotation.from_quat(quaternion, scalar_first=True)


def perform(
    policy: onnxruntime.InferenceSession, model: mujoco.MjModel, keys: argparse.Namespace, seed: int
) -> float | None:
    """The time of the fall, if there is one."""
    meta, data = policy.get_modelmeta().custom_metadata_map, mujoco.MjData(model)
    default, scale = (
        np.array(meta[key].split(","), float) for key in ("default_joint_pos", "action_scale")
    )
    anchor = data.body(meta["anchor_body_name"])
    row = meta["body_names"].split(",").index(anchor.name)
    names = [each.name for each in policy.get_outputs()]

    def ask(observation: np.ndarray, step: int) -> dict[str, np.ndarray]:
        inputs = {"obs": np.float32([observation]), "time_step": np.float32([[step]])}
        return {n: v[0] for n, v in zip(names, policy.run(names, inputs), strict=True)}

    # The first call only fetches the clip's first frame, on which the robot is placed.
    clip, action = ask(np.zeros(policy.get_inputs()[0].shape[1]), 0), np.zeros(len(default))
    data.qpos[:] = np.r_[clip["body_pos_w"][0], clip["body_quat_w"][0], clip["joint_pos"]]
    spin = turn(data.qpos[3:7]).inv().apply(clip["body_ang_vel_w"][0].astype(float))
    data.qvel[:] = np.r_[clip["body_lin_vel_w"][0], spin, clip["joint_vel"]]
    data.qpos[7:] += np.random.default_rng(seed).normal(0, 0.02, len(default))
    queue = deque([data.qpos[7:].copy()] * round(keys.delay / model.opt.timestep))
    rate, has_end = float(meta["control_rate"]), meta["clip_loops"] == "false"
    seconds = keys.seconds or (float(meta["clip_seconds"]) if has_end else 60)

    for step in range(1, round(seconds * rate) + 1):
        mujoco.mj_kinematics(model, data)
        to_anchor, way = turn(anchor.xquat).inv(), clip["body_pos_w"][row] - anchor.xpos
        error = to_anchor * turn(clip["body_quat_w"][row])
        if abs(way[2]) > 0.4 * clip["body_pos_w"][row, 2]:
            return float(data.time)
        terms = {
            "command": np.r_[clip["joint_pos"], clip["joint_vel"]],
            "motion_anchor_pos_b": to_anchor.apply(way),
            "motion_anchor_ori_b": error.as_matrix()[:, :2].ravel(),
            "base_lin_vel": turn(data.qpos[3:7]).inv().apply(data.qvel[:3]),
            "base_ang_vel": data.qvel[3:6],
            "joint_pos": data.qpos[7:] - default,
            "joint_vel": data.qvel[6:],
            "actions": action,
        }
        clip = ask(np.hstack([terms[name] for name in meta["observation_names"].split(",")]), step)
        action = clip["actions"]
        for _ in range(round(1 / (rate * model.opt.timestep))):
            queue.append(default + scale * action)
            data.ctrl[:] = queue.popleft()  # the model's servos are the PD
            mujoco.mj_step(model, data)
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("robot")
    parser.add_argument("--seconds", type=float, help="unset: the clip's, or 60 for a loop")
    parser.add_argument("--tries", type=int, default=1, help="each from slightly other angles")
    parser.add_argument("--friction", type=float, help="of every contact")
    parser.add_argument("--mass", type=float, default=1.0, help="a factor on every body's")
    parser.add_argument("--delay", type=float, default=0.0, help="of each target, in seconds")
    keys = parser.parse_args()
    model = mujoco.MjModel.from_xml_path(keys.robot)
    if keys.friction is not None:
        model.geom_friction[:, 0] = model.pair_friction[:, :2] = keys.friction
    model.body_mass[:] *= keys.mass
    model.body_inertia[:] *= keys.mass
    mujoco.mj_setConst(model, mujoco.MjData(model))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more would only spin, between such small calls
    policy = onnxruntime.InferenceSession(keys.policy, options)
    falls = [perform(policy, model, keys, seed) for seed in range(keys.tries)]
    times = [round(time, 1) for time in falls if time is not None]
    print(f"Stayed up in {keys.tries - len(times)} of {keys.tries} tries; falls at {times} s")
