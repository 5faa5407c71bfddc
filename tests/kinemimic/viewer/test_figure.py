import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from env.motion import Clip
from env.rigs.files import read_rig
from env.rigs.fitting import Hints
from kinemimic.viewer.figure import Figure
from kinemimic.viewer.server import serving
from tests.skinned import RED, Build, Played, document, write_character


def test_the_browser_is_sent_the_mesh_that_an_export_holds(tmp_path, humanoid, stock_clip):
    build = Build(thigh=0.421546, shin=0.40987, seed=0)  # the humanoid's legs, so it is not scaled
    path = write_character(tmp_path / "a.gltf", document(build))
    rig, pose = read_rig(path, humanoid, None, Hints()), stock_clip("spinkick").poses[30]
    rig.write(tmp_path / "a.glb", Clip("still", np.ones(2), np.array([pose, pose]), False))
    exported = Played(tmp_path / "a.glb").vertices[0, :, ::-1] * (1, 1, -1)  # to face X

    with serving("127.0.0.1", 0) as server:
        meshes, add = [], server.scene.add_mesh_skinned
        server.scene.add_mesh_skinned = lambda *a, **k: meshes.append(add(*a, **k)) or meshes[-1]
        Figure(rig).add_to(server.scene, "/character")(pose, pose[:3] * (1, 0, 1))
        (mesh,) = meshes
        moved = [
            Rotation.from_quat(bone.wxyz, scalar_first=True).apply(mesh.vertices) + bone.position
            for bone in mesh.bones
        ]
        rows = np.arange(len(mesh.vertices))[:, None]
        drawn = (np.array(moved)[mesh.skin_indices, rows] * mesh.skin_weights[..., None]).sum(1)
        assert np.abs(np.subtract(mesh.color, RED, dtype=int)).max() < 3
    assert len(drawn) == len(exported) and KDTree(exported).query(drawn)[0].max() < 1e-4
