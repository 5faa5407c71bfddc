"""Agent files: our YAML, or DeepMimic's JSON."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from env.formats.files import MAX_SETTINGS_BYTES, read_json, read_text
from env.scene import Scene
from env.settings import TaskSettings
from env.spec import InputError
from env.tasks import TASKS
from env.tasks.style import Style
from kinemimic.config import deepmimic_agent
from kinemimic.config.keys import fields_of
from kinemimic.config.resolve import parse
from kinemimic.config.scenes import deepmimic_layouts
from kinemimic.config.settings import AgentFileSettings
from kinemimic.config.values import Config
from kinemimic.config.words import Given, suggest, to_words
from learning.settings import AgentSettings

VERSION = 2
# What a version 1 file meant by leaving these out.
_VERSION_1_DEFAULTS = {
    "activation": "elu",
    "batch_size": 4096,
    "minibatch_size": 512,
    "epochs": 3,
    "target_kl": 0.25,
    "critic_stepsize": 1e-3,
    "actor_momentum": 0.9,
    "critic_momentum": 0.9,
    "discount": 0.97,
    "td_lambda": 0.75,
    "noise_start": 0.35,
    "noise_end": 0.08,
}


def read_agent_file(path: Path) -> dict[str, Any]:
    """The defaults that an agent file sets, by key."""
    text = read_text(path, MAX_SETTINGS_BYTES)
    if re.search(r'"(AgentType|ActorNet)"\s*:', text, re.IGNORECASE):
        return {
            **deepmimic_agent.read_defaults(path, read_json(path)),
            "action_layout": "deepmimic",
        }
    return _read_yaml(path, text)


def load_agent(config: Config, known: Scene | None = None) -> dict[str, Any]:
    """The defaults of `--agent_files`. DeepMimic's agent brings its observation and actions too.

    A `known` scene (a checkpoint's) that is in one of DeepMimic's layouts keeps it.
    """
    name = config.build(TaskSettings, dict(known.task) if known else {}).name
    is_style = name in TASKS and issubclass(TASKS[name], Style)
    usual = "data/agents/amp.yaml" if is_style else AgentFileSettings().agent_files
    defaults = read_agent_file(config.find("agent_files", usual)) | {"agent_files": usual}
    if not is_deepmimics(defaults):
        return defaults
    if known and known.task.action_layout.startswith("deepmimic"):
        return defaults | known.task.model_dump(include={"observation_layout", "action_layout"})
    return defaults | deepmimic_layouts(config)


def is_deepmimics(defaults: Mapping[str, Any]) -> bool:
    return "action_layout" in defaults  # our YAML holds agent settings alone


def _read_yaml(path: Path, text: str) -> dict[str, Any]:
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
        if key != "version" and key not in fields:
            raise InputError(f"{place}: {key:.60} is not an agent setting; {suggest(key, fields)}")
        given, place = Given(_words(node, f"{place}: {key}")), f"{place}: {key}"
        values[key] = (
            " ".join(given.words) if key == "version" else parse(key, given, fields[key], place)
        )
    version = values.pop("version", str(VERSION))
    if version == "1":
        values = _VERSION_1_DEFAULTS | values
    elif version != str(VERSION):
        raise InputError(f"{path}: only versions up to {VERSION} can be read; upgrade Kinemimic")
    return values


def _words(node: yaml.Node, place: str) -> tuple[str, ...]:
    """The value as it would be typed on the command line."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(item, yaml.ScalarNode) for item in items):
        raise InputError(f"{place} must be a word, a number or a list of numbers")
    return to_words(
        ["none" if item.value.lower() in ("", "~", "null") else item.value for item in items]
    )
