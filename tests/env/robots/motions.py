"""A walk for the biped of `tests.robots`."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation


def walking(path, frames=60, heading=0.7):
    """(frames, qpos) at 30 Hz, by MuJoCo's own kinematics: the lower foot stays flat and still."""
    model = mujoco.MjModel.from_xml_path(str(path))
    data, rows, last = mujoco.MjData(model), [], None
    for phase in 2 * np.pi * np.arange(frames) / 30:
        legs = []
        for own in phase, phase + np.pi:
            knee = 0.3 + 0.5 * max(np.cos(own), 0)
            hip = -0.3 * np.sin(own) - knee / 2
            legs += [0, hip - 0.1, 0, 0.1 + knee, -hip - knee]
        turn = Rotation.from_euler("ZY", [heading, 0.1]).as_quat(scalar_first=True)
        swing = 0.4 * np.sin(phase)
        data.qpos[:] = [0, 0, 0, *turn, *legs, swing / 4, swing - 0.3, -swing - 0.3]
        mujoco.mj_kinematics(model, data)
        feet = np.array([data.body(f"{side}_foot").xpos for side in ("left", "right")])
        lower = feet[:, 2].argmin()
        if last is not None:
            data.qpos[:2] = (last - feet)[lower, :2]
        data.qpos[2] = 0.04 - feet[lower, 2]
        last = feet + data.qpos[:3]
        rows.append(data.qpos.copy())
    return np.array(rows)
