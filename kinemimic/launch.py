"""Starting the ranks of a job, and ending all of them when one fails."""

from __future__ import annotations

import logging
import os
import shutil
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from env.spec import InputError, RunError
from learning.distributed import transport

log = logging.getLogger("kinemimic")


class SharedInputError(InputError):
    """Bad input that every rank has heard of, so that all can leave in good order."""


def use_one_maths_thread() -> None:
    """Ranks are the unit of parallelism. Takes effect in libraries not yet imported."""
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")


def is_first_rank() -> bool:
    return transport.launcher_rank() == 0


def core_count() -> int:
    """Physical cores that this process may use."""
    import psutil

    physical = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        return min(physical, len(os.sched_getaffinity(0)))
    return physical


def mpi_command(ranks: int, words: Sequence[str]) -> list[str]:
    """The command that runs `kinemimic WORDS` on `ranks` ranks of this interpreter."""
    own_first = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    mpiexec = shutil.which("mpiexec", path=own_first)
    if mpiexec is None:
        raise InputError("--num_workers needs mpiexec: pip install mpich, or load your own MPI")
    # -P keeps the working folder off the import path: DeepMimic's has its own env/ and learning/.
    root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    start = f"import sys; sys.path.insert(0, {root!a}); from kinemimic.cli import main; exit(main())"
    return [mpiexec, "-n", str(ranks), sys.executable, "-P", "-c", start, *words]


def become_launcher(ranks: int, words: Sequence[str]) -> NoReturn:
    """Replace this process with mpiexec, so that signals and the exit status are the job's."""
    command = mpi_command(ranks, words)
    os.environ.setdefault("UCX_TLS", "self,sm")  # one host: the ranks need no network listeners
    os.execv(command[0], command)


@contextmanager
def agreeing_on_input() -> Iterator[None]:
    """Run the block on every rank; if any meets bad input, all raise the first such error."""
    if transport.launcher_size() == 1:
        yield
        return
    world = transport.connect()
    message = None
    try:
        yield
    except InputError as error:
        message = str(error) if world.rank == 0 else f"on rank {world.rank}: {error}"
    messages = [each for each in world.share(message) if each is not None]
    if messages:
        raise SharedInputError(messages[0])


def fail(error: InputError | RunError) -> int:
    """Report the error once for the job, see that no rank waits for this one, give the status."""
    status = 2 if isinstance(error, InputError) else 1
    all_know = isinstance(error, SharedInputError | transport.LauncherMismatchError)
    if is_first_rank() or not all_know:
        print(f"error: {error}", file=sys.stderr, flush=True)
    if not all_know and transport.launcher_size() > 1:
        transport.connect().abort(status)
    return status


def end_other_ranks() -> None:
    """While handling an unexpected exception: show it and end the job, which would else hang."""
    if transport.launcher_size() > 1:
        print(f"rank {transport.launcher_rank()}: {traceback.format_exc()}", file=sys.stderr)
        sys.stderr.flush()
        transport.connect().abort(1)
