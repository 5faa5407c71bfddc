"""The shipped agents and AMP's tasks on the real humanoid, as a user runs them."""

import json
import shutil

import numpy as np
import pytest
import torch
import yaml

import kinemimic
from env.tasks import make_task
from kinemimic import migrations
from kinemimic.cli import main
from kinemimic.config.agent_file import read_agent_file
from kinemimic.config.runs import make_setup
from kinemimic.config.values import Config
from learning.algorithms.ppo import PpoSettings
from learning.models.checkpoint import Checkpoints
from learning.models.policy_file import PolicyFile
from learning.networks.model import Model
from learning.settings import AgentSettings
from tests.configs import from_words
from tests.policies import write_policy
from tests.processes import ROOT, TINY, WALK

pytestmark = pytest.mark.usefixtures("unplotted")

HEADING = ["--arg_file", "args/train_amp_heading_humanoid3d_walk_args.txt"]
STORED = ROOT / "tests/stored/version_1"


def run(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("agent", ["awr", "cacla", "reinforce", "ppo_recurrent"])
def test_each_agent_file_trains_and_resumes_by_its_folder(agent, tmp_path, capsys):
    folder = ["--output_path", tmp_path]
    words = [*TINY, *folder, "--engine", "mujoco", "--agent_files", f"data/agents/{agent}.yaml"]
    assert run(capsys, *words, "--max_samples", 768)["samples"] == 768
    assert run(capsys, *folder, "--resume", "--max_samples", 1024)["samples"] == 1024


def test_a_taught_heading_run_resumes_and_is_scored_by_its_task(tmp_path, capsys):
    folder = ["--output_path", tmp_path]
    words = [*HEADING, *TINY[2:], *folder, "--engine", "mujoco", "--teacher_iterations", 2]
    run(capsys, *words, "--max_samples", 512)
    run(capsys, *folder, "--resume", "--max_samples", 1024)
    log = np.genfromtxt(tmp_path / "agent0_log.txt", names=True)
    assert log["Stage"].tolist() == [0, 1, 1, 2]
    assert np.isfinite(log["Disc_Loss"][1:]).all()
    score = run(capsys, "eval", "--model_files", tmp_path, "--episodes", 2)
    assert score["time_warped_error_cm"] > 0 < score["heading_error_degrees"] < 180
    assert score["targets_reached"] is score["joint_error_cm"] is None


def test_amp_can_refine_a_tracking_policy_in_its_own_layouts(tmp_path, capsys):
    start = "data/policies/humanoid3d_walk.pt"
    words = [*TINY[2:], "--scene", "imitate_amp", "--model_files", start, "--engine", "mujoco"]
    run(capsys, *words, "--output_path", tmp_path, "--max_samples", 512)
    before, after = (kinemimic.load_policy(path).model for path in (start, tmp_path))
    assert torch.equal(before.actor[0].weight, after.actor[0].weight)
    assert "discriminator" in after.parameter_groups()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*WALK, "--agent_files", "data/agents/amp.yaml"], "needs --scene imitate_amp"),
        ([*WALK, "--scene", "imitate_amp", "--algorithm", "ppo"], "rewards style alone"),
        ([*HEADING, "--discriminator_layers"], "needs --discriminator_layers"),
        ([*WALK, "--teacher_file", "data/policies/humanoid3d_walk.pt"], "is for AMP's tasks"),
        ([*HEADING, "--teacher_file", "data/policies/amp_humanoid3d_walk.pt"], "not imitate"),
        ([*HEADING, "--control_rate", "60"], "its --control_rate is 30"),
        ([*HEADING, "--model_files", "data/policies/humanoid3d_walk.pt"], "as --teacher_file"),
        ([*HEADING, "--tar_speed_min", "2"], "--tar_speed_min is above --tar_speed_max"),
        (
            [*WALK, "--value_bins", "32", "--algorithm", "awr", "--reward_mode", "average"],
            "needs --value_bins 0",
        ),
    ],
)
def test_a_combination_that_cannot_learn_is_refused(words, message, capsys):
    assert main([*words, "--dry_run", "true"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "shape",
    [
        {"recurrent_size": 6},
        {"critic_count": 3, "value_bins": 20},
        {"gated": True, "recurrent_size": 4, "activation": "relu"},
    ],
    ids=str,
)
def test_onnx_follows_torch_through_a_sequence(shape, tmp_path, capsys):
    scene = kinemimic.api.make_scene({"arg_file": HEADING[1]})
    agent = AgentSettings(actor_layers=(16, 8), actor_output_scale=0.5, **shape)
    model = Model.untrained(make_task(scene, 1, "test").spec, agent, 0)
    for critic in model.critics:
        list(critic.parameters())[-2].data *= 50
    write_policy(tmp_path / "a.pt", PolicyFile(model.weights(), scene.to_dict()))
    run(capsys, "export", "--model_files", tmp_path / "a.pt", "--out", tmp_path / "a.onnx")
    report, memory = run(capsys, "inspect", tmp_path / "a.onnx"), shape.get("recurrent_size", 0)
    assert (report["problems"], report["memory_size"]) == ([], memory)
    assert (
        ("recurrent_in" in report["inputs"])
        == ("recurrent_out" in report["outputs"])
        == bool(memory)
    )

    inputs = np.random.default_rng(0).normal(size=(5, 3, model.architecture.observation_size))
    traces = []
    for policy in map(kinemimic.load_policy, (tmp_path / "a.pt", tmp_path / "a.onnx")):
        hidden, trace = policy.new_hidden(3), []
        for rows in inputs:
            values = policy.inference.infer("critic", rows, hidden).means
            trace.append(np.hstack([values, policy.act(rows, hidden), hidden]))
        traces.append(trace)
        if memory:
            with pytest.raises(kinemimic.InputError, match="new_hidden"):
                policy.act(inputs[0])
    np.testing.assert_allclose(*traces, atol=1e-5)


def test_a_run_stored_in_version_1_acts_the_same_and_resumes(tmp_path, capsys):
    """Written before models had a recurrent state, a pool of critics or a discriminator."""
    folder = shutil.copytree(STORED, tmp_path / "run")
    policy = kinemimic.load_policy(folder)
    inputs = np.linspace(-0.1, 0.1, policy.observation_size)[None]
    for name, recorded in json.loads((STORED / "outputs.json").read_text()).items():
        assert policy.inference.infer(name, inputs).means[0] == pytest.approx(recorded, abs=1e-6)
    assert (
        run(capsys, "--output_path", folder, "--resume", "--max_samples", 1024)["samples"] == 1024
    )
    assert np.genfromtxt(folder / "agent0_log.txt", names=True)["Iteration"].tolist() == [
        0,
        1,
        2,
        3,
    ]


def test_a_version_1_run_keeps_its_engine_budget_and_agent_under_its_first_command():
    pytest.importorskip("mujoco")
    checkpoint = Checkpoints(STORED / "checkpoints").load()
    checkpoint["config"] |= {"pretrain_engine": "auto", "max_samples": None}
    first = from_words(["--agent_files", "data/agents/ppo.yaml"])
    plan = make_setup(first, 0, migrations.checkpoint(checkpoint))
    assert (plan.pretrain_engine, plan.run.pretrain_share) == ("mujoco", 0.9)
    assert plan.scene.task.limb_weight == 0
    assert (plan.run.max_minutes, plan.run.precision) == (10, "float32")
    assert (plan.agent.epochs, plan.agent.activation, plan.agent.discount) == (3, "elu", 0.97)


def test_a_version_1_agent_file_means_what_it_did(tmp_path):
    (tmp_path / "old.yaml").write_text("version: 1\nepochs: 5")
    agent = Config().build(PpoSettings, read_agent_file(tmp_path / "old.yaml").values)
    agent = agent.model_dump(mode="json")
    then = yaml.safe_load((STORED / "config.yaml").read_text()) | {"epochs": 5}
    its_own = {"batch_size", "init_samples", "actor_layers", "critic_layers", "noise_start"}
    assert {key for key in agent if key in then and agent[key] != then[key]} <= its_own
    assert (agent["batch_size"], agent["noise_start"]) == (4096, 0.35)
