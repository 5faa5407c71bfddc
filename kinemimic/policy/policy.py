"""A policy, and whether it fits a scene."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from env.character.model import Character
from env.mdp.layouts import FEATURES
from env.scene import Scene
from env.spec import Array, InputError
from env.tasks import make_task
from learning.inference import Inference, PlainInference
from learning.models.policy_file import fitting_together
from learning.networks.weights import Weights
from learning.planning import Planner

if TYPE_CHECKING:
    from learning.local_inference import LocalInference
    from learning.networks.model import Model


@dataclass(frozen=True)
class Policy:
    """A trained controller, and the scene that it runs in."""

    path: Path
    scene: Scene
    inference: Inference
    observation_size: int
    action_size: int
    weights: Weights | None = None  # None where the file holds no networks that we can train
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

    @cached_property
    def model(self) -> Model:
        """Its weights in torch, to be trained."""
        assert self.weights
        with fitting_together(self.path):
            return _in_torch(self.weights).model

    @property
    def has_dynamics(self) -> bool:
        return self.weights is not None and self.weights.architecture.has_dynamics

    @property
    def suits_a_controller(self) -> bool:
        """A robot's controller has neither other terms nor a recurrent state."""
        task = self.scene.task
        is_sensed = task.observation_layout in FEATURES and not task.observe_ground
        is_offset = task.action_layout in ("robot_offset", "robot_clipped")
        return is_sensed and is_offset and bool(self.weights) and not self.inference.recurrent_size

    def planning(self) -> Policy:
        """The same, but looking ahead before it acts."""
        if not (self.weights and self.has_dynamics):
            raise InputError(
                f"--planning: {self.path} has no learned model; train with --agent_files "
                "data/agents/world_model.yaml, and give the .pt policy that it makes"
            )
        return replace(self, inference=Planner(self.inference, self.weights.architecture))


def from_weights(path: Path, scene: Scene, weights: Weights, /, **training: Any) -> Policy:
    if not all(np.isfinite(each).all() for each in weights.arrays.values()):
        raise InputError(f"{path}: damaged: some weights are NaN or infinite")
    shape = weights.architecture
    sizes = shape.observation_size, shape.action_size
    with fitting_together(path):
        if not weights.norm("action")[1].all():
            raise InputError(f"{path}: damaged: an action's scale is 0")
        weights.check()
        inference = PlainInference(weights) if weights.is_plain else _in_torch(weights)
    return Policy(path, scene, inference, *sizes, weights, training)


def _in_torch(weights: Weights) -> LocalInference:
    from learning.local_inference import LocalInference
    from learning.networks.model import Model

    return LocalInference(Model.of(weights))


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
