"""The kernels' cache never stops a program, and never hands it another machine's code."""

import os

import pytest

from tests.processes import python

PROGRAM = """
import resource, signal, sys
from env.compiling import kernel

@kernel
def twice(x):
    return 2 * x

if sys.argv[1:]:  # as on a full disk, no file can grow
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
print(twice(21), sum(twice.stats.cache_hits.values()))
"""


def test_a_damaged_or_full_cache_costs_only_a_compilation(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(*words):
        env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return python(tmp_path / "program.py", *words, env=env)

    full = run("full")
    assert full.stdout == "42 0\n" and "cannot be kept" in full.stderr
    assert run().stdout == "42 0\n"
    (code,), (index,) = tmp_path.rglob("*.nbc"), tmp_path.rglob("*.nbi")
    whole = code.read_bytes()
    middle = len(whole) // 2
    code.write_bytes(whole[:middle] + bytes(16) + whole[middle + 16 :])
    assert run().stdout == "42 0\n"
    index.write_bytes(b"")
    assert [run().stdout, run().stdout] == ["42 0\n", "42 1\n"]


@pytest.mark.parametrize(("features", "width"), [({}, 8), ({"NUMBA_CPU_FEATURES": "+avx512f"}, 16)])
def test_the_vector_width_follows_from_the_caches_key_and_not_the_host(features, width):
    env = {**os.environ, "NUMBA_CPU_NAME": "generic", **features}
    program = "from env.math.lanes import WIDTH; print(WIDTH)"
    assert python("-c", program, env=env).stdout == f"{width}\n"


def test_processes_that_each_wrote_a_part_of_the_cache_leave_it_usable(tmp_path):
    """Numba names compiled code by how many functions its process had compiled before."""
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    program = (
        "import numba, numpy as np; {}\n"
        "from env.math import rotation; print(rotation.cross(np.eye(3)[0], np.eye(3)[1]))"
    )
    assert python("-c", program.format(""), env=env).stdout == "[0. 0. 1.]\n"
    for index in tmp_path.rglob("rotation.*.nbi"):
        index.unlink()
    other = program.format("numba.njit(lambda: 0)()")
    assert python("-c", other, env=env).stdout == "[0. 0. 1.]\n"
