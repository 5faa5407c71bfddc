"""A large batch as several small ones, in this process or each in its own."""

import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from env.character.model import Character
from env.engines.library import LibraryEngine
from env.engines.state import State
from env.settings import PhysicsSettings
from env.spec import Array, RunError

_PER_CHARACTER = (
    *("torques", "touched", "blown", "grounds"),
    *("_pose", "_velocity", "_wrenches", "_props"),
)


class _Shard:
    """An engine that works in place, on its rows of the whole batch's arrays."""

    def __init__(self, make: Callable[[], LibraryEngine], arrays: list[Array]) -> None:
        self._engine = make()
        vars(self._engine).update(zip(_PER_CHARACTER, arrays, strict=True))

    def begin(self, method: str, *arguments: Any) -> None:
        getattr(self._engine, method)(*arguments)

    def wait(self) -> None:
        """It is done already."""

    def close(self) -> None:
        self._engine.close()


class _ForkedShard:
    """The same in a child process. The arrays go there with each call, and come back."""

    def __init__(self, make: Callable[[], LibraryEngine], arrays: list[Array]) -> None:
        self._arrays, (self._pipe, theirs) = arrays, multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=self._serve, args=(make, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def begin(self, method: str, *arguments: Any) -> None:
        with suppress(OSError):  # `wait` tells
            self._pipe.send((self._arrays, method, *arguments))

    def wait(self) -> None:
        try:
            self._take(self._pipe.recv())
        except (EOFError, OSError):
            raise RunError("a process that simulates has ended; is memory short?") from None

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _take(self, arrays: list[Array]) -> None:
        for own, other in zip(self._arrays, arrays, strict=True):
            own[:] = other

    def _serve(self, make: Callable[[], LibraryEngine], pipe: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._pipe.close()
        shard = _Shard(make, self._arrays)
        with suppress(EOFError, ConnectionError):  # the parent has gone
            while True:
                arrays, *call = pipe.recv()
                self._take(arrays)
                shard.begin(*call)
                pipe.send(self._arrays)


class ShardedEngine(LibraryEngine):
    """Runs each shard through a whole control step while its data is in the processor's cache."""

    def __init__(
        self,
        kind: type[LibraryEngine],
        shard_size: int,
        character: Character,
        physics: PhysicsSettings,
        state: State,
        forks: bool = False,
    ) -> None:
        super().__init__(character, physics, state)
        self._shard_size, starts = shard_size, range(0, self.num_envs, shard_size)
        self._rows = [slice(start, start + shard_size) for start in starts]
        self._shards = [
            (_ForkedShard if forks else _Shard)(
                partial(kind, character, physics, State(character, physics, len(self.blown[rows]))),
                [getattr(self, name)[rows] for name in _PER_CHARACTER],
            )
            for rows in self._rows
        ]

    def close(self) -> None:
        for shard in self._shards:
            shard.close()

    def scale_gains(self, kp: float, kd: float) -> None:
        self._call("scale_gains", lambda _: (kp, kd))

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        self._call("_simulate", lambda index: (targets[self._rows[index]], pd_steps))

    def _build_props(self) -> None:
        self._call("set_prop", lambda _: (self.prop,))

    def _store_props(self) -> None:
        self._call("_store_props", lambda _: ())

    def _store(self, ids: Array) -> None:
        owners, rows = np.divmod(ids, self._shard_size)
        self._call("_store", lambda index: (rows[owners == index],), np.unique(owners))

    def _call(
        self, method: str, arguments: Callable[[int], Any], only: Array | None = None
    ) -> None:
        indices = range(len(self._shards)) if only is None else only
        for index in indices:
            self._shards[index].begin(method, *arguments(index))
        for index in indices:
            self._shards[index].wait()
