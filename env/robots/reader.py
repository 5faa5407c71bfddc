"""From an MJCF or URDF file to a character. MuJoCo compiles it, and its figures are kept."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from env.character.model import Body, Character, Joint, Parts, Robot
from env.formats.character_file import Warn
from env.formats.meshes import pack_mesh
from env.math import rotation
from env.robots import anatomy, gains, geometry, mjcf
from env.robots.actuators import Motors, read_motors
from env.robots.contacts import Contacts, bear, bottoms
from env.robots.gains_file import GainsFile, read_gains
from env.robots.geometry import Geom
from env.robots.model_file import LEAST_INERTIA, LEAST_MASS, compiled, open_model
from env.spec import Array, InputError, log

_MARKER_HEIGHT = 1.0  # m that are added to the clearance of a mere marker, which may lie on a sole


def read_robot(
    path: Path,
    gains_path: Path | None = None,
    warn: Warn = log.warning,
    stored: Character | None = None,
    shipped: Iterable[Path] = (),
) -> Character:
    """`stored` is a policy's robot, of which this is another model. Its gains, default angles,
    feet, hands and torso are kept, by their names, wherever the gains file gives none. Without
    one, the real motors' figures come from that of the `shipped` gains files whose robot it is."""
    file = read_gains(gains_path) if gains_path else GainsFile()
    notes: list[str] = []
    spec = open_model(path, warn, notes)
    for index, each in enumerate([*spec.bodies, *spec.joints]):
        each.name = each.name or f"unnamed_{index}"
    model = compiled(spec, path)
    names = _hinge_names(model, path)
    if stored:
        file = anatomy.named_as(stored, model, file)
    rest = np.where(model.jnt_limited, 0.0, np.nan)[1:]
    rest = np.nan_to_num(rest.clip(*model.jnt_range[1:].T)) + model.qpos0[7:] * np.isnan(rest)
    data = _posed(model, model.key_qpos[0, 7:] if model.nkey else rest)

    has_masks = (model.geom_contype | model.geom_conaffinity) > 0
    lowest = bottoms(model, data, has_masks | Contacts(model).on_floor)
    if np.isinf(lowest).all():
        raise InputError(f"{path}: no geom of the robot collides with a floor; give its feet some")
    feet = [foot for foot in anatomy.find(model, data, lowest, file).feet if lowest[foot] < np.inf]
    if missed := ", ".join(model.body(foot).name for foot in bear(spec, model, feet)):
        notes.append(f"the floor's contype and conaffinity are widened, to bear {missed:.300}")
    contacts = Contacts(model)
    lowest = bottoms(model, data, contacts.on_floor)
    parts = anatomy.find(model, data, lowest, file)
    if not parts.feet:
        raise InputError(
            f"{path}: no limb reaches the floor in its default pose; name its feet in a gains "
            "file, as `feet: [BODY, ...]`, and give that as --char_ctrl_files"
        )

    loads = gains.loads(model, data, parts.feet, lowest.min(), parts.height)
    motors = read_motors(model, loads.limits, path, warn)
    settled = gains.Gains(model, motors, names)
    if stored:
        settled.keep(stored)
    for real in filter(settled.is_robot_of, map(read_gains, () if stored else shipped)):
        log.info("%s is a %s, so it gets that robot's real motors and gains", path, real.name)
        settled.read(real.model_copy(update={"name": f"the real {real.name}'s"}))
    settled.read(file)
    settled.complete(loads, rest, lambda message: warn(f"{path}: {message}"))
    notes += settled.notes()
    if stored and not file.joints:  # a guess that is kept is still a guess
        notes += [note for note in stored.guesses if note not in notes]
    if (beyond_simd := _beyond_simd(model)) == "" and model.ntendon:
        notes.append("its tendons exert no force but at their limits, which only MuJoCo keeps")

    joints, links, origins = _joints(model, data, contacts, motors, parts)
    height = -bottoms(model, _posed(model, motors.default), contacts.on_floor).min()
    has_gravity = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_GRAVITY)
    robot = Robot(
        mjcf=mjcf.with_servos(spec, model, motors, height),
        hinge_names=tuple(names),
        default_angles=tuple(motors.default),
        bodies=tuple(links[1:]),
        origins=tuple(map(tuple, origins)),
        torso=links[parts.torso],
        feet=tuple(links[body] for body in parts.feet),
        pairs=tuple((links[a], links[b]) for a, b in contacts.body_pairs()),
        friction=contacts.friction(parts.feet[0], data),
        gravity=tuple(rotation.to_y_up(model.opt.gravity) * has_gravity + 0.0),  # with no -0
        passive=tuple(np.flatnonzero(motors.is_passive)),
        beyond_simd=beyond_simd,
        assumptions=tuple(notes),
    )
    return Character(joints=tuple(joints), robot=robot)


def _posed(model: Any, angles: Array) -> Any:
    """An `MjData`, with the root upright at the origin."""
    data = mujoco.MjData(model)
    data.qpos[:] = 0, 0, 0, 1, 0, 0, 0, *angles
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


