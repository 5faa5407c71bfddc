"""A large batch as several small ones."""

import numpy as np

from env.character.model import Character
from env.engines.library import LibraryEngine
from env.engines.state import State
from env.settings import PhysicsSettings
from env.spec import Array

_PER_CHARACTER = (
    *("torques", "touched", "blown", "grounds"),
    *("_pose", "_velocity", "_wrenches", "_props"),
)


class ShardedEngine(LibraryEngine):
    """Runs each shard through a whole control step while its data is in the processor's cache."""

    def __init__(
        self,
        kind: type[LibraryEngine],
        shard_size: int,
        character: Character,
        physics: PhysicsSettings,
        state: State,
    ) -> None:
        super().__init__(character, physics, state)
        self._shard_size, starts = shard_size, range(0, self.num_envs, shard_size)
        self._rows = [slice(start, start + shard_size) for start in starts]
        states = (State(character, physics, len(self.blown[rows])) for rows in self._rows)
        self._shards = [kind(character, physics, each) for each in states]
        for shard, rows in zip(self._shards, self._rows, strict=True):
            for name in _PER_CHARACTER:  # a shard works in place, on its rows of our arrays
                setattr(shard, name, getattr(self, name)[rows])

    def close(self) -> None:
        for shard in self._shards:
            shard.close()

    def scale_gains(self, kp: float, kd: float) -> None:
        for shard in self._shards:
            shard.scale_gains(kp, kd)

    def _simulate(self, targets: Array, pd_steps: int) -> None:
        for shard, rows in zip(self._shards, self._rows, strict=True):
            shard._simulate(targets[rows], pd_steps)

    def _build_props(self) -> None:
        for shard in self._shards:
            shard.set_prop(self.prop)

    def _store_props(self) -> None:
        for shard in self._shards:
            shard._store_props()

    def _store(self, ids: Array) -> None:
        owners, rows = np.divmod(ids, self._shard_size)
        for owner in np.unique(owners):
            self._shards[owner]._store(rows[owners == owner])
