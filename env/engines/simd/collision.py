"""Finding what touches, or is about to: the ground, other bodies, and hinges' limits."""

from env.character.model import REVOLUTE
from env.compiling import inline, stage
from env.engines.simd import algebra as a
from env.engines.simd import block as b
from env.engines.simd import solver
from env.engines.simd.block import Block, Contacts
from env.engines.simd.model import Model, Record
from env.math import vectors as v
from env.math.lanes import (
    Lanes,
    any_less,
    broadcast,
    load,
    rounded,
    store,
    where_less,
)
from env.spec import Array

# Nearer than these, a constraint joins the step. It acts only if the gap would close.
_GROUND_MARGIN = 0.02  # m
_PAIR_MARGIN = 0.015  # m
_LIMIT_MARGIN = 0.1  # rad
_NEAR = 0.05  # m, beyond what a pair's speed covers in a control step
_SLIDING = 0.2  # m/s; PyBullet forgets a contact point that has slid by about 2 mm
_BOX_REFINEMENTS = 3
_FAR = 1e9


@inline
def _position(link: Record, block: Block, frame: Array, local: v.Vector) -> a.Vector:
    joint = v.add(a.load3(block.pose, link["root_pose"]), a.load3(frame, b.POSITION))
    return v.add(joint, a.transform(a.load9(frame, b.MATRIX), local))


@inline
def _ground(block: Block, point: a.Vector) -> tuple[Lanes, a.Vector]:
    """The ground's height under a point, and its normal there."""
    x, y, z = normal = a.load3(block.surface, 0)
    return load(block.surface, 3) - (x * point[0] + z * point[2]) / y, normal


@inline
def _pick(side: Lanes, before: Lanes, middle: Lanes, after: Lanes) -> Lanes:
    return where_less(side, -0.5, before, where_less(side, 0.5, middle, after))


@inline
def _tile(block: Block, row: Lanes, column: Lanes) -> Lanes:
    """Its height. Past the 3 by 3, the outer ones go on."""
    tiles = block.tiles
    before, middle, after = a.load3(tiles, 0), a.load3(tiles, 3), a.load3(tiles, 6)
    return _pick(
        column,
        _pick(row, before[0], middle[0], after[0]),
        _pick(row, before[1], middle[1], after[1]),
        _pick(row, before[2], middle[2], after[2]),
    )


@stage
def _on_tiles(block: Block, point: a.Vector, above: Lanes) -> tuple[Lanes, a.Vector]:
    """The gap and the normal, for a point so far `above` the plane.

    One that is inside a tile leaves by the top or, if that way out is shorter, by a side.
    """
    x, y, z = a.load3(block.surface, 0)
    along = load(block.tiles, b.ORIGIN) + y * point[0] - x * point[1]
    across = load(block.tiles, b.ORIGIN + 1) + point[2]
    row, column = rounded(along), rounded(across)
    gap, zero = above - _tile(block, row, column), broadcast(0.0)

    way = where_less(along, row, -1.0, broadcast(1.0))
    side = way * (along - row) - 0.5 - max(_tile(block, row + way, column) - above, zero)
    x, y = where_less(gap, side, way * y, x), where_less(gap, side, -way * x, y)
    gap = max(gap, side)

    way = where_less(across, column, -1.0, broadcast(1.0))
    side = way * (across - column) - 0.5 - max(_tile(block, row, column + way) - above, zero)
    x, y = where_less(gap, side, 0.0, x), where_less(gap, side, 0.0, y)
    return max(gap, side), (x, y, where_less(gap, side, way, z))


@inline
def _highest_tile(block: Block) -> Lanes:
    highest = load(block.tiles, 0)
    for row in range(1, b.ORIGIN):
        highest = max(highest, load(block.tiles, row))
    return highest


@inline
def _on_rim(point: Record, matrix: a.Matrix, normal: a.Vector) -> a.Vector:
    """From a cap's centre to one of its points. Where the cap is level, any way is down."""
    axis = a.transform(matrix, v.vector_at(point["normal"], 0))
    across = v.cross(normal, axis)
    across = a.add_scaled(across, solver.tangents(axis)[0], 1e-5)
    across = v.scale(across, 1.0 / v.length(across))
    return a.add_scaled(v.scale(v.cross(across, axis), point["rim"][0]), across, point["rim"][1])


@stage
def touch_ground(
    model: Model,
    block: Block,
    contacts: Contacts,
    count: int,
    seconds: float,
    fall: v.Vector,
    kept: Array,  # the last step's impulses
    is_late: bool,  # a box's corner is held back early only while it bears load and does not slide
    has_tiles: bool,
) -> int:
    """Add to the first `count` contacts, and return their new number. So do the other two."""
    highest = _highest_tile(block)
    for shape in model.shapes:
        if shape.first_point == shape.end_point:
            continue
        link, frame = model.links[shape.link], block.frames[shape.link]
        centre = _position(link, block, frame, v.vector_at(shape.centre, 0))
        height, normal = _ground(block, centre)
        if not any_less((centre[1] - height) * normal[1] - highest, shape.reach + _GROUND_MARGIN):
            continue
        for index in range(shape.first_point, shape.end_point):
            point = model.points[index]
            place = _position(link, block, frame, v.vector_at(point.place, 0))
            if point.rim[0]:
                place = v.add(place, _on_rim(point, a.load9(frame, b.MATRIX), normal))
            height, normal = _ground(block, place)
            gap = (place[1] - height) * normal[1]
            if has_tiles:
                gap, normal = _on_tiles(block, place, gap)
            gap = gap - point.radius
            least = load(block.clearance, shape.link)
            store(block.clearance, shape.link, where_less(gap, least, gap, least))
            margin = broadcast(_GROUND_MARGIN)
            if is_late and shape.is_box and any_less(gap, margin):
                x, _, z = solver.point_velocity(model, block, shape.link, place)
                margin = where_less(x * x + z * z, _SLIDING**2, margin, 0.0)
                margin = where_less(0.0, load(kept, 3 * index), margin, 0.0)
            if shape.is_solid and any_less(gap, margin):
                place = a.add_scaled(place, normal, -point.radius)
                acts = where_less(gap, margin, 1.0, 0.0)
                touch = place, normal, gap, acts
                solver.add_contact(
                    model, block, contacts, count, shape.link, -1, touch, seconds, fall
                )
                contacts.slots[count] = index
                count += 1
    return count


