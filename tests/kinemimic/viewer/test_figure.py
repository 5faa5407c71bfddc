import io
from types import SimpleNamespace

import numpy as np
import pygltflib
import pytest
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from env.motion.clips import Clip
from env.rigs.files import read_rig
from env.rigs.fitting import Hints
from env.robots.reader import read_robot
from kinemimic.viewer.figure import Figure
from kinemimic.viewer.page import ClipPage
from kinemimic.viewer.playback import ClipPlayback
from kinemimic.viewer.renderer import Renderer
from kinemimic.viewer.server import serving
from tests.kinemimic.viewer.browsing import green, let_it_draw, look_until, purple, watched_tab
from tests.robots import MJCF, write_biped
from tests.skinned import RED, Build, Played, data_uri, document, write_character


def red(picture):
    return picture[..., 0] - picture[..., 1:].max(axis=-1) > 60


def has_garters(picture):
    """Thin bands across the thighs, which no triangle's own colour could give."""
    body, bands = (np.flatnonzero(each(picture).any(axis=1)) for each in (red, green))
    bands = bands[bands > body.mean()] if len(body) > 100 else ()
    return 1 < len(bands) < 0.1 * np.ptp(body) if len(bands) else False


@pytest.fixture
def figure(tmp_path, humanoid):
    """Red, but for a green band from 0.7 to 0.75 m up."""
    content, texture, png = document(), np.tile(np.uint8(RED), (20, 1, 1)), io.BytesIO()
    texture[14] = 0, 200, 0
    Image.fromarray(texture).save(png, "PNG")
    content["images"][0]["uri"] = data_uri(png.getvalue(), "image/png")
    content["bufferViews"][3] = content["bufferViews"][0] | {"byteStride": 12}  # x, y as u, v
    return Figure(read_rig(write_character(tmp_path / "a.gltf", content), humanoid, None, Hints()))


@pytest.fixture
def badged_robot(tmp_path):
    """Its chest has a red mesh and a green one."""
    vest = 'mesh="chest" pos="0 0 .12" rgba="1 0 0 1" contype="0" conaffinity="0"/>'
    text = MJCF.replace(
        'mesh="badge" pos', f'{vest}<geom type="mesh" rgba="0 1 0 1" mesh="badge" pos'
    )
    return read_robot(write_biped(tmp_path, text=text))


def test_the_browser_is_sent_the_mesh_that_an_export_holds(tmp_path, humanoid, stock_clip):
    build = Build(thigh=0.421546, shin=0.40987, seed=0)  # the humanoid's legs, so it is not scaled
    path = write_character(tmp_path / "a.gltf", document(build))
    rig, pose = read_rig(path, humanoid, None, Hints()), stock_clip("spinkick").poses[30]
    rig.write(tmp_path / "a.glb", Clip("still", np.ones(2), np.array([pose, pose]), False))
    exported = Played(tmp_path / "a.glb").vertices[0, :, ::-1] * (1, 1, -1)  # to face X

    with serving("127.0.0.1", 0) as server:
        Figure(rig).add_to(server.scene)(pose, pose[:3] * (1, 0, 1))
        node = server.scene.get_handle_by_name
        sent = SimpleNamespace(file=pygltflib.GLTF2.load_from_bytes(node("/figure/skin").glb_data))
        found = sent.file.meshes[0].primitives[0].attributes
        vertices, slots, weights = (
            Played.read(sent, each) for each in (found.POSITION, found.JOINTS_0, found.WEIGHTS_0)
        )
        moved = [
            Rotation.from_quat(bone.wxyz, scalar_first=True).apply(vertices) + bone.position
            for bone in (node(f"/figure/{n}") for n in range(len(sent.file.skins[0].joints)))
        ]
    drawn = (np.array(moved)[slots, np.arange(len(vertices))[:, None]] * weights[..., None]).sum(1)
    assert len(drawn) == len(exported) and KDTree(exported).query(drawn)[0].max() < 1e-4


def test_a_picture_has_textures_the_colours_of_meshes_and_an_arrow_in_front(
    figure, humanoid, stock_clip, badged_robot
):
    renderer, pose = Renderer(humanoid, 240, 240, figure), stock_clip("walk").poses[9]
    plain = renderer.render(pose).astype(int)
    assert has_garters(plain)
    covered = [
        (
            purple(renderer.render(pose, push=(1, np.array([0, 0, z]))).astype(int)) & red(plain)
        ).sum()
        for z in (-200.0, 200.0)  # from the camera's side, and from the far one
    ]
    assert covered[0] > 10 and covered[1] == 0
    pose = badged_robot.rest_pose() + 0.6 * np.eye(badged_robot.pose_size)[1]
    picture = Renderer(badged_robot, 240, 240).render(pose).astype(int)
    assert red(picture).sum() > green(picture).sum() > 10


def test_the_browser_draws_a_moving_texture_and_the_colours_of_meshes(
    browser, figure, humanoid, stock_clip, badged_robot
):
    playback = ClipPlayback(humanoid, [stock_clip("walk")], 1 / 30)
    playback.figure = figure
    with serving("127.0.0.1", 0) as server, watched_tab(browser) as (tab, _):
        page = ClipPage(server, playback)
        page.tick(0.3)
        tab.goto(f"http://127.0.0.1:{server.get_port()}?fixedDpr=1")
        first = red(look_until(tab, has_garters))
        page.tick(0.3)
        look_until(tab, lambda picture: (red(picture) != first).sum() > 200)

        pose = badged_robot.rest_pose() + 0.6 * np.eye(badged_robot.pose_size)[1]
        still = Clip("still", np.ones(2), np.array([pose, pose]), False)
        ClipPage(server, ClipPlayback(badged_robot, [still], 1 / 30)).tick(0.0)
        tab.wait_for_function("!__viserMutable.nodeRefFromName['/figure/skin']")
        let_it_draw(tab, 2)
        look_until(tab, lambda picture: red(picture).sum() > green(picture).sum() > 3)
