"""DeepMimic's checkpoints, and the scenes that they were trained in."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from env.character_env import make_task
from env.scene import Scene
from env.spec import InputError
from kinemimic.config.deepmimic_layouts import PORT_LAYOUTS, current_layouts
from kinemimic.config.scenes import SUBSTEP_KEYS, build_scene
from kinemimic.config.words import Arguments
from learning.models import tf1
from learning.models.deepmimic import read_checkpoint
from learning.networks.model import Model

log = logging.getLogger("kinemimic")

_PORT_PHYSICS = {
    "control_rate": 240 / 9,  # its timer, meant for 30 Hz, mostly fires a physics step late
    "num_update_substeps": 4,
    "num_sim_substeps": 1,
    "torque_limit_mode": "axis",
    "self_collision": "no_ancestors",
}
_CURRENT_PHYSICS = {"num_update_substeps": 10, "num_sim_substeps": 2}  # as in all its arg files


def find_prefix(path: Path) -> Path | None:
    """The checkpoint that `path` means: its prefix, either of its files, or a run's policy."""
    for suffix in (tf1.INDEX_SUFFIX, tf1.DATA_SUFFIX):
        if path.name.endswith(suffix):
            return path.with_name(path.name.removesuffix(suffix))
    if path.exists():
        return None
    prefixes = path, path.with_suffix(".ckpt")
    return next((each for each in prefixes if Path(f"{each}{tf1.INDEX_SUFFIX}").exists()), None)


def open_checkpoint(prefix: Path, arguments: Arguments) -> tuple[Scene, Model]:
    """A checkpoint holds only networks, so the character and the clip come from `arguments`."""
    checkpoint = read_checkpoint(prefix)
    if "motion_file" not in arguments:
        raise InputError(
            f"{prefix}: a TensorFlow checkpoint holds no clip; name the one that it was trained "
            "on with --motion_file, or give its --arg_file"
        )
    defaults: dict[str, Any]
    if checkpoint.is_legacy:
        defaults = {**_PORT_PHYSICS, **PORT_LAYOUTS}
        arguments = arguments.without_from_file(SUBSTEP_KEYS)
    else:
        defaults = {**_CURRENT_PHYSICS, **current_layouts(arguments)}
    scene = build_scene(arguments, None, defaults)
    _check_sizes(prefix, checkpoint.model, scene)
    if checkpoint.is_legacy:
        physics = scene.physics.model_dump(include=set(_PORT_PHYSICS))
        log.info(
            "%s is in DeepMimic's older layout, so the physics is its PyBullet port's, whatever "
            "an arg file says; the command line overrides it. In use: %s",
            prefix,
            " ".join(f"--{key} {value!s:.12}" for key, value in physics.items()),
        )
    return scene, checkpoint.model


def _check_sizes(prefix: Path, model: Model, scene: Scene) -> None:
    shape, spec = model.architecture, make_task(scene, 1, "test").spec
    if (shape.observation_size, shape.action_size) != (spec.observation_size, spec.action_size):
        raise InputError(
            f"{prefix} has {shape.observation_size} inputs and {shape.action_size} actions, but "
            f"this character has {spec.observation_size} and {spec.action_size} in the layout "
            f"{spec.observation_layout}; name the character and the controller that it was "
            "trained with, in --character_files and --char_ctrl_files"
        )
