"""The picture in an import's report: the take and the clip, at the same moments."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull

from env.formats.meshes import body_mesh
from env.math import rotation
from env.retarget.importer import Imported
from env.spec import Array
from kinemimic.logs.lettering import as_text

_MOMENTS = 8
_SPACING_M = 2.0
_COLORS = {"right": "#d9622b", "left": "#2b7bba"}
_TRUNK_COLOR = "#8a8f98"
# Each view's name, its axis to the right of the page, and its axis towards the viewer.
_VIEWS = (("from the side", (1, 0, 0), (0, 0, 1)), ("from the front", (0, 0, -1), (1, 0, 0)))


def draw_comparison(imported: Imported) -> bytes:
    """A PNG. Each moment has the take's skeleton on the left and the character on the right."""
    clip, model = imported.clip, imported.model
    frames = np.linspace(0, len(clip.poses) - 1, _MOMENTS, endpoint=not clip.loops, dtype=int)
    state, spacing = model.forward(clip.poses[frames]), _SPACING_M * model.size
    vertices = [body_mesh(joint.body)[0] for joint in model.character.joints]
    sides = {at: limb.roles[0].partition("_")[0] for limb in model.limbs for at in limb.joints}
    bones, aside = model.limb_points(state), np.array([0.225 * spacing, 0, 0])
    figure = Figure((16, 5.4), layout="constrained")
    figure.suptitle(
        f"{as_text(clip.name)}: the take (lines) beside the clip (shapes). "
        "Right limbs orange, left blue."
    )
    for axes, (title, rightward, nearward) in zip(figure.subplots(2), _VIEWS, strict=True):
        view = np.array([rightward, (0, 1, 0), nearward]).T
        for column, frame in enumerate(frames):
            origin = clip.poses[frame, :3] * (1, 0, 1)
            shift = np.array([spacing * column, 0, 0])
            _draw_limbs(axes, (imported.source[frame] - origin) @ view + shift - aside, 5)
            # These show only where a robot's model has no shapes.
            _draw_limbs(axes, (bones[column] - origin) @ view + shift + aside, 2)
            for body, points in enumerate(vertices):
                points = rotation.rotate(state.body_rotations[column, body], points)
                points = (points + state.body_positions[column, body] - origin) @ view
                _draw_shape(axes, points + shift + aside, sides.get(body, ""))
        axes.axhline(0, color="black", linewidth=0.8)
        times = [f"{time:.2f} s" for time in imported.times[frames]]
        axes.set_xticks(spacing * np.arange(_MOMENTS), times)
        axes.set(ylabel=f"{title} (m)", aspect="equal")
        axes.margins(x=0.01)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100, bbox_inches="tight")
    return content.getvalue()


def _draw_limbs(axes: Axes, joints: Array, layer: int) -> None:
    limbs = joints.reshape(4, 3, 3)  # right leg, left leg, right arm, left arm
    axes.fill(*limbs[[0, 1, 3, 2], 0, :2].T, color=_TRUNK_COLOR, alpha=0.6, zorder=1)
    for limb, color in zip(limbs, [*_COLORS.values()] * 2, strict=True):
        axes.plot(*limb[:, :2].T, "o-", color=color, markersize=3, zorder=layer + limb[0, 2])


def _draw_shape(axes: Axes, points: Array, side: str) -> None:
    outline = points[ConvexHull(points[:, :2]).vertices, :2]
    color = _COLORS.get(side, _TRUNK_COLOR)
    axes.fill(
        *outline.T, facecolor=color, edgecolor="white", lw=0.4, zorder=5 + points[:, 2].mean()
    )
