"""A link's geoms, as the few balls and solids that the simd engine needs, and as one mesh."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from trimesh import creation

from env.character.model import MAX_BALLS, Color, Shape, Solid
from env.formats.meshes import body_mesh
from env.math import rotation
from env.spec import Array

_G = mujoco.mjtGeom
_SHAPES: dict[int, Shape] = {
    int(_G.mjGEOM_SPHERE): "sphere",
    int(_G.mjGEOM_CAPSULE): "capsule",
    int(_G.mjGEOM_CYLINDER): "cylinder",
    int(_G.mjGEOM_BOX): "box",
}
_TOLERANCE = 0.004  # m by which a link's balls may fall short of its geoms
_MOST_SOLIDS = 3  # a link with more has one box around them
_SLIMMING = 0.85  # of a mesh's bounding box, whose corners are empty
_MOST_TRIANGLES = 2500  # of a link's look
_UNSET_COLOR = (0.5, 0.5, 0.5, 1.0)  # any other of a geom's own hides its material's
_DIRECTIONS = np.array(creation.icosphere(subdivisions=2).vertices)


class Geom:
    """One of a compiled model's, in its link's frame with Y up."""

    def __init__(self, model: Any, index: int, origin: Array) -> None:
        """`origin` is that of the model's body, in the link's frame."""
        self.offset = origin + rotation.to_y_up(model.geom_pos[index])
        self.turn = rotation.to_y_up(model.geom_quat[index])
        self.shape, half = _SHAPES.get(int(model.geom_type[index])), model.geom_size[index]
        self.is_exact = self.shape in ("sphere", "capsule", "box")
        self.half = np.abs(rotation.to_y_up(half)) if self.shape in (None, "box") else half
        material, color = model.geom_matid[index], model.geom_rgba[index]
        if material >= 0 and tuple(color) == _UNSET_COLOR:
            color = model.mat_rgba[material]
        self.color: Color = (color[0].item(), color[1].item(), color[2].item(), 1.0)
        if model.geom_type[index] == _G.mjGEOM_MESH:
            mesh = model.geom_dataid[index]
            first, face = model.mesh_vertadr[mesh], model.mesh_faceadr[mesh]
            points = rotation.to_y_up(model.mesh_vert[first : first + model.mesh_vertnum[mesh]])
            self.triangles = model.mesh_face[face : face + model.mesh_facenum[mesh]].astype(int)
        elif self.shape:
            points, self.triangles, _ = body_mesh(_solid(self.shape, self.half))
        else:  # an ellipsoid
            points, self.triangles, _ = body_mesh(_solid("sphere", np.ones(3)))
            points = points * self.half
        self._points, self.vertices = points, self._placed(points)

    def balls(self) -> Array:
        """(n, 4) whose convex hull is the geom."""
        if self.shape in ("sphere", "capsule"):
            ends = np.outer((-1, 1), (0, self.half[1] * (self.shape == "capsule"), 0))
            return np.column_stack([self._placed(ends), np.full(2, self.half[0])])
        return np.column_stack([self.vertices, np.zeros(len(self.vertices))])

    def solid(self) -> Solid:
        """Itself, or a box or capsule fitted to it."""
        if self.shape and self.is_exact:
            return _solid(self.shape, self.half, self.offset, self.turn)
        radius, length = self.half[:2]
        if self.shape == "cylinder" and length > radius:
            return _solid("capsule", np.array([radius, length - radius, 0]), self.offset, self.turn)
        low, high = self._points.min(axis=0), self._points.max(axis=0)
        centre = self._placed((low + high) / 2)
        return _solid("box", _SLIMMING * (high - low) / 2, centre, self.turn)

    def _placed(self, points: Array) -> Array:
        return rotation.rotate(self.turn, points) + self.offset


def solids(geoms: Sequence[Geom]) -> tuple[Solid, ...]:
    if len(geoms) <= _MOST_SOLIDS:
        return tuple(geom.solid() for geom in geoms)
    vertices = np.vstack([geom.vertices for geom in geoms])
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    is_flat = (high - low).min() < 0.3 * (high - low).max()  # as a sole of many capsules is
    if is_flat:
        return (_solid("box", (high - low) / 2, (low + high) / 2),)
    return tuple(geom.solid() for geom in geoms)


def ground_balls(geoms: Sequence[Geom], down: Array) -> Array:
    """(n, 4) chosen one by one, each where the others fall shortest. A link most often meets the
    ground on the side that is `down` at rest, so that side counts for more."""
    balls = np.vstack([geom.balls() for geom in geoms])
    aslant = down + 0.5 * _DIRECTIONS
    directions = np.vstack([aslant / np.linalg.norm(aslant, axis=1, keepdims=True), _DIRECTIONS])
    weights = np.repeat([4.0, 0.25], len(_DIRECTIONS))
    balls = balls[np.unique((balls[:, :3] @ directions.T + balls[:, 3:]).argmax(axis=0))]
    reaches = balls[:, :3] @ directions.T + balls[:, 3:]  # (balls, directions)
    chosen = [int((balls[:, :3] @ down + balls[:, 3]).argmax())]
    while len(chosen) < MAX_BALLS:
        shortfalls = weights * (reaches.max(axis=0) - reaches[chosen].max(axis=0))
        if shortfalls.max() < _TOLERANCE:
            break
        chosen.append(int(reaches[:, shortfalls.argmax()].argmax()))
    return balls[chosen]


def look(geoms: Sequence[Geom]) -> tuple[Array, Array, tuple[tuple[int, Color], ...]]:
    """Vertices and triangles of them all, and `Parts.colors`. Vertices that share a cell of a grid
    become one, on an ever coarser grid, until there are few enough triangles."""
    starts = np.cumsum([0, *(len(geom.vertices) for geom in geoms)])
    vertices = np.vstack([geom.vertices for geom in geoms])
    triangles = np.vstack([geom.triangles + at for geom, at in zip(geoms, starts, strict=False)])
    sources = np.repeat(np.arange(len(geoms)), [len(geom.triangles) for geom in geoms])
    cell = np.ptp(vertices, axis=0).max() / 200
    while len(triangles) > _MOST_TRIANGLES:
        _, owners = np.unique(np.floor(vertices / cell), axis=0, return_inverse=True)
        sums = np.column_stack([np.bincount(owners, each) for each in vertices.T])
        vertices, triangles = sums / np.bincount(owners)[:, None], owners[triangles]
        kept = np.flatnonzero((triangles != np.roll(triangles, 1, axis=1)).all(axis=1))
        kept = np.sort(kept[np.unique(np.sort(triangles[kept]), axis=0, return_index=True)[1]])
        triangles, sources, cell = triangles[kept], sources[kept], 1.25 * cell
    used, triangles = np.unique(triangles, return_inverse=True)
    colors = zip(np.bincount(sources).tolist(), (geom.color for geom in geoms), strict=False)
    return vertices[used], triangles.reshape(-1, 3), tuple(colors)


def _solid(shape: Shape, half: Array, offset: Any = (0, 0, 0), turn: Any = (1, 0, 0, 0)) -> Solid:
    return Solid(shape=shape, size=tuple(2 * half), offset=tuple(offset), rotation=tuple(turn))
