"""The picture in an import's report: the take and the clip, at the same moments."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial import ConvexHull

from env.formats.meshes import body_mesh
from env.math import rotation
from env.retarget.importer import Imported
from env.spec import Array

_MOMENTS, _SPACING_M = 8, 2.0
_WIDTH, _MARGIN = 3200, 70  # pixels, at twice the final size, which smooths the edges
_COLORS = {"right": "#d9622b", "left": "#2b7bba", "": "#8a8f98"}
_TITLE = "The take (lines) and the clip (shapes), from the side and the front. Right is orange."
# Each view's axis to the right of the page, upward, and towards the viewer.
_VIEWS = np.array([np.eye(3), [(0, 0, -1), (0, 1, 0), (1, 0, 0)]])
Stroke = tuple[float, Array, str, bool]  # its layer, (n, 3) points, its side, and if it is filled


def draw_comparison(imported: Imported) -> bytes:
    """A PNG. Each moment has the take's skeleton on the left and the character on the right."""
    clip, model = imported.clip, imported.model
    frames = np.linspace(0, len(clip.poses) - 1, _MOMENTS, endpoint=not clip.loops, dtype=int)
    state, spacing = model.forward(clip.poses[frames]), _SPACING_M * model.size
    vertices = [body_mesh(joint.body)[0] for joint in model.character.joints]
    sides = {at: limb.roles[0].partition("_")[0] for limb in model.limbs for at in limb.joints}
    bones, aside = model.limb_points(state), np.array([0.225 * spacing, 0, 0])
    scale, panels = _WIDTH / ((_MOMENTS + 0.2) * spacing), list[list[Stroke]]()
    for view in _VIEWS:
        panels.append(strokes := [])
        for column, frame in enumerate(frames):
            origin = clip.poses[frame, :3] * (1, 0, 1) - spacing * (column + 0.6) * view[0]
            strokes += _limbs((imported.source[frame] - origin) @ view.T - aside, 5)
            # These show only where a robot's model has no shapes.
            strokes += _limbs((bones[column] - origin) @ view.T + aside, 2)
            for body, points in enumerate(vertices):
                points = rotation.rotate(state.body_rotations[column, body], points)
                points = (points + state.body_positions[column, body] - origin) @ view.T + aside
                outline = points[ConvexHull(points[:, :2]).vertices]
                strokes.append((5 + points[:, 2].mean(), outline, sides.get(body, ""), True))

    tallest = max(points[:, 1].max() for _, points, *_ in panels[0])
    height = round(min(scale * tallest, _WIDTH)) + 2 * _MARGIN
    image = Image.new("RGB", (_WIDTH, 2 * height + 2 * _MARGIN), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(36)
    pen.text((_WIDTH / 2, _MARGIN), _TITLE, "black", font, "mm")
    for floor, strokes in zip((height + _MARGIN, 2 * height + _MARGIN), panels, strict=True):
        pen.line([0, floor, _WIDTH, floor], "black", 2)
        for column, time in enumerate(imported.times[frames]):
            pen.text(
                (scale * spacing * (column + 0.6), floor + 20), f"{time:.2f} s", "black", font, "mt"
            )
        for _, points, side, is_filled in sorted(strokes, key=lambda each: each[0]):
            pixels = (points[:, :2] * (scale, -scale) + (0, floor)).ravel().tolist()
            if is_filled:
                pen.polygon(pixels, _COLORS[side], "white")
            else:
                pen.line(pixels, _COLORS[side], 6, "curve")
    image.reduce(2).save(content := io.BytesIO(), "png")
    return content.getvalue()


def _limbs(joints: Array, layer: int) -> list[Stroke]:
    limbs = joints.reshape(4, 3, 3)  # right leg, left leg, right arm, left arm
    lines = [(layer + x[0, 2], x, ("right", "left")[n % 2], False) for n, x in enumerate(limbs)]
    return [(1, limbs[[0, 1, 3, 2], 0], "", True), *lines]
