"""What release 0.1.0 wrote opens whole. The expected values are that release's own outputs."""

import json
import shutil
from contextlib import closing
from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from numpy.testing import assert_allclose

import kinemimic

RUNS = ["recurrent", "amp", "awr"]
POLICIES = [*RUNS, "gated", "humanoid", "humanoid_target"]
EXPORTS = ["recurrent", "amp", "humanoid"]


def outputs(folder):
    return json.loads((folder / "outputs.json").read_text())


def inputs(recorded):
    """Four steps of two characters."""
    size = recorded["observation_size"]
    return (0.1 * np.sin(np.arange(8 * size))).reshape(4, 2, size).astype(np.float32)


def config(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())


def metadata(path):
    return {each.key: each.value for each in onnx.load(path).metadata_props}


def assert_holds(now, then):
    """`now` may have gained keys, at any depth."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == pytest.approx(then, abs=1e-6)


@pytest.mark.parametrize(
    "file",
    [f"{name}/agent0_model.pt" for name in POLICIES] + [f"{name}/policy.onnx" for name in EXPORTS],
)
def test_a_policy_acts_the_same(stored, cli, file):
    recorded = outputs((stored / file).parent)
    policy = kinemimic.load_policy(stored / file)
    hidden = policy.new_hidden(2)
    actions = [policy.act(rows, hidden) for rows in inputs(recorded)]
    assert_allclose(actions, recorded["actions"], atol=1e-5)
    assert_allclose(hidden, recorded["hidden"], atol=1e-5)
    report = cli("inspect", stored / file, deterministic=True)
    assert report["problems"] == []
    assert report["memory_size"] == hidden.shape[1]
    assert report["continuous_action_size"] == actions[0].shape[1]


# In training, amp's goal changes at random. test_training_as_it_was.py has its steps.
@pytest.mark.parametrize(
    ("name", "mode"), sorted(set(product(POLICIES, ["test", "train"])) - {("amp", "train")})
)
def test_a_policy_keeps_its_physics_observations_and_rewards(stored, name, mode):
    recorded = outputs(stored / name)[mode]
    with closing(kinemimic.make_env(mode=mode, model_files=stored / name, rand_seed=0)) as env:
        env.reset(start_time=0.25)
        steps = [env.step(np.full((1, env.spec.action_size), 0.05)) for _ in range(3)]
    assert_allclose(steps[-1].observations[0], recorded["observation"], atol=1e-3)
    assert_allclose([step.rewards[0] for step in steps], recorded["rewards"], atol=1e-4)


# In awr's episode the worm rolls over, or does not, by a change of 1e-12 in an action.
# test_training_as_it_was.py has its steps until then.
@pytest.mark.parametrize("name", [name for name in POLICIES if name != "awr"])
def test_a_policy_scores_the_same(stored, cli, name):
    recorded = outputs(stored / name)["evaluation"]
    result = cli("eval", model_files=stored / name, episodes=1)
    assert result.keys() >= recorded.keys()
    for key in ("normalized_return", "survival_rate", "episodes", "engine"):
        assert result[key] == pytest.approx(recorded[key], abs=0.02)  # contact amplifies rounding


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_exports_the_same_actions_and_values(stored, cli, name):
    recorded = outputs(stored / name)
    cli("export", model_files=stored / name, out="policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    names = ["deterministic_continuous_actions", "critic_value"]
    memory = {}
    if size := len(recorded["hidden"][0]):
        memory["recurrent_in"] = np.zeros((2, 1, size), np.float32)
    for step, rows in enumerate(inputs(recorded)):
        actions, values = session.run(names, {"obs_0": rows} | memory)
        assert_allclose(actions, recorded["actions"][step], atol=1e-5)
        assert_allclose(values, recorded["values"][step], atol=1e-5)
        if memory:
            (memory["recurrent_in"],) = session.run(["recurrent_out"], {"obs_0": rows} | memory)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_has_the_tensors_and_metadata_that_it_had(stored, cli, name):
    old = stored / name / "policy.onnx"
    cli("export", model_files=stored / name, out="policy.onnx")
    facts = {key: x for key, x in cli("inspect", old).items() if key != "clips"}  # AMP's has none
    assert_holds(cli("inspect", "policy.onnx"), facts)
    now, then = metadata("policy.onnx"), metadata(old)
    assert now.keys() >= then.keys()
    for key in ("observation_layout", "action_layout", "control_rate"):
        assert now[key] == then[key]
    for key in then.keys() & {"joints", "reference"}:
        assert_holds(json.loads(now[key]), json.loads(then[key]))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_with_its_own_settings_and_schedules(stored, cli, tmp_path, name):
    run = shutil.copytree(stored / name, tmp_path / name)
    assert cli(output_path=name, resume=True, max_samples=384)["samples"] == 384
    then = config(stored / name) | {"max_samples": 384}
    del then["resume"], then["config_version"], then["precision"], then["level_advantages"]
    assert config(run)["precision"] in ("auto", "float32")  # auto meant that, for narrow layers
    assert config(run).items() >= then.items()

    old, log = (np.genfromtxt(each / "agent0_log.txt", names=True) for each in (stored / name, run))
    for column in set(old.dtype.names) - {"Log_Version"}:
        assert_allclose(log[column][: len(old)], old[column], err_msg=column)
    for column, values in outputs(stored / name)["resumed"].items():
        if column not in ("Train_Reward", "Critic_Loss"):  # test_training_as_it_was.py has these
            assert_allclose(log[column][len(old) :], values, rtol=0.02, err_msg=column)


@pytest.mark.parametrize("name", RUNS)
def test_a_log_reads_the_same(stored, cli, name):
    (summary,) = cli("logs", stored / name)["runs"]
    recorded = outputs(stored / name)["summary"]
    del recorded["findings"]  # advice may improve
    assert_holds(summary, recorded)


@pytest.mark.parametrize("name", ["recurrent", "humanoid"])
def test_a_policy_is_a_warm_start(stored, tiny, tmp_path, name):
    keys = {key: tiny[key] for key in tiny if not key.endswith("_layers")}
    assert kinemimic.train(model_files=stored / name, **keys).samples == 192
    now = config(tmp_path / "output")
    assert (now["actor_layers"], now["activation"]) == ([8], "elu")
    assert now["recurrent_size"] == len(outputs(stored / name)["hidden"][0])


@pytest.mark.parametrize("name", ["ppo", "ppo_recurrent", "amp", "awr", "cacla", "reinforce"])
def test_an_agent_file_means_what_it_did(stored, worm, tmp_path, name):
    small = {"batch_size": 64, "init_samples": 64}
    kinemimic.train(
        agent_files=stored / f"agents/{name}.yaml",
        scene="imitate_amp" if name == "amp" else "imitate",
        max_samples=192,
        test_episodes=1,
        control_rate=10,
        **worm | small,
    )
    then = json.loads((stored / "agents/meanings.json").read_text())[name] | small
    del then["level_advantages"]
    now = config(tmp_path / "output")
    assert {key: now[key] for key in then} == then
    assert ("Warped_Error_Cm" in (tmp_path / "output/agent0_log.txt").read_text()) == (
        name == "amp"
    )


def test_an_exported_clip_opens_whole(stored, cli, worm, tmp_path):
    clip = stored / "worm/exported.txt"
    cli("export", motion_file=clip, character_files=worm["character_files"], out="again.txt")
    now, then = (json.loads(each.read_text()) for each in (tmp_path / "again.txt", clip))
    assert now["Loop"] == then["Loop"]
    assert_allclose(now["Frames"], then["Frames"], atol=1e-5)
