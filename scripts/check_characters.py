"""Put a policy's motion on skinned characters, and judge the files with other people's tools.

    python scripts/check_characters.py FOLDER POLICY.pt CHARACTER.glb ...

Blender deforms the mesh, from which depth and slide are measured, and renders FOLDER/NAME.png.
Khronos's validator reads the character before and after. $BLENDER_PYTHON names a Python that has
`bpy`, and $NODE_PATH a folder that has npm's `gltf-validator`.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SECONDS, RATE = 4, 30
MAX_DEPTH_CM, MAX_EXTRA_SLIDE_CM_PER_S = 2.0, 2.0
_TOUCHING_M = 0.01
_PICTURED = range(0, 48, 4)  # frames
_VALIDATE = """require("gltf-validator").validateBytes(new Uint8Array(require("fs")
.readFileSync(process.argv[1])), {maxIssues: 0}).then(r => console.log(JSON.stringify(r.issues)))"""


def run_in_blender(export: Path, animation: str) -> None:
    """Write, beside `export`, the mesh's vertices at each frame, and some frames as pictures."""
    import bpy

    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.fps = RATE
    bpy.ops.import_scene.gltf(filepath=str(export))
    armature = next(each for each in scene.objects if each.type == "ARMATURE")
    armature.animation_data.action = action = bpy.data.actions[animation]
    armature.animation_data.action_slot = action.slots[0]
    meshes = [each for each in scene.objects if each.type == "MESH" and each.vertex_groups]

    bpy.ops.mesh.primitive_plane_add(size=100)
    bpy.ops.object.light_add(type="SUN", rotation=(0.3, -0.7, 0))
    bpy.context.object.data.energy = 2.5
    bpy.ops.object.camera_add(rotation=np.radians((84, 0, -65)))
    scene.camera, scene.world = bpy.context.object, bpy.data.worlds.new("sky")
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = (0.3, 0.35, 0.45, 1)
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 6, False
    scene.cycles.max_bounces, scene.view_settings.view_transform = 1, "Standard"
    scene.render.resolution_x, scene.render.resolution_y = 240, 320
    frames = []
    for frame in range(round(action.frame_range[1]) + 1):
        scene.frame_set(frame)
        deformed = [each.evaluated_get(bpy.context.evaluated_depsgraph_get()) for each in meshes]
        points = np.array([m.matrix_world @ v.co for m in deformed for v in m.data.vertices])
        frames.append(points[:, [0, 2, 1]] * (1, 1, -1))  # Blender has Z up
        if frame in _PICTURED:
            back = np.array(scene.camera.rotation_euler.to_matrix())[:, 2]
            scene.camera.location = (points.min(axis=0) + points.max(axis=0)) / 2 + 3.1 * back
            scene.render.filepath = str(export.with_suffix(f".{frame}.png"))
            bpy.ops.render.render(write_still=True)
    np.save(export.with_suffix(".npy"), np.array(frames))


def slide(feet: list[NDArray]) -> float:
    """cm/s, as `import` measures it: of the middle of a foot's points that touch the floor.

    Each foot is (frames, points, 3).
    """
    speeds = []
    for points in feet:
        touching = np.maximum(points[1:, :, 1], points[:-1, :, 1]) < _TOUCHING_M
        steps = (np.diff(points, axis=0) * (1, 0, 1) * touching[..., None]).sum(axis=1)
        counts = touching.sum(axis=1)
        speeds += list(np.linalg.norm(steps, axis=1)[counts > 0] / counts[counts > 0])
    return 100 * RATE * float(np.mean(speeds))


def split_feet(vertices: NDArray) -> list[NDArray]:
    """Each foot's vertices that ever touch the floor, of a figure that starts on its feet."""
    heights = vertices[..., 1]
    low = vertices[:, (heights.min(axis=0) < _TOUCHING_M) & (heights[0] < heights[0].max() / 6)]

    def distances(to: int) -> NDArray:
        return np.linalg.norm(low - low[:, to, None], axis=2).max(axis=0)

    other = int(distances(0).argmax())
    is_first = distances(int(distances(other).argmax())) < distances(other)
    return [low[:, is_first], low[:, ~is_first]]


def remarks(path: Path) -> Counter[tuple[str, str]]:
    found = subprocess.run(["node", "-e", _VALIDATE, path], check=True, capture_output=True).stdout
    return Counter((each["code"], each.get("pointer")) for each in json.loads(found)["messages"])


def main(folder: str, policy_file: str, *characters: str) -> int:
    from check_round_trip import run
    from PIL import Image

    import kinemimic
    from env.retarget.humanoid import Humanoid
    from kinemimic.evaluation.simulation import simulate

    policy = kinemimic.load_policy(policy_file)
    model = Humanoid(policy.scene.character)
    corners = model.sole_corners(model.forward(simulate(policy, SECONDS).clip.poses))
    simulated, failed = slide(list(corners.swapaxes(0, 1))), False
    print(f"simulation: {-100 * corners[..., 1].min():.2f} cm deep, slides {simulated:.2f} cm/s")
    for character in map(Path, characters):
        out = Path(folder, f"{character.stem}_{Path(policy_file).stem}.glb").resolve()
        keys = ["--model_files", policy_file, "--seconds", SECONDS, "--fps", RATE]
        animation = run("export", *keys, "--rig", character, "--out", out)["animation"]
        blender = [os.environ["BLENDER_PYTHON"], __file__, "--inside", str(out), animation]
        subprocess.run(blender, check=True, stdout=subprocess.DEVNULL)
        vertices, new = np.load(out.with_suffix(".npy")), remarks(out) - remarks(character)
        depth, slides = -100 * vertices[..., 1].min(), slide(split_feet(vertices))
        print(f"{out.stem}: {depth:.2f} cm deep, slides {slides:.2f} cm/s, new remarks {list(new)}")
        failed |= depth > MAX_DEPTH_CM or slides > simulated + MAX_EXTRA_SLIDE_CM_PER_S or bool(new)
        tiles = [out.with_suffix(f".{frame}.png") for frame in _PICTURED]
        rows = np.split(np.array([Image.open(tile).convert("RGB") for tile in tiles]), 2)
        Image.fromarray(np.vstack([np.hstack(list(row)) for row in rows])).save(
            out.with_suffix(".png")
        )
        for tile in tiles:
            tile.unlink()
    return int(failed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        run_in_blender(Path(sys.argv[2]), sys.argv[3])
    else:
        sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
