"""A user's script under mpiexec, where a rank that just exits leaves the others waiting."""

import os
import signal
import sys
from typing import Any


def end_job_on_exception() -> None:
    """From now on, an exception that nothing catches ends every rank."""
    show = sys.excepthook

    def show_and_end(*exception: Any) -> None:
        show(*exception)
        from learning.distributed import transport

        if transport.launcher_size() == 1:
            return
        sys.stdout.flush()
        sys.stderr.flush()
        if "mpi4py.MPI" in sys.modules:
            transport.connect().abort(1)
        # Starting MPI only to abort would wait for the others. Launchers heed death by a signal.
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))  # Windows has none

    sys.excepthook = show_and_end
