"""Loading a policy of any kind, with the scene to run it in."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from env.character_env import make_task
from env.scene import Scene
from env.spec import Array, InputError
from kinemimic.config import Arguments
from kinemimic.scenes import build_scene
from learning.inference import Inference, LocalInference
from learning.models.policy_file import read_policy
from learning.networks import Model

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

    def act(self, observations: Array) -> Array:
        """The mean action for one observation, or for each of a batch."""
        rows = observations.reshape(-1, self.observation_size)
        return self.inference.infer("policy", rows).means.reshape(*observations.shape[:-1], -1)


def load_policy(arguments: Arguments) -> Policy:
    """The policy that `--model_files` names, in its own scene as changed by the other keys."""
    path = arguments.find("model_files")
    policy = open_policy(path / POLICY_NAME if path.is_dir() else path, arguments)
    scene = build_scene(arguments, policy.scene)
    if misfits := find_misfits(policy, scene):
        raise InputError(f"{policy.path} does not fit this environment: {'; '.join(misfits)}")
    return replace(policy, scene=scene)


def open_policy(path: Path, arguments: Arguments) -> Policy:
    """A policy in the scene that its file describes. `arguments` fill in what a file lacks."""
    return _open_ours(path)


def find_misfits(policy: Policy, scene: Scene) -> list[str]:
    """Every reason why the policy cannot run in `scene`."""
    own, other = policy.scene, scene
    kinds = [[(j.kind, j.parent) for j in each.character.joints] for each in (own, other)]
    if kinds[0] != kinds[1]:
        return [
            f"it is for another character (its has {len(kinds[0])} joints, this one "
            f"{len(kinds[1])}); leave out --character_files to use its own"
        ]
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


def from_model(path: Path, scene: Scene, model: Model, **training: Any) -> Policy:
    if not all(torch.isfinite(each).all() for each in model.state_dict().values()):
        raise InputError(f"{path}: damaged: some weights are NaN or infinite")
    shape = model.architecture
    sizes = shape.observation_size, shape.action_size
    return Policy(path, scene, LocalInference(model), *sizes, model, training)


def _open_ours(path: Path) -> Policy:
    file = read_policy(path)
    try:
        scene = Scene.from_dict(file.scene)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged: its scene cannot be read ({error!s:.200})") from None
    return from_model(path, scene, file.model, **file.training)
