"""The keys that name a user's rig, and opening it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from env.formats.files import read_json, user_path
from env.spec import InputError, Settings
from kinemimic.config.values import Config

if TYPE_CHECKING:
    from env.character.model import Character
    from env.motion.clips import Clip
    from env.rigs.base import RigFile
    from env.rigs.fitting import Hints


class RigSettings(Settings):
    """Your own rig"""

    rig: str | None = None
    """A BVH take, or a skinned glTF or VRM character, to put the motion on."""
    joint_map: tuple[str, ...] = ()
    """ROLE=JOINT pairs, or a JSON file of them, for the rig's joints that are not recognised. For
    perform with no rig, they are the take's."""
    up_axis: Literal["auto", "x", "y", "z", "-x", "-y", "-z"] = "auto"
    """The vertical axis of a BVH rig that the clip was not imported from; likewise."""


def load_rig(config: Config, character: Character, clip: Clip | None = None) -> RigFile | None:
    """The one that `--rig` names. `clip` is what the motion imitates."""
    if "rig" not in config:
        return None
    from env.rigs.files import read_rig

    return read_rig(config.find("rig"), character, clip, read_hints(config))


def read_hints(config: Config) -> Hints:
    from env.rigs.fitting import Hints

    settings = config.build(RigSettings)
    return Hints(read_joint_map(settings.joint_map), settings.up_axis)


def check_suffix(config: Config, out: Path) -> None:
    if "rig" in config:
        from env.rigs.files import output_suffix

        if out.suffix.lower() != (suffix := output_suffix(rig := config.find("rig"))):
            raise InputError(f"--out {out}: with --rig {rig.name}, name a {suffix} file")


def read_joint_map(words: tuple[str, ...]) -> dict[str, str]:
    """By role, the joint that `--joint_map` gives it."""
    if words and not any("=" in word for word in words):  # a file's name, split at its spaces
        content = read_json(user_path(" ".join(words)))
        pairs = {role.strip(): str(name).strip() for role, name in content.items()}
    else:
        pairs = dict(word.partition("=")[::2] for word in words)
    for role, name in pairs.items():
        if not name:
            raise InputError(
                f"--joint_map {role}: expected ROLE=JOINT, with _ for a space in the joint's name"
            )
    return pairs
