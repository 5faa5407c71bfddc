import math

import numpy as np
import pytest
import trimesh

from env.character.model import Body
from env.formats.meshes import body_mesh


@pytest.mark.parametrize(
    ("shape", "extents", "volume"),
    [
        ("sphere", (0.2, 0.2, 0.2), 4 / 3 * math.pi * 0.1**3),
        ("capsule", (0.2, 0.7, 0.2), math.pi * 0.1**2 * (0.5 + 0.4 / 3)),
        ("cylinder", (0.2, 0.5, 0.2), math.pi * 0.1**2 * 0.5),
        ("box", (0.2, 0.5, 0.3), 0.03),
    ],
)
def test_a_mesh_has_its_shapes_size_and_faces_outward(shape, extents, volume):
    vertices, triangles, normals = body_mesh(Body(shape=shape, size=(0.2, 0.5, 0.3), mass=1))
    mesh = trimesh.Trimesh(vertices, triangles, process=False)
    np.testing.assert_allclose(mesh.bounds, np.outer((-0.5, 0.5), extents), atol=2e-3)
    assert mesh.volume == pytest.approx(volume, rel=0.05)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1)
    assert (normals[triangles] * mesh.face_normals[:, None]).sum(axis=2).min() > 0.9
