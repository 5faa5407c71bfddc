import ast
import runpy
from contextlib import closing
from dataclasses import replace

import pytest

import kinemimic.api
from env.spec import Settings
from env.tasks import TASKS
from kinemimic.cli import main
from kinemimic.commands import COMMANDS, every_group
from kinemimic.config import deepmimic_keys
from kinemimic.config.agent_file import read_agent_file
from kinemimic.config.keys import fields_of
from kinemimic.config.words import to_words
from learning.algorithms import ALGORITHMS
from tests import toy
from tests.configs import from_keys, from_words
from tests.processes import ROOT


@pytest.fixture
def read(monkeypatch):
    """The names that are read from any settings, one by one."""
    names = set()

    def spy(self, name):
        names.add(name)
        return object.__getattribute__(self, name)

    monkeypatch.setattr(Settings, "__getattribute__", spy)
    return names


@pytest.mark.parametrize(
    "name", ["first_order", "ppo", "amp", "awr", "cacla", "reinforce", "world_model"]
)
def test_an_algorithm_reads_every_key_that_it_owns(name, read):
    own = (
        ALGORITHMS[name].Settings.model_fields.keys()
        - kinemimic.Algorithm.Settings.model_fields.keys()
    )
    agent = read_agent_file(ROOT / f"data/agents/{name}.yaml").values | toy.AGENT
    kind = type("Tasked", (toy.Forgery,), {"spec": replace(toy.Forgery.spec, has_task_reward=True)})
    toy.train(agent, {"max_samples": 2048, "test_episodes": 1}, kind=kind)
    assert own | {"discount", "td_lambda", "action_weight"} <= read


@pytest.mark.parametrize("name", ["imitate", "imitate_amp", "heading_amp", "target_amp"])
def test_a_task_reads_every_key_that_it_owns(name, read):
    keys = {"scene": name, "motion_file": "data/motions/humanoid3d_walk.txt", "engine": "simd"}
    if name == "imitate":
        keys |= {
            "events": ["+physics", "adaptive_pushes"],
            "rewards": ["+joint_limits", "hinge_angles"],
        }
    scene = kinemimic.api.make_scene(keys)
    read.clear()  # of the checks' reading
    with closing(kinemimic.CharacterEnv(scene, 1)) as env:
        env.anneal(0, 0.0)
        env.reset()
        for _ in range(16):  # past a change of heading
            env.step(env.spec.action_mean[None])
    assert TASKS[name].Settings.model_fields.keys() <= read


def test_every_key_is_read_somewhere():
    read = {"arg_file", *deepmimic_keys._SUPPORTED}
    read |= {
        f"{network}_{key}"
        for network in ("actor", "critic", "discriminator", "dynamics", "representation")
        for key in ("momentum", "weight_decay", "stepsize")
    }
    for path in (p for top in ("env", "learning", "kinemimic") for p in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute):
                read.add(node.attr)
            elif isinstance(node, ast.arg) and "mdp" in path.parts:  # a term asks for it by name
                read.add(node.arg)
            elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("config.find", "peek"):
                read |= {each.value for each in node.args if isinstance(each, ast.Constant)}
    assert fields_of(every_group()).keys() - read == set()


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "AWR", "actor_layers": [8, 4], "target_kl": "None", "gated": True},
        {"batch_size": 3e3, "activation": "ELU", "ratio_clip": 1, "critic_layers": []},
    ],
)
def test_a_key_means_the_same_typed_in_either_file_and_in_python(keys, tmp_path):
    lines = {key: " ".join(to_words(value)) for key, value in keys.items()}
    (tmp_path / "a.txt").write_text("\n".join(f"--{key} {text}" for key, text in lines.items()))
    (tmp_path / "a.yaml").write_text("\n".join(f"{key}: {text}" for key, text in lines.items()))
    python = dict(from_keys(keys).values)
    assert from_words((tmp_path / "a.txt").read_text().split()).values == python
    assert from_words(["--arg_file", str(tmp_path / "a.txt")]).values == python
    assert read_agent_file(tmp_path / "a.yaml").values == python
    assert python.get("algorithm", "awr") == "awr" and python.get("batch_size", 3000) == 3000


def test_help_with_no_command_fits_two_screens_and_points_to_each_command(capsys):
    assert main(["--help"]) == 0
    shown = capsys.readouterr().out
    assert len(shown.splitlines()) <= 48 and "kinemimic COMMAND --help" in shown
    assert all(f"\n  {name} " in shown for name in COMMANDS)


def test_the_reference_of_keys_is_current(monkeypatch):
    for registry in (TASKS, ALGORITHMS):  # other tests may have added to them
        for name in registry.keys() - kinemimic.api._BUILT_IN:
            monkeypatch.delitem(registry, name)
    script = runpy.run_path(str(ROOT / "scripts/keys.py"))
    assert script["PAGE"].read_text() == script["page"](), "run: python scripts/keys.py"
