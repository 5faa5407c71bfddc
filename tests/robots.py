"""A small biped of our own, as MJCF and as URDF, and a motion for it."""

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

LEG = """
<body name="{s}_thigh" pos="0 {y} -0.05" euler="0 0.05 0">
  <joint name="{s}_hip_x" axis="1 0 0" range="-0.6 0.6"/>
  <joint name="{s}_hip_y" axis="0 1 0" range="-2.4 1"/>
  <joint name="{s}_hip_z" axis="0 0 1" range="-1 1"/>
  <geom type="capsule" size="0.035" fromto="0 0 -0.06 0 0 -0.2"/>
  <body name="{s}_shin" pos="0 0 -0.27" euler="0 -0.05 0">
    <joint name="{s}_knee" pos="0.01 0 0.02" ref="0.1" range="0 2.3" frictionloss="0.1"/>
    <geom type="cylinder" size="0.03" fromto="0 0 -0.02 0 0 -0.18"/>
    <body name="{s}_foot" pos="0 0 -0.23">
      <joint name="{s}_ankle" range="-0.9 0.7"/>
      <geom type="box" size="0.11 0.05 0.015" pos="0.02 0 -0.025"/>
      <body name="{s}_toe_marker" pos="0.1 0 -0.04"/>
    </body>
  </body>
</body>"""
ARM = """
<body name="{s}_arm" pos="0 {y} 0.2">
  <joint name="{s}_shoulder" range="-3 0.5"/>
  <geom type="capsule" size="0.025" fromto="0 0 0 0 0 -0.22"/>
</body>"""
MJCF = f"""<mujoco model="biped">
<compiler angle="radian" meshdir="meshes"/>
<default><joint axis="0 1 0"/></default>
<asset><mesh name="chest" file="chest.stl"/><mesh name="badge" file="badge.stl"/></asset>
<worldbody><body name="pelvis" pos="0 0 0.6"><freejoint/>
  <geom type="sphere" size="0.06"/>
  {LEG.format(s="left", y=0.08)}{LEG.format(s="right", y=-0.08)}
  <body name="chest" pos="0 0 0.08">
    <joint name="waist" axis="0 0 1" range="-1 1"/>
    <geom type="mesh" mesh="chest" pos="0 0 0.12"/>
    <geom type="mesh" mesh="badge" pos="0.06 0 0.15" contype="0" conaffinity="0" density="0"/>
    {ARM.format(s="left", y=0.14)}{ARM.format(s="right", y=-0.14)}
  </body>
</body></worldbody>
</mujoco>"""
HINGES = 13


def write_biped(folder, more="", text=MJCF):
    """`more` goes at the end of the model."""
    (folder / "meshes").mkdir(exist_ok=True)
    trimesh.creation.box((0.1, 0.16, 0.2)).export(folder / "meshes/chest.stl")
    trimesh.creation.icosphere(4, 0.02).export(folder / "meshes/badge.stl")
    (folder / "biped.xml").write_text(text.replace("</mujoco>", f"{more}</mujoco>"))
    return folder / "biped.xml"


def bowing(path, frames=60, heading=0.7):
    """(frames, qpos) at 30 Hz, by MuJoCo's own kinematics: the left foot stays flat and still."""
    model = mujoco.MjModel.from_xml_path(str(path))
    data, rows = mujoco.MjData(model), []
    for bend in 0.15 - 0.12 * np.cos(np.linspace(0, 2 * np.pi, frames)):
        leg = [0, -2 * bend, 0, 0.1 + 2 * bend, -bend]
        turn = Rotation.from_euler("ZY", [heading, bend]).as_quat(scalar_first=True)
        data.qpos[:] = [0, 0, 0, *turn, *leg, *leg, bend, -6 * bend, -4 * bend]
        mujoco.mj_kinematics(model, data)
        data.qpos[:3] = (0, 0, 0.04) - data.body("left_foot").xpos
        rows.append(data.qpos.copy())
    return np.array(rows)


def as_csv_rows(qpos):
    return qpos[:, [0, 1, 2, 4, 5, 6, 3, *range(7, qpos.shape[1])]]


def android(size=1.0, arms=True, ankle_roll=True, trunk_is_root=False):
    """MJCF of a robot whose names tell nothing. Its arms are like the G1's: they pitch, roll and
    twist, cannot roll up to the vertical, and are bent at zero."""

    def link(name, pos, axis, limits, fromto=None, radius=0.04, inside=""):
        shape = 'contype="0" conaffinity="0"'
        if fromto:
            shape = f'type="capsule" fromto="{scaled(fromto)}"'
        return (
            f'<body name="{name}" pos="{scaled(pos)}">'
            f'<joint name="{name}_j" axis="{axis}" range="{limits[0]} {limits[1]}"/>'
            f'<geom {shape} size="{radius * size}"/>{inside}</body>'
        )

    def scaled(numbers):
        return " ".join(str(size * each) for each in numbers)

    def chain(*links, end=""):
        for each in reversed(links):
            end = link(*each, inside=end)
        return end

    legs = limbs = ""
    for s, y in ("a", 1), ("b", -1):
        half, place = scaled((0.1, 0.035, 0.01)), scaled((0.03, 0, -0.05))
        sole = f'<geom type="box" size="{half}" pos="{place}"/>'
        legs += chain(
            (f"{s}1", (0, 0.11 * y, -0.1), "0 1 0", (-2.5, 2.5)),
            (f"{s}2", (0, 0, 0), "1 0 0", (-0.8, 0.8)),
            (f"{s}3", (0, 0, 0), "0 0 1", (-1.5, 1.5), (0, 0, -0.05, 0, 0, -0.24), 0.06),
            (f"{s}4", (0, 0, -0.32), "0 1 0", (-0.1, 2.6), (0, 0, 0, 0, 0, -0.2)),
            (f"{s}5", (0, 0, -0.3), "0 1 0", (-0.9, 0.6)),
            *[(f"{s}6", (0, 0, 0), "1 0 0", (-0.3, 0.3))] * ankle_roll,
            end=sole,
        )
        limbs += arms * chain(
            (f"{s}7", (0, 0.15 * y, 0.3), "0 1 0", (-3.1, 2.6)),
            (f"{s}8", (0, 0, 0), f"{y} 0 0", (-1.5, 2.2)),
            (f"{s}9", (0, 0, 0), "0 0 1", (-2.6, 2.6), (0, 0, -0.05, 0, 0, -0.14), 0.03),
            (f"{s}10", (0, 0, -0.2), "0 1 0", (-1, 2), (0.03, 0, 0, 0.3, 0, 0), 0.03),
        )
    hips = f'<geom size="{0.06 * size}" pos="{scaled((0, 0, -0.07))}"/>{legs}'
    spine = scaled((0, 0, 0.1, 0, 0, 0.3))
    chest = f'<geom type="capsule" size="{0.08 * size}" fromto="{spine}"/>{limbs}'
    top, hung = (chest, hips) if trunk_is_root else (hips, chest)
    return (
        '<mujoco><compiler angle="radian"/><worldbody><body name="base"><freejoint/>'
        f'{top}<body name="c"><joint name="c_j" axis="0 0 1" range="-1.5 1.5"/>{hung}</body>'
        "</body></worldbody></mujoco>"
    )
