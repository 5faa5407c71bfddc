"""What `inspect` says of a model of any kind."""

from pathlib import Path

from kinemimic.policy.loader import SceneFor, open_policy
from kinemimic.policy.onnx_policy import check_onnx
from kinemimic.policy.policy import Policy
from learning.models.contract import ModelInfo
from learning.models.onnx_file import Port, read_onnx


def describe(
    path: Path, scene_for: SceneFor, deterministic: bool
) -> tuple[Policy | None, ModelInfo]:
    if path.suffix.lower() == ".onnx":
        return check_onnx(read_onnx(path), lambda: scene_for("onnx"), deterministic)
    policy = open_policy(path, scene_for)
    return policy, ModelInfo(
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
    )
