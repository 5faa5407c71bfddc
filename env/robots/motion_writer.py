"""A robot's motion as other trainers take it: Z up, and joints in the model's order."""

import io
from pathlib import Path

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.character.model import Character
from env.formats.files import write_file
from env.math import rotation
from env.math.rotation import to_z_up, without_flips
from env.motion.clips import Clip, Motions
from env.robots.weighing import body_origins
from env.spec import Array


def write_csv(path: Path, clip: Clip) -> None:
    """A row is the root's position, its quaternion as x y z w, and the angles. No header."""
    poses, text = clip.poses, io.StringIO()
    turns = rotation.to_xyzw(to_z_up(without_flips(poses[:, 3:7])))
    np.savetxt(text, np.hstack([to_z_up(poses[:, :3]), turns, poses[:, 7:]]), "%.6f", ",")
    write_file(path, text.getvalue().encode())


def write_npz(path: Path, character: Character, clip: Clip) -> None:
    """As mjlab's, with names as well. The clip's frames are even."""
    velocities = Motions(character, [clip]).frames.velocities
    state, content = kinematics.forward(character, clip.poses, velocities), io.BytesIO()
    np.savez(
        content,
        allow_pickle=False,
        fps=[round(1 / clip.durations[0], 6)],
        **tracks(character, state, character.bodies),
        # Last, since cnpy, the reader in Unitree's deployer, stops at the first array of text.
        joint_names=character.hinge_names,
        body_names=[character.names[joint] for joint in character.bodies],
    )
    write_file(path, content.getvalue())


def tracks(character: Character, state: Kinematics, bodies: tuple[int, ...]) -> dict[str, Array]:
    """BeyondMimic's six arrays, for the bodies that those joints carry."""
    origins, spins = body_origins(character, state), state.angular_velocities
    speeds = state.body_velocities + rotation.cross(spins, origins - state.body_positions)
    by_body = {
        "body_pos_w": origins,
        "body_quat_w": without_flips(state.joint_rotations),
        "body_lin_vel_w": speeds,
        "body_ang_vel_w": spins,
    }
    arrays = {"joint_pos": state.pose[:, 7:], "joint_vel": state.velocity[:, 6:]}
    arrays |= {name: to_z_up(values[:, bodies]) for name, values in by_body.items()}
    return {name: values.astype(np.float32) for name, values in arrays.items()}
