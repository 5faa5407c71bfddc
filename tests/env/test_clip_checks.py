from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from env.formats.character_file import read_character
from env.formats.motion_file import read_clip
from env.motion.checks import certain_contacts, check_clip, ground_contacts

UPRIGHT = [
    "walk",
    "run",
    "backflip",
    "kick",
    "punch",
    "jump",
    "spin",
    "spinkick",
    "dance_a",
    "dance_b",
]
ON_THE_FLOOR = ["cartwheel", "crawl", "roll", "getup_facedown", "getup_faceup"]
KNEE, CHEST = 19, slice(7, 11)  # columns of a pose


def changed(clip, frames, columns, amount):
    poses = clip.poses.copy()
    poses[frames, columns] += amount
    return replace(clip, poses=poses)


def only_problem(character, clip):
    (problem,) = check_clip(character, clip)
    return problem


@pytest.mark.parametrize("name", UPRIGHT + ON_THE_FLOOR)
def test_stock_clips_are_usable(humanoid, stock_clip, name):
    problems = check_clip(humanoid, stock_clip(name))
    assert not any(problem.fatal for problem in problems)
    assert not (problems and name in ("walk", "run"))
    assert "hovering" not in [problem.kind for problem in problems]


@pytest.mark.parametrize("frame", [1, 20, 38])
def test_a_root_jump_is_fatal_and_named(humanoid, stock_clip, frame):
    problem = only_problem(humanoid, changed(stock_clip("walk"), slice(frame, None), 0, 1.0))
    assert (problem.kind, problem.fatal) == ("root_jump", True)
    assert f"from frame {frame - 1} to frame {frame}" in problem.message


def test_one_wrong_frame_is_one_joint_jump(humanoid, stock_clip):
    clip = stock_clip("walk")
    clip.poses[12, CHEST] = (0.6, 0.8, 0, 0)
    problem = only_problem(humanoid, clip)
    assert (problem.kind, problem.fatal) == ("joint_jump", False)
    assert "chest" in problem.message and "frame 12" in problem.message


def test_a_seam_matters_only_in_a_loop(humanoid, stock_clip):
    clip = changed(stock_clip("walk"), slice(None), 1, np.linspace(0.05, 0, 39))
    assert "rises 5 cm at the loop's seam" in only_problem(humanoid, clip).message
    assert check_clip(humanoid, replace(clip, loops=False)) == []
    kinds = [
        problem.kind for problem in check_clip(humanoid, replace(stock_clip("kick"), loops=True))
    ]
    assert kinds == ["seam_pose"]


@pytest.mark.parametrize(("depth", "fatal"), [(0.05, False), (0.9, True)])
def test_a_sunk_clip(humanoid, stock_clip, depth, fatal):
    problem = only_problem(humanoid, changed(stock_clip("walk"), slice(None), 1, -depth))
    assert (problem.kind, problem.fatal) == ("penetration", fatal)


@pytest.mark.parametrize("name", UPRIGHT + ON_THE_FLOOR)
def test_another_tools_conventions_are_named(humanoid, stock_clip, name):
    clip, columns = stock_clip(name), humanoid.quaternion_columns
    clip.poses[:, columns] = np.roll(clip.poses[:, columns], -1, axis=2)
    problem = only_problem(humanoid, clip)
    assert problem.fatal and "must be w, x, y, z" in problem.message

    clip, y_to_z = stock_clip(name), Rotation.from_euler("x", 90, degrees=True)
    root = Rotation.from_quat(clip.poses[:, 3:7], scalar_first=True)
    clip.poses[:, :3] = y_to_z.apply(clip.poses[:, :3])
    clip.poses[:, 3:7] = (y_to_z * root).as_quat(scalar_first=True)
    problem = only_problem(humanoid, clip)
    assert problem.fatal and "seems to have Z up, but Y must be up" in problem.message


@pytest.mark.parametrize("sideways", np.linspace(-0.4, 0.4, 9))
def test_a_hovering_clip_is_given_its_gap_wherever_it_stands(humanoid, stock_clip, sideways):
    clip = changed(stock_clip("walk"), slice(None), [1, 2], [0.4, sideways])
    assert "never touches the floor: it stays 39 cm" in only_problem(humanoid, clip).message


def test_a_knee_bent_backwards(humanoid, stock_clip):
    clip = stock_clip("walk")
    clip.poses[:, 1] += 0.08
    clip.poses[:, KNEE] = 0.3
    clip.poses[7, KNEE] = 0.5
    assert (
        "right_knee is 0.50 rad past its limit at frame 7" in only_problem(humanoid, clip).message
    )


def test_durations_in_the_wrong_unit_are_fatal(humanoid, stock_clip):
    clip = stock_clip("walk")
    problems = check_clip(humanoid, replace(clip, durations=clip.durations / 1000))
    assert {(each.kind, each.fatal) for each in problems} == {
        ("root_speed", True),
        ("joint_speed", True),
    }


def test_quaternion_signs_are_no_jump(humanoid, stock_clip):
    clip = stock_clip("walk")
    clip.poses[::2, humanoid.quaternion_columns] *= -1
    assert check_clip(humanoid, clip) == []


@pytest.mark.parametrize("name", UPRIGHT)
def test_upright_clips_touch_with_their_feet_only(humanoid, stock_clip, name):
    clip = stock_clip(name)
    assert ground_contacts(humanoid, clip) == certain_contacts(humanoid, clip) == [5, 11]


def test_floor_work_allows_more(humanoid, stock_clip):
    assert ground_contacts(humanoid, stock_clip("cartwheel")) == [5, 8, 11, 14]
    assert {4, 7, 8, 10, 13, 14} < set(ground_contacts(humanoid, stock_clip("crawl")))
    assert 2 not in ground_contacts(humanoid, stock_clip("crawl"))
    assert ground_contacts(humanoid, stock_clip("roll")) == list(range(15))
    assert {0, 1} < set(certain_contacts(humanoid, stock_clip("roll")))


def test_feet_may_touch_though_the_clip_floats(humanoid, stock_clip):
    clip = changed(stock_clip("walk"), slice(None), 1, 0.5)
    assert (ground_contacts(humanoid, clip), certain_contacts(humanoid, clip)) == ([5, 11], [])


def test_the_dog_stands_on_its_four_paws(corpus):
    dog = read_character(corpus / "deepmimic/data/characters/dog3d.txt")
    trot = read_clip(corpus / "deepmimic/data/motions/dog3d_trot.txt", dog)
    assert ground_contacts(dog, trot) == [8, 12, 16, 20]
    assert check_clip(dog, trot) == []
