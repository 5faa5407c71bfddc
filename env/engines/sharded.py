"""A large batch as several small ones."""

import numpy as np

from env.character.model import Character
from env.engines.base import Engine
from env.settings import PhysicsSettings
from env.spec import Array

_PER_CHARACTER = (
    *("torques", "touched", "blown", "grounds"),
    *("_pose", "_velocity", "_wrenches", "_props"),
)


class ShardedEngine(Engine):
    """Runs each shard through a whole control step while its data is in the processor's cache."""

    def __init__(
        self,
        kind: type[Engine],
        shard_size: int,
        character: Character,
        physics: PhysicsSettings,
        num_envs: int,
    ) -> None:
        super().__init__(character, physics, num_envs)
        self._shard_size = shard_size
        self._rows = [slice(start, start + shard_size) for start in range(0, num_envs, shard_size)]
        self._shards = [kind(character, physics, len(self.blown[rows])) for rows in self._rows]
        for shard, rows in zip(self._shards, self._rows, strict=True):
            for name in _PER_CHARACTER:  # a shard works in place, on its rows of our arrays
                setattr(shard, name, getattr(self, name)[rows])

    def close(self) -> None:
        for shard in self._shards:
            shard.close()

    def step(self, targets: Array) -> None:
        for shard, rows in zip(self._shards, self._rows, strict=True):
            shard.step(targets[rows])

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
