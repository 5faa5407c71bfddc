"""The trainer under real mpiexec."""

import functools
import json

import pytest
import torch

from tests import toy
from tests.processes import program

MODES = [
    {"inference": inference, "param_server": server}
    for inference in ("local", "server")
    for server in ("sync", "async")
]
# Weights and gradients of 140 KB, far past the size below which MPI's sends never block.
WIDE = {"actor_layers": [128, 128], "critic_layers": [128, 128]}
SAMPLES = 10_000
TWO_HOSTS = ("-launcher", "fork", "-hosts", "127.0.0.1:2,localhost:2")
SLOW_RANK = {"run": {"param_server": "async"}, "slow_rank": 2}
CHECKS = {
    2: ["sync_update_equals_one_ranks", "waiting_does_not_burn_a_core"],
    3: [
        "sync_update_equals_one_ranks",
        "server_replies_equal_local_inference",
        "each_of_a_world_models_networks_is_served",
        "a_checkpoint_holds_every_shard_of_soap",
    ],
}


def launch(cases, ranks, launcher=(), checks=()):
    """The results of the toy's `cases`, and the finished job."""
    words = json.dumps(cases), *checks
    done = program("tests.learning.mpi_programs", *words, ranks=ranks, launcher=launcher)
    assert done.stdout, done.stderr
    assert checks or done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[0]), done


def arrangements(ranks):
    agent = WIDE | {"batch_size": 1000, "minibatch_size": 256, "actor_stepsize": 5e-4, "epochs": 2}
    agent["optimizer"] = "adam" if ranks < 4 else "soap"  # Adam's imports cost each rank seconds
    agent["averaged_share"] = 0.2
    run = {"max_samples": SAMPLES, "num_envs": 128 // ranks}
    return [{"agent": agent, "run": mode | run} for mode in MODES]


@functools.cache
def job_on(ranks, launcher):
    """One job does all that the tests ask of so many ranks, since each takes seconds to start."""
    if ranks == 1:
        return toy.results_of(arrangements(1)), None
    cases = arrangements(ranks) + [SLOW_RANK] * (ranks == 3)
    return launch(cases, ranks, launcher, CHECKS.get(ranks, ()))


@pytest.mark.parametrize(
    ("ranks", "launcher"), [(8, ()), (4, TWO_HOSTS), (3, ()), (2, ()), (1, ())], ids=str
)
def test_every_arrangement_solves_the_toy_task(ranks, launcher):
    results, _ = job_on(ranks, launcher)
    for mode, result in zip(MODES, results[: len(MODES)], strict=True):
        rows = result["rows"]
        assert result["score"] > 0.9, mode
        assert [row["Iteration"] for row in rows] == list(range(len(rows)))
        assert rows[-1]["Samples"] >= SAMPLES
        assert result["left_registered"] == 0
        assert result["hosts"] == (2 if launcher else 1)
        if ranks > 2:
            assert ("parameter server" in result["roles"]) == (mode["param_server"] == "async")
            assert ("actor" in result["roles"]) == (mode["inference"] == "server")
            assert (rows[1].get("Batch_Fill", 0) > 0) == (mode["inference"] == "server")


def test_a_slow_rank_does_not_stall_asynchronous_learners():
    (*_, result), _ = job_on(3, ())
    _, quick, slow = result["steps_by_rank"]
    assert quick > 5 * slow > 0  # learners that step together take equally many
    assert result["score"] > 0.9


@pytest.mark.parametrize("ranks", CHECKS)
def test_ranks_agree_with_one_process(ranks):
    _, done = job_on(ranks, ())
    assert done.stdout.splitlines()[1:] == [f"passed {name}" for name in CHECKS[ranks]], done.stderr
    assert done.returncode == 0, done.stderr


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_every_arrangement_solves_the_toy_task_on_a_gpu():
    runs = [mode | {"device": "cuda"} for mode in MODES]
    cases = [{"agent": agent, "run": run} for agent in ({}, toy.FIRST_ORDER) for run in runs]
    results, _ = launch(cases, ranks=3)
    assert min(result["score"] for result in results) > 0.9
