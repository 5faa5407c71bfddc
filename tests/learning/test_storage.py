import pickle
import zipfile

import numpy as np
import pytest
import torch

from env.spec import InputError, RunError
from learning.models import storage

NUMBERS = torch.arange(64.0)


class Trap:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture
def path(tmp_path):
    storage.save(
        tmp_path / "file.pt", storage.pack("policy", 1, {"numbers": NUMBERS, "name": "walk"})
    )
    return tmp_path / "file.pt"


def test_what_is_saved_loads_and_nothing_is_left_beside_it(path):
    content = storage.load(path, "policy", 1)
    assert torch.equal(content["numbers"], NUMBERS)
    assert content["name"] == "walk"
    assert list(path.parent.iterdir()) == [path]


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            storage.load(path, "policy", 1)


def test_a_flipped_bit_is_refused_or_harmless(path):
    whole = path.read_bytes()
    start = whole.index(NUMBERS.numpy().tobytes())
    rng = np.random.default_rng(0)
    for at in [start, *rng.integers(len(whole), size=300)]:
        changed = bytearray(whole)
        changed[at] ^= 1 << rng.integers(8)
        path.write_bytes(changed)
        try:
            content = storage.load(path, "policy", 1)
        except InputError as error:
            assert at != start or "checksum" in str(error)
        else:  # the bit was in padding or a date
            assert torch.equal(content["numbers"], NUMBERS)
            assert content["name"] == "walk"


@pytest.mark.parametrize("content", [{"weight": NUMBERS}, NUMBERS, {"format": "kinemimic other"}])
def test_a_foreign_torch_file_is_named_as_such(path, content):
    torch.save(content, path)
    with pytest.raises(InputError, match="a torch file, but not a Kinemimic policy"):
        storage.load(path, "policy", 1)


@pytest.mark.parametrize(
    "write",
    [
        torch.save,
        lambda content, path: torch.save(content, path, _use_new_zipfile_serialization=False),
        lambda content, path: path.write_bytes(pickle.dumps(content)),
    ],
)
def test_code_in_a_file_is_not_run(path, write):
    marker = path.with_name("ran")
    write({"format": "kinemimic policy", "version": 1, "trap": Trap(marker)}, path)
    with pytest.raises(InputError, match="not a Kinemimic policy"):
        storage.load(path, "policy", 1)
    assert not marker.exists()
    pickle.loads(pickle.dumps(Trap(marker))).close()
    assert marker.exists()  # the trap does work


def test_a_newer_version_asks_for_an_upgrade(path):
    storage.save(path, storage.pack("policy", 2, {}))
    with pytest.raises(storage.NewerFormatError, match=r"version is 2.*upgrade"):
        storage.load(path, "policy", 1)


def test_the_limit_is_on_the_unpacked_size(path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", bytes(20_000))
    with pytest.raises(InputError, match="limit"):
        storage.load(path, "policy", 1)


def test_a_failed_write_keeps_the_earlier_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(storage.os, "fsync", full)
    with pytest.raises(RunError, match="No space"):
        storage.save(path, storage.pack("policy", 1, {}))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
