"""What a model takes and gives, and the checks of Unity ML-Agents' tensor contract."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from env.spec import Array
from learning.models.onnx_file import GraphError, OnnxFile, Port

MEANS = "deterministic_continuous_actions"
RECURRENT_IN, RECURRENT_OUT = "recurrent_in", "recurrent_out"
# Beyond the contract; Unity ignores outputs that it does not know.
DEVIATIONS, VALUE = "action_deviations", "critic_value"
_KINDS = "continuous", "discrete"
_OBSERVATION_NAMES = {2: r"vector_observation|visual_observation_\d+", 3: r"obs_\d+"}
_OTHER_INPUTS = (
    "action_masks",
    RECURRENT_IN,
    "prev_action",
    "epsilon",
    "batch_size",
    "sequence_length",
)
_OPSETS = range(7, 16)  # those of Sentis 2.1, which ML-Agents 3.0 depends on


@dataclass(frozen=True)
class ModelInfo:
    """A figure that the model does not state is None."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]
    version: int | None = None
    memory_size: int | None = None
    continuous_action_size: int | None = None
    discrete_action_size: int | None = None  # the sum of the branches' sizes
    errors: list[str] = field(default_factory=list)  # each prevents the model's use
    warnings: list[str] = field(default_factory=list)

    @property
    def visual_inputs(self) -> int:
        return sum(len(port.shape) == 4 for port in self.observations.values())

    @property
    def observations(self) -> dict[str, Port]:
        pattern = "|".join(_OBSERVATION_NAMES.values())
        return {name: port for name, port in self.inputs.items() if re.fullmatch(pattern, name)}


def examine(file: OnnxFile, deterministic: bool = False) -> ModelInfo:
    """Read a model's constants as Unity does, and list every check that it fails."""
    try:
        values = file.run_on_zeros()
    except GraphError as error:
        return ModelInfo(file.inputs, file.outputs, errors=[str(error)])
    errors, warnings = [], []

    def constant(name: str) -> int | None:
        """Stored as integers or floats. A discrete shape has one number per branch."""
        if name not in values:
            errors.append(f"the constant output {name} is missing")
        elif not _are_counts(values[name]):
            errors.append(f"the constant output {name} is not a whole number from 0 up")
        else:
            return int(values[name].astype(float).sum())
        return None

    version, memory = constant("version_number"), constant("memory_size")
    sizes: dict[str, int | None] = dict.fromkeys(_KINDS, 0)
    kinds = [kind for kind in _KINDS if any(f"{kind}_actions" in name for name in values)]
    for kind in kinds:
        sizes[kind] = constant(f"{kind}_action_output_shape")
        if f"{kind}_actions" not in values:
            errors.append(f"the output {kind}_actions is missing")
    if not kinds and "action" in values:
        warnings.append("it has only the deprecated outputs of ML-Agents before hybrid actions")
        kinds = ["continuous" if constant("is_continuous_control") else "discrete"]
        sizes[kinds[0]] = constant("action_output_shape")
    elif not kinds:
        errors.append("it has no action output: continuous_actions, discrete_actions or action")
    if deterministic:
        errors += [
            f"the output deterministic_{kind}_actions is missing, so it acts only at random; "
            "export it with a newer ML-Agents"
            for kind in kinds
            if f"deterministic_{kind}_actions" not in values
        ]
    if file.opset not in _OPSETS:
        warnings.append(
            f"its opset is {file.opset}; ML-Agents 3.0 reads {_OPSETS[0]} to {_OPSETS[-1]}"
        )
    info = ModelInfo(
        file.inputs, file.outputs, version, memory, sizes["continuous"], sizes["discrete"]
    )
    errors += [*_check_version(info), *_check_inputs(info), *_check_actions(info, values)]
    return replace(info, errors=errors, warnings=warnings)


def find_obstacles(info: ModelInfo) -> Iterator[str]:
    """Why a model, sound or not, could not drive a character here."""
    ports = list(info.observations.values())
    if info.visual_inputs:
        yield f"it has {info.visual_inputs} visual input(s), and the environment has no camera"
    elif len(ports) != 1:
        yield f"it has {len(ports)} observation inputs, and the environment gives one vector"
    elif ports[0].type != "float32" or [*map(type, ports[0].shape)] != [str, int]:
        yield f"its observation is {ports[0].type} {list(ports[0].shape)}, not float32 [batch, n]"
    for name in _OTHER_INPUTS:
        if name in info.inputs and not (name == RECURRENT_IN and info.memory_size):
            yield f"it needs the input {name}, which the environment does not give"
    state = info.inputs.get(RECURRENT_IN)
    if info.memory_size and state and state.shape[1:] != (1, info.memory_size):
        yield f"its {RECURRENT_IN} is {list(state.shape)}, not [batch, 1, {info.memory_size}]"
    if info.discrete_action_size:
        yield f"it has {info.discrete_action_size} discrete actions, and the environment has none"


def _are_counts(values: Array) -> bool:
    is_numeric = values.size > 0 and values.dtype.kind in "biuf" and np.isfinite(values).all()
    return bool(is_numeric and (values == np.abs(values.astype(float)).round()).all())


def _check_version(info: ModelInfo) -> Iterator[str]:
    if info.version is not None and info.version not in _OBSERVATION_NAMES:
        yield f"its version_number is {info.version}; ML-Agents reads 2 and 3"
    if info.version == 2 and info.memory_size:
        yield "it is a recurrent model of version 2, which ML-Agents refuses; train it again"


def _check_inputs(info: ModelInfo) -> Iterator[str]:
    pattern = _OBSERVATION_NAMES.get(info.version or 0)
    for name in info.inputs:
        is_observation = re.fullmatch(pattern, name) if pattern else name in info.observations
        if not is_observation and name not in _OTHER_INPUTS:
            yield f"ML-Agents has nothing to feed to the input {name!r:.60}"
    if not info.observations:
        yield "it has no observation input, such as obs_0"
    if info.discrete_action_size and "action_masks" not in info.inputs:
        yield "it has discrete actions, but no input action_masks"
    for name, ports in ((RECURRENT_IN, info.inputs), (RECURRENT_OUT, info.outputs)):
        if info.memory_size and name not in ports:
            yield f"its memory_size is {info.memory_size}, but it has no {name}"


def _check_actions(info: ModelInfo, values: dict[str, Array]) -> Iterator[str]:
    size = info.continuous_action_size
    for name in ("continuous_actions", MEANS):
        if name in values and size is not None and values[name].shape != (1, size):
            yield f"{name} has the shape {list(values[name].shape)}, but {size} actions are stated"
    for name in ("continuous_actions", MEANS, "action"):
        is_float = name in values and values[name].dtype.kind == "f"
        if is_float and not np.isfinite(values[name]).all():
            yield f"{name} is NaN or infinite, so its weights are damaged"
