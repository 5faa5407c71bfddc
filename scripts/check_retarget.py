"""Retarget BVH takes to robots, and measure the CSV files by MuJoCo's own kinematics.

    python scripts/check_retarget.py TAKE ... --robots MODEL ...

Takes have Y up, and may be packed with xz. Only the names of the take's joints come from the
retargeter: a stance is found in the take, and the bones are those of `BODIES`.
"""

import argparse
import lzma
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from check_import import pose_take
from scipy import ndimage

from env.retarget.importer import Options, import_take
from env.robots.reader import read_robot
from env.spec import Array
from kinemimic.config.scenes import stand_in
from kinemimic.evaluation.simulation import resample
from kinemimic.motions.writing import write_motion

FPS = 30
SIDES = "Right", "Left"
JOINTS = "hip", "knee", "ankle", "shoulder", "elbow", "wrist"
# The bodies whose origins are those joints. Where there is no wrist, the forearm's centre of mass
# stands in for it. In a name, S is Right or Left, s is right or left, and r is r or l.
BODIES = (
    "{s}_hip_roll_link {s}_knee_link {s}_ankle_pitch_link {s}_shoulder_roll_link {s}_elbow_link "
    "{s}_wrist_yaw_link",
    "{S}_Hip_Roll {S}_Shank {S}_Ankle_Cross {S}_Arm_2 {s}_hand_link",
    "{s}_hip_pitch_link {s}_knee_link {s}_ankle_link {s}_shoulder_roll_link {s}_elbow_link",
    "Hip_Roll_{S} Shank_{S} Ankle_Cross_{S} A{S[0]}2 {s}_hand_link",
    "{r}_hip_fe_link {r}_knee_fe_link {r}_foot_link {r}_shoulder_fe_link {r}_elbow_fe_link "
    "{r}_wrist_pitch_link",
    "{r}_hip_pitch_link {r}_knee_link {r}_ank_pitch_link {r}_sho_roll_link {r}_el_link",
    "l{r}_hfe l{r}_kfe l{r}_ffe",
)
COLUMNS: dict[str, Any] = {  # each take's figure, and how those of all takes are summed up
    "stance height cm": np.mean,
    "within 1 cm %": np.mean,
    "highest stance cm": np.max,
    "slide cm/s": np.mean,
    "worst take's slide": np.max,
    "under floor cm": np.max,
    "overlap cm": np.max,
    "limbs degrees": np.mean,
    "worst take's limbs": np.max,
    "every bone by origins": np.mean,
    "past range rad": np.max,
    "fastest rad/s": np.max,
    "jumps": np.sum,
}


def take_tracks(text: str, roles: dict[str, str], times: Array) -> tuple[Array, Array]:
    """At `times`: (frames, 2, 7, 3) each side's joints and toe, Z up, and (frames, 2) stances.

    A foot stands where its ankle or toe moves at under 0.15 m/s, within 2 cm of that point's usual
    height when it is so still. The take is scaled to a leg of 0.85 m.
    """
    joints, frame_time = pose_take(text)
    names = [[roles[f"{side.lower()}_{part}"] for part in JOINTS] for side in SIDES]
    toes = dict(pairwise(joints))
    points = np.array([[joints[name] for name in (*side, toes[side[2]])] for side in names])
    points = np.moveaxis(points, 2, 0)[..., [2, 0, 1]]
    points *= 0.85 / np.linalg.norm(np.diff(points[0, 0, :3], axis=0), axis=1).sum()
    points = points[np.round(times / frame_time).astype(int).clip(0, len(points) - 1)]
    ends = points[:, :, [2, 6]]
    is_still = np.linalg.norm(np.gradient(ends, axis=0), axis=-1) * FPS < 0.15
    floors = np.ma.median(np.ma.array(ends[..., 2], mask=~is_still), axis=0).filled(-np.inf)
    stands = (is_still & (ends[..., 2] < floors + 0.02)).any(axis=2)
    return points, ndimage.binary_opening(stands, np.ones((3, 1)))


def limb_bodies(model: Any) -> Array:
    """(2, 3 to 6) ids."""
    for names in BODIES:
        sides = [names.format(S=S, s=S.lower(), r=S[0].lower()).split() for S in SIDES]
        ids = [[mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, n) for n in s] for s in sides]
        if np.min(ids) >= 0:
            return np.array(ids)
    raise SystemExit("add this robot's bodies to BODIES")


def angles(ours: Array, theirs: Array) -> Array:
    """Degrees between bones, once the whole take is turned to face as the clip does."""
    a, b = (each / np.linalg.norm(each, axis=-1, keepdims=True) for each in (ours, theirs))
    flat = b[..., 0] + 1j * b[..., 1]
    flat *= np.exp(1j * np.angle(np.vdot(flat, a[..., 0] + 1j * a[..., 1])))
    b[..., 0], b[..., 1] = flat.real, flat.imag
    return np.degrees(np.arccos((a * b).sum(axis=-1).clip(-1, 1)))


