"""Run the G1's general policy and TWIST2's on the same takes. See docs/benchmarks.md.

    python scripts/check_twist2.py POLICY TWIST2 TAKES ...

TWIST2 is a checkout of amazon-far/TWIST2, and each of TAKES a folder. Both policies run from their
ONNX files in plain MuJoCo, with no noise, and each on its own model with its own gains. Each take
is played from its first pose and velocity, and again from rest in the stance, through its lead-in.
"""

import argparse
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime
from scipy.spatial.transform import Rotation

import kinemimic
from env.math.rotation import to_z_up
from env.spec import Array
from kinemimic.policy.robot_graph import STREAM_POSES, STREAM_RATE
from kinemimic.policy.robot_onnx import for_a_stream

_FALLEN = 0.3  # m by which the root's height misses the reference's
Act = Callable[[mujoco.MjData, int], None]  # takes the control step of that number


def session(source: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(source, options)


def turn(qpos: Array) -> Rotation:
    return Rotation.from_quat(qpos[..., 3:7], scalar_first=True)


def ours(policy: onnxruntime.InferenceSession, model: mujoco.MjModel, qpos: Array, _: Array) -> Act:
    meta = policy.get_modelmeta().custom_metadata_map
    default, scale = (
        np.array(meta[k].split(","), float) for k in ("default_joint_pos", "action_scale")
    )
    action = (qpos[0, 7:] - default) / scale

    def act(data: mujoco.MjData, step: int) -> None:
        root = data.qpos[:7], turn(data.qpos).inv().apply(data.qvel[:3]), data.qvel[3:6]
        seen = np.concatenate([*root, data.qpos[7:] - default, data.qvel[6:], action])
        inputs = {"obs": seen, "reference": qpos[step : step + STREAM_POSES]}
        action[:] = policy.run(None, {k: x[None].astype("f4") for k, x in inputs.items()})[0][0]
        data.ctrl[:] = default + scale * action
        mujoco.mj_step(model, data, round(1 / (STREAM_RATE * model.opt.timestep)))

    return act


def twist2(
    policy: onnxruntime.InferenceSession, model: mujoco.MjModel, qpos: Array, qvel: Array
) -> Act:
    """By the figures and the layout of its deploy_real/server_low_level_g1_sim.py."""

    def both_sides(leg: list[float], waist: float, arm: Sequence[float]) -> Array:
        return np.array([*leg, *leg, *[waist] * 3, *arm, *arm])

    kp = both_sides([100, 100, 100, 150, 40, 40], 150, [40] * 4 + [4] * 3)  # also its torque limits
    kd = both_sides([2, 2, 2, 4, 2, 2], 4, [5] * 4 + [0.2] * 3)
    default = both_sides([-0.2, 0, 0, 0.4, -0.2, 0], 0, [0, 0.4, 0, 1.2, 0, 0, 0])
    default[23] *= -1
    is_sensed = both_sides([1, 1, 1, 1, 0, 0], 1, [1] * 7)
    travel, tilts = turn(qpos).inv().apply(qvel[:, :3]), turn(qpos).as_euler("xyz")[:, :2]
    goals = np.column_stack([travel[:, :2], qpos[:, 2], tilts, qvel[:, 5], qpos[:, 7:]])
    action, history = 2 * (qpos[0, 7:] - default), deque[Array](maxlen=10)

    def act(data: mujoco.MjData, step: int) -> None:
        root = 0.25 * data.qvel[3:6], turn(data.qpos).as_euler("xyz")[:2]
        joints = data.qpos[7:] - default, 0.05 * is_sensed * data.qvel[6:], action
        now = np.concatenate([goals[step + 1], *root, *joints])
        history.extend([now] * (10 - len(history)))
        seen = np.concatenate([now, *history, goals[step + 1]])[None].astype("f4")
        history.append(now)
        action[:] = policy.run(None, {policy.get_inputs()[0].name: seen})[0][0]
        targets = default + 0.5 * action.clip(-10, 10)
        for _ in range(20):
            data.ctrl[:] = (kp * (targets - data.qpos[7:]) - kd * data.qvel[6:]).clip(-kp, kp)
            mujoco.mj_step(model, data)

    return act


def play(model: mujoco.MjModel, act: Act, qpos: Array, qvel: Array, first: int) -> Array:
    """Whether it fell; and from step `first` until then, the mean error of its angles, and its
    root's mean and last distance from the reference's, in cm."""
    data, errors = mujoco.MjData(model), []
    data.qpos[:], data.qvel[:] = qpos[0], qvel[0]
    for step in range(len(qpos) - STREAM_POSES):
        act(data, step)
        miss = data.qpos - qpos[step + 1]
        errors.append((np.abs(miss[7:]).mean(), 100 * np.linalg.norm(miss[:2])))
        if has_fallen := abs(miss[2]) > _FALLEN:
            break
    return np.r_[has_fallen, np.mean(errors[first:] or errors, axis=0), errors[-1][1]]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    path, checkout, *folders = parser.parse_args().paths
    own = kinemimic.load_policy(path)
    assert own.weights and own.scene.character.robot
    their_model = mujoco.MjModel.from_xml_path(str(checkout / "assets/g1/g1_sim2sim_29dof.xml"))
    their_model.opt.timestep = 0.001
    players = {
        "Kinemimic": (
            ours,
            session(for_a_stream(own.scene, own.weights)),
            mujoco.MjModel.from_xml_string(own.scene.character.robot.mjcf),
        ),
        "TWIST2": (
            twist2,
            session(str(checkout / "assets/ckpts/twist2_1017_20k.onnx")),
            their_model,
        ),
    }
    print("takes, start, policy: falls; then over the takes that both finish, and over all until")
    print("any fall: joint error in rad, and the root's mean and last error in cm")
    for folder in folders:
        motions = kinemimic.load_policy(path, motion_file=folder).scene.motions
        for start, lead_ins in ("first pose", 0 * motions.lead_ins), ("stance", motions.lead_ins):
            rows: dict[str, list[Array]] = {name: [] for name in players}
            for clip, first in enumerate(np.ceil(lead_ins * STREAM_RATE).astype(int)):
                steps = np.arange(-first, round(motions.seconds[clip] * STREAM_RATE) + STREAM_POSES)
                pose, velocity = motions.sample(np.full(len(steps), clip), steps / STREAM_RATE)
                qpos = np.hstack([to_z_up(pose[:, :3]), to_z_up(pose[:, 3:7]), pose[:, 7:]])
                spin = turn(qpos).inv().apply(to_z_up(velocity[:, 3:6]))
                qvel = np.hstack([to_z_up(velocity[:, :3]), spin, velocity[:, 6:]])
                for name, (make, policy, model) in players.items():
                    rows[name].append(
                        play(model, make(policy, model, qpos, qvel), qpos, qvel, first)
                    )
            is_shared = ~np.array(list(rows.values()))[..., 0].any(axis=0)
            for name, found in rows.items():
                figures = np.array(found)
                means = (
                    each[:, 1:].mean(axis=0).round(3) for each in (figures[is_shared], figures)
                )
                falls = f"{figures[:, 0].sum():.0f} of {len(figures)}"
                print(
                    f"{folder.name}, {start}, {name}: {falls}; {is_shared.sum()}",
                    *means,
                    flush=True,
                )


if __name__ == "__main__":
    main()
