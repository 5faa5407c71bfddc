"""A user's YAML file of a robot's gains, feet, hands and torso."""

from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import Field, ValidationError

from env.formats.files import MAX_SETTINGS_BYTES, describe, read_text
from env.spec import InputError, Settings

VERSION = 1


class Motor(Settings):
    kp: float | None = Field(None, ge=0)
    kd: float | None = Field(None, ge=0)
    torque_limit: float | None = Field(None, gt=0)
    speed_limit: float | None = Field(None, gt=0)
    armature: float | None = Field(None, ge=0)
    default: float | None = None


class GainsFile(Settings):
    """Joints are named by shell patterns, in any letter case, and a later one wins."""

    version: int = Field(VERSION, ge=1, le=VERSION)
    name: str = "the gains file"
    mass: float | None = Field(None, gt=0)
    """kg. With its joints' names, this tells whether a model is the robot of a shipped file."""
    joints: dict[str, Motor] = Field(default_factory=dict)
    feet: tuple[str, ...] = ()
    hands: tuple[str, ...] | None = None
    torso: str | None = None


class _Loader(yaml.SafeLoader):
    """Values stay text, for pydantic to read: YAML would make 0100 octal, and `yes` a 1. Keys
    are in lower case, and a repeated one, of which YAML would keep only the last, is refused."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            key.value = key.value.lower()
            if key.value in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"line {line} repeats {key.value!r:.60}; join the two entries")
            seen.add(key.value)
        return node


def read_gains(path: Path) -> GainsFile:
    text = read_text(path, MAX_SETTINGS_BYTES)
    try:
        return GainsFile.model_validate(yaml.load(text, _Loader))
    except ValidationError as error:
        raise InputError(f"{path}: not a robot's gains file: {describe(error)}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).split())
        hint = "; a pattern that begins with * needs quotes" * ("alias" in cause)
        raise InputError(f"{path}: not valid YAML: {cause:.300}{hint}") from None
