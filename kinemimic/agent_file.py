"""Agent files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from env.formats.files import describe, read_text
from env.spec import InputError
from kinemimic.config import MAX_SETTINGS_BYTES, suggest
from learning.settings import AgentSettings

VERSION = 1


def read_agent_file(path: Path) -> dict[str, Any]:
    """The defaults that an agent file sets, by key."""
    return _read_yaml(path, read_text(path, MAX_SETTINGS_BYTES))


def _read_yaml(path: Path, text: str) -> dict[str, Any]:
    try:
        # Nodes, not values: they keep their lines, and `1e-4` is left for pydantic to read.
        root = yaml.compose(text.expandtabs(), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path}: expected `key: value` lines, as in data/agents/ppo.yaml")
    values: dict[str, Any] = {}
    for key_node, node in root.value:
        key, place = str(key_node.value).lower(), f"{path}, line {key_node.start_mark.line + 1}"
        if key in values:
            raise InputError(f"{place}: {key} is given twice")
        if key != "version" and key not in AgentSettings.model_fields:
            hint = suggest(key, AgentSettings.model_fields)
            raise InputError(f"{place}: {key:.60} is not an agent setting; {hint}")
        values[key] = _value(node)
    if values.pop("version", str(VERSION)) != str(VERSION):
        raise InputError(f"{path}: only version {VERSION} can be read; upgrade Kinemimic")
    try:
        return AgentSettings.model_validate(values).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None


def _value(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [item.value if isinstance(item, yaml.ScalarNode) else None for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        return {}
    word = node.value.lower()
    return None if word in ("", "~", "null", "none") else word
