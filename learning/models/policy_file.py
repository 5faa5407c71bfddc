"""Our policy file: a model, and the scene that it was trained in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from env.spec import InputError
from learning.models import storage
from learning.networks.model import Architecture, Model

VERSION = 3


@dataclass(frozen=True)
class PolicyFile:
    model: Model
    scene: dict[str, Any]  # plain types and arrays; opaque here
    training: dict[str, Any] = field(default_factory=dict)  # samples, minutes, test scores
    config: dict[str, Any] = field(default_factory=dict)  # every setting of its run
    sources: list[str] = field(default_factory=list)  # SHA-256 of the files that it was made from
    version: int = VERSION  # of the file that it was read from


def policy_bytes(policy: PolicyFile) -> bytes:
    # Cloned, since a view would take its whole flat vector into the file.
    weights = {name: each.cpu().clone() for name, each in policy.model.state_dict().items()}
    content = {
        "architecture": policy.model.architecture.model_dump(mode="json"),
        "weights": weights,
        "scene": storage.swap_arrays(policy.scene),
        "training": policy.training,
        "config": policy.config,
        "sources": policy.sources,
    }
    return storage.pack("policy", VERSION, content)


def read_policy(path: Path, migrate: Callable[[dict[str, Any]], dict[str, Any]]) -> PolicyFile:
    """`migrate` takes the content of any version to that of today's."""
    content = storage.load(path, "policy", VERSION)
    try:
        content = migrate(content)
        with torch.device("meta"):  # sizes are not trusted until the weights bear them out
            model = Model(Architecture.model_validate(content["architecture"]))
        model.load_state_dict(content["weights"], assign=True)
        return PolicyFile(
            model.float(),
            storage.swap_arrays(content["scene"]),
            dict(**content["training"]),
            dict(**content["config"]),
            list(map(str, content["sources"])),
            content["version"],
        )
    except (LookupError, TypeError, ValueError, RuntimeError, ArithmeticError, AttributeError):
        raise InputError(f"{path}: damaged: its parts do not fit together") from None
