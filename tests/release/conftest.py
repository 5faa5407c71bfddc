"""These tests describe earlier releases. Edit one only with its upgrade step in CHANGELOG.md."""

import json
import logging
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import kinemimic.cli


@pytest.fixture(autouse=True)
def _empty_folder_and_plain_logger(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("kinemimic")
    level = logger.level
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    yield
    logger.setLevel(level)


@pytest.fixture(autouse=True)
def _blank_png_plots(monkeypatch):
    """Each run ends with a plot, which costs more than a tiny run does."""
    save = Figure.savefig

    def save_blank(figure, file, **options):
        save(Figure((0.1, 0.1)) if options.get("format") == "png" else figure, file, **options)

    monkeypatch.setattr(Figure, "savefig", save_blank)


@pytest.fixture
def stored():
    return Path(__file__).resolve().parents[1] / "stored/version_1"


@pytest.fixture
def worm(stored):
    """The keys for a character of three bodies, whose episodes last a second at most."""
    return {
        "character_files": str(stored / "worm/worm.txt"),
        "char_ctrl_files": str(stored / "worm/worm_ctrl.txt"),
        "motion_file": str(stored / "worm/exported.txt"),
        "enable_char_contact_fall": False,
    }


@pytest.fixture
def tiny():
    """The keys for a run of three small iterations, one in each stage."""
    networks = {"actor_layers": [8], "critic_layers": [8], "rand_seed": 1, "test_episodes": 1}
    return networks | {"batch_size": 64, "init_samples": 64, "max_samples": 192}


@pytest.fixture
def cli(capsys):
    """Runs a command line of words, then keys, and gives the object that `--json` prints."""

    def run(*words, **keys):
        words = list(words)
        for key, value in keys.items():
            words += [f"--{key}", *(value if isinstance(value, list) else [value])]
        words = [str(each).lower() if isinstance(each, bool) else str(each) for each in words]
        capsys.readouterr()
        status = kinemimic.cli.main([*words, "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        assert "has no use for" not in printed.err
        return json.loads(printed.out)

    return run
