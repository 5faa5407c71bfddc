import shutil

import pytest

from env.tasks import make_task
from learning.models.policy_file import PolicyFile
from learning.networks.model import Model
from learning.settings import AgentSettings
from tests.configs import build_scene, from_keys
from tests.kinemimic.viewer.browsing import FLAGS
from tests.policies import write_policy


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="session")
def save_policy():
    """`save_policy(path)` writes an untrained policy, which tracks its clip until it falls."""

    def save(path, clip="walk", samples=0):
        keys = {"motion_file": f"data/motions/humanoid3d_{clip}.txt"}
        scene = build_scene(from_keys(keys))
        agent = AgentSettings(actor_layers=(8,), critic_layers=(8,))
        model = Model.untrained(make_task(scene, 1, "test").spec, agent, samples)
        write_policy(path, PolicyFile(model.weights(), scene.to_dict(), {"samples": samples}))
        return path

    return save


@pytest.fixture(scope="session")
def policy_path(save_policy, tmp_path_factory):
    return save_policy(tmp_path_factory.mktemp("policy") / "walk.pt")
