"""What a compiled model's geoms collide with."""

from itertools import combinations
from typing import Any

import mujoco
import numpy as np

from env.math import rotation
from env.math.trees import chain
from env.robots.geometry import Geom
from env.spec import Array

_CLOSE_KIN = 3  # joints apart; a shape that was only fitted does not meet such a link


class Contacts:
    """Which geoms can meet, by MuJoCo's rules."""

    def __init__(self, model: Any) -> None:
        self._model, self._floor = model, model.body_geomadr[0]
        masks = (model.geom_contype[:, None] & model.geom_conaffinity) > 0
        self._masks, self._paired = masks | masks.T, np.zeros_like(masks)
        self._paired[model.pair_geom1, model.pair_geom2] = True
        self._paired |= self._paired.T
        self.on_floor = (self._masks | self._paired)[self._floor]  # (geoms,), as is the next
        self.is_solid = (model.geom_contype | model.geom_conaffinity > 0) | self._paired.any(axis=0)

    def body_pairs(self) -> list[tuple[int, int]]:
        model, pairs = self._model, []
        welds, parents = model.body_weldid, model.body_parentid
        exact = [int(getattr(mujoco.mjtGeom, f"mjGEOM_{n}")) for n in ("SPHERE", "CAPSULE", "BOX")]
        geoms = [
            np.flatnonzero(self.is_solid & (model.geom_bodyid == b)) for b in range(model.nbody)
        ]
        for a, b in combinations(range(1, model.nbody), 2):
            both = np.ix_(geoms[a], geoms[b])
            if not (self._masks[both].any() or self._paired[both].any()):
                continue
            is_spared = welds[a] in (welds[b], welds[parents[welds[b]]])
            is_spared |= (a << 16) + b in model.exclude_signature
            if not np.isin(model.geom_type[[*geoms[a], *geoms[b]]], exact).all():
                is_spared |= len({*chain(parents, a)} ^ {*chain(parents, b)}) <= _CLOSE_KIN
            if self._paired[both].any() or not is_spared:
                pairs.append((a, b))
        return pairs

    def friction(self, foot: int, data: Any) -> float:
        """Of its lowest geom on the floor."""
        model = self._model
        geoms = np.flatnonzero(self.on_floor & (model.geom_bodyid == foot))
        if not len(geoms):
            return float(model.geom_friction[self._floor, 0])
        both = [self._floor, geoms[data.geom_xpos[geoms, 2].argmin()]]
        for index, pair in enumerate(zip(model.pair_geom1, model.pair_geom2, strict=True)):
            if set(pair) == set(both):
                return float(model.pair_friction[index, 0])
        return float(
            max(zip(model.geom_priority[both], model.geom_friction[both, 0], strict=True))[1]
        )


def bottoms(model: Any, data: Any, geoms: Array) -> Array:
    """(bodies,) how low each one's `geoms`, a mask, reach in `data`. Infinite if it has none."""
    lowest = np.full(model.nbody, np.inf)
    for index in np.flatnonzero(geoms & (model.geom_bodyid > 0)).tolist():
        body, balls = model.geom_bodyid[index], Geom(model, index, np.zeros(3)).balls()
        heights = rotation.rotate(rotation.to_y_up(data.xquat[body]), balls[:, :3])[:, 1]
        lowest[body] = min(lowest[body], data.xpos[body, 2] + (heights - balls[:, 3]).min())
    return lowest


def bear(spec: Any, model: Any, feet: list[int]) -> list[int]:
    """Widen the floor's contact masks to meet those `feet` that would fall through it."""
    on_floor, floor = Contacts(model).on_floor, spec.worldbody.geoms[0]
    missed = [foot for foot in feet if not on_floor[model.geom_bodyid == foot].any()]
    for geom in np.flatnonzero(np.isin(model.geom_bodyid, missed)):
        floor.contype |= model.geom_conaffinity[geom]
        floor.conaffinity |= model.geom_contype[geom]
    model.geom_contype[0], model.geom_conaffinity[0] = floor.contype, floor.conaffinity
    return missed
