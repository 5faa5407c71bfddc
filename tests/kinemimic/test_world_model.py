"""The world-model agent on the humanoid, as a user runs it."""

import json
from contextlib import closing

import numpy as np
import onnxruntime
import pytest

import kinemimic
from kinemimic.cli import main
from kinemimic.viewer.simulation import Simulation
from learning.planning import predict_rewards
from tests import toy
from tests.processes import WALK


@pytest.fixture(scope="module", params=[0, 16], ids="{} bins".format)
def folder(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("world_model")
    keys = {"batch_size": 128, "init_samples": 128, "max_samples": 512, "test_episodes": 1}
    keys |= {
        "reward_bins": request.param,
        "value_bins": request.param,
    }
    keys |= {"agent_files": "data/agents/world_model.yaml", "engine": "simd", "rand_seed": 0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kinemimic.logs.plot.plot_run", lambda _: None)
        kinemimic.train(arg_file=WALK[1], output_path=path, **toy.SMALL_MODEL, **keys)
    return path


def run(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def test_all_three_networks_export_and_agree_with_torch(folder, tmp_path, capsys):
    files = run(capsys, "export", "--model_files", folder, "--out", tmp_path / "a.onnx")["networks"]
    policy = kinemimic.load_policy(folder)
    with closing(kinemimic.make_env(3, model_files=folder)) as env:
        flow = {"observation": env.reset()}
    for name in ("representation", "prediction", "dynamics"):
        session = onnxruntime.InferenceSession(files[name])
        inputs = {port.name: flow[port.name] for port in session.get_inputs()}
        outputs = session.run(None, inputs)
        wanted = policy.inference.infer(name, np.hstack([*inputs.values()])).means
        np.testing.assert_allclose(np.hstack(outputs), wanted, atol=1e-5)
        flow |= zip((port.name for port in session.get_outputs()), outputs, strict=True)
    for each in policy, kinemimic.load_policy(tmp_path / "a.onnx"):
        np.testing.assert_allclose(each.act(flow["observation"]), flow["action"], atol=1e-5)


def test_planning_changes_what_is_scored_and_exported(folder, tmp_path, capsys):
    scores, motions = [], []
    for planning in ("true", "false"):
        words = ["--model_files", folder, "--planning", planning]
        scores.append(run(capsys, "eval", *words, "--episodes", 1))
        run(capsys, "export", *words, "--out", tmp_path / "a.txt", "--seconds", 0.1)
        motions.append((tmp_path / "a.txt").read_text())
    assert scores[0]["normalized_return"] != scores[1]["normalized_return"]
    assert motions[0] != motions[1]
    assert min(scores[1]["reward_errors"].values()) > 0


def test_the_viewer_is_told_what_was_predicted_five_steps_before(folder):
    policy = kinemimic.load_policy(folder)
    with closing(kinemimic.make_env(1, "play", model_files=folder)) as env:
        seen, actions = [env.reset(start_time=0.0)], []
        for _ in range(6):
            actions.append(policy.act(seen[-1]))
            seen.append(env.step(actions[-1]).observations)
    with closing(Simulation(policy, True, 1.0, 0)) as simulation:
        readings = [simulation.advance(simulation.step_seconds).readings for _ in range(6)]
    assert ["predicted" in each for each in readings] == [False] * 4 + [True] * 2
    wanted = predict_rewards(policy.inference, seen[1], np.array(actions[1:]))
    assert readings[-1]["predicted"] == pytest.approx(wanted[0])


@pytest.mark.parametrize(
    "command", ["eval", "play --dry_run", "export --out a.bvh", "train --dry_run"]
)
def test_planning_without_a_model_names_the_agent_that_makes_one(command, capsys):
    source = WALK if "train" in command else ["--model_files", "data/policies/humanoid3d_walk.pt"]
    assert main([*command.split(), *source, "--planning", "true"]) == 2
    assert "data/agents/world_model.yaml" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["--recurrent_size 4", "--reward_bins 5"])
def test_what_it_cannot_learn_is_refused(words, capsys):
    agent = ["--agent_files", "data/agents/world_model.yaml"]
    assert main([*WALK, *agent, *words.split(), "--dry_run", "true"]) == 2
    assert words.split()[0] in capsys.readouterr().err
