"""From an MJCF or URDF file to a character. MuJoCo compiles it, and its figures are kept."""

from itertools import combinations
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from env import rotation
from env.character import Body, Character, Joint, Parts, Robot
from env.formats.character_file import Warn
from env.robots import anatomy, gains, geometry, mjcf
from env.robots.geometry import Geom
from env.robots.model_file import compiled, open_model
from env.shapes import pack_mesh
from env.spec import Array, InputError, log

_LEAST_MASS = 1e-4  # kg, of a link between one body's hinges, or of a marker
_MARKER_HEIGHT = 1.0  # m that are added to the clearance of a mere marker, which may lie on a sole
_CLOSE_KIN = 3  # joints apart; a shape that was only fitted does not meet such a link


def read_robot(path: Path, gains_path: Path | None = None, warn: Warn = log.warning) -> Character:
    file = gains.read_gains(gains_path) if gains_path else gains.GainsFile()
    notes: list[str] = []
    spec = open_model(path, warn, notes)
    for index, each in enumerate([*spec.bodies, *spec.joints]):
        each.name = each.name or f"unnamed_{index}"
    model = compiled(spec, path)
    names = _hinge_names(model, path)
    contacts = _Contacts(model)
    rest = np.where(model.jnt_limited, 0.0, np.nan)[1:]
    rest = np.nan_to_num(rest.clip(*model.jnt_range[1:].T)) + model.qpos0[7:] * np.isnan(rest)
    motors = gains.of_model(model, path)

    data = mujoco.MjData(model)
    data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
    data.qpos[7:] = np.where(np.isnan(motors.default), rest, motors.default)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    bottoms = _bottoms(model, data, contacts.on_floor)
    if np.isinf(bottoms).all():
        raise InputError(f"{path}: no geom of the robot collides with a floor; give its feet some")
    parts = anatomy.find(model, data, bottoms, file)
    if not parts.feet:
        raise InputError(
            f"{path}: no limb reaches the floor in its default pose; name its feet in a gains "
            "file, as `feet: [BODY, ...]`, and give that as --char_ctrl_files"
        )
    notes += gains.settle(
        motors, file, names, gains.loads(model, data, parts.feet, bottoms.min()), rest
    )

    joints, links, origins = _joints(model, data, contacts, motors, parts)
    robot = Robot(
        mjcf=mjcf.with_servos(spec, model, motors, -bottoms.min()),
        hinge_names=tuple(names),
        default_angles=tuple(motors.default),
        bodies=tuple(links[1:]),
        origins=tuple(map(tuple, origins)),
        torso=links[parts.torso],
        feet=tuple(links[body] for body in parts.feet),
        pairs=tuple((links[a], links[b]) for a, b in contacts.body_pairs()),
        friction=contacts.friction(parts.feet[0], data),
        beyond_simd=_beyond_simd(model),
        assumptions=tuple(notes),
    )
    return Character(joints=tuple(joints), robot=robot)


def _hinge_names(model: Any, path: Path) -> list[str]:
    for index in range(1, model.njnt):
        if model.jnt_type[index] != mujoco.mjtJoint.mjJNT_HINGE:
            kind = mujoco.mjtJoint(model.jnt_type[index]).name.removeprefix("mjJNT_").lower()
            raise InputError(
                f"{path}: {model.joint(index).name!r:.60} is a {kind} joint, but a robot's must "
                "be hinges; make it fixed, or make a ball three hinges"
            )
    return [model.joint(index).name for index in range(1, model.njnt)]


def _beyond_simd(model: Any) -> str:
    if model.neq:
        return f"the equality {model.equality(0).name!r:.60} closes a chain or couples joints"
    return f"it has the tendon {model.tendon(0).name!r:.60}" if model.ntendon else ""


class _Contacts:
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
                is_spared |= _joints_apart(parents, a, b) <= _CLOSE_KIN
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


def _joints_apart(parents: Array, a: int, b: int) -> int:
    count = 0
    while a != b:
        a, b, count = min(a, b), parents[max(a, b)], count + 1
    return count


def _bottoms(model: Any, data: Any, on_floor: Array) -> Array:
    bottoms = np.full(model.nbody, np.inf)
    for index in np.flatnonzero(on_floor & (model.geom_bodyid > 0)).tolist():
        body, balls = model.geom_bodyid[index], Geom(model, index, np.zeros(3)).balls()
        heights = rotation.rotate(rotation.to_y_up(data.xquat[body]), balls[:, :3])[:, 1]
        bottoms[body] = min(bottoms[body], data.xpos[body, 2] + (heights - balls[:, 3]).min())
    return bottoms


