"""What `inspect` says of a model of any kind. The checks are those that `load_policy` makes."""

from __future__ import annotations

from pathlib import Path

from kinemimic.config.policies import open_policy, try_on
from kinemimic.config.words import Arguments
from kinemimic.policy.onnx_policy import check_onnx
from learning.models.contract import ModelInfo
from learning.models.onnx_file import Port, read_onnx


def report_model(path: Path, arguments: Arguments, deterministic: bool) -> ModelInfo:
    if path.suffix.lower() == ".onnx":
        return check_onnx(read_onnx(path), arguments, deterministic)[1]
    policy = open_policy(path, arguments)
    return ModelInfo(
        inputs={"observations": Port("float32", ("batch", policy.observation_size))},
        outputs={
            "action_means": Port("float32", ("batch", policy.action_size)),
            "action_deviations": Port("float32", (policy.action_size,)),
            "critic_value": Port("float32", ("batch", 1)),
        },
        version=policy.version,
        memory_size=policy.inference.recurrent_size,
        continuous_action_size=policy.action_size,
        discrete_action_size=0,
        errors=try_on(policy, arguments)[1],
    )
