import numpy as np
import pygltflib
import pytest
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.character.model import Body, Character, Joint
from env.formats.bvh import read_bvh
from env.formats.bvh_writer import write_bvh
from env.formats.gltf import write_glb
from env.formats.meshes import body_mesh
from env.motion.clips import Clip


@pytest.fixture
def creature():
    """Every kind of joint and shape, with turned joint frames, out of depth-first order."""
    rng = np.random.default_rng(0)

    def placement():
        turn = Rotation.from_quat(rng.normal(size=4)).as_quat(scalar_first=True)
        return {"offset": tuple(rng.normal(size=3) / 4), "rotation": tuple(turn)}

    parts = [
        ("root", "root", -1, "box"),
        ("a leg", "spherical", 0, "capsule"),
        ("a_leg", "revolute", 0, "cylinder"),
        ("{tip}", "fixed", 1, "sphere"),
        ("toe", "revolute", 2, "box"),
    ]
    return Character(
        joints=tuple(
            Joint(
                name=name,
                kind=kind,
                parent=parent,
                body=Body(shape=shape, size=(0.1, 0.2, 0.3), mass=1, **placement()),
                **(placement() if parent >= 0 else {}),
            )
            for name, kind, parent, shape in parts
        )
    )


def random_clip(character, durations):
    changes = np.random.default_rng(1).normal(size=(len(durations), character.dof_count))
    poses = kinematics.displace(
        character, np.tile(character.rest_pose(), (len(changes), 1)), changes
    )
    return Clip("random", np.array(durations), poses, loops=True)


@pytest.mark.parametrize(
    ("durations", "frames"),
    [([0.1, 0.1, 0.1, 0], [0, 1, 2, 3]), ([0.1, 0.3, 0.2, 0], [0, 1, 4, 6])],
)
def test_bvh_keeps_times_and_joint_positions(tmp_path, creature, durations, frames):
    clip = random_clip(creature, durations)
    write_bvh(tmp_path / "clip.bvh", creature, clip)
    take = read_bvh(tmp_path / "clip.bvh")
    assert (take.frame_count, take.frame_time) == (frames[-1] + 1, pytest.approx(0.1))
    nodes = [take.names.index(name) for name in ("root", "a_leg", "a_leg_", "_tip_", "toe")]
    positions, _ = take.forward(nodes)
    np.testing.assert_allclose(
        np.stack([positions[node][frames] for node in nodes], axis=1),
        kinematics.forward(creature, clip.poses).joint_positions,
        atol=1e-5,
    )


def test_gltf_skins_every_shape_to_where_the_clip_has_it(tmp_path, creature):
    clip = random_clip(creature, [0.1, 0.3, 0.2, 0])
    write_glb(tmp_path / "clip.glb", creature, clip)
    gltf = pygltflib.GLTF2.load(tmp_path / "clip.glb")

    def values(index):
        accessor = gltf.accessors[index]
        view = gltf.bufferViews[accessor.bufferView]
        data = gltf.binary_blob()[view.byteOffset : view.byteOffset + view.byteLength]
        kind = "<f4" if accessor.componentType == pygltflib.FLOAT else "<u2"
        return np.frombuffer(data, kind).reshape(accessor.count, -1).copy()

    frame, (animation,) = 2, gltf.animations
    for channel in animation.channels:
        sampler = animation.samplers[channel.sampler]
        np.testing.assert_allclose(values(sampler.input).ravel(), [0, 0.1, 0.4, 0.6], atol=1e-6)
        setattr(gltf.nodes[channel.target.node], channel.target.path, values(sampler.output)[frame])
    worlds = {}

    def place(index, parent):
        node, local = gltf.nodes[index], np.eye(4)
        local[:3, :3], local[:3, 3] = (
            Rotation.from_quat(node.rotation).as_matrix(),
            node.translation,
        )
        worlds[index] = parent @ local
        for child in node.children:
            place(child, worlds[index])

    place(0, np.eye(4))
    binds = values(gltf.skins[0].inverseBindMatrices).reshape(-1, 4, 4).transpose(0, 2, 1)
    state = kinematics.forward(creature, clip.poses)
    for body, primitive in enumerate(gltf.meshes[0].primitives):
        joint = values(primitive.attributes.JOINTS_0)[0, 0]
        skin = worlds[gltf.skins[0].joints[joint]] @ binds[joint]
        turn = Rotation.from_quat(state.body_rotations[frame, body], scalar_first=True)
        np.testing.assert_allclose(
            values(primitive.attributes.POSITION) @ skin[:3, :3].T + skin[:3, 3],
            turn.apply(body_mesh(creature.joints[body].body)[0])
            + state.body_positions[frame, body],
            atol=1e-5,
        )
