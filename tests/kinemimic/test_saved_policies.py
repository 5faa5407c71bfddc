"""Which policies a run keeps, and when."""

from contextlib import closing, contextmanager

import pytest

from kinemimic.cli import main
from kinemimic.config.runs import make_setup
from kinemimic.policy.loader import open_policy
from kinemimic.training.run_folder import RunFolder
from tests.configs import from_keys
from tests.processes import TINY

MODEL, TRACKING, HARDENED = "agent0_model.pt", "agent0_tracking.pt", "agent0_hardened.pt"


@contextmanager
def offering(folder, is_resumed=False, **keys):
    """Gives `offer(number, tested, probed)`, which says the number of each policy then saved."""
    walk = {"motion_file": "data/motions/humanoid3d_walk.txt", "output_path": folder}
    setup = make_setup(from_keys(walk | keys))
    checkpoint = {"counters": {"iteration": 0, "samples": 0}} if is_resumed else None

    def offer(number, tested, probed, is_hardened=False):
        scores = {"normalized_return": tested, "probe_return": probed, "is_hardened": is_hardened}
        record = {"samples": number} | {key: value for key, value in scores.items() if value}
        recorder.offer_policy(setup.model.state_dict(), record)
        return {path.name: open_policy(path).training["samples"] for path in folder.glob("*.pt")}

    with closing(RunFolder(setup.run)) as run, closing(run.open(setup, checkpoint)) as recorder:
        yield offer


def test_a_probe_counts_toward_a_tested_policy_only_against_another_probe(tmp_path):
    offers = [(0.88, 0.79), (0.87, 0.84), (0.70, 0.90), (0.86, None), (0.89, None)]
    with offering(tmp_path) as offer:
        assert [offer(n, *each)[MODEL] for n, each in enumerate(offers)] == [0, 1, 1, 1, 4]


def test_a_better_probe_is_saved_at_once_and_the_run_still_ends_on_its_best_test(tmp_path):
    offers = [(0.6, 0.6), (None, 0.9), (None, 0.905), (None, 0.8), (None, 0.95), (0.3, 0.3)]
    with offering(tmp_path) as offer:
        assert [offer(n, *each)[MODEL] for n, each in enumerate(offers)] == [0, 1, 1, 1, 4, 0]


def test_hardening_keeps_the_best_of_both_kinds_across_a_resume(tmp_path):
    with offering(tmp_path) as offer:
        offer(0, 0.95, 0.95)
        assert offer(1, 0.94, 0.94) == {MODEL: 0}
        assert offer(2, 0.89, 0.89, True) == {MODEL: 0, TRACKING: 0, HARDENED: 2}
        assert offer(3, 0.93, 0.93, True) == {MODEL: 3, TRACKING: 0, HARDENED: 3}
    with offering(tmp_path, is_resumed=True) as offer:
        assert offer(4, 0.94, 0.94) == {MODEL: 3, TRACKING: 0, HARDENED: 3}
        assert offer(5, 0.96, 0.96) == {MODEL: 3, TRACKING: 5, HARDENED: 3}
        assert offer(6, 0.94, 0.94, True) == {MODEL: 6, TRACKING: 5, HARDENED: 6}


def test_a_library_saves_its_latest_policy_whatever_the_test_drew(tmp_path):
    with offering(tmp_path, library=True) as offer:
        assert [offer(n, tested, None)[MODEL] for n, tested in enumerate((0.9, 0.8))] == [0, 1]


@pytest.mark.parametrize(
    "name", ["config.yaml", "agent0_log.png", "agent0_models/agent0_int_model_0000000200.pt"]
)
def test_a_new_run_keeps_a_users_file_in_its_folder(tmp_path, capsys, name):
    (tmp_path / "agent0_models").mkdir()
    (tmp_path / name).write_text("mine")
    assert (
        main(
            [
                *TINY,
                "--max_samples",
                "1",
                "--output_path",
                str(tmp_path),
                "--int_output_path",
                str(tmp_path),
            ]
        )
        == 2
    )
    assert name in capsys.readouterr().err and (tmp_path / name).read_text() == "mine"
