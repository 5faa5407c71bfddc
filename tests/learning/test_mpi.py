"""The trainer under real mpiexec."""

import json

import pytest
import torch

from tests.processes import python

MODES = [
    {"inference": inference, "param_server": server}
    for inference in ("local", "server")
    for server in ("sync", "async")
]
# Weights and gradients of 140 KB, far past the size below which MPI's sends never block.
WIDE = {"actor_layers": [128, 128], "critic_layers": [128, 128], "optimizer": "adam"}
TWO_HOSTS = ("-launcher", "fork", "-hosts", "127.0.0.1:2,localhost:2")


def train(cases, ranks, launcher=()):
    done = python(
        "-m", "mpi4py", "-m", "tests.toy", json.dumps(cases), ranks=ranks, launcher=launcher
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("ranks", "launcher"), [(1, ()), (2, ()), (3, ()), (8, ()), (4, TWO_HOSTS)], ids=str
)
def test_every_arrangement_solves_the_toy_task(ranks, launcher):
    agent = WIDE | {"batch_size": 1000, "minibatch_size": 256, "actor_stepsize": 5e-4, "epochs": 2}
    cases = [{"agent": agent, "run": mode | {"max_samples": 16_000}} for mode in MODES]
    for mode, result in zip(MODES, train(cases, ranks, launcher), strict=True):
        rows = result["rows"]
        assert result["score"] > 0.9, mode
        assert [row["Iteration"] for row in rows] == list(range(len(rows)))
        assert rows[-1]["Samples"] >= 16_000
        assert result["left_registered"] == 0
        assert result["hosts"] == (2 if launcher else 1)
        if ranks > 2:
            assert ("parameter server" in result["roles"]) == (mode["param_server"] == "async")
            assert ("actor" in result["roles"]) == (mode["inference"] == "server")
            assert (rows[1].get("Batch_Fill", 0) > 0) == (mode["inference"] == "server")


def test_a_slow_rank_does_not_stall_asynchronous_learners():
    (result,) = train([{"run": {"param_server": "async"}, "slow_rank": 2}], ranks=3)
    _, quick, slow = result["steps_by_rank"]
    assert quick > 5 * slow > 0  # learners that step together take equally many
    assert result["score"] > 0.9


@pytest.mark.parametrize(
    ("ranks", "checks"),
    [
        (2, ["sync_update_equals_one_ranks", "waiting_does_not_burn_a_core"]),
        (3, ["sync_update_equals_one_ranks", "server_replies_equal_local_inference"]),
        (3, ["a_checkpoint_holds_every_shard_of_soap"]),
    ],
)
def test_ranks_agree_with_one_process(ranks, checks):
    done = python("-m", "mpi4py", "-m", "tests.learning.mpi_programs", *checks, ranks=ranks)
    assert done.stdout.splitlines() == [f"passed {name}" for name in checks], done.stderr


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_every_arrangement_solves_the_toy_task_on_a_gpu():
    results = train([{"run": mode | {"device": "cuda"}} for mode in MODES], ranks=3)
    assert min(result["score"] for result in results) > 0.9
