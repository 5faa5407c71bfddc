import pytest

from env.robots.reader import read_robot
from tests.robots import bowing, write_biped


@pytest.fixture(scope="session")
def biped_file(tmp_path_factory):
    return write_biped(tmp_path_factory.mktemp("biped"))


@pytest.fixture(scope="session")
def biped(biped_file):
    return read_robot(biped_file)


@pytest.fixture(scope="session")
def qpos(biped_file):
    return bowing(biped_file)
