"""Pictures of a character with no display, GPU or simulator: a small ray marcher on its shapes."""

import math
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from PIL import Image

from env.character import kinematics
from env.character.model import BOX, CYLINDER, SPHERE, Body, Character
from env.compiling import cached, stage
from env.math import vectors as v
from env.math.geometry import UP, unit
from env.math.rotation import swing
from env.spec import Array
from env.terrain import SLOPE, STEP, tile_height
from kinemimic.viewer import appearance
from kinemimic.viewer.painter import Meshes, paint

if TYPE_CHECKING:
    from kinemimic.viewer.figure import Figure

_OVERSAMPLING = 2  # rays per pixel, each way
_DISTANCE = 3.0  # of the camera, in statures
_VIEW_HEIGHT = 1.45  # in statures, across the picture's shorter side
_TILE = 0.5  # m
_SIDE_LIGHTS = 0.7, 0.8  # of the steps that face X and Z
_SHADOW_DARKNESS, _SHADOW_BLUR = 0.3, 0.05  # the blur is metres per metre from the floor

_CONE = -1  # beside the geometries of a character; its tip is on +Y
_SOLID = np.dtype(
    [
        ("geometry", "i8"),
        ("is_ghost", "?"),
        ("reach", "f8"),  # radius of the bounding sphere
        *((name, "f8", 3) for name in ("half_size", "position", "color")),
        ("rotation", "f8", 4),
    ]
)
# Compiled into the kernels, whose cache does not see edits to `appearance`: run `make clean`.
_SUN = tuple(appearance.TO_SUN)
_SKY, _TILES = np.array(appearance.SKY, float), np.array(appearance.FLOOR_TILES, float)
_GHOST_OPACITY = appearance.GHOST_OPACITY


class Renderer:
    """Draws poses from a camera that follows the character. A picture depends on its pose alone."""

    def __init__(
        self,
        character: Character,
        width: int = 480,
        height: int = 360,
        figure: "Figure | None" = None,
    ) -> None:
        """`figure` is drawn in place of the character's shapes."""
        self._figure, self._meshes = figure, Meshes(character) if character.has_meshes else None
        self.character, self.width, self.height = character, width, height
        self._stature = figure.height if figure else appearance.stature(character)
        self._solids = solids = np.zeros((2, len(character.joints)), _SOLID)  # character, ghost
        solids["geometry"] = character.links["geometry"]
        solids["half_size"] = half = character.links["half_size"]
        has_corners = np.isin(solids["geometry"], (BOX, CYLINDER))
        solids["reach"] = np.where(has_corners, np.linalg.norm(half, axis=1), half.max(axis=1))
        solids["color"][0], solids["color"][1] = appearance.body_colors(character), appearance.GHOST
        solids["is_ghost"][1] = True
        self._focal = _OVERSAMPLING * min(width, height) * _DISTANCE / _VIEW_HEIGHT  # in rays

    def render(
        self,
        pose: Array,
        reference_pose: Array | None = None,
        marker: Array | None = None,
        prop: tuple[Body, Array] | None = None,
        ground: Array | None = None,
        push: tuple[int, Array] | None = None,
        marker_color: tuple[int, int, int] = appearance.MARKER,
    ) -> Array:
        """(height, width, 3) uint8 of one (pose,), the reference's ghost, a (3,) goal's ball, a
        box or a ball with its (7,) pose, an uneven ground, and a body with the force on it."""
        poses = np.array([pose] if reference_pose is None else [pose, reference_pose], float)
        poses[1:, :3] += appearance.ghost_shift(self._stature)
        if reference_pose is not None:
            poses[1, 1] += appearance.rise(ground, reference_pose[:3], poses[1, :3])
        state = kinematics.forward(self.character, poses)
        solids = self._solids[: len(poses)]
        solids["position"], solids["rotation"] = state.body_positions, state.body_rotations
        solids = solids[:0] if self._meshes else solids[1:] if self._figure else solids
        if marker is not None:
            radius = appearance.MARKER_RADIUS
            ball = SPHERE, False, radius, (radius,) * 3, marker, marker_color, (1, 0, 0, 0)
            solids = np.append(np.array(ball, _SOLID), solids)
        if prop:
            half, kind = prop[0].half_size, SPHERE if prop[0].shape == "sphere" else BOX
            loose = kind, False, math.hypot(*half), half, prop[1][:3], appearance.PROP, prop[1][3:]
            solids = np.append(np.array(loose, _SOLID), solids)
        if push:
            ends = state.body_positions[0, push[0]] + appearance.push_arrow(self.character, *push)
            solids = np.append(_arrow(*ends), solids)
        lift = 0.0, appearance.level(ground, state.com[0, :3]), 0.0
        target = appearance.camera_target(state.com[0, :3] - lift, self._stature) + lift
        if reference_pose is not None:
            target += 0.3 * appearance.ghost_shift(self._stature)
        back, away = appearance.to_camera(ground), _DISTANCE * self._stature
        right = unit(np.cross((0.0, 1.0, 0.0), back))
        eye, axes = target + away * back, np.array([right, np.cross(right, back), -back])

        rays = np.empty((self.height * _OVERSAMPLING, self.width * _OVERSAMPLING, 3), np.uint8)
        depths, floor = np.empty(rays.shape[:2]), np.zeros(4) if ground is None else ground
        _draw(solids.ravel(), floor, eye, axes, self._focal, away, rays, depths)
        picture = Image.fromarray(rays)
        if self._meshes and reference_pose is not None:
            ghost, bare = self._meshes.surface(poses[1], appearance.GHOST), picture.copy()
            paint(picture, ghost, eye, axes, self._focal, depths)
            picture = Image.blend(bare, picture, _GHOST_OPACITY)
        if meshes := self._figure or self._meshes:
            paint(picture, meshes.surface(poses[0]), eye, axes, self._focal, depths)
        return np.array(picture.reduce(_OVERSAMPLING))


