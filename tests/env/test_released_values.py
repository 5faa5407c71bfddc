"""Stored policies need each layout and reward to stay what it was in the first release."""

import json

import numpy as np
import pytest

import kinemimic
from tests.processes import ROOT

RECORDED = ROOT / "tests/stored/version_1/steps.json"
THEN = {"limb_weight": 0, "foot_damping": "none", "start_offset": 0, "planting_weight": 0}
SCENES = {
    "backflip": {"arg_file": "args/train_humanoid3d_backflip_args.txt"},
    "turned": {
        "arg_file": "args/train_humanoid3d_run_args.txt",
        "enable_rand_rot_reset": True,
        "sync_char_root_rot": True,
    },
    "heading": {"arg_file": "args/train_amp_heading_humanoid3d_walk_args.txt"},
    "style": {"arg_file": "args/train_amp_humanoid3d_walk_args.txt"},
}


def after_six_steps(keys, mode):
    """On PyBullet, across the end of a cycle. A step right on it would go by the CPU's rounding."""
    env = kinemimic.make_env(1, mode, rand_seed=1, **THEN, **keys)
    env.reset(start_time=env.scene.clips[0].seconds - 0.11)
    for actions in np.random.default_rng(0).normal(0, 0.2, (6, 1, env.spec.action_size)):
        step = env.step(actions)
    env.close()
    styles = step.groups["style"][0] if step.groups else []
    return [*step.observations[0], *step.rewards, *styles]


@pytest.mark.parametrize("mode", ["train", "test"])
@pytest.mark.parametrize("scene", SCENES)
def test_observations_rewards_and_styles_are_those_recorded(scene, mode):
    recorded = json.loads(RECORDED.read_text())[f"{scene} {mode}"]
    np.testing.assert_allclose(after_six_steps(SCENES[scene], mode), recorded, atol=2e-4)
