"""Our policy file: a model, and the scene that it was trained in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from env.spec import InputError
from learning.models import storage
from learning.networks.architecture import Architecture
from learning.networks.weights import Weights

VERSION = 3


@dataclass(frozen=True)
class PolicyFile:
    weights: Weights
    scene: dict[str, Any]  # plain types and arrays; opaque here
    training: dict[str, Any] = field(default_factory=dict)  # samples, minutes, test scores
    config: dict[str, Any] = field(default_factory=dict)  # every setting of its run
    sources: list[str] = field(default_factory=list)  # SHA-256 of the files that it was made from
    version: int = VERSION  # of the file that it was read from


def policy_bytes(policy: PolicyFile) -> bytes:
    content = {
        "architecture": policy.weights.architecture.model_dump(mode="json"),
        "weights": storage.swap_arrays(policy.weights.arrays),
        "scene": storage.swap_arrays(policy.scene),
        "training": policy.training,
        "config": policy.config,
        "sources": policy.sources,
    }
    return storage.pack("policy", VERSION, content)


def read_policy(
    path: Path,
    unpickle: Callable[[ZipFile], Any],
    migrate: Callable[[dict[str, Any]], dict[str, Any]],
) -> PolicyFile:
    """`unpickle` gives arrays for tensors. `migrate` takes any version's content to today's."""
    content = storage.load(path, "policy", VERSION, unpickle)
    with fitting_together(path):
        content = migrate(content)
        arrays = {name: np.array(each, np.float32) for name, each in content["weights"].items()}
        return PolicyFile(
            Weights(Architecture.model_validate(content["architecture"]), arrays),
            dict(**content["scene"]),
            dict(**content["training"]),
            dict(**content["config"]),
            list(map(str, content["sources"])),
            content["version"],
        )


@contextmanager
def fitting_together(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError, ArithmeticError, AttributeError):
        raise InputError(f"{path}: damaged: its parts do not fit together") from None