def _arrow(tail: Array, tip: Array) -> Array:
    """The solids of a shaft and a head."""
    way, head = unit(tip - tail), appearance.HEAD_LENGTH
    turn, neck = swing(UP, way), tip - head * way
    solids = []
    for kind, radius, start, end in (
        (CYLINDER, appearance.SHAFT_RADIUS, tail, neck),
        (_CONE, appearance.HEAD_RADIUS, neck, tip),
    ):
        half, middle = (radius, math.dist(start, end) / 2, radius), (start + end) / 2
        solids.append((kind, False, math.hypot(*half), half, middle, appearance.PUSH, turn))
    return np.array(solids, _SOLID)


@stage
def _along(start: v.Vector, direction: v.Vector, length: float) -> v.Vector:
    return v.add(start, v.scale(direction, length))


@stage
def _distance(geometry: int, half: v.Vector, point: v.Vector) -> float:
    """From a point in a shape's frame to its surface; negative inside."""
    x, y, z = abs(point[0]), abs(point[1]), abs(point[2])
    if geometry == BOX:
        x, y, z = x - half[0], y - half[1], z - half[2]
    elif geometry == CYLINDER:
        x, y, z = math.sqrt(x * x + z * z) - half[0], y - half[1], -math.inf
    elif geometry == _CONE:
        rim = 2 * half[1] * math.sqrt(x * x + z * z) - half[0] * (half[1] - point[1])
        return max(rim / math.hypot(2 * half[1], half[0]), -half[1] - point[1])
    else:  # a sphere is a capsule with no straight part
        return math.sqrt(x * x + max(y - half[1] + half[0], 0.0) ** 2 + z * z) - half[0]
    outside = max(x, 0.0), max(y, 0.0), max(z, 0.0)
    return math.sqrt(v.square(outside)) + min(max(x, y, z), 0.0)


@stage
def _march(solid: Any, start: v.Vector, direction: v.Vector) -> tuple[float, v.Vector]:
    """How far a ray goes before it meets a solid (infinite if never), and the normal there."""
    rotation, half = v.quaternion_at(solid.rotation, 0), v.vector_at(solid.half_size, 0)
    offset = v.subtract(start, v.vector_at(solid.position, 0))
    travelled = -v.dot(offset, direction) - solid.reach
    offset = v.rotate(v.conjugate(rotation), offset)
    heading = v.rotate(v.conjugate(rotation), direction)
    last = math.inf
    for _ in range(64):
        point = _along(offset, heading, travelled)
        gap = _distance(solid.geometry, half, point)
        if gap < 1e-3:
            x = _distance(solid.geometry, half, v.add(point, (1e-5, 0.0, 0.0))) - gap
            y = _distance(solid.geometry, half, v.add(point, (0.0, 1e-5, 0.0))) - gap
            z = _distance(solid.geometry, half, v.add(point, (0.0, 0.0, 1e-5))) - gap
            return travelled, v.rotate(rotation, (1e5 * x, 1e5 * y, 1e5 * z))
        if not gap < last:  # shapes are convex: a ray that has begun to leave never comes back
            break
        travelled, last = travelled + gap, gap
    return math.inf, direction


@stage
def _shade(solids: Array, point: v.Vector) -> float:
    """How much of the sun the solids hide from a point on the floor, in [0, 1]."""
    shade = 0.0
    for solid in solids:
        offset = v.subtract(point, v.vector_at(solid.position, 0))
        height = -v.dot(offset, _SUN)
        blur = 0.01 + _SHADOW_BLUR * max(height, 0.0)
        if v.square(offset) - height**2 > (solid.reach + blur) ** 2:
            continue
        inverse = v.conjugate(v.quaternion_at(solid.rotation, 0))
        offset, sun = v.rotate(inverse, offset), v.rotate(inverse, _SUN)
        gap = math.inf
        for step in range(-5, 6):
            nearby = _along(offset, sun, height + step * solid.reach / 6)
            gap = min(gap, _distance(solid.geometry, v.vector_at(solid.half_size, 0), nearby))
        cover = min(max(0.5 - 0.5 * gap / blur, 0.0), 1.0)
        shade = max(shade, cover * (0.35 if solid.is_ghost else 1.0))
    return shade