@inline
def _nearest_in_core(shape: Record, matrix: a.Matrix, centre: a.Vector, to: a.Vector) -> a.Vector:
    way, nearest = v.subtract(to, centre), centre
    for i in range(3):
        axis = a.transform(matrix, v.vector_at(shape["axes"], 3 * i))
        nearest = a.add_scaled(nearest, axis, a.within(v.dot(axis, way), shape["core"][i]))
    return nearest


@inline
def _centre(model: Model, block: Block, shape: Record) -> a.Vector:
    link = shape["link"]
    return _position(model.links[link], block, block.frames[link], v.vector_at(shape["centre"], 0))


@inline
def _closest(model: Model, block: Block, pair: Record) -> tuple[a.Vector, a.Vector, Lanes]:
    """The point between two shapes, the normal toward the first, and the gap.

    Exact for spheres and capsules. A box starts as its long axis; then each core's point moves
    to the nearest to the other's, in turn.
    """
    one, other = model.shapes[pair["first"]], model.shapes[pair["second"]]
    matrix = a.load9(block.frames[one.link], b.MATRIX)
    other_matrix = a.load9(block.frames[other.link], b.MATRIX)
    centre, other_centre = _centre(model, block, one), _centre(model, block, other)
    axis = a.transform(matrix, v.vector_at(one.axes, 0))
    other_axis = a.transform(other_matrix, v.vector_at(other.axes, 0))
    apart, cosine = v.subtract(centre, other_centre), v.dot(axis, other_axis)
    along, other_along = v.dot(axis, apart), v.dot(other_axis, apart)
    s = (cosine * other_along - along) / max(1.0 - cosine * cosine, 1e-6)
    t = a.within(cosine * a.within(s, one.core[0]) + other_along, other.core[0])
    point = a.add_scaled(centre, axis, a.within(cosine * t - along, one.core[0]))
    other_point = a.add_scaled(other_centre, other_axis, t)
    for _ in range(_BOX_REFINEMENTS if one.is_box or other.is_box else 0):
        other_point = _nearest_in_core(other, other_matrix, other_centre, point)
        point = _nearest_in_core(one, matrix, centre, other_point)
    # Cores that overlap part along the line of their centres, or else upward.
    way = v.add(a.add_scaled(v.subtract(point, other_point), apart, 1e-4), (0.0, 1e-8, 0.0))
    distance = v.length(way)
    normal, gap = v.scale(way, 1.0 / distance), distance - (one.radius + other.radius)
    return a.add_scaled(other_point, normal, other.radius + 0.5 * gap), normal, gap


@stage
def find_near_pairs(model: Model, block: Block, contacts: Contacts, seconds: float) -> int:
    """Those that may meet within `seconds`. A lane has its own list, whatever the others do."""
    count = 0
    for index in range(len(model.pairs)):
        one, other = model.shapes[model.pairs[index].first], model.shapes[model.pairs[index].second]
        centre, other_centre = _centre(model, block, one), _centre(model, block, other)
        between = v.scale(v.add(centre, other_centre), 0.5)
        speed = v.subtract(
            solver.point_velocity(model, block, one.link, between),
            solver.point_velocity(model, block, other.link, between),
        )
        apart, covered = v.subtract(centre, other_centre), seconds * v.length(speed)
        gap = v.length(apart) - (one.reach + other.reach)
        if any_less(gap, _NEAR + covered):
            store(contacts.near, index, where_less(gap, _NEAR + covered, 1.0, 0.0))
            contacts.near_pairs[count] = index
            count += 1
    return count


@stage
def touch_bodies(
    model: Model, block: Block, contacts: Contacts, count: int, seconds: float, near_count: int
) -> int:
    for near in range(near_count):
        index = contacts.near_pairs[near]
        pair = model.pairs[index]
        place, normal, gap = _closest(model, block, pair)
        gap = where_less(0.0, load(contacts.near, index), gap, _FAR)
        if any_less(gap, _PAIR_MARGIN):
            one, other = model.shapes[pair.first].link, model.shapes[pair.second].link
            touch = place, normal, gap, where_less(gap, _PAIR_MARGIN, 1.0, 0.0)
            no_fall = 0.0, 0.0, 0.0  # both fall alike
            solver.add_contact(model, block, contacts, count, one, other, touch, seconds, no_fall)
            contacts.slots[count] = -1
            count += 1
    return count


@stage
def touch_limits(model: Model, block: Block, contacts: Contacts, count: int, seconds: float) -> int:
    for j in range(len(model.links)):
        link = model.links[j]
        if link.kind != REVOLUTE:
            continue
        angle = load(block.pose, link.pose_start)
        below, above = angle - link.lowest, link.highest - angle
        gap = where_less(below, above, below, above)
        if any_less(gap, _LIMIT_MARGIN):
            way = where_less(below, above, 1.0, broadcast(-1.0))
            acts = where_less(gap, _LIMIT_MARGIN, 1.0, 0.0)
            solver.add_limit(model, block, contacts, count, link.dof_start, way, gap, acts, seconds)
            contacts.slots[count] = len(model.points) + j
            count += 1
    return count
