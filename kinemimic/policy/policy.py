"""A policy, and whether it fits a scene."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from env.character.model import Character
from env.scene import Scene
from env.spec import Array, InputError
from env.tasks import make_task
from learning.inference import Inference, LocalInference
from learning.networks.model import Model
from learning.planning import Planner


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
    config: dict[str, Any] = field(default_factory=dict)  # its run's settings, as far as known
    sources: tuple[str, ...] = ()  # SHA-256 of the files that it was made from
    version: int | None = None  # of our policy file's format
    given_keys: frozenset[str] = frozenset()  # by which the user may have changed its scene
    changed_keys: tuple[str, ...] = ()  # those that have changed its clips, body or physics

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

    @property
    def has_dynamics(self) -> bool:
        return self.model is not None and self.model.architecture.has_dynamics

    def planning(self) -> Policy:
        """The same, but looking ahead before it acts."""
        if not (self.model and self.has_dynamics):
            raise InputError(
                f"--planning: {self.path} has no learned model; train with --agent_files "
                "data/agents/world_model.yaml, and give the .pt policy that it makes"
            )
        return replace(self, inference=Planner(self.inference, self.model.architecture))


def from_model(path: Path, scene: Scene, model: Model, /, **training: Any) -> Policy:
    if not all(torch.isfinite(each).all() for each in model.state_dict().values()):
        raise InputError(f"{path}: damaged: some weights are NaN or infinite")
    if not model.action_norm.scale.all():
        raise InputError(f"{path}: damaged: an action's scale is 0")
    shape = model.architecture
    sizes = shape.observation_size, shape.action_size
    return Policy(path, scene, LocalInference(model), *sizes, model, training)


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
