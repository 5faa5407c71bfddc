from contextlib import closing
from pathlib import Path

import numpy as np
import pybullet_data
import pytest

import kinemimic
from kinemimic import cli
from kinemimic.config.runs import make_setup
from tests.configs import from_keys
from tests.deepmimic_files import policy_variables, write_checkpoint, write_worm

WALK = "data/motions/humanoid3d_walk.txt"


def older(clip, **keys):
    arg_file = Path(pybullet_data.getDataPath(), f"args/run_humanoid3d_{clip}_args.txt")
    model = f"data/policies/humanoid3d/humanoid3d_{clip}.ckpt"
    return kinemimic.load_policy(model, arg_file=arg_file, **keys)


@pytest.mark.parametrize("clip", ["walk", "backflip"])
def test_the_ports_policies_stay_on_their_feet(clip):
    policy, fell = older(clip), np.zeros(10, bool)
    with closing(kinemimic.CharacterEnv(policy.scene, 10, "test", seed=0)) as env:
        observations = env.reset()
        for _ in range(120):
            step = env.step(policy.act(observations))
            observations, fell = step.observations, fell | (step.done == kinemimic.Done.FAILED)
    assert fell.mean() <= 0.4


def test_the_ports_physics_beats_the_arg_file_but_not_the_command_line():
    physics = older("walk").scene.physics
    assert (physics.num_update_substeps, physics.num_sim_substeps) == (4, 1)
    assert (physics.torque_limit_mode, physics.self_collision) == ("axis", "no_ancestors")
    assert physics.control_rate == pytest.approx(240 / 9)
    physics = older("walk", num_sim_substeps=3, control_rate=30).scene.physics
    assert (physics.num_sim_substeps, physics.control_rate) == (3, 30)


def test_training_on_from_an_older_checkpoint_keeps_its_layout():
    keys = {"motion_file": WALK, "agent_files": "data/agents/ct_agent_humanoid_ppo.txt"}
    keys["model_files"] = "data/policies/humanoid3d/humanoid3d_walk.ckpt"
    plan = make_setup(from_keys(keys))
    assert (plan.spec.observation_size, plan.spec.action_size) == (197, 36)
    assert plan.is_warm_start


@pytest.fixture
def current(tmp_path):
    return write_checkpoint(tmp_path / "agent0_model.ckpt", policy_variables(227, 28))


@pytest.mark.parametrize("name", ["agent0_model.ckpt", "agent0_model.ckpt.index", "."])
def test_a_current_checkpoint_loads_by_any_of_its_names(current, name):
    scene = kinemimic.load_policy(current.parent / name, motion_file=WALK).scene
    assert scene.task.observation_layout == "deepmimic_phase_rot"
    assert (scene.physics.num_update_substeps, scene.physics.torque_limit_mode) == (10, "norm")


@pytest.mark.parametrize(
    "words", ["eval --episodes 1", "play --dry_run true", "export --out a.onnx", "inspect"]
)
def test_every_command_takes_a_checkpoint(current, words, monkeypatch):
    monkeypatch.chdir(current.parent)
    assert cli.main([*words.split(), "--model_files", current.name, "--motion_file", WALK]) == 0


def test_what_a_checkpoint_lacks_is_asked_for(current):
    with pytest.raises(kinemimic.InputError, match=r"holds no clip.*--motion_file"):
        kinemimic.load_policy(current)
    with pytest.raises(kinemimic.InputError, match=r"227 inputs and 28 actions.*46 and 4"):
        kinemimic.load_policy(current, **write_worm(current.parent))
