"""Our policy file: a model, and the scene that it was trained in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from env.spec import InputError
from learning.models import storage
from learning.networks.model import Architecture, Model

VERSION = 2


@dataclass(frozen=True)
class PolicyFile:
    model: Model
    scene: dict[str, Any]  # plain types and arrays; opaque here
    training: dict[str, Any] = field(default_factory=dict)  # samples, minutes, test scores
    version: int = VERSION  # of the file that it was read from


def write_policy(path: Path, policy: PolicyFile) -> None:
    storage.save(path, policy_bytes(policy))


def policy_bytes(policy: PolicyFile) -> bytes:
    # Cloned, since a view would take its whole flat vector into the file.
    weights = {name: each.cpu().clone() for name, each in policy.model.state_dict().items()}
    content = {
        "architecture": policy.model.architecture.model_dump(mode="json"),
        "weights": weights,
        "scene": storage.swap_arrays(policy.scene),
        "training": policy.training,
    }
    return storage.pack("policy", VERSION, content)


def read_policy(path: Path) -> PolicyFile:
    content = storage.load(path, "policy", VERSION)
    try:
        with torch.device("meta"):  # sizes are not trusted until the weights bear them out
            shape = content["architecture"]
            shape = _from_version_1(dict(shape)) if content["version"] == 1 else shape
            model = Model(Architecture.model_validate(shape))
        model.load_state_dict(content["weights"], assign=True)
        scene, training = storage.swap_arrays(content["scene"]), dict(**content["training"])
        return PolicyFile(model.float(), scene, training, content["version"])
    except (KeyError, TypeError, ValueError, RuntimeError, ArithmeticError):
        raise InputError(f"{path}: damaged: its parts do not fit together") from None


def _from_version_1(shape: dict[str, Any]) -> dict[str, Any]:
    """Its one named network was AMP's discriminator, which had keys of its own."""
    layers, size = shape.pop("discriminator_layers", ()), shape.pop("style_size", 0)
    named = {"groups": {"style": size}, "networks": {"discriminator": (size, *layers, 1)}}
    return shape | named if layers else shape
