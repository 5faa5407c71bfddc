"""What PyBullet holds is what the character's file says, however long its URDF is."""

import json
from contextlib import closing

import numpy as np
import pybullet
import pytest

from env.character import kinematics
from env.formats.character_file import read_character
from env.settings import PhysicsSettings
from tests.characters import scaled_humanoid
from tests.engines import make_engine


def test_every_scale_of_the_humanoid_arrives_whole(tmp_path):
    for scale in np.linspace(0.9, 1.1, 41):
        (tmp_path / "scaled.txt").write_text(json.dumps(scaled_humanoid(scale)))
        character = read_character(tmp_path / "scaled.txt")
        pose = character.rest_pose()[None]
        with closing(make_engine(character, PhysicsSettings(), 1)) as engine:
            engine.state.write(np.array([0]), pose, np.zeros((1, character.dof_count)))
            engine.take_changes()
            body, client = engine.bodies[0], engine.client
            links = pybullet.getLinkStates(body, range(14), 0, 1, physicsClientId=client)
            masses = [pybullet.getDynamicsInfo(body, link, client)[0] for link in range(-1, 14)]
        wanted = kinematics.forward(character, pose)
        assert np.array([link[4] for link in links]) == pytest.approx(
            wanted.joint_positions[0, 1:], abs=1e-5
        )
        assert np.array([link[0] for link in links]) == pytest.approx(
            wanted.body_positions[0, 1:], abs=1e-5
        )
        assert masses == pytest.approx(character.links["mass"], abs=1e-5)
