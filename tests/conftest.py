import json
import os
from pathlib import Path

import pytest

from env.formats.character_file import read_character
from env.formats.motion_file import read_clip
from kinemimic.cli import main
from kinemimic.config import resources

# Tests start more ranks than there are cores, and MPICH's collectives would spin for their turn.
os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")

SLOWEST = ["test_mpi.py", "test_browser.py", "test_train_command.py", "test_failures.py"]
SLOWEST += ["test_presets.py", "test_browser_controls.py"]
SLOWEST += ["test_algorithms.py", "test_installing.py", "test_bench.py", "test_wheel.py"]
SLOWEST += ["test_compiling.py", "test_docs.py", "test_command_line.py"]
# Less the slowest, these are marked `quick`.
QUICK = ["env/test_*", "env/engines/*", "env/formats/*", "learning/test_*", "learning/models/*"]
QUICK += ["kinemimic/logs/*", "kinemimic/test_config.py", "release/test_observations.py"]


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    """Workers take whole files in this order, and end together if the short ones come last."""
    places = {name: place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))
    for item in items:
        if item.path.name not in places and any(item.path.match(f"tests/{each}") for each in QUICK):
            item.add_marker("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Imported takes, and the record of files written, stay out of the user's folders."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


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


@pytest.fixture
def unplotted(monkeypatch):
    """Runs in this process leave no plot, which costs more than a tiny run does."""
    monkeypatch.setattr("kinemimic.logs.plot.plot_run", lambda folder: None)


@pytest.fixture
def run_line(capsys):
    """`run_line(line)` gives the command's status, its JSON and its standard error."""

    def run(line):
        status = main([*line.split(), "--json"])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out else None, err

    return run
