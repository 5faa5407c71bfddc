"""A robot's slide in an animation file."""

import mujoco
import numpy as np
import pytest

from env.formats.bvh_writer import write_bvh
from env.formats.gltf import write_glb
from env.math import rotation
from env.motion.clips import Clip
from env.robots.reader import read_robot
from env.spec import InputError
from tests.robots import MJCF, write_biped
from tests.skinned import Played


def test_a_slide_moves_in_gltf_as_in_mujoco_and_is_refused_in_bvh(tmp_path):
    text = MJCF.replace('name="waist" axis="0 0 1"', 'name="waist" type="slide" axis="1 0 2"')
    text = text.replace(
        'name="chest" pos="0 0 0.08"', 'name="chest" pos="0 0 0.08" euler="0.3 0 1"'
    )
    robot = read_robot(path := write_biped(tmp_path, text=text))
    model = mujoco.MjModel.from_xml_path(str(path))
    data, poses = mujoco.MjData(model), np.tile(robot.rest_pose(), (2, 1))
    data.joint("waist").qpos = poses[1, 7 + robot.robot.hinge_names.index("waist")] = 0.2
    mujoco.mj_kinematics(model, data)
    clip = Clip("rise", np.ones(2), poses, loops=False)
    write_glb(tmp_path / "a.glb", robot, clip)
    played = Played(tmp_path / "a.glb")
    found = rotation.to_z_up(played.at("left_arm") - played.at("pelvis"))[1]
    assert found == pytest.approx(data.body("left_arm").xpos - data.body("pelvis").xpos, abs=1e-5)
    with pytest.raises(InputError, match=r"slides.*name a \.glb"):
        write_bvh(tmp_path / "a.bvh", robot, clip)
