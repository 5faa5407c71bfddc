"""Running real commands and real mpiexec from tests."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MPIEXEC = str(Path(sysconfig.get_path("scripts"), "mpiexec"))
WALK = ["--arg_file", "args/train_humanoid3d_walk_args.txt"]
# A real run that takes a few seconds.
TINY = [*WALK, "--batch_size", "256", "--init_samples", "256", "--test_episodes", "2"]


def command(*words, ranks=1, launcher=()):
    start = [MPIEXEC, *launcher, "-n", str(ranks)] if ranks > 1 else []
    return [*start, sys.executable, *map(str, words)]


def python(*words, ranks=1, launcher=(), cwd=ROOT, env=None):
    return subprocess.run(
        command(*words, ranks=ranks, launcher=launcher),
        cwd=cwd,
        env={**os.environ, "OMP_NUM_THREADS": "1"} if env is None else env,
        capture_output=True,
        text=True,
        timeout=240,
    )


def program(module, *words, **options):
    """Runs the module's `main` on ranks that all end if one raises."""
    script = "import sys; from kinemimic.training.launch import importing_quickly\n"
    script += f"with importing_quickly(): from {module} import main\nmain(*sys.argv[1:])"
    return python("-m", "mpi4py", "-c", script, *words, **options)


def kinemimic(*words, **options):
    return python(ROOT / "run.py", *words, **options)
