import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper

from env.spec import InputError
from learning.local_inference import LocalInference
from learning.models import onnx_file
from learning.models.contract import examine, find_obstacles
from learning.models.onnx_file import read_onnx
from learning.models.onnx_inference import OnnxInference
from learning.models.onnx_writer import to_onnx
from learning.networks.architecture import Architecture
from learning.networks.model import Model

MEANS = "deterministic_continuous_actions"
SOUND = {
    "version_number": [3],
    "memory_size": [0],
    "continuous_action_output_shape": [2],
    "continuous_actions": [[0, 0]],
    MEANS: [[0, 0]],
}


def make_model(activation="elu", layers=(8,)):
    """Expects inputs of mean 5 and deviation 0.1."""
    torch.manual_seed(0)
    sizes = {"observation_size": 6, "action_size": 3}
    model = Model(
        Architecture(**sizes, actor_layers=layers, critic_layers=layers, activation=activation)
    )
    model.observation_norm.set(np.full(6, -5.0), np.full(6, 10.0))
    model.action_norm.set(np.array([1.0, -2.0, 0.0]), np.array([0.5, 2.0, 4.0]))
    model.noise.fill_(0.2)
    return model


def make_graph(outputs, inputs=None, dtype=np.float32, opset=9):
    """A model whose outputs are the given constants."""
    tensors = [numpy_helper.from_array(np.array(v, dtype), name) for name, v in outputs.items()]
    graph = helper.make_graph(
        [],
        "constants",
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])
            for name, shape in (inputs or {"obs_0": [4]}).items()
        ],
        [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors],
        tensors,
    )
    return helper.make_model(graph, ir_version=6, opset_imports=[helper.make_opsetid("", opset)])


@pytest.fixture
def read(tmp_path):
    def read(content):
        data = content.SerializeToString() if isinstance(content, onnx.ModelProto) else content
        (tmp_path / "model.onnx").write_bytes(data)
        return read_onnx(tmp_path / "model.onnx")

    return read


@pytest.mark.parametrize(
    ("activation", "layers"),
    [("elu", (8, 8)), ("relu", (1024, 512)), ("leaky_relu", (8, 8)), ("silu", (8, 8))],
)
@pytest.mark.parametrize("batch", [1, 33])
def test_onnxruntime_agrees_with_torch_on_raw_observations(read, activation, layers, batch):
    model = make_model(activation, layers)
    ours, theirs = LocalInference(model), OnnxInference(read(to_onnx(model.weights(), {})))
    observations = np.random.default_rng(0).normal(5, 0.1, (batch, 6))
    for name in ("policy", "critic"):
        a, b = ours.infer(name, observations), theirs.infer(name, observations)
        np.testing.assert_allclose(b.means, a.means, rtol=0, atol=1e-5, strict=True)
        np.testing.assert_array_equal(b.deviations, a.deviations, strict=True)


def test_the_export_follows_the_contract():
    content = to_onnx(make_model().weights(), {})
    model = onnx.load_from_string(content)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [each.version for each in model.opset_import]) == (6, [9])
    inputs = {"obs_0": np.full((20_000, 6), 5, np.float32)}
    version, memory, size, samples, means = onnxruntime.InferenceSession(content).run(
        list(SOUND), inputs
    )
    for constant, value in ((version, 3), (memory, 0), (size, 3)):
        np.testing.assert_array_equal(constant, np.float32([value]), strict=True)
    noise = (samples - means) / [0.4, 0.1, 0.05]  # 0.2 over each action's scale
    np.testing.assert_allclose([noise.mean(0), noise.std(0) - 1], 0, atol=0.05)


def test_a_truncated_or_flipped_export_never_passes_as_sound(read):
    whole = to_onnx(make_model().weights(), {"key": "value"})
    seal = whole.index(onnx_file.CHECKSUM_KEY.encode()) - 5  # without it, a sound foreign file
    rng = np.random.default_rng(0)
    for at in rng.integers(seal - 20, size=300):
        flipped = bytearray(whole)
        flipped[at] ^= 1 << rng.integers(8)
        for content in (whole[:at], flipped):
            with pytest.raises(InputError, match="damaged"):
                read(content)


