"""From a rig's joints to a retargeter: which joint is which, its size, and how it stands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from env.formats.files import naming
from env.formats.skeleton import Take
from env.math import geometry as g
from env.math import rotation
from env.motion.clips import Source
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import LIMBS, SIDES
from env.retarget.landmarks import Landmarks, find_landmarks
from env.retarget.own_skeleton import own_poses
from env.retarget.performer import middle
from env.retarget.skeleton import Roles, match_skeleton
from env.retarget.up_axis import AXES, uprighting
from env.rigs.calibration import Calibration, calibrate, standing_marks
from env.rigs.floor import Outline
from env.rigs.retargeter import Retargeter
from env.rigs.skeleton import Rig
from env.spec import Array, log

_EXAMPLES = 600  # frames of a take, from which its constants are measured
_SQUARE = np.cos(np.radians(25))  # a direction this near to an axis is meant to be that axis
FindOutline = Callable[[Rig], Outline]  # of a rig that has a mesh


@dataclass(frozen=True)
class Hints:
    """What the user says of a rig, in `import`'s terms."""

    joint_map: Mapping[str, str] = field(default_factory=dict)
    up_axis: str = "auto"


@dataclass(frozen=True, eq=False)
class Fit:
    retargeter: Retargeter
    origin: Array  # (3,) of the rig's file, in the world of a motion that starts at x = z = 0


def find_roles(take: Take, joint_map: Mapping[str, str]) -> Roles:
    with naming("not a humanoid that Kinemimic can drive"):
        roles, notes = match_skeleton(take, joint_map)
    for note in notes:
        log.warning("%s", note)
    return roles


def fit_take(
    model: Humanoid,
    take: Take,
    hints: Hints,
    source: Source | None,
    find_outline: FindOutline | None = None,
    first_joint: int = 0,
) -> Fit:
    """`source` is that of the motion's clip, if the clip was imported from this very take."""
    known = source["joint_map"] if source else {}
    known = {role: name for role, name in known.items() if take.names.count(name) == 1}
    roles = find_roles(take, {**known, **hints.joint_map})
    frames = np.unique(np.linspace(1, take.frame_count - 1, _EXAMPLES).astype(int))
    captured, offsets = take.local_rotations(frames), take.offsets.copy()
    offsets[: take.joint_count] = np.median(take.translations[frames], axis=0)
    skeleton = Rig(take.names, take.parents, offsets, rotation.mean(captured), first_joint)
    skeleton = skeleton.with_feet_on_shins(roles, take)
    if not source and rotation.angle(take.rotations, take.rotations[0]).max() < np.radians(1):
        return fit_standing(model, skeleton, roles, None)

    up_axis = hints.up_axis
    if source:
        up = rotation.unrotate(np.array(source["rotation"]), g.UP)
        up_axis = max(AXES, key=lambda name: AXES[name] @ up)
    marks, scale, upright = _read_take(model, take, roles, up_axis, frames)
    skeleton = replace(skeleton, turn=upright, scale=source["scale"] if source else scale)
    calibration = calibrate(skeleton, roles, skeleton.forward(captured, {}), marks)
    heading = rotation.about_y(-rotation.bearing(np.cross(g.UP, marks["root.right"][0])))
    turn = np.array(source["rotation"]) if source else rotation.multiply(heading, upright)
    skeleton = replace(skeleton, turn=turn)
    outline = find_outline(skeleton) if find_outline else _heels(model, skeleton, calibration)
    retargeter = Retargeter(model, skeleton, roles, calibration, outline, bool(source))
    if source:
        return Fit(retargeter, source["translation"] + retargeter.lift * g.UP)
    ankles = np.minimum(*(marks[f"{side}_ankle"][:, 1] for side in SIDES))
    floor = np.quantile(ankles, 0.25) - retargeter.ankle_height
    start = rotation.rotate(heading, middle(marks, "hip")[0]) * g.HORIZONTAL
    return Fit(retargeter, -start - floor * g.UP)


def _read_take(
    model: Humanoid, take: Take, roles: Roles, up_axis: str, frames: Array
) -> tuple[Landmarks, float, Array]:
    """The landmarks at `frames` as `import` finds them, their scale, and the turn to their axes."""
    poses = own_poses(model, take) if up_axis in ("auto", "y") else None
    if poses is None:
        marks, scale, up_axis = find_landmarks(take, roles, model, up_axis)
        return {name: track[frames] for name, track in marks.items()}, scale, uprighting(up_axis)
    return model.landmarks(model.forward(poses[frames])), 1.0, rotation.IDENTITY


def fit_standing(
    model: Humanoid,
    skeleton: Rig,
    roles: Roles,
    find_outline: FindOutline | None,
) -> Fit:
    """For a rig whose neutral pose stands. It sets off from there, the way that it faces."""
    skeleton = skeleton.with_feet_on_shins(roles)
    points = {role: skeleton.rest.positions[:, node] for role, node in roles.items()}
    legs = [np.diff([points[role] for role in leg], axis=0) for leg in LIMBS[:2]]
    scale = model.leg_length / float(g.length(np.array(legs)).sum() / 2)
    skeleton = replace(skeleton, turn=standing_turn(skeleton, roles), scale=scale)
    points = {role: skeleton.rest.positions[:, node] for role, node in roles.items()}
    calibration = calibrate(skeleton, roles, skeleton.rest, standing_marks(points))
    outline = find_outline(skeleton) if find_outline else _heels(model, skeleton, calibration)
    retargeter = Retargeter(model, skeleton, roles, calibration, outline)
    floor = middle(points, "ankle")[0, 1] - retargeter.ankle_height
    floor *= abs(floor) > 0.05  # a figure modelled a little off the floor is meant to be on it
    return Fit(retargeter, -middle(points, "hip")[0] * g.HORIZONTAL - floor * g.UP)


def standing_turn(skeleton: Rig, roles: Roles) -> Array:
    """(4,) what stands the neutral pose upright and facing X."""
    points = {role: skeleton.rest.positions[0, node] for role, node in roles.items()}
    up = squared(middle(points, "shoulder") - middle(points, "ankle"))
    right = squared(g.across(points["right_hip"] - points["left_hip"], up))
    return rotation.conjugate(rotation.facing(up, right))


def squared(direction: Array) -> Array:
    """The unit `direction`, or the axis that it is near."""
    direction = g.unit(direction)
    return next((axis for axis in AXES.values() if axis @ direction > _SQUARE), direction)


def _heels(model: Humanoid, skeleton: Rig, calibration: Calibration) -> Outline:
    """A bare skeleton has no heels. Each is put level with its toes, and as wide as the foot."""
    rest, heels = skeleton.rest, {}
    for leg in calibration.limbs[:2]:
        ankle = leg.nodes[2]
        into = rotation.multiply(leg.fixed, rotation.conjugate(rest.rotations[0, ankle]))
        bones = rest.positions[0, skeleton.below(ankle)] - rest.positions[0, ankle]
        sole = model.sole[model.sole[:, 1] < 0.75 * model.sole[:, 1].min()]
        if (level := rotation.rotate(into, bones)[:, 1].min()) < 0.5 * sole[0, 1]:
            sole = sole[sole[:, 0] < 0] * (1, 0, 1) + level * g.UP
        heels[ankle] = rotation.unrotate(leg.fixed, sole)
    return heels
