"""Starting the ranks of a job, and ending all of them when one fails."""

import ctypes
import gc
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from env.spec import InputError, RunError, log
from learning.distributed import transport

_MAX_RANKS = 4096
_STARTED_AS = "KINEMIMIC_STARTED_AS"  # hands `own_command` on to the ranks


class SharedInputError(InputError):
    """Bad input that every rank has heard of, so that all can leave in good order."""


def use_one_maths_thread() -> None:
    """Ranks are the unit of parallelism. Takes effect in libraries not yet imported."""
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")


@contextmanager
def importing_quickly() -> Iterator[None]:
    """Torch and Numba make a million lasting objects: spare the collector from searching them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """Else glibc gives large blocks back to the system, and each update faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in (-3, 2**25), (-1, 2**28):  # M_MMAP_THRESHOLD, M_TRIM_THRESHOLD
            ctypes.CDLL(None).mallopt(option, size)


def maths_threads() -> int:
    """One, unless the user has asked for more."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdigit() else 1


def own_command(*words: str) -> str:
    """A command line for the user to copy, which starts Kinemimic as this process was started."""
    script = os.environ.get(_STARTED_AS) or _started_as()
    return f"{script} {shlex.join(words)}"


def as_a_value(path: str | Path) -> str:
    """On a command line, where it must not look like a key."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _started_as() -> str:
    if not sys.argv[0].endswith("run.py"):
        return "kinemimic"
    on_path = shutil.which("python") == sys.executable
    return shlex.join(["python" if on_path else os.path.relpath(sys.executable), sys.argv[0]])


def is_first_rank() -> bool:
    return transport.launcher_rank() == 0


def core_count() -> int:
    """Physical cores that this process may use."""
    import psutil

    physical = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        return min(physical, len(os.sched_getaffinity(0)))
    return physical


def rank_count(wanted: int | str) -> int:
    """The number that a value of `--num_workers` stands for."""
    ranks = core_count() if wanted == "auto" else int(wanted)
    if not 1 <= ranks <= _MAX_RANKS:
        raise InputError(f"--num_workers {ranks}: must be from 1 to {_MAX_RANKS}")
    return ranks


def rank_command(ranks: int, words: Sequence[str], module: str = "kinemimic.cli") -> list[str]:
    """The command that runs the module's `main` on `ranks` ranks of this interpreter."""
    root = str(Path(__file__).absolute().parents[2])
    start = f"import sys; sys.path[:0] = [{root!a}]; import {module} as m; sys.exit(m.main())"
    # -P keeps the working folder off the import path: DeepMimic's has its own env/ and learning/.
    command = [sys.executable, "-P", "-c", start, *words]
    if ranks == 1:
        return command
    own_first = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    mpiexec = shutil.which("mpiexec", path=own_first)
    if mpiexec is None:
        raise InputError("--num_workers needs mpiexec: pip install mpich, or load your own MPI")
    return [mpiexec, "-n", str(ranks), *command]


def refuse_unlinked_tasks(wanted: int | str | None) -> None:
    """Each would train alone. A number in `--num_workers` says that this is meant."""
    if (tasks := transport.unlinked_tasks()) > 1 and not isinstance(wanted, int):
        raise InputError(
            f"srun started {tasks} tasks without MPI, so each would train alone. Start the job "
            "with mpiexec, or with srun --mpi=pmi2 or --mpi=pmix; for separate runs, give "
            "--num_workers 1"
        )


def start_ranks(wanted: int | str | None, words: Sequence[str]) -> None:
    """Become mpiexec, so that signals and the exit status are the job's. Returns in a rank."""
    refuse_unlinked_tasks(wanted)
    running = transport.launcher_size()
    if wanted is None or (wanted == "auto" and running > 1):
        return
    ranks = rank_count(wanted)
    if ranks == running:
        return
    if running > 1:
        raise InputError(f"--num_workers is {ranks}, but the launcher started {running} ranks")
    command = rank_command(ranks, words)
    os.environ[_STARTED_AS] = _started_as()
    # One host: the ranks need no network listeners, and a scheduler must not spread them.
    for name, value in ("UCX_TLS", "self,sm"), ("HYDRA_RMK", "user"), ("HYDRA_LAUNCHER", "fork"):
        os.environ.setdefault(name, value)
    if sys.platform == "win32":  # where execv leaves the child behind, and loses its status
        sys.exit(subprocess.call(command))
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
        log.error("%s", error)
    if not all_know and transport.launcher_size() > 1:
        transport.connect().abort(status)
    return status


def end_other_ranks() -> None:
    """While handling an unexpected exception: show it and end the job, which would else hang."""
    if transport.launcher_size() > 1:
        print(f"rank {transport.launcher_rank()}: {traceback.format_exc()}", file=sys.stderr)
        sys.stderr.flush()
        transport.connect().abort(1)
