"""The arg files and policies that ship with the package."""

import math
from contextlib import closing

import pytest

import kinemimic
from env.settings import TaskSettings
from kinemimic.cli import main
from kinemimic.config.keys import fields_of
from kinemimic.config.words import read_arg_file
from kinemimic.viewer.simulation import Simulation
from tests.deepmimic_files import worm, write_json
from tests.processes import ROOT
from tests.takes import play, write_take

GENERAL = "data/policies/humanoid3d_general.pt"
POLICIES = sorted((ROOT / "data/policies").glob("*humanoid3d*.pt"))
ARG_FILES = sorted((ROOT / "args").glob("*.txt"))


def test_the_shipped_walk_still_walks():
    policy = kinemimic.load_policy("data/policies/humanoid3d_walk.pt")
    result = kinemimic.evaluate(policy, episodes=4)
    assert (result.engine, result.survival_rate) == ("pybullet", 1)
    assert result.normalized_return > 0.93


@pytest.mark.parametrize("path", POLICIES, ids=lambda path: path.stem)
def test_each_policy_is_small_has_an_arg_file_and_performs_its_clip(path):
    assert path.stat().st_size < (
        3e6 if "general" in path.name or "dribble" in path.name else 1.5e6
    )
    env = kinemimic.make_env(1, "test", arg_file=f"args/run_{path.stem}_args.txt", rand_seed=0)
    policy, observations = kinemimic.load_policy(path), env.reset(start_time=0.0)
    assert env.scene.physics.engine == "pybullet"
    rewards = []
    for _ in range(int(30 * env.scene.clips[0].seconds)):
        step = env.step(policy.act(observations))
        if env.scene.task.name != "strike_amp":  # where a target that touches the trunk fails too
            assert kinemimic.Done.FAILED not in step.done
        observations = step.observations
        rewards.append(step.rewards.mean())
    env.close()
    if not env.spec.goal_size:  # a goal takes longer to reach, and has tests of its own below
        assert sum(rewards) / len(rewards) > 0.65


def test_the_general_policy_performs_a_take_that_it_never_saw(tmp_path, humanoid, stock_clip):
    take, result = tmp_path / "stroll.bvh", tmp_path / "result.bvh"
    write_take(take, humanoid, play(humanoid, stock_clip("walk"), 4.0))
    score = kinemimic.evaluate(kinemimic.load_policy(GENERAL, motion_file=take), episodes=4)
    assert (score.engine, score.survival_rate) == ("pybullet", 1) and score.joint_error_cm < 8
    words = ["--model_files", GENERAL, "--motion_file", take, "--rig", take, "--out", result]
    assert main(["export", *map(str, words)]) == 0
    assert result.read_text().startswith("HIERARCHY")


def test_the_general_policy_refuses_another_character(tmp_path, capsys):
    other = write_json(tmp_path / "worm.txt", worm())
    assert main(["eval", "--model_files", GENERAL, "--character_files", str(other)]) == 2
    assert "another character" in capsys.readouterr().err


def test_the_heading_policy_turns_round_and_the_target_policy_goes_back_for_its_target():
    for scene in ("heading", "target"):
        policy = kinemimic.load_policy(f"data/policies/amp_{scene}_humanoid3d_walk.pt")
        with closing(Simulation(policy, True, 1.0, 0)) as simulation:
            task = simulation.steering
            task.is_commanded = True
            if scene == "heading":
                task.headings[:] = math.pi
            else:
                task.points[:] = -4, 0, 0
            x, _, z = simulation.advance(9.0).pose[:3]
        assert simulation.falls == 0
        assert x < -3.4 and abs(z) < 0.5 * abs(x)


def test_the_strike_hits_most_of_its_targets():
    policy = kinemimic.load_policy("data/policies/amp_strike_humanoid3d.pt")
    result = kinemimic.evaluate(policy, episodes=12)
    assert result.engine == "pybullet" and result.targets_reached >= 0.7


def test_the_dribble_brings_most_balls_to_their_targets():
    policy = kinemimic.load_policy("data/policies/amp_dribble_humanoid3d.pt", engine="simd")
    assert kinemimic.evaluate(policy).targets_reached >= 0.6


def test_the_get_up_policy_rises_from_a_knock_and_follows_its_heading():
    policy = kinemimic.load_policy("data/policies/amp_heading_getup_humanoid3d.pt")
    with closing(Simulation(policy, True, 1.0, 0)) as simulation:
        simulation.steering.is_commanded = True
        simulation.steering.headings[:] = 0.0
        simulation.advance(5.0)
        simulation.push(1, math.pi / 2, 1500)
        simulation.advance(12.0)
        poses = simulation.history.motion()[0].poses
    assert poses[150:, 1].min() < 0.3 and poses[-30:, 1].min() > 0.7
    assert poses[-1, 0] - poses[-60, 0] > 1


def test_a_get_ups_own_contacts_bring_no_warning(capsys):
    arg_file = "args/train_amp_heading_getup_humanoid3d_args.txt"
    assert main(["--arg_file", arg_file, "--dry_run", "true"]) == 0
    assert "--fall_contact_bodies" not in capsys.readouterr().err


@pytest.mark.parametrize("path", ARG_FILES, ids=lambda path: path.stem)
def test_each_arg_file_loads_and_leaves_the_tuning_to_its_preset(path):
    allowed = {"motion_file", "fall_contact_bodies", "enable_char_contact_fall", "max_samples"}
    allowed |= {"ground_slope", "ground_steps", "change_seconds", "hold_end_frame"}
    if "_amp_" in path.name:  # these also say what their task is, and how far ahead it pays
        allowed |= {"agent_files", "teacher_file", "teacher_iterations", *fields_of([TaskSettings])}
        allowed |= {"task_reward_share", "discount", "time_lim_min", "time_lim_max"}
    assert set(read_arg_file(path)) <= allowed | {"model_files", "train_agents"}
    assert main(["--arg_file", str(path), "--dry_run", "true"]) == 0
