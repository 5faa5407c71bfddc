"""Imported takes, kept in the user's cache folder. No fault of the cache stops a command."""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import platformdirs

import env
from env.spec import log

_MOST_BYTES = 2 * 2**30
_Result = TypeVar("_Result")


class TakeCache:
    """An entry is compressed for zlib's checksum, which tells a torn or damaged one."""

    def __init__(self) -> None:
        self._folder = platformdirs.user_cache_path("kinemimic") / "takes"
        sources = sorted(Path(env.__file__).parent.rglob("*.py"))  # so an upgrade imports anew
        self._version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
        self._is_writable = True
        with suppress(OSError):
            self._trim()

    def get(self, key: str, make: Callable[[], _Result]) -> _Result:
        """What `make` gives, or gave before under this `key`."""
        entry = self._folder / hashlib.sha256(ascii((self._version, key)).encode()).hexdigest()
        with suppress(OSError, zlib.error):
            return pickle.loads(zlib.decompress(entry.read_bytes()))
        result = make()
        try:
            if self._is_writable:
                self._folder.mkdir(parents=True, exist_ok=True)
                entry.write_bytes(zlib.compress(pickle.dumps(result), level=1))
        except OSError as error:
            log.warning("There is no cache for imported takes: %s", error)
            self._is_writable = False
        return result

    def _trim(self) -> None:
        """Delete the entries that were used longest ago."""
        size = 0
        for entry in sorted(self._folder.iterdir(), key=lambda each: -each.stat().st_atime):
            if (size := size + entry.stat().st_size) > _MOST_BYTES:
                entry.unlink()