def _hinge_names(model: Any, path: Path) -> list[str]:
    for index in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_BALL):
        raise InputError(
            f"{path}: {model.joint(index).name!r:.60} is a ball joint, but a robot's must be "
            "hinges or slides; make it three hinges"
        )
    return [model.joint(index).name for index in range(1, model.njnt)]


def _beyond_simd(model: Any) -> str:
    def called(name: str, kind: Any, ids: Array) -> str:
        members = (mujoco.mj_id2name(model, kind, each) for each in ids if each >= 0)
        return f"{name!r:.60}" if name else f"on {' and '.join(filter(None, members)):.200}"

    kinds = mujoco.mjtObj
    for index in np.flatnonzero(model.eq_active0).tolist():
        is_coupling = model.eq_type[index] == mujoco.mjtEq.mjEQ_JOINT
        kind = kinds.mjOBJ_JOINT if is_coupling else model.eq_objtype[index]
        ids = np.array([model.eq_obj1id[index], model.eq_obj2id[index]])
        effect = "couples joints" if is_coupling else "closes a chain"
        return f"the equality {called(model.equality(index).name, kind, ids)} {effect}"
    forces = "stiffness", "stiffnesspoly", "damping", "dampingpoly", "frictionloss", "armature"
    for index in range(model.ntendon):
        if any(getattr(model, f"tendon_{force}")[index].any() for force in forces):
            wraps = model.tendon_adr[index] + np.arange(model.tendon_num[index])
            is_fixed = model.wrap_type[wraps[0]] == mujoco.mjtWrap.mjWRAP_JOINT
            kind = kinds.mjOBJ_JOINT if is_fixed else kinds.mjOBJ_SITE
            ids = model.wrap_objid[wraps if is_fixed else wraps[[0, -1]]]
            return f"the tendon {called(model.tendon(index).name, kind, ids)} exerts a force"
    for hinge in np.flatnonzero(gains.slides(model)):
        return f"the joint {model.joint(hinge + 1).name!r:.60} slides"
    is_curved = model.jnt_stiffnesspoly.any() or model.dof_dampingpoly.any()
    return "a joint's stiffness or damping is not linear" * bool(is_curved)


def _joints(
    model: Any, data: Any, contacts: Contacts, motors: Motors, parts: anatomy.Anatomy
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
            anchor, zero = np.zeros(3), rotation.IDENTITY
            if hinge is not None:
                keys, anchor = _hinge(model, hinge, motors), rotation.to_y_up(model.jnt_pos[hinge])
                to_zero = -model.qpos0[6 + hinge]  # the model is drawn with the joint at `ref`
                if keys["slides"]:
                    place = place + rotation.rotate(turn, to_zero * np.array(keys["axis"]))
                else:
                    zero = rotation.from_rotvec(to_zero * np.array(keys["axis"]))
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
            parent, place, turn = len(joints) - 1, -anchor, rotation.IDENTITY
            origins.append(place)
        links.append(parent)
    return joints, links, origins


def _hinge(model: Any, hinge: int, motors: Motors) -> dict[str, Any]:
    keys = "kp", "kd", "torque_limit", "speed_limit", "armature", "damping", "stiffness"
    shares, limit = motors.torque_shares[hinge - 1], motors.torque_limit[hinge - 1]
    return {key: getattr(motors, key)[hinge - 1] for key in keys} | {
        "kind": "revolute",
        "axis": tuple(rotation.to_y_up(model.jnt_axis[hinge])),
        "limits": tuple(model.jnt_range[hinge]) if model.jnt_limited[hinge] else None,
        "slides": gains.slides(model)[hinge - 1],
        "torque_range": tuple(shares * limit) if shares.sum() else None,
        "spring_angle": model.qpos_spring[6 + hinge],
        "friction": model.dof_frictionloss[5 + hinge],
    }


def _nothing() -> Body:
    parts = Parts(inertia=(LEAST_INERTIA,) * 3, balls=((0.0, 0.0, 0.0, 0.0),))
    return Body(shape="box", size=(0, 0, 0), mass=LEAST_MASS, collision_group=0, parts=parts)


def _body(model: Any, data: Any, contacts: Contacts, body: int, origin: Array) -> Body:
    geoms = {n: Geom(model, n, origin) for n in np.flatnonzero(model.geom_bodyid == body).tolist()}
    solid = [geom for n, geom in geoms.items() if contacts.is_solid[n]]
    grounded = [geom for n, geom in geoms.items() if contacts.on_floor[n]]
    drawn = [geom for n, geom in geoms.items() if not contacts.is_solid[n]] or solid
    centre = origin + rotation.to_y_up(model.body_ipos[body])
    axes = rotation.to_y_up(model.body_iquat[body])

    def in_body(points: Array) -> Array:
        return rotation.unrotate(axes, points - centre)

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
        mass=max(model.body_mass[body], LEAST_MASS),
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
