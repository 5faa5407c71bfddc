"""Opening a policy of any kind."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from env.formats import ownership
from env.formats.files import refuse_other_formats
from env.formats.pickles import read_torch
from env.scene import Scene
from env.spec import InputError
from env.tasks import make_task
from kinemimic import migrations
from kinemimic.logs import LOG_NAME
from kinemimic.policy.onnx_policy import open_onnx
from kinemimic.policy.policy import Policy, from_weights
from kinemimic.policy.stored_scene import restore_scene
from learning.models import tf1
from learning.models.policy_file import PolicyFile, read_policy

POLICY_NAME = "agent0_model.pt"  # in a run's folder

Kind = Literal["onnx", "deepmimic", "deepmimic_legacy"]
# The scene for a file of a kind that stores none, if the user's keys describe one.
SceneFor = Callable[[Kind], Scene | None]


def open_policy(path: Path, scene_for: SceneFor = lambda kind: None) -> Policy:
    """A policy in the scene that it was trained in."""
    if path.is_dir() and (names := [str(each) for each in policies_in(path)]):
        raise InputError(f"{path} has no {POLICY_NAME}; name one of: {', '.join(names):.1000}")
    path = path / POLICY_NAME if path.is_dir() else path
    refuse_other_formats(path)
    ownership.note_input(path)
    if prefix := find_prefix(path):
        return _open_checkpoint(prefix, scene_for)
    if path.suffix.lower() == ".onnx":
        return open_onnx(path, lambda: scene_for("onnx"))
    file = read_file(path)
    ownership.note_sources(file.sources)
    policy = from_weights(path, restore_scene(path, file.scene), file.weights, **file.training)
    return replace(policy, config=file.config, sources=tuple(file.sources), version=file.version)


def read_file(path: Path) -> PolicyFile:
    return read_policy(path, read_torch, migrations.policy)


def policies_in(folder: Path) -> list[Path]:
    """The policy files and runs in a folder, unless it is itself a run."""
    if any(folder.glob("agent0_model.*")) or (folder / LOG_NAME).exists():
        return []
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() in (".pt", ".onnx")]
    return sorted([*files, *(path.parent for path in folder.glob(f"*/{POLICY_NAME}"))])


def find_prefix(path: Path) -> Path | None:
    """DeepMimic's checkpoint at `path`: its prefix, either of its files, or a run's policy."""
    for suffix in (tf1.INDEX_SUFFIX, tf1.DATA_SUFFIX):
        if path.name.endswith(suffix):
            return path.with_name(path.name.removesuffix(suffix))
    if path.exists():
        return None
    prefixes = path, path.with_suffix(".ckpt")
    return next((each for each in prefixes if Path(f"{each}{tf1.INDEX_SUFFIX}").exists()), None)


def _open_checkpoint(prefix: Path, scene_for: SceneFor) -> Policy:
    from learning.models.deepmimic import read_checkpoint  # which imports torch

    checkpoint = read_checkpoint(prefix)
    scene = scene_for("deepmimic_legacy" if checkpoint.is_legacy else "deepmimic")
    if scene is None:
        raise InputError(
            f"{prefix}: a TensorFlow checkpoint holds no clip; name the one that it was trained "
            "on with --motion_file, or give its --arg_file"
        )
    shape, spec = checkpoint.model.architecture, make_task(scene, 1, "test").spec
    if (shape.observation_size, shape.action_size) != (spec.observation_size, spec.action_size):
        raise InputError(
            f"{prefix} has {shape.observation_size} inputs and {shape.action_size} actions, but "
            f"this character has {spec.observation_size} and {spec.action_size} in the layout "
            f"{spec.observation_layout}; name the character and the controller that it was "
            "trained with, in --character_files and --char_ctrl_files"
        )
    return from_weights(prefix, scene, checkpoint.model.weights())
