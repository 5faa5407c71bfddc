"""Check that Blender reads a clip's BVH and glTF exports with the right duration and joints.

    python scripts/check_blender.py CLIP.txt [CHARACTER.txt]

It needs `blender` on the path, and runs this same file inside it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

MAX_ERROR_M, MAX_ERROR_SECONDS = 1e-3, 1e-3


def read_in_blender(export: Path) -> None:
    """Write, beside `export`, its duration and its joints' positions at each key."""
    import bpy

    # Blender 3.4's glTF importer uses a name that NumPy 1.24 removed.
    vars(np).setdefault("bool", bool)
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    if export.suffix == ".bvh":
        # Debian's Blender 3.4 opens the file in a mode that Python 3.11 removed.
        from io_anim_bvh import import_bvh

        import_bvh.open = lambda path, mode: open(path)  # noqa: SIM115
        bpy.ops.import_anim.bvh(filepath=str(export), use_fps_scale=True)
    else:
        bpy.ops.import_scene.gltf(filepath=str(export))
    armature = next(each for each in scene.objects if each.type == "ARMATURE")
    curves = armature.animation_data.action.fcurves
    keys = [
        point.co[0] for point in max(curves, key=lambda c: len(c.keyframe_points)).keyframe_points
    ]
    joints: dict[str, list[tuple[float, float, float]]] = {}
    for key in keys:
        scene.frame_set(int(key), subframe=key % 1)
        for bone in armature.pose.bones:
            x, y, z = armature.matrix_world @ bone.head
            joints.setdefault(bone.name, []).append((x, z, -y))  # Blender has Z up
    times = [(key - keys[0]) * scene.render.fps_base / scene.render.fps for key in keys]
    export.with_suffix(".json").write_text(json.dumps({"times": times, "joints": joints}))


def main(clip_file: str, character_file: str = "data/characters/humanoid3d.txt") -> int:
    from dataclasses import replace

    from env.character import kinematics
    from env.formats.bvh_writer import write_bvh
    from env.formats.character_file import read_character
    from env.formats.gltf import write_glb
    from env.formats.joint_tracks import plain_names
    from env.formats.motion_file import read_clip
    from env.motion.clips import Motions
    from kinemimic.config import resources

    character = read_character(resources.find(character_file))
    clip = replace(read_clip(resources.find(clip_file), character), loops=False)
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, write in (("clip.bvh", write_bvh), ("clip.glb", write_glb)):
            export = Path(folder, name)
            write(export, character, clip)
            blender = ["blender", "--background", "--python-exit-code", "1", "--python", __file__]
            subprocess.run([*blender, "--", str(export)], check=True, stdout=subprocess.DEVNULL)
            seen = json.loads(export.with_suffix(".json").read_text())
            times = np.array(seen["times"])
            poses, _ = Motions(character, [clip]).sample(np.zeros(len(times), dtype=int), times)
            poses[:, [0, 2]] += clip.poses[0, [0, 2]]
            joints = np.stack(
                [seen["joints"][joint] for joint in plain_names(character.names)], axis=1
            )
            gaps = joints - kinematics.forward(character, poses).joint_positions
            error = np.linalg.norm(gaps, axis=2).max()
            print(f"{name}: {times[-1]:.4f} s of {clip.seconds:.4f} s, joints within {error:.1e} m")
            failed |= error > MAX_ERROR_M or abs(times[-1] - clip.seconds) > MAX_ERROR_SECONDS
    return int(failed)


if __name__ == "__main__":
    if "bpy" in sys.modules:
        read_in_blender(Path(sys.argv[-1]))
    else:
        sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
