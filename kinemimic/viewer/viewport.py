"""The 3D scene in the browser."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import viser

from env import terrain
from env.character import kinematics
from env.formats.meshes import body_mesh, ground_mesh
from env.spec import Array
from kinemimic.viewer import appearance
from kinemimic.viewer.playback import Frame, Playback

_GRID_SECTION = 1.0  # m after which the grid repeats
_GROUND_REACH, _GROUND_SLACK = 9, 3.0  # tiles drawn each way; m that the view may move on them


class Viewport:
    """Follows the character by sliding the world under the camera.

    That leaves orbit and zoom to the user, and works in a saved page too. Nodes are named by
    index, so users' names stay out. It takes the place of any earlier one, but for the camera.
    """

    def __init__(self, server: viser.ViserServer, playback: Playback) -> None:
        character, figure = playback.character, playback.figure
        self._server, self._character, self._ground = server, character, playback.ground
        self._drawn_around = np.full((2, 3), np.inf)  # the middles of an uneven ground's mesh
        self._stature = stature = figure.height if figure else appearance.stature(character)
        self._origin = np.zeros(3)  # the point on the floor that is drawn at the centre
        self._cuts = 0
        scene = server.scene
        scene.reset()
        scene.configure_environment_map(None)
        scene.configure_default_lights(enabled=False)
        scene.add_light_hemisphere("/sky", ground_color=(170, 170, 180), intensity=2.0)
        scene.add_light_directional(
            "/sun", intensity=2.2, cast_shadow=True, position=tuple(10 * appearance.TO_SUN)
        )
        self._grid = scene.add_grid(
            "/floor",
            width=60.0,
            height=60.0,
            plane="xz",
            cell_color=(196, 204, 216),
            section_color=(160, 171, 189),
            cell_size=_GRID_SECTION / 2,
            section_size=_GRID_SECTION,
            fade_distance=14 * stature,
            shadow_opacity=0.25,
            visible=self._ground is None,
        )
        self._tiles = scene.add_frame("/ground", show_axes=False)
        camera, target = server.initial_camera, appearance.camera_target(np.zeros(3), stature)
        camera.look_at, camera.fov = target, 0.55
        camera.position = target + 3.2 * stature * appearance.to_camera(self._ground)

        meshes = [body_mesh(joint.body)[:2] for joint in character.joints]
        self._bodies = [
            self._add_body(f"/character/{j}", *meshes[j], colors)
            for j, colors in enumerate(() if figure else appearance.mesh_colors(character))
        ]
        self._show_figure = figure.add_to(scene) if figure else None
        self._ghost = scene.add_frame("/ghost", show_axes=False, visible=False)
        self._ghost_bodies = [
            scene.add_mesh_simple(
                f"/ghost/{j}",
                *mesh,
                color=appearance.GHOST,
                opacity=appearance.GHOST_OPACITY,
                cast_shadow=False,
                receive_shadow=False,
            )
            for j, mesh in enumerate(meshes)
        ]
        self._box = scene.add_mesh_simple(
            "/box", *body_mesh(playback.prop)[:2], color=appearance.PROP, visible=False
        )
        self._marker = scene.add_icosphere(
            "/goal", appearance.MARKER_RADIUS, appearance.MARKER, visible=False
        )
        self._push = scene.add_frame("/push", show_axes=False, visible=False)
        self._arrow = scene.add_arrows(
            "/push/arrow",
            np.eye(3)[None, :2],
            appearance.PUSH,
            shaft_radius=appearance.SHAFT_RADIUS,
            head_radius=appearance.HEAD_RADIUS,
            head_length=appearance.HEAD_LENGTH,
        )
        self._newtons = scene.add_label(
            "/push/label", "", anchor="bottom-center", font_screen_scale=1.2
        )

    def floor_point(self, click: viser.SceneClickEvent) -> Array | None:
        """(3,) in the world, unless the click was on the sky."""
        eye, ray = np.array(click.ray_origin), np.array(click.ray_direction)
        rise = 0.0 if self._ground is None else np.tan(self._ground[terrain.SLOPE])
        above, descent = eye[1] - rise * eye[0], rise * ray[0] - ray[1]
        return self._origin + eye + ray * above / descent if above > 0 and descent > 0 else None

    def show(self, frame: Frame, follow: bool = True, ghost: str = "beside") -> None:
        """`ghost` is where the reference is drawn: beside, on top or hidden."""
        poses = [frame.pose]
        shapes: list[Sequence[viser.SceneNodeHandle]] = [self._bodies]
        if frame.reference_pose is not None and ghost != "hidden":
            poses.append(frame.reference_pose.copy())
            poses[1][:3] += appearance.ghost_shift(self._stature) * (ghost == "beside")
            poses[1][1] += appearance.rise(self._ground, frame.reference_pose[:3], poses[1][:3])
            shapes.append(self._ghost_bodies)
        state = kinematics.forward(self._character, np.array(poses))
        centre = state.com[0, :3] * (1.0, 0.0, 1.0)
        centre[1] = appearance.level(self._ground, centre)
        is_lost = (
            frame.cuts != self._cuts and np.linalg.norm(centre - self._origin) > self._stature / 2
        )
        self._origin, self._cuts = centre if follow or is_lost else self._origin, frame.cuts
        with self._server.atomic():
            self._show_push(frame, state.body_positions[0] - self._origin)
            self._grid.position = -self._origin % _GRID_SECTION
            if self._ground is not None:
                self._show_ground(self._ground, centre)
            for n, bodies in enumerate(shapes):
                for j, body in enumerate(bodies):
                    body.position = state.body_positions[n, j] - self._origin
                    body.wxyz = state.body_rotations[n, j]
            if self._show_figure:
                self._show_figure(frame.pose, self._origin)
            self._ghost.visible = len(shapes) > 1
            self._marker.visible = frame.marker is not None
            if frame.marker is not None:
                self._marker.position = frame.marker - self._origin
                self._marker.color = frame.marker_color
            self._box.visible = frame.prop_pose is not None
            if frame.prop_pose is not None:
                self._box.position = frame.prop_pose[:3] - self._origin
                self._box.wxyz = frame.prop_pose[3:]

    def _add_body(
        self, name: str, vertices: Array, triangles: Array, colors: Array
    ) -> viser.FrameHandle:
        """With a mesh for each of its triangles' colours."""
        scene = self._server.scene
        body = scene.add_frame(name, show_axes=False)
        for index, color in enumerate(np.unique(colors, axis=0)):
            own = triangles[(colors == color).all(axis=1)]
            scene.add_mesh_simple(
                f"{name}/{index}", vertices, own, color=color, receive_shadow=False
            )
        return body

    def _show_ground(self, row: Array, centre: Array) -> None:
        """Under the view, and under the character, which may have left it."""
        self._tiles.position, middles = -self._origin, np.array([self._origin, centre])
        if np.linalg.norm(middles - self._drawn_around, axis=1).max() > _GROUND_SLACK:
            self._drawn_around = middles
            vertices, triangles, _, is_dark = ground_mesh(row, middles, _GROUND_REACH)
            for shade, color in enumerate(appearance.GROUND_TILES):
                self._server.scene.add_mesh_simple(
                    f"/ground/{shade}",
                    vertices,
                    triangles[is_dark == shade],
                    color=color,
                    flat_shading=True,
                )

    def _show_push(self, frame: Frame, positions: Array) -> None:
        """`positions` are (joints, 3), as drawn."""
        self._push.visible = frame.push is not None
        if frame.push:
            body, force = frame.push
            tail, tip = appearance.push_arrow(self._character, body, force)
            self._push.position = positions[body]
            self._arrow.points = np.array([[tail, tip]], np.float32)
            self._newtons.text = f"{np.linalg.norm(force):.0f} N"
            self._newtons.position = tail + np.array([0, 0.06, 0])