def _joints(
    model: Any, data: Any, contacts: _Contacts, motors: gains.Motors, parts: anatomy.Anatomy
) -> tuple[list[Joint], list[int], list[Array]]:
    """Also the joint that carries each body, and each joint's `Robot.origins`."""
    joints: list[Joint] = []
    links, origins = [-1], list[Array]()
    for body in range(1, model.nbody):
        first, parent = model.body_jntadr[body], links[model.body_parentid[body]]
        hinges = range(first, first + model.body_jntnum[body] * (body > 1))
        # Where the body's frame is, so far, in its parent link's.
        place = (
            rotation.to_y_up(model.body_pos[body]) + origins[parent] if body > 1 else np.zeros(3)
        )
        turn = rotation.to_y_up(model.body_quat[body] if body > 1 else (1, 0, 0, 0))
        for hinge in hinges or [None]:
            keys: dict[str, Any] = {"kind": "fixed" if body > 1 else "root"}
            anchor, zero = np.zeros(3), np.array([1.0, 0, 0, 0])
            if hinge is not None:
                keys, anchor = _hinge(model, hinge, motors), rotation.to_y_up(model.jnt_pos[hinge])
                mujoco.mju_axisAngle2Quat(zero, keys["axis"], -model.qpos0[6 + hinge])
            is_last = hinge is None or hinge == hinges[-1]
            joints.append(
                Joint(
                    name=model.body(body).name if is_last else model.joint(hinge).name,
                    parent=parent,
                    body=_body(model, data, contacts, body, -anchor) if is_last else _nothing(),
                    offset=tuple(place + rotation.rotate(turn, anchor)),
                    rotation=tuple(rotation.multiply(turn, zero)),
                    is_end_effector=is_last and body in (*parts.feet, *parts.hands),
                    **keys,
                )
            )
            parent, place, turn = len(joints) - 1, -anchor, np.array([1.0, 0, 0, 0])
            origins.append(place)
        links.append(parent)
    return joints, links, origins


def _hinge(model: Any, hinge: int, motors: gains.Motors) -> dict[str, Any]:
    keys = "kp", "kd", "torque_limit", "armature", "damping"
    return {key: getattr(motors, key)[hinge - 1] for key in keys} | {
        "kind": "revolute",
        "axis": tuple(rotation.to_y_up(model.jnt_axis[hinge])),
        "limits": tuple(model.jnt_range[hinge]) if model.jnt_limited[hinge] else None,
        "friction": model.dof_frictionloss[5 + hinge],
    }


def _nothing() -> Body:
    parts = Parts(inertia=(1e-9, 1e-9, 1e-9), balls=((0.0, 0.0, 0.0, 0.0),))
    return Body(shape="box", size=(0, 0, 0), mass=_LEAST_MASS, collision_group=0, parts=parts)


def _body(model: Any, data: Any, contacts: _Contacts, body: int, origin: Array) -> Body:
    geoms = {n: Geom(model, n, origin) for n in np.flatnonzero(model.geom_bodyid == body).tolist()}
    solid = [geom for n, geom in geoms.items() if contacts.is_solid[n]]
    grounded = [geom for n, geom in geoms.items() if contacts.on_floor[n]]
    drawn = [geom for n, geom in geoms.items() if not contacts.is_solid[n]] or solid
    centre = origin + rotation.to_y_up(model.body_ipos[body])
    axes = rotation.to_y_up(model.body_iquat[body])

    def in_body(points: Array) -> Array:
        return rotation.rotate(rotation.conjugate(axes), points - centre)

    balls = np.zeros((1, 4))  # with nothing to stop it, it has fallen once its hinge is down
    balls[0, 3] = -_MARKER_HEIGHT * (model.body_jntnum[body] == 0)
    if grounded:
        balls = geometry.ground_balls(grounded, rotation.to_y_up(-data.xmat[body, 6:]))
    balls[:, :3] = in_body(balls[:, :3])
    half, color = (np.abs(balls[:, :3]) + balls[:, 3:].clip(0)).max(axis=0), (1.0, 1.0, 1.0, 1.0)
    look: dict[str, Any] = {}
    if drawn:
        vertices, triangles, look["colors"] = geometry.look(drawn)
        look["mesh"] = pack_mesh(in_body(vertices), triangles)
        half = np.maximum(half, np.abs(in_body(vertices)).max(axis=0))
        color = max(drawn, key=lambda geom: np.ptp(geom.vertices, axis=0).prod()).color
    return Body(
        shape="box",
        size=tuple(2 * half),
        mass=max(model.body_mass[body], _LEAST_MASS),
        offset=tuple(centre),
        rotation=tuple(axes),
        collision_group=-1 if grounded else 0,
        color=color,
        parts=Parts(
            inertia=tuple(np.abs(rotation.to_y_up(model.body_inertia[body]))),
            balls=tuple(map(tuple, balls)),
            solids=geometry.solids(solid),
            **look,
        ),
    )
