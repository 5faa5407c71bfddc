"""Loading a policy of any kind, with the scene to run it in."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from env import clip_checks
from env.character import Character
from env.character_env import make_task
from env.formats.files import refuse_other_formats
from env.scene import Scene
from env.spec import Array, InputError
from kinemimic.config.scenes import build_scene, load_character, on_an_installed_engine
from kinemimic.config.words import Arguments
from kinemimic.logs import LOG_NAME
from kinemimic.policy import deepmimic_policy as checkpoints
from learning.inference import Inference, LocalInference
from learning.models.policy_file import read_policy
from learning.networks.model import Model

log = logging.getLogger("kinemimic")

POLICY_NAME = "agent0_model.pt"  # in a run's folder


@dataclass(frozen=True)
class Policy:
    """A trained controller, and the scene that it runs in."""

    path: Path
    scene: Scene
    inference: Inference
    observation_size: int
    action_size: int
    model: Model | None = None  # None where the file holds no networks that we can train
    training: dict[str, Any] = field(default_factory=dict)  # samples, minutes, test scores
    version: int | None = None  # of our policy file's format
    given_keys: frozenset[str] = frozenset()  # by which the user has changed its scene

    def act(self, observations: Array, hidden: Array | None = None) -> Array:
        """The mean action for one observation, or for each of a batch.

        A recurrent policy needs the array from `new_hidden`, and updates it in place.
        """
        if hidden is None and self.inference.recurrent_size:
            raise InputError(f"{self.path} is recurrent: give act the array from new_hidden")
        rows = observations.reshape(-1, self.observation_size)
        reply = self.inference.infer("policy", rows, hidden)
        if hidden is not None:
            hidden[:] = reply.hidden
        return reply.means.reshape(*observations.shape[:-1], -1)

    def new_hidden(self, count: int = 1) -> Array:
        """(count, recurrent size) zeros. Zero an environment's row again when you reset it."""
        return self.inference.blank(count)


def load_policy(arguments: Arguments) -> Policy:
    """As `fit_policy`, and ready to run here."""
    policy = fit_policy(arguments)
    return replace(policy, scene=on_an_installed_engine(policy.scene, arguments))


def fit_policy(arguments: Arguments) -> Policy:
    """The policy that `--model_files` names, in its own scene as changed by the other keys."""
    path = arguments.find("model_files")
    policy = open_policy(path, arguments)
    scene, misfits = try_on(policy, arguments)
    if misfits:
        if policy.scene.task.scene == "imitate" and scene.task.scene.endswith("_amp"):
            misfits.append("to train a style policy from it, give it as --teacher_file")
        raise InputError(f"{policy.path} does not fit this environment: {'; '.join(misfits)}")
    for clip in () if scene.clips is policy.scene.clips else scene.clips:
        for problem in clip_checks.check_clip(scene.character, clip):
            if problem.fatal:  # it may still be watched
                log.warning("%s: %s", clip.name, problem.message)
    return replace(policy, scene=scene, given_keys=frozenset(arguments.given))


def try_on(policy: Policy, arguments: Arguments) -> tuple[Scene, list[str]]:
    """The policy's scene as changed by the keys, and every reason why it cannot run there."""
    # First, since the policy's own clip cannot even be loaded on another character.
    if misfits := compare_characters(
        policy.scene.character, load_character(arguments, policy.scene)
    ):
        return policy.scene, misfits
    scene = build_scene(arguments, policy.scene)
    return scene, find_misfits(policy, scene)


def open_policy(path: Path, arguments: Arguments) -> Policy:
    """A policy in the scene that its file describes. `arguments` fill in what a file lacks."""
    if path.is_dir() and (names := [str(each) for each in policies_in(path)]):
        raise InputError(f"{path} has no {POLICY_NAME}; name one of: {', '.join(names):.1000}")
    path = path / POLICY_NAME if path.is_dir() else path
    refuse_other_formats(path)
    if prefix := checkpoints.find_prefix(path):
        return from_model(prefix, *checkpoints.open_checkpoint(prefix, arguments))
    if path.suffix.lower() == ".onnx":
        from kinemimic.policy.onnx_policy import open_onnx  # onnxruntime is slow to import

        return open_onnx(path, arguments)
    return _open_ours(path)


def policies_in(folder: Path) -> list[Path]:
    """The policy files and runs in a folder, unless it is itself a run."""
    if any(folder.glob("agent0_model.*")) or (folder / LOG_NAME).exists():
        return []
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() in (".pt", ".onnx")]
    return sorted([*files, *(path.parent for path in folder.glob(f"*/{POLICY_NAME}"))])


def find_misfits(policy: Policy, scene: Scene) -> list[str]:
    """Every reason why the policy cannot run in `scene`."""
    own = policy.scene
    if misfits := compare_characters(own.character, scene.character):
        return misfits
    spec = make_task(scene, 1, "test").spec
    return [
        f"its {what} is {its}, the environment's {theirs}"
        for what, its, theirs in (
            ("observation layout", own.task.observation_layout, spec.observation_layout),
            ("action layout", own.task.action_layout, spec.action_layout),
            ("observation size", policy.observation_size, spec.observation_size),
            ("action size", policy.action_size, spec.action_size),
        )
        if its != theirs
    ]


def compare_characters(own: Character, other: Character) -> list[str]:
    trees = [[(joint.kind, joint.parent) for joint in each.joints] for each in (own, other)]
    if trees[0] == trees[1]:
        return []
    difference = f"its own has {len(trees[0])} joints, this one {len(trees[1])}"
    if len(trees[0]) == len(trees[1]):
        index = [a == b for a, b in zip(*trees, strict=True)].index(False)
        difference = f"the joint {other.names[index]} differs in type or parent"
    return [f"it is for another character ({difference}); leave out --character_files"]


def restore_scene(path: Path, content: Any) -> Scene:
    """The scene that a file stores. Compiled kernels trust its indices, so they are checked."""
    try:
        scene = Scene.from_dict(content)
        root, *others = scene.character.joints
        if (root.kind, root.parent) != ("root", -1) or not all(
            joint.kind != "root" and 0 <= joint.parent <= index
            for index, joint in enumerate(others)
        ):
            raise ValueError("the joints are not a tree")
        if not sum(clip.weight for clip in scene.clips) > 0 or not all(
            clip.durations.shape == clip.poses.shape[:-1]
            and clip.durations[:-1].min() > 0
            and np.isfinite(clip.poses.sum() + clip.seconds)
            for clip in scene.clips
        ):
            raise ValueError("its clips are incomplete")
    except (LookupError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path}: damaged: its scene cannot be read ({reason:.200})") from None
    return scene


def from_model(path: Path, scene: Scene, model: Model, /, **training: Any) -> Policy:
    if not all(torch.isfinite(each).all() for each in model.state_dict().values()):
        raise InputError(f"{path}: damaged: some weights are NaN or infinite")
    if not model.action_norm.scale.all():
        raise InputError(f"{path}: damaged: an action's scale is 0")
    shape = model.architecture
    sizes = shape.observation_size, shape.action_size
    return Policy(path, scene, LocalInference(model), *sizes, model, training)


def _open_ours(path: Path) -> Policy:
    file = read_policy(path)
    policy = from_model(path, restore_scene(path, file.scene), file.model, **file.training)
    return replace(policy, version=file.version)