@stage
def _ray(axes: Array, focal: float, across: float, down: float) -> v.Vector:
    """The unit direction through a point so many rays from the picture's centre."""
    scale = 1 / math.sqrt(across**2 + down**2 + focal**2)
    ray = v.scale(v.vector_at(axes[0], 0), across * scale)
    ray = _along(ray, v.vector_at(axes[1], 0), down * scale)
    return _along(ray, v.vector_at(axes[2], 0), focal * scale)


@stage
def _floor(ground: Array, eye: v.Vector, ray: v.Vector, far: float) -> tuple[float, float, float]:
    """How far a ray goes to the ground, how light that is, and where it is along the slope."""
    cosine, sine = math.cos(ground[SLOPE]), math.sin(ground[SLOPE])
    x, y, z = eye[0] * cosine + eye[1] * sine, eye[1] * cosine - eye[0] * sine, eye[2]
    dx, dy, dz = ray[0] * cosine + ray[1] * sine, ray[1] * cosine - ray[0] * sine, ray[2]
    if dy >= 0:
        return math.inf, 1.0, 0.0
    depth, light = max((ground[STEP] - y) / dy, 0.0), 1.0
    while ground[STEP] and depth < far:  # from tile to tile, from the height of the highest
        row, column = np.rint(x + (depth + 1e-6) * dx), np.rint(z + (depth + 1e-6) * dz)
        top = (tile_height(ground, row, column) - y) / dy
        if top < depth:  # it has met this tile's side
            break
        to_row = (row + math.copysign(0.5, dx) - x) / dx
        to_column = (column + math.copysign(0.5, dz) - z) / dz
        depth = max(min(top, to_row, to_column), depth + 1e-6)
        if depth >= top:
            light = 1.0
            break
        light = _SIDE_LIGHTS[0] if to_row < to_column else _SIDE_LIGHTS[1]
    return depth, light, x + depth * dx


@cached
@numba.njit(error_model="numpy")  # unlike a kernel, it allocates
def _draw(
    solids: Array,
    ground: Array,
    eye_at: Array,
    axes: Array,
    focal: float,
    away: float,
    out: Array,
    depths: Array,
) -> None:
    """`axes` holds the camera's right, down and forward; the character is `away` metres from it.

    `depths` gets the distance along each ray to what is opaque.
    """
    rows, columns, eye = out.shape[0], out.shape[1], v.vector_at(eye_at, 0)
    for row in range(rows):
        for column in range(columns):
            ray = _ray(axes, focal, column - columns / 2, row - rows / 2)
            depth, light, along = _floor(ground, eye, ray, 2.5 * away)
            depths[row, column] = depth
            clarity = min(max(2.0 - 0.8 * depth / away, 0.0), 1.0)  # fades into the sky
            tile = 0
            if clarity > 0:
                point = _along(eye, ray, depth)
                tile = (math.floor(along / _TILE) + math.floor(point[2] / _TILE)) % 2
                light -= _SHADOW_DARKNESS * _shade(solids, point)
            for c in range(3):
                out[row, column, c] = _SKY[c] + clarity * (light * _TILES[tile, c] - _SKY[c])

    behind_ghost, has_ghost_begun = out, False
    for solid in solids:  # the ghost's come last
        if solid.is_ghost and not has_ghost_begun:
            behind_ghost, depths, has_ghost_begun = out.copy(), depths.copy(), True
        offset = v.subtract(v.vector_at(solid.position, 0), eye)
        ahead = v.dot(offset, v.vector_at(axes[2], 0))
        if not ahead > 2 * solid.reach:
            continue
        x = columns / 2 + focal * v.dot(offset, v.vector_at(axes[0], 0)) / ahead
        y = rows / 2 + focal * v.dot(offset, v.vector_at(axes[1], 0)) / ahead
        span = focal * solid.reach * math.sqrt(v.square(offset)) / (ahead - solid.reach) / ahead
        for row in range(max(int(y - span), 0), min(int(y + span) + 2, rows)):
            for column in range(max(int(x - span), 0), min(int(x + span) + 2, columns)):
                ray = _ray(axes, focal, column - columns / 2, row - rows / 2)
                depth, normal = _march(solid, eye, ray)
                if not depth < depths[row, column]:
                    continue
                depths[row, column] = depth
                sunward = v.dot(normal, _SUN)
                light = 0.62 + 0.1 * normal[1] + 0.42 * max(sunward, 0.0)
                glint = 55 * max(v.dot(ray, _SUN) - 2 * v.dot(ray, normal) * sunward, 0.0) ** 12
                opacity = _GHOST_OPACITY if solid.is_ghost else 1.0
                for c in range(3):
                    color = min(solid.color[c] * light + glint, 255.0)
                    under = behind_ghost[row, column, c]
                    out[row, column, c] = under + opacity * (color - under)
