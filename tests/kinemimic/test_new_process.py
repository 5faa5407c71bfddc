"""What a shared process hides: modules register terms and their values when they are imported."""

import json

import onnxruntime

from tests.processes import python

REGISTERED = """
import importlib, json, pkgutil
import env.mdp, env.tasks
from env.mdp import context, terms

def names():
    tables = context._PROVIDERS, terms.OBSERVATIONS, terms.REWARDS, terms.EVENTS
    return [sorted(table) for table in tables]

first = names()
for module in pkgutil.iter_modules(env.mdp.__path__):
    importlib.import_module(f"env.mdp.{module.name}")
print(json.dumps([first, names()]))
"""


def test_importing_the_tasks_registers_all_that_they_can_ask_for():
    with_tasks, with_all = json.loads(python("-c", REGISTERED).stdout)
    assert with_tasks == with_all


def test_a_policy_is_exported_where_no_environment_was_ever_made(tmp_path):
    walk, out = "data/policies/humanoid3d_walk.pt", tmp_path / "walk.onnx"
    done = python("run.py", "export", "--model_files", walk, "--out", out)
    assert done.returncode == 0, done.stderr
    assert onnxruntime.InferenceSession(out).get_inputs()[0].shape[1] == 142
