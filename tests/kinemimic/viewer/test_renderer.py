import numpy as np
import pytest

from env.character.model import Body, Character, Joint
from env.formats.meshes import body_mesh
from kinemimic.viewer import appearance
from kinemimic.viewer.renderer import Renderer


def blue(picture):
    return picture[..., 2].astype(int) - picture[..., 0] > 50


def orange(picture):
    return picture[..., 0].astype(int) - picture[..., 2] > 25


@pytest.mark.parametrize("shape", ["sphere", "capsule", "box", "cylinder"])
def test_a_shape_covers_what_its_mesh_projects_to(shape):
    from scipy.spatial import ConvexHull
    from scipy.spatial.transform import Rotation

    body = Body(shape=shape, size=(0.4, 0.6, 0.2), mass=1)
    character = Character(joints=(Joint(name="root", kind="root", parent=-1, body=body),))
    turn, centre = Rotation.from_rotvec([0.9, -0.4, 0.7]), np.array([3.0, 0.5, -2.0])
    pose = np.append(centre, turn.as_quat(scalar_first=True))
    covered = blue(Renderer(character, 200, 160).render(pose)).sum()

    size = appearance.stature(character)
    eye = appearance.camera_target(centre, size) + 3 * size * appearance.TO_CAMERA
    points = turn.apply(body_mesh(body)[0]) + centre - eye
    plane = np.linalg.svd(appearance.TO_CAMERA[None])[2][1:]
    pixels = points @ plane.T / (points @ -appearance.TO_CAMERA)[:, None] * 160 * 3 / 1.45
    assert covered == pytest.approx(ConvexHull(pixels).volume, rel=0.08)


def test_the_camera_follows_while_the_floor_shows_travel(humanoid, stock_clip):
    renderer, pose = Renderer(humanoid, 120, 90), stock_clip("walk").poses[0]
    here = renderer.render(pose)
    there = renderer.render(pose + 100.3 * np.eye(len(pose))[0])
    assert (here.shape, here.dtype) == ((90, 120, 3), np.uint8)
    assert blue(here).sum() > 200
    assert (blue(here) != blue(there)).sum() < 20
    assert (here[70:] != there[70:]).mean() > 0.2
    assert np.array_equal(renderer.render(pose), here)


def test_there_is_a_shadow_and_the_ghost_shows_only_when_given(humanoid, stock_clip):
    renderer, pose = Renderer(humanoid, 120, 90), stock_clip("walk").poses[0]
    alone = renderer.render(pose)
    assert ((alone[..., 0] < 180) & (np.ptp(alone, axis=2) < 16)).sum() > 20
    assert not orange(alone).any()
    assert orange(renderer.render(pose, pose)).sum() > 100