def measure(model: Any, qpos: Array, theirs: Array, stands: Array) -> list[float]:
    """As `COLUMNS`. Geom 0 is the floor."""
    data, bodies, nearest = mujoco.MjData(model), limb_bodies(model), np.zeros(6)
    feet = [np.flatnonzero(np.isin(model.geom_bodyid, (b, b + 1))) for b in bodies[:, 2]]
    feet = [foot[model.body_parentid[model.geom_bodyid[foot]] > 1] for foot in feet]
    soles: list[tuple[int, Array, Array]] = []
    ours, knees, heights, slides, sunk, overlap = [], [], [], [], 0.0, 0.0
    for frame, row in enumerate(qpos):
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        overlap = max(overlap, -data.contact.dist[data.contact.geom.min(axis=1) > 0].min(initial=0))
        gaps, spots = np.zeros(model.ngeom), np.zeros((model.ngeom, 3))
        for geom in range(1, model.ngeom):
            gaps[geom] = mujoco.mj_geomDistance(model, data, 0, geom, 9.0, nearest)
            spots[geom] = nearest[3:]
        sunk = max(sunk, -gaps.min())
        knees.append(data.xaxis[model.body_jntadr[bodies[:, 1]]])
        ours.append(np.hstack([data.xpos[bodies], data.xipos[bodies[:, -1:]]])[:, :6])
        # A foot slides as fast as the spot on it that was lowest in the frame before.
        for stood, (geom, spot, inside) in zip(
            stands[frame - 1] & stands[frame], soles, strict=False
        ):
            now = data.geom_xpos[geom] + data.geom_xmat[geom].reshape(3, 3) @ inside
            slides += [FPS * np.linalg.norm((now - spot)[:2])] * int(stood)
        lowest = [foot[gaps[foot].argmin()] for foot in feet]
        heights += list(np.abs(gaps[lowest])[stands[frame]])
        soles = [
            (at, spots[at], (spots[at] - data.geom_xpos[at]) @ data.geom_xmat[at].reshape(3, 3))
            for at in lowest
        ]
    bones = [0, 1, 3, 4][: 2 if bodies.shape[1] == 3 else 4]
    a, b = (np.diff(each, axis=2)[:, :, bones] for each in (np.array(ours), theirs))
    plain = angles(a, b).mean()
    # A hinge's origin may lie anywhere along its axis, so a leg's bones are seen along the knee's.
    axes = np.array(knees)[:, :, None]
    a[:, :, :2] -= axes * (a[:, :, :2] * axes).sum(axis=-1, keepdims=True)
    can_twist = bodies[0, -1] - bodies[0, -2] > 1  # else the forearm cannot be pointed
    limbs = angles(a, b)[..., : 3 + can_twist].mean()
    ranges = np.where(model.jnt_limited[1:, None], model.jnt_range[1:], (-np.inf, np.inf)).T
    past = np.abs(qpos[:, 7:] - qpos[:, 7:].clip(*ranges)).max()
    # A jump is a hinge's step of over 0.3 rad, and over three times any bone's at about that time.
    steps = np.abs(np.diff(qpos[:, 7:], axis=0)).max(axis=1)
    own = theirs[:, :, [1, 2, 6, 4, 5]] - theirs[:, :, [0, 1, 2, 3, 4]]
    own = np.diff(own / np.linalg.norm(own, axis=-1, keepdims=True), axis=0)
    own = ndimage.maximum_filter1d(np.linalg.norm(own, axis=-1).max(axis=(1, 2)), 5)
    jumps = (steps > np.maximum(0.3, 3 * own)).sum()
    height, slide = (100 * np.array(each or [np.nan]) for each in (heights, slides))
    return [
        *(
            height.mean(),
            100 * np.ceil(1 - height).clip(0, 1).mean(),
            height.max(),
            slide.mean(),
            slide.mean(),
            100 * sunk,
            100 * overlap,
        ),
        *(limbs, limbs, plain, past, FPS * steps.max(), jumps),
    ]


def summary(rows: list[list[float]]) -> list[str]:
    columns = (each[np.isfinite(each)] for each in np.array(rows).T)
    return [f"{how(each):.2f}" for how, each in zip(COLUMNS.values(), columns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("takes", nargs="+", type=Path)
    parser.add_argument("--robots", nargs="+", type=Path, required=True)
    parser.add_argument("--each", action="store_true", help="also print each take's figures")
    keys = parser.parse_args()
    print("robot", *COLUMNS, "frames/s", sep=" | ")
    with tempfile.TemporaryDirectory() as folder:
        take, out = Path(folder, "take.bvh"), Path(folder, "clip.csv")
        for path in keys.robots:
            robot = read_robot(path, warn=lambda message: None)
            assert robot.robot
            model, rows, frames, seconds = (
                mujoco.MjModel.from_xml_string(robot.robot.mjcf),
                [],
                0,
                0.0,
            )
            for file in keys.takes:
                content = file.read_bytes()
                take.write_bytes(lzma.decompress(content) if file.suffix == ".xz" else content)
                start = time.process_time()
                imported = import_take(take, robot, Options(loop="none"), stand_in())
                write_motion(out, robot, resample(robot, imported.clip, FPS), None)
                seconds += time.process_time() - start
                qpos = np.loadtxt(out, delimiter=",")
                qpos[:, 3:7], frames = qpos[:, [6, 3, 4, 5]], frames + len(qpos)
                span = np.ptp(imported.times) / imported.clip.seconds  # 1, unless it was sped up
                times = imported.times[0] + span * np.arange(len(qpos)) / FPS
                rows.append(
                    measure(model, qpos, *take_tracks(take.read_text(), imported.joint_map, times))
                )
                if keys.each:
                    print(f"  {file.name[:32]:32}", *(f"{each:6.2f}" for each in rows[-1]))
            print(
                path.parent.name, *summary(rows), f"{frames / seconds:.0f}", sep=" | ", flush=True
            )


if __name__ == "__main__":
    main()
