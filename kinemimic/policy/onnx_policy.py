"""An ONNX file as a policy: one exported here, or another trainer's that fits the environment."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from env.formats import ownership
from env.scene import Scene
from env.spec import InputError
from env.tasks import make_task
from kinemimic.policy.onnx_metadata import SOURCES_KEY, read_scene
from kinemimic.policy.policy import Policy, find_misfits
from kinemimic.policy.stored_scene import restore_scene
from learning.models.contract import ModelInfo, examine, find_obstacles
from learning.models.onnx_file import OnnxFile, read_onnx
from learning.models.onnx_inference import OnnxInference


def open_onnx(path: Path, given_scene: Callable[[], Scene | None]) -> Policy:
    policy, info = check_onnx(read_onnx(path), given_scene, deterministic=True)
    if info.errors:
        errors = [*info.errors, *(find_misfits(policy, policy.scene) if policy else ())]
        raise InputError(f"{path} cannot be used: {'; '.join(errors)}")
    if policy is None:
        raise InputError(
            f"{path} was not exported by Kinemimic, so it names no character or clip; "
            "give its environment with --arg_file"
        )
    return policy


def check_onnx(
    file: OnnxFile, given_scene: Callable[[], Scene | None], deterministic: bool
) -> tuple[Policy | None, ModelInfo]:
    """Check the contract and, if there is a scene, that the model could drive a character.

    There is no policy without a scene. A policy with errors must not be run.
    """
    ownership.note_sources(file.metadata.get(SOURCES_KEY, "").split())
    stored = read_scene(file.path, file.metadata)
    scene = given_scene() if stored is None else restore_scene(file.path, stored)
    if scene is None:
        return None, examine(file, deterministic)
    info = examine(file, deterministic=True)  # the score is of mean actions
    # A size that the file does not state has its own error already, so it is not compared.
    spec = make_task(scene, 1, "test").spec
    shapes = [port.shape for port in info.observations.values() if len(port.shape) == 2]
    widths = [shape[1] for shape in shapes if isinstance(shape[1], int)]
    actions = info.continuous_action_size
    sizes = sum(widths) or spec.observation_size, spec.action_size if actions is None else actions
    policy = Policy(file.path, scene, OnnxInference(file, info.memory_size or 0), *sizes)
    return policy, replace(info, errors=[*info.errors, *find_obstacles(info)])
