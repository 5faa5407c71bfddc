import os
from pathlib import Path

import pytest

from env.formats.character_file import read_character
from env.formats.motion_file import read_clip
from kinemimic.config import resources

# Tests start more ranks than there are cores, and MPICH's collectives would spin for their turn.
os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("KINEMIMIC_CORPUS"):
        pytest.skip("KINEMIMIC_CORPUS is not set")
    return Path(os.environ["KINEMIMIC_CORPUS"]).resolve()


@pytest.fixture(scope="session")
def humanoid():
    return read_character(
        resources.find("data/characters/humanoid3d.txt"),
        resources.find("data/controllers/humanoid3d_ctrl.txt"),
    )


@pytest.fixture(scope="session")
def stock_clip(humanoid):
    """`stock_clip("walk")` is that clip from `pybullet_data`."""
    return lambda name: read_clip(resources.find(f"data/motions/humanoid3d_{name}.txt"), humanoid)
