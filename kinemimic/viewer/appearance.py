"""Colours, light and framing, shared by the browser viewer and the headless renderer."""

import numpy as np

from env import terrain
from env.character import kinematics
from env.character.model import Character
from env.formats.meshes import triangle_colors
from env.math import rotation
from env.spec import Array

SKY = (230, 236, 242)  # midway between the tiles, so that their fading needs few of a GIF's colours
FLOOR_TILES = ((242, 246, 250), (218, 226, 234))
GROUND_TILES = ((214, 220, 230), (188, 197, 211))  # uneven ones in the browser, which lights them
GHOST = (244, 162, 72)
MARKER, MARKER_RADIUS = (226, 72, 60), 0.1  # of a goal; m
GHOST_OPACITY = 0.5
PROP = (70, 170, 110)
HIT = (250, 200, 30)  # the marker of a target that has been struck
PUSH = (150, 60, 200)
SHAFT_RADIUS, HEAD_RADIUS, HEAD_LENGTH = 0.025, 0.07, 0.14  # of a push's arrow; m
_ARROW_METRES = 0.06  # of length, for each root of a newton: 60 N and 1,500 N both fit the view
BODY, _END_EFFECTOR = (66, 133, 214), (44, 72, 120)

TO_SUN = np.array([0.35, 0.85, 0.4]) / np.linalg.norm([0.35, 0.85, 0.4])
TO_CAMERA = np.array([0.48, 0.22, 0.85]) / np.linalg.norm([0.48, 0.22, 0.85])  # front right


def body_colors(character: Character) -> list[tuple[int, int, int]]:
    """Hands and feet are darker, so that the eye can follow them."""
    return [_END_EFFECTOR if joint.is_end_effector else BODY for joint in character.joints]


def mesh_colors(character: Character) -> list[Array]:
    """For each body, (t, 3) uint8 of its mesh's triangles. A mesh has its own colours."""
    colors = [np.clip(triangle_colors(joint.body)[:, :3], 0, 1) for joint in character.joints]
    return [
        (255 * own if joint.body.parts else np.full_like(own, plain)).astype(np.uint8)
        for joint, own, plain in zip(character.joints, colors, body_colors(character), strict=True)
    ]


def push_arrow(character: Character, body: int, force: Array) -> Array:
    """(2, 3) the tail, and the tip that touches the body, from the body's centre."""
    newtons, gap = np.linalg.norm(force), character.links["half_size"][body].min()
    return np.outer([gap + 0.15 + _ARROW_METRES * newtons**0.5, gap], -force / newtons)


def stature(character: Character) -> float:
    """Metres: the longest side of the box around the character at rest."""
    centres = kinematics.forward(character, character.rest_pose()[None]).body_positions[0]
    reach = character.links["half_size"].max(axis=1, keepdims=True)
    return float(((centres + reach).max(axis=0) - (centres - reach).min(axis=0)).max())


def ghost_shift(stature: float) -> Array:
    """(3,) from the reference to where it is drawn: on the character's left, far from the eye."""
    return np.array([0.0, 0.0, -0.75 * stature])


def level(row: Array | None, position: Array) -> float:
    """The height under a (3,) position of an uneven ground, if there is one."""
    return 0.0 if row is None else float(terrain.levels(row[None], position[None])[0])


def rise(row: Array | None, start: Array, end: Array) -> float:
    return level(row, end) - level(row, start)


def to_camera(row: Array | None) -> Array:
    """(3,) it tilts with the ground, and so stays above it."""
    return TO_CAMERA if row is None else rotation.rotate(terrain.turns(row), TO_CAMERA)


def camera_target(centre_of_mass: Array, stature: float) -> Array:
    """(3,) follows travel fully, and height only in a leap, so that the floor holds still."""
    x, y, z = centre_of_mass
    return np.array([x, max(0.47 * stature, y - 0.2 * stature), z])
