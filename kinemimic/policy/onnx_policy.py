"""An ONNX file as a policy: one exported here, or another trainer's that fits the environment."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from env.character_env import make_task
from env.spec import InputError
from kinemimic.config.policies import Policy, restore_scene, try_on
from kinemimic.config.scenes import build_scene
from kinemimic.config.words import Arguments
from kinemimic.policy.onnx_metadata import read_scene
from learning.models.contract import ModelInfo, examine, find_obstacles
from learning.models.onnx_file import OnnxFile, read_onnx
from learning.models.onnx_inference import OnnxInference


def open_onnx(path: Path, arguments: Arguments) -> Policy:
    policy, info = check_onnx(read_onnx(path), arguments, deterministic=True)
    if info.errors:
        raise InputError(f"{path} cannot be used: {'; '.join(info.errors)}")
    if policy is None:
        raise InputError(
            f"{path} was not exported by Kinemimic, so it names no character or clip; "
            "give its environment with --arg_file"
        )
    return policy


def check_onnx(
    file: OnnxFile, arguments: Arguments, deterministic: bool
) -> tuple[Policy | None, ModelInfo]:
    """Check the contract and, if the file or the keys name an environment, the fit to that.

    There is no policy if nothing names one. A policy with errors must not be run.
    """
    stored = read_scene(file.path, file.metadata)
    if stored is None and "motion_file" not in arguments and "arg_file" not in arguments:
        return None, examine(file, deterministic)
    info = examine(file, deterministic=True)  # the score is of mean actions
    scene = build_scene(arguments) if stored is None else restore_scene(file.path, stored)
    # A size that the file does not state has its own error already, so it is not compared.
    spec = make_task(scene, 1, "test").spec
    shapes = [port.shape for port in info.observations.values() if len(port.shape) == 2]
    widths = [shape[1] for shape in shapes if isinstance(shape[1], int)]
    actions = info.continuous_action_size
    sizes = sum(widths) or spec.observation_size, spec.action_size if actions is None else actions
    policy = Policy(file.path, scene, OnnxInference(file, info.memory_size or 0), *sizes)
    errors = [*info.errors, *find_obstacles(info), *try_on(policy, arguments)[1]]
    return policy, replace(info, errors=errors)
