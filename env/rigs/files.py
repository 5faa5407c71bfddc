"""Opening a rig of either kind."""

from pathlib import Path

from env.character.model import Character
from env.formats.bvh_writer import as_bvh
from env.formats.files import naming
from env.formats.gltf_file import GltfFile
from env.formats.takes import read_take, take_format
from env.motion.clips import Clip
from env.retarget.humanoid import Humanoid
from env.rigs.base import RigFile
from env.rigs.bvh_rig import BvhRig
from env.rigs.fitting import Hints
from env.rigs.gltf_rig import GltfRig
from env.spec import InputError


def read_rig(path: Path, character: Character, clip: Clip | None, hints: Hints) -> RigFile:
    """`clip` is the one that the motion imitates. If it came from this file, more is kept."""
    with naming(f"--rig {path}"):
        model = Humanoid(character)
    kind = GltfRig if output_suffix(path) == ".glb" else BvhRig
    return kind(path, model, clip, hints)


def own_rig(
    take: Path, suffix: str, character: Character, clip: Clip, rate: float | None
) -> RigFile | None:
    """The skeleton of the take that `clip` is from, if a file with this suffix can be on it. Any
    take's can be BVH. `rate` is of one that states none."""
    if not (clip.source and (kind := take_format(take))):
        return None
    if suffix == ".glb" and kind == "gltf" and GltfFile(take).contents.skins:
        return read_rig(take, character, clip, Hints())
    if suffix != ".bvh":
        return None
    text = (
        None if kind == "bvh" else as_bvh(read_take(take, clip.source["animation"] or None, rate))
    )
    return BvhRig(take, Humanoid(character), clip, Hints(), text)


def output_suffix(path: Path) -> str:
    """That of an export onto this rig."""
    if (kind := take_format(path)) not in ("bvh", "gltf"):
        raise InputError(
            f"--rig {path}: name a .bvh, .glb, .gltf or .vrm file; Blender can convert others"
        )
    return ".glb" if kind == "gltf" else ".bvh"
