"""Each shipped policy, and a robot's, sees what it saw under 06a680c in states that it met."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import kinemimic

STORED = Path(__file__).resolve().parents[1] / "stored/version_2"
RECORDED = np.load(STORED / "observations.npz")


@pytest.mark.parametrize("name", sorted({key.split(".")[0] for key in RECORDED}))
def test_the_observations_are_those_recorded(name):
    own = {key.split(".")[1]: RECORDED[key] for key in RECORDED if key.startswith(f"{name}.")}
    path = STORED / "policies/robot.pt" if name == "robot" else f"data/policies/{name}.pt"
    ids = np.arange(len(own["seen"]))
    env = kinemimic.make_env(len(ids), "test", model_files=path, engine="simd")
    env.task.grounds[:] = own["grounds"]
    env.context.state.write(ids, own["pose"], own["velocity"])
    for key in "clip_ids", "times", "turns", "shifts":
        getattr(env.task.reference, key)[:] = own[key]
    seen = env.task.observe(env.above_terrain, ids)[:, : own["seen"].shape[1]]  # without a goal
    np.testing.assert_allclose(seen, own["seen"], rtol=0, atol=1e-5)


def test_a_seed_gives_a_score_the_tiles_that_it_gave():
    keys = {"model_files": "data/policies/humanoid3d_walk_rough.pt", "engine": "simd"}
    with closing(kinemimic.make_env(2, "test", rand_seed=0, **keys)) as env:
        env.reset()
        assert env.task.grounds[:, 2:].tolist() == [[5036, 6066], [9707, 7294]]
