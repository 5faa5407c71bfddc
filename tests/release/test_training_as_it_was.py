"""What stored policies and runs meet in training, measured so that no seed's own series counts.

`measure` gave the expected values under release 06a680c.
"""

import json
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import kinemimic
from kinemimic.training.progress import Progress

STORED = Path(__file__).resolve().parents[1] / "stored"
RECORDED = json.loads((STORED / "training.json").read_text())


def steps_without_chance(path, mode, count):
    """The rewards, and the last pose."""
    keys = {"start_offset": 0, "randomization": 0, "rand_target_time_min": 9}
    keys |= {"rand_target_time_max": 9, "ground_slope": 0, "ground_steps": 0, "rand_seed": 0}
    policy, rewards = kinemimic.load_policy(path), []
    with closing(kinemimic.make_env(mode=mode, model_files=path, **keys)) as env:
        observations = env.reset(start_time=0.1)
        for _ in range(count):
            step = env.step(policy.act(observations))
            observations = step.observations
            rewards.append(step.rewards[0])
    return [*rewards, *env.state.pose[0]]


def resumed(path, monkeypatch):
    """The next iteration's mean reward and critic's loss, over many characters."""
    rows = []

    def stop(_, row, progress):
        rows.append(row)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Progress, "show", stop)
    shutil.copytree(path, "run")
    keys = {"num_envs": 384, "batch_size": 384 * 8, "minibatch_size": 384 * 8}
    if "version_1" in path.parts:  # its budget is spent
        keys["max_samples"] = 10**5
    kinemimic.train(output_path="run", resume=True, **keys)
    return [rows[0]["Train_Reward"], rows[0]["Critic_Loss"]]


def measure(name, monkeypatch):
    kind, path = name.split()
    if kind == "resumed":
        return resumed(STORED / path, monkeypatch)
    return steps_without_chance(STORED / path, kind, 3 if kind == "train" else 40)


@pytest.mark.parametrize("name", RECORDED)
def test_it_is_as_recorded(name, monkeypatch):
    measured, recorded = measure(name, monkeypatch), RECORDED[name]
    if name.startswith("resumed"):
        assert measured[0] == pytest.approx(recorded[0], abs=0.02)
        assert measured[1] == pytest.approx(recorded[1], rel=0.1, nan_ok=True)  # INIT has no loss
    else:
        assert_allclose(measured, recorded, atol=1e-3)
