"""What sets a robot apart is a property that any character has."""

import numpy as np
import pytest

from env.character.model import Character
from env.motion.clips import Clip
from env.spec import InputError
from kinemimic.motions.writing import write_motion


def test_a_robots_properties_are_its_models(biped):
    robot = biped.robot
    assert (biped.has_servos, biped.has_meshes, biped.up_axis) == (True, True, "z")
    assert (biped.hinge_names, biped.default_angles) == (robot.hinge_names, robot.default_angles)
    assert biped.colliding_pairs() == biped.colliding_pairs(True) == list(robot.pairs)
    assert biped.origins.shape == (len(biped.joints), 3) and biped.bodies == robot.bodies
    assert set(biped.model_dump()) == {"joints", "robot"}


def test_a_figures_properties_follow_from_its_joints(humanoid):
    assert (humanoid.has_servos, humanoid.has_meshes, humanoid.up_axis) == (False, False, "y")
    assert humanoid.hinge_names == ("right_knee", "right_elbow", "left_knee", "left_elbow")
    assert humanoid.default_angles == (0, 0, 0, 0) and not humanoid.origins.any()
    assert not humanoid.assumptions and not humanoid.guesses
    hip, knee, ankle = (humanoid.names.index(f"right_{part}") for part in ("hip", "knee", "ankle"))
    every, spared = humanoid.colliding_pairs(), humanoid.colliding_pairs(spare_ancestors=True)
    assert (hip, knee) not in every and (hip, ankle) in every and (hip, ankle) not in spared


def test_a_table_of_angles_is_written_for_any_character_of_hinges(humanoid, tmp_path):
    def write(character):
        clip = Clip("rest", np.full(2, 0.1), np.tile(character.rest_pose(), (2, 1)), False)
        write_motion(tmp_path / "rest.npz", character, clip, None)

    root, *others = humanoid.joints
    write(Character(joints=(root, *(j.model_copy(update={"kind": "revolute"}) for j in others))))
    assert list(np.load(tmp_path / "rest.npz")["joint_names"]) == humanoid.names[1:]
    with pytest.raises(InputError, match="only a robot's"):
        write(humanoid)
