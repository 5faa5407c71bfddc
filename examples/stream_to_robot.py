"""Stream reference poses to a robot's general policy, in plain MuJoCo.

    python examples/stream_to_robot.py general.onnx robot.xml walk.csv dance.csv [--fps 30]

The clips play in turn, and `-` reads a live stream. A row is as `kinemimic import` writes it: x y
z, an xyzw quaternion, the angles. After the last, a NaN or a jump, the robot holds its stance.
"""

import argparse
import sys
from collections import deque
from itertools import chain, islice, pairwise, repeat
from pathlib import Path

import mujoco
import numpy as np
from robot_in_mujoco import load, numbers, open_policy, stand, turn
from scipy.spatial.transform import Rotation

EASE, HOLD = 1.0, 5.0  # seconds: into each clip and into the stance; of the stance at the end
FASTEST = 8.0, 25.0  # m/s of the root, and rad/s of any angle: faster is a jump


def resampled(lines, size, fps, rate):
    """qpos at `rate`. Raises ValueError at a row that must not reach the robot."""
    last, due = None, 1.0
    for line in filter(str.strip, lines):
        row = np.array(line.split(","), float)
        if len(row) != size or not np.isfinite(row).all() or not 0.9 < row[3:7] @ row[3:7] < 1.1:
            raise ValueError(f"a row is not {size} finite numbers with a unit quaternion")
        row[3:7] = np.roll(row[3:7], 1)
        last = row if last is None else last
        row[3:7] *= np.copysign(1, row[3:7] @ last[3:7])
        speeds = np.abs(row - last) * fps
        if speeds[:3].max() > FASTEST[0] or max(2 * speeds[3:7].max(), *speeds[7:]) > FASTEST[1]:
            raise ValueError("the reference jumps")
        while due < 1:
            yield last + due * (row - last)
            due += fps / rate
        last, due = row, due - 1


def motion(pose, then):
    """What does not depend on where it is or faces: its step and turn, height, tilt and angles."""
    own, other = (turn(each[3:7]) for each in (pose, then))
    yaws = [np.arctan2(*each.apply([1, 0, 0])[1::-1]) for each in (own, other)]
    step = Rotation.from_euler("z", -yaws[0]).apply(then[:3] - pose[:3])[:2]
    tilt = (Rotation.from_euler("z", -yaws[1]) * other).as_rotvec()
    return np.r_[step, (yaws[1] - yaws[0] + np.pi) % (2 * np.pi) - np.pi, then[2], tilt, then[7:]]


def references(clips, stance, rate):
    """One unbroken motion. Each clip, and then the stance, goes on from where the last left off."""
    place, facing, now = stance[:3] * 1, turn(stance[3:7]), motion(stance, stance)
    for group in clips, [repeat(stance, round(HOLD * rate))]:
        try:
            for poses in group:
                start = now
                for count, pair in enumerate(pairwise(poses)):
                    share = np.sin(min(count / (EASE * rate), 1) * np.pi / 2) ** 2
                    now = start + share * (motion(*pair) - start)
                    place = np.r_[place[:2] + facing.apply([*now[:2], 0])[:2], now[3]]
                    facing = facing * Rotation.from_euler("z", now[2])
                    root = facing * Rotation.from_rotvec(now[4:7])
                    yield np.r_[place, root.as_quat(scalar_first=True), now[7:]]
        except ValueError as error:
            print(f"Holding the stance, since {error}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", type=open_policy)
    parser.add_argument("robot", type=Path)
    parser.add_argument("clips", nargs="+", type=argparse.FileType(encoding="utf-8-sig"))
    parser.add_argument("--fps", type=float, default=30.0)
    keys = parser.parse_args()
    meta = keys.policy.get_modelmeta().custom_metadata_map
    _, ahead, size = keys.policy.get_inputs()[1].shape
    model, rate = load(keys.robot, meta), float(meta["reference_rate"])
    default, scale = numbers(meta, "default_joint_pos"), numbers(meta, "action_scale")
    data, angles, speeds = stand(model, meta, default)
    stance, action = np.r_[data.qpos[:7], default], 0 * default
    clips = (resampled(file, size, keys.fps, rate) for file in keys.clips)
    poses = chain(repeat(stance, ahead), references(clips, stance, rate))
    window = deque(islice(poses, ahead), ahead)  # so the robot is this far behind a live stream
    for pose in poses:
        velocity = turn(data.qpos[3:7]).inv().apply(data.qvel[:3])
        joints = data.qpos[angles] - default, data.qvel[speeds], action
        seen = np.r_[data.qpos[:7], velocity, data.qvel[3:6], *joints]
        inputs = {"obs": np.float32([seen]), "reference": np.float32([window])}
        action = keys.policy.run(["actions"], inputs)[0][0]
        data.ctrl[:] = default + scale * action
        mujoco.mj_step(model, data, round(1 / (rate * model.opt.timestep)))
        window.append(pose)
        if abs(data.qpos[2] - window[0][2]) > 0.4 * stance[2]:
            sys.exit(f"It fell after {data.time:.1f} s")
    print(f"It stands after {data.time:.1f} s, at x y = {data.qpos[:2].round(2)} m")
