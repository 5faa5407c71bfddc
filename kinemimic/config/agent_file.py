"""Agent files: our YAML, or DeepMimic's JSON."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from env.character_env import TASKS
from env.formats.files import describe, read_json, read_text
from env.scene import Scene
from env.settings import TaskSettings
from env.spec import InputError
from env.tasks.style import Style
from kinemimic.config import deepmimic_agent as deepmimic
from kinemimic.config.deepmimic_layouts import current_layouts
from kinemimic.config.settings import FileSettings
from kinemimic.config.words import MAX_SETTINGS_BYTES, Arguments, convert, suggest
from learning.settings import AgentSettings

log = logging.getLogger("kinemimic")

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
DEEPMIMIC_SAMPLES = 100_000_000  # its paper's skills took from 41 to 191 million, most under 90


def read_agent_file(path: Path) -> dict[str, Any]:
    """The defaults that an agent file sets, by key."""
    text = read_text(path, MAX_SETTINGS_BYTES)
    if re.search(r'"(AgentType|ActorNet)"\s*:', text, re.IGNORECASE):
        return {**deepmimic.read_defaults(path, read_json(path)), "action_layout": "deepmimic"}
    return _read_yaml(path, text)


def load_agent(arguments: Arguments, known: Scene | None = None) -> dict[str, Any]:
    """The defaults of `--agent_files`. DeepMimic's agent brings its observation and actions too.

    A `known` scene (a checkpoint's) that is in one of DeepMimic's layouts keeps it.
    """
    scene = arguments.build(TaskSettings, known.task.model_dump() if known else {}).scene
    is_style = scene in TASKS and issubclass(TASKS[scene], Style)
    usual = "data/agents/amp.yaml" if is_style else FileSettings().agent_files
    defaults = read_agent_file(arguments.find("agent_files", usual)) | {"agent_files": usual}
    if not _is_deepmimics(defaults):
        return defaults
    if known and known.task.action_layout.startswith("deepmimic"):
        return defaults | known.task.model_dump(include={"observation_layout", "action_layout"})
    return defaults | current_layouts(arguments)


def load_agent_to_train(
    arguments: Arguments, known: Scene | None, stored: Mapping[str, Any]
) -> dict[str, Any]:
    """As `load_agent`, with a budget that fits it unless one is given or `stored`."""
    defaults = load_agent(arguments, known)
    if _is_deepmimics(defaults):
        log.info(
            "This is DeepMimic's agent, which needs tens of millions of samples. For Kinemimic's "
            "faster agent, physics rate and time limits, add --fast true"
        )
        if not any(key in arguments or stored.get(key) for key in ("max_samples", "max_minutes")):
            defaults["max_samples"] = DEEPMIMIC_SAMPLES
            log.info("No budget is given, so it is --max_samples %d", DEEPMIMIC_SAMPLES)
    elif "anneal_samples" in arguments and not arguments.on_command_line("anneal_samples"):
        log.info(
            "The arg file's substeps and time limits, if DeepMimic's, slow this agent down; "
            "--fast true sets them aside"
        )
    return defaults


def _is_deepmimics(defaults: Mapping[str, Any]) -> bool:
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
    for key_node, node in root.value:
        place = f"{path}, line {key_node.start_mark.line + 1}"
        if not isinstance(key_node, yaml.ScalarNode):
            raise InputError(f"{place}: a key must be one word, not a list or a mapping")
        key = key_node.value.lower()
        if key in values:
            raise InputError(f"{place}: {key} is given twice")
        if key != "version" and key not in AgentSettings.model_fields:
            hint = suggest(key, AgentSettings.model_fields)
            raise InputError(f"{place}: {key:.60} is not an agent setting; {hint}")
        annotation = str if key == "version" else AgentSettings.model_fields[key].annotation
        values[key] = convert(_words(node, f"{place}: {key}"), annotation, f"{place}: {key}")
    version = values.pop("version", str(VERSION))
    if version == "1":
        values = _VERSION_1_DEFAULTS | values
    elif version != str(VERSION):
        raise InputError(f"{path}: only versions up to {VERSION} can be read; upgrade Kinemimic")
    try:
        return AgentSettings.model_validate(values).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None


def _words(node: yaml.Node, place: str) -> list[str]:
    """The value as it would be typed on the command line."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(item, yaml.ScalarNode) for item in items):
        raise InputError(f"{place} must be a word, a number or a list of numbers")
    words = [item.value.lower() for item in items]
    return ["none" if word in ("", "~", "null") else word for word in words] or ["none"]