@pytest.mark.parametrize("place", ["initializer", "attribute", "subgraph"])
def test_external_data_is_refused_wherever_it_hides(read, tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.data").write_bytes(bytes(4))
    tensor = numpy_helper.from_array(np.zeros(1, np.float32), "far")
    onnx.external_data_helper.set_external_data(tensor, "weights.data")
    tensor.ClearField("raw_data")
    model = make_graph(SOUND)
    if place == "initializer":
        model.graph.initializer.append(tensor)
    elif place == "attribute":
        model.graph.node.append(helper.make_node("Constant", [], ["far"], value=tensor))
    else:
        branch = helper.make_graph([], "branch", [], [], [tensor])
        model.graph.node.append(helper.make_node("If", [], [], then_branch=branch))
    with pytest.raises(InputError, match="weights in another file"):
        read(model)


@pytest.mark.parametrize(("operator", "domain"), [("Loop", ""), ("PyOp", "ai.onnx.contrib")])
def test_loops_and_custom_operators_are_refused(read, operator, domain):
    model = make_graph(SOUND)
    model.graph.node.append(helper.make_node(operator, [], ["x"], domain=domain))
    with pytest.raises(InputError, match=operator):
        read(model)


@pytest.mark.parametrize(
    ("change", "inputs", "expected"),
    [
        ({}, None, []),
        ({"version_number": None, "memory_size": None}, None, ["version_number", "memory_size"]),
        ({"version_number": [4]}, None, ["reads 2 and 3"]),
        ({"version_number": [np.nan]}, None, ["whole number"]),
        ({"version_number": [2]}, None, ["input 'obs_0'"]),
        ({"memory_size": [8]}, None, ["recurrent_in", "recurrent_out"]),
        ({"continuous_actions": None}, None, ["output continuous_actions is missing"]),
        ({"continuous_actions": None, MEANS: None}, None, ["no action output"]),
        ({"continuous_action_output_shape": None}, None, ["output_shape is missing"]),
        ({MEANS: [[0, 0, 0]]}, None, ["2 actions are stated"]),
        ({MEANS: [[0, np.nan]]}, None, ["NaN"]),
        ({"discrete_actions": [[0]], "discrete_action_output_shape": [[3]]}, None, ["masks"]),
        ({}, {"state": [4]}, ["input 'state'", "no observation input"]),
        ({}, {"obs_0": [10**6, 10**6]}, ["limit"]),
    ],
)
def test_every_failed_check_is_listed(read, change, inputs, expected):
    outputs = {name: value for name, value in (SOUND | change).items() if value is not None}
    errors = examine(read(make_graph(outputs, inputs))).errors
    assert len(errors) == len(expected), errors
    assert all(words in error for words, error in zip(expected, errors, strict=True))


def test_an_output_without_a_producer_is_a_failed_check(read, capfd):
    model = make_graph(SOUND)
    del model.graph.initializer[0]
    (error,) = examine(read(model)).errors
    assert "onnxruntime cannot run" in error
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(("is_continuous", "sizes"), [(1, (2, 0)), (0, (0, 2))])
def test_the_deprecated_format(read, dtype, is_continuous, sizes):
    outputs = {"version_number": [2], "memory_size": [0], "action": [[0, 0]]}
    outputs |= {"action_output_shape": [2], "is_continuous_control": [is_continuous]}
    file = read(make_graph(outputs, {"vector_observation": [4], "action_masks": [2]}, dtype))
    info = examine(file)
    assert (info.continuous_action_size, info.discrete_action_size) == sizes
    assert not info.errors
    assert "deprecated" in info.warnings[0]
    assert "deterministic_" in examine(file, deterministic=True).errors[0]


def test_a_camera_and_a_late_opset_keep_the_contract_but_are_reported(read):
    info = examine(read(make_graph(SOUND, {"obs_0": [3, 8, 8], "obs_1": [4]}, opset=18)))
    assert (info.visual_inputs, info.errors) == (1, [])
    assert "opset is 18" in info.warnings[0]
    assert "no camera" in next(find_obstacles(info))


@pytest.mark.parametrize(
    ("name", "facts", "error_counts"),
    [
        ("deterContinuous2vis8vec2action_v2_0", (3, 0, 0, 2, 0), [0, 0]),
        ("deterDiscrete1obs3action_v2_0", (3, 0, 0, 0, 3), [0, 0]),
        ("hybrid0vis8vec_2c_2_3d_v2_0", (3, 128, 0, 2, 5), [0, 2]),
        ("hybrid0vis53vec_3c_2daction_v1_0", (2, 0, 0, 3, 2), [0, 2]),
        ("discrete1vis0vec_2_3action_obsolete_recurr_v1_0", (2, 128, 1, 0, 5), [1, 2]),
    ],
)
def test_unitys_own_models(corpus, name, facts, error_counts):
    file = read_onnx(corpus / "onnx" / f"{name}.onnx")
    info = examine(file)
    sizes = info.continuous_action_size, info.discrete_action_size
    assert (info.version, info.memory_size, info.visual_inputs, *sizes) == facts
    assert [len(examine(file, mean).errors) for mean in (False, True)] == error_counts
