"""Messages between ranks. The only module that imports MPI, and only under a launcher."""

from __future__ import annotations

import functools
import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any, TypeVar

import psutil

from env.spec import Array, InputError, log

Value = TypeVar("Value")

_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
_SPIN_SECONDS = 2e-3
LONG_WAIT_SECONDS = 60.0
_neighbours: dict[int, int] = {}  # the process of each rank on this host
_yield_core = getattr(os, "sched_yield", lambda: time.sleep(0))


class Tag(IntEnum):
    """Kinds of point-to-point message."""

    CONTROL = 1  # pickled objects
    GRADIENT = 2
    WEIGHTS = 3
    INFER = 4
    INFERRED = 5  # and those above it: one for each network


class LauncherMismatchError(InputError):
    """The launcher started several ranks, but the MPI library does not see them."""


def launcher_size() -> int:
    """How many ranks the launcher says that it started."""
    names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
    # srun with PMIx states no size of its own. An interactive shell inherits its step's count.
    if "PMIX_RANK" in os.environ and "SLURM_PTY_PORT" not in os.environ:
        names.append("SLURM_STEP_NUM_TASKS")
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)


def unlinked_tasks() -> int:
    """How many tasks srun has started with no MPI between them; 1 anywhere else."""
    if any(name in os.environ for name in (*_RANK_VARIABLES, "PMI_SIZE", "SLURM_PTY_PORT")):
        return 1
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def launcher_rank() -> int:
    if launcher_size() == 1:
        return 0
    return next((int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ), 0)


def wait_until(ready: Callable[[], Value | None]) -> Value:
    """Poll until `ready` gives something. MPI's own waits burn a core, so long ones sleep."""
    start, patience = time.perf_counter(), LONG_WAIT_SECONDS
    while (value := ready()) is None:
        waited = time.perf_counter() - start
        if waited < _SPIN_SECONDS:
            _yield_core()
        else:
            time.sleep(min(waited / 50, 1e-3))
        if waited > patience:
            patience *= 4
            log.warning(
                "rank %d has waited %.0f s for %s", launcher_rank(), waited, _stalled_ranks()
            )
    return value


def _stalled_ranks() -> str:
    stopped = []
    for rank, process in _neighbours.items():
        with suppress(psutil.Error):
            if psutil.Process(process).status() == psutil.STATUS_STOPPED:
                stopped.append(
                    f"rank {rank}, which is stopped; `kill -CONT {process}` continues it"
                )
    return ", and ".join(stopped) or "another rank, which may be in a long test, or be stuck"


class Group:
    """A group of ranks. This base class is the group of one process, which needs no MPI."""

    rank = 0
    size = 1

    def share(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        return [value]

    def gather(self, value: Value) -> list[Value] | None:
        """Every rank's value, on rank 0."""
        return [value]

    def broadcast(self, value: Value) -> Value:
        """Rank 0's value, on every rank."""
        return value

    def sum(self, values: Array) -> None:
        """Replace every rank's array by the sum of them all."""

    def allgather_parts(self, values: Array, bounds: Array) -> None:
        """Give every rank's array each rank's own part of it, between (size + 1,) `bounds`."""

    def broadcast_array(self, values: Array) -> None:
        """Replace every rank's array by rank 0's."""

    def split(self, color: int | None) -> Group:
        """The ranks that gave the same color, in order. None gives a group of one."""
        return self

    def same_host(self) -> Group:
        return self

    def abort(self, status: int) -> None:
        raise SystemExit(status)


class MpiGroup(Group):
    """A group of several ranks, which can also exchange point-to-point messages."""

    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        self._mpi, self._comm = MPI, comm
        self._status = MPI.Status()
        self.rank, self.size = comm.rank, comm.size

    def share(self, value: Value) -> list[Value]:
        self._barrier()
        return list(self._comm.allgather(value))

    def gather(self, value: Value) -> list[Value] | None:
        self._barrier()
        return self._comm.gather(value)

    def broadcast(self, value: Value) -> Value:
        self._barrier()
        return self._comm.bcast(value)

    def sum(self, values: Array) -> None:
        self._barrier()
        self._comm.Allreduce(self._mpi.IN_PLACE, values)

    def allgather_parts(self, values: Array, bounds: Array) -> None:
        self._barrier()
        self._comm.Allgatherv(self._mpi.IN_PLACE, [values, (bounds[1:] - bounds[:-1], bounds[:-1])])

    def broadcast_array(self, values: Array) -> None:
        self._barrier()
        self._comm.Bcast(values)

    def split(self, color: int | None) -> Group:
        self._barrier()
        comm = self._comm.Split(self._mpi.UNDEFINED if color is None else color, self.rank)
        return Group() if color is None or comm.size == 1 else MpiGroup(comm)

    def same_host(self) -> Group:
        return MpiGroup(self._comm.Split_type(self._mpi.COMM_TYPE_SHARED, self.rank))

    def abort(self, status: int) -> None:
        time.sleep(0.1)  # lets the launcher forward the last lines of standard error
        self._comm.Abort(status)

    def send(self, value: Any, to: int) -> None:
        self.wait(self._comm.isend(value, to, Tag.CONTROL))

    def receive(self, source: int) -> Any:
        return wait_until(lambda: self._comm.improbe(source, Tag.CONTROL)).recv()

    def isend(self, values: Array, to: int, tag: int) -> Any:
        """Start a send. `values` must not change until `wait` has returned for it."""
        return self._comm.Isend(values, to, tag)

    def irecv(self, into: Array, source: int, tag: int) -> Any:
        """Start a receive, which `wait` completes."""
        return self._comm.Irecv(into, source, tag)

    def wait(self, request: Any) -> None:
        wait_until(lambda: request.Test() or None)

    def poll(self) -> tuple[int, Tag, int] | None:
        """The source, tag and size in bytes of a waiting message, if there is one."""
        if not self._comm.Iprobe(status=self._status):
            return None
        return self._status.source, Tag(self._status.tag), self._status.count

    def _barrier(self) -> None:
        """Wait for the others without burning a core; the collective that follows is then short."""
        self.wait(self._comm.Ibarrier())


@functools.cache
def connect() -> Group:
    """All the ranks of this job."""
    expected = launcher_size()
    if expected == 1:
        return Group()
    with warnings.catch_warnings(action="ignore"):  # mpi4py hints at what is checked below
        from mpi4py import MPI

    if MPI.COMM_WORLD.size != expected:
        raise LauncherMismatchError(
            f"the launcher started {expected} ranks, but the MPI library ({MPI.get_vendor()[0]}) "
            f"sees {MPI.COMM_WORLD.size}: they come from different MPIs. Use --num_workers, or "
            "the mpiexec beside this Python; for a cluster's own MPI, pip uninstall mpich"
        )
    world = MpiGroup(MPI.COMM_WORLD)
    _neighbours.update(world.same_host().share((world.rank, os.getpid())))
    return world
