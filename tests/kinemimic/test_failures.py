"""Jobs that are signalled, killed or starved."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from env.mdp.terms import REWARDS, Python, Reward
from kinemimic import cli
from kinemimic.cli import main
from learning.models.checkpoint import Checkpoints
from scripts import kill_and_resume
from tests.processes import ROOT, TINY, WALK, command, kinemimic, python

pytestmark = pytest.mark.usefixtures("unplotted")

ENDLESS = [*TINY, "--pretrain_engine", "none", "--max_minutes", "60"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def logged_rows(folder):
    log = folder / "agent0_log.txt"
    return log.read_text().count("\n") - 1 if log.exists() else 0


@contextmanager
def running(folder, ranks):
    words = [ROOT / "run.py", *ENDLESS, "--output_path", folder, "--checkpoint_seconds", 1000]
    with subprocess.Popen(command(*words, ranks=ranks), stdout=subprocess.PIPE, text=True) as job:
        try:
            wait_for(lambda: logged_rows(folder) >= 3 or job.poll() is not None)
            yield job
        finally:
            with suppress(psutil.NoSuchProcess):
                job.kill()


@pytest.mark.parametrize(("ranks", "stop"), [(2, signal.SIGTERM), (1, signal.SIGINT)])
def test_usr1_saves_and_goes_on_and_a_stop_loses_nothing(tmp_path, capsys, ranks, stop):
    checkpoints = Checkpoints(tmp_path / "checkpoints")
    with running(tmp_path, ranks) as job:
        assert main([*ENDLESS, "--output_path", str(tmp_path), "--resume", "true"]) == 2
        assert "in use by another job" in capsys.readouterr().err

        job.send_signal(signal.SIGUSR1)
        wait_for(lambda: len(checkpoints.paths()) == 2)
        rows = logged_rows(tmp_path)
        wait_for(lambda: logged_rows(tmp_path) > rows)
        job.send_signal(stop)
        assert f"Stopped by {stop.name}" in job.communicate(timeout=120)[0]
    assert job.returncode == 0
    assert checkpoints.load()["counters"]["iteration"] == logged_rows(tmp_path)


def test_usr1_is_noted_while_a_run_starts(tmp_path, monkeypatch):
    def signal_then_resolve(*arguments):
        signal.raise_signal(signal.SIGUSR1)
        return resolve(*arguments)

    resolve, unnoted = cli._resolve, []
    monkeypatch.setattr(cli, "_resolve", signal_then_resolve)
    words = ["--output_path", str(tmp_path), "--pretrain_engine", "none", "--max_samples", "512"]
    before = signal.signal(signal.SIGUSR1, lambda *_: unnoted.append("it would have ended"))
    try:
        assert main([*TINY, *words]) == 0
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert not unnoted
    names = [path.name for path in Checkpoints(tmp_path / "checkpoints").paths()]
    assert names == ["checkpoint_0000000002.pt", "checkpoint_0000000001.pt"]


def test_a_rank_that_is_stopped_is_named_by_those_that_wait():
    script = """
import logging, os, signal
from learning.distributed import transport

world = transport.connect()
processes = world.share(os.getpid())
if world.rank:
    os.kill(os.getpid(), signal.SIGSTOP)
else:
    transport.LONG_WAIT_SECONDS = 0.2

    class Continue(logging.StreamHandler):
        def emit(self, record):
            super().emit(record)
            if "kill -CONT" in record.getMessage():
                os.kill(processes[1], signal.SIGCONT)

    transport.log.addHandler(Continue())
world.share(None)
"""
    done = python("-c", script, ranks=2)
    assert done.returncode == 0
    assert "for rank 1, which is stopped" in done.stderr


def test_a_killed_job_ends_whole_and_resumes(tmp_path):
    trials = kill_and_resume.run_trials(tmp_path, TINY, trials=3, longest_wait=0.5, seed=0)
    assert {trial.victim for trial in trials} == {"launcher", "rank"}
    assert [trial.faults for trial in trials] == [[]] * 3


def test_an_exception_on_one_rank_ends_all_with_its_traceback(tmp_path):
    script = tmp_path / "faulty.py"
    script.write_text(
        f"import os, sys\nsys.path.insert(0, {str(ROOT)!r})\n"
        "from kinemimic.cli import main\nfrom learning.agent import Agent\n"
        "if os.environ['PMI_RANK'] == '1':\n    Agent.decide = lambda *_: 1 / 0\n"
        "sys.exit(main())\n"
    )
    done = python(script, *ENDLESS, ranks=2, cwd=tmp_path)
    assert done.returncode == 1
    assert "rank 1: Traceback" in done.stderr
    assert "ZeroDivisionError" in done.stderr


def test_a_launcher_of_another_mpi_is_named():
    foreign = {**os.environ, "OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0"}
    done = kinemimic(*WALK, "--dry_run", "true", env=foreign)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "different MPIs" in done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_disk_is_named_and_costs_no_checkpoint(tmp_path, capsys):
    words = [*TINY, "--pretrain_engine", "none", "--output_path", str(tmp_path), "--resume", "true"]
    assert main([*words, "--max_samples", "512"]) == 0
    folder = tmp_path / "checkpoints"
    before = {path: path.read_bytes() for path in folder.iterdir()}
    (folder / ".checkpoint_0000000003.pt.partial").symlink_to("/dev/full")
    assert main([*words, "--max_samples", "768"]) == 1
    assert "No space left on device" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert main([*words, "--max_samples", "768"]) == 0


def test_numpy_has_one_maths_thread_while_training(tmp_path, monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def probe(state, reference):
        if not seen:
            seen.update(blas_threads())
        return state.pose[:, 0] * 0

    seen = set()
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setitem(REWARDS, "probe", Reward(Python("probe", probe), 1.0))
    words = [*TINY, "--extra_rewards", "probe", "--output_path", str(tmp_path)]
    with threadpool_limits(2, "blas"):
        assert main([*words, "--max_samples", "256"]) == 0
        assert seen == {1} and 2 in blas_threads()
