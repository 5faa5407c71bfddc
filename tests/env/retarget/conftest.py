import pytest

from env.retarget.importer import Options, import_take
from tests.takes import play, write_take

WHOLE = Options(loop="none")


@pytest.fixture(scope="module")
def fit(tmp_path_factory, humanoid):
    path = tmp_path_factory.mktemp("takes") / "take.bvh"

    def imported(poses, options=WHOLE, style=None):
        write_take(path, humanoid, poses, style)
        return import_take(path, humanoid, options)

    return imported


@pytest.fixture(scope="module")
def walking(humanoid, stock_clip):
    return lambda seconds=1.2, rate=60: play(humanoid, stock_clip("walk"), seconds, rate)


@pytest.fixture(scope="module")
def plain(fit, walking):
    return fit(walking())
