"""Agent files: our YAML, or DeepMimic's JSON."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from env.formats.files import MAX_SETTINGS_BYTES, read_json, read_text
from env.scene import Scene
from env.spec import InputError, log
from kinemimic.config import deepmimic_agent
from kinemimic.config.keys import fields_of
from kinemimic.config.resolve import parse
from kinemimic.config.scenes import deepmimic_layouts
from kinemimic.config.values import Config
from kinemimic.config.words import Given, suggest, to_words
from kinemimic.migrations import AGENT_FILE_DEFAULTS, RETIRED_KEYS
from learning.settings import AgentSettings

VERSION = 3


@dataclass(frozen=True)
class AgentFile:
    written: dict[str, Any] = field(default_factory=dict)  # by key
    implied: dict[str, Any] = field(default_factory=dict)  # by its version, or its kind
    preset: str | None = None  # that its kind needs

    @property
    def values(self) -> dict[str, Any]:
        return self.implied | self.written


def read_agent_file(path: Path) -> AgentFile:
    text = read_text(path, MAX_SETTINGS_BYTES)
    if re.search(r'"(AgentType|ActorNet)"\s*:', text, re.IGNORECASE):
        return AgentFile(deepmimic_agent.read_defaults(path, read_json(path)), preset="deepmimic")
    return _read_yaml(path, text)


def load_agent(config: Config, known: Scene | None = None) -> AgentFile:
    """That of `--agent_files`, if any. DeepMimic's agent brings its observation and actions too.

    A `known` scene that is in one of DeepMimic's layouts keeps it.
    """
    if not config.values.get("agent_files"):
        return AgentFile()
    file = read_agent_file(config.find("agent_files"))
    if file.preset == "deepmimic" and not (known and "deepmimic" in known.task.action_layout):
        return AgentFile(file.written, deepmimic_layouts(config), file.preset)
    return file


def _read_yaml(path: Path, text: str) -> AgentFile:
    try:
        # Nodes, not values: they keep their lines, and `1e-4` is left for pydantic to read.
        root = yaml.compose(text.expandtabs(), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path}: expected `key: value` lines, as in data/agents/ppo.yaml")
    values: dict[str, Any] = {}
    fields = fields_of([AgentSettings])
    for key_node, node in root.value:
        place = f"{path}, line {key_node.start_mark.line + 1}"
        if not isinstance(key_node, yaml.ScalarNode):
            raise InputError(f"{place}: a key must be one word, not a list or a mapping")
        key = key_node.value.lower()
        if key in values:
            raise InputError(f"{place}: {key} is given twice")
        if key in RETIRED_KEYS:
            log.info("%s: %s has no effect", place, key)
            continue
        if key != "version" and key not in fields:
            raise InputError(f"{place}: {key:.60} is not an agent setting; {suggest(key, fields)}")
        given, place = Given(_words(node, f"{place}: {key}")), f"{place}: {key}"
        values[key] = (
            " ".join(given.words) if key == "version" else parse(key, given, fields[key], place)
        )
    version = values.pop("version", str(VERSION))
    if version not in map(str, AGENT_FILE_DEFAULTS):
        raise InputError(f"{path}: only versions up to {VERSION} can be read; upgrade Kinemimic")
    return AgentFile(values, AGENT_FILE_DEFAULTS[int(version)])


def _words(node: yaml.Node, place: str) -> tuple[str, ...]:
    """The value as it would be typed on the command line."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(item, yaml.ScalarNode) for item in items):
        raise InputError(f"{place} must be a word, a number or a list of numbers")
    return to_words(
        ["none" if item.value.lower() in ("", "~", "null") else item.value for item in items]
    )
