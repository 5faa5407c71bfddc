from pathlib import Path

import numpy as np
import pytest
import torch

from env.spec import InputError
from kinemimic.config import resources
from learning.models import tf1
from learning.models.deepmimic import initialize_as_deepmimic, read_checkpoint
from learning.networks.architecture import Architecture
from learning.networks.layers import linear_layers
from learning.networks.model import Model
from tests.deepmimic_files import policy_variables, write_checkpoint


@pytest.fixture
def prefix(tmp_path):
    return write_checkpoint(tmp_path / "a.ckpt", policy_variables(5, 3))


def test_reads_what_tensorflow_wrote():
    variables = tf1.read_variables(resources.find("data/policies/humanoid3d/humanoid3d_walk.ckpt"))
    assert variables["agent/main/actor/0/dense/kernel"].shape == (197, 1024)
    assert variables["agent/resource/g_norm/mean"].shape == (0,)
    assert variables["agent/resource/val_norm/mean"] == pytest.approx([10])
    assert variables["agent/resource/a_norm/std"][[0, 4, 8]] == pytest.approx([4.8, 4, 8.28])


def test_reads_every_float_across_blocks(prefix):
    written = {k: v for k, v in policy_variables(5, 3).items() if v.dtype.kind == "f"}
    np.testing.assert_equal(tf1.read_variables(prefix), written)


@pytest.mark.parametrize("legacy", [False, True])
def test_the_model_computes_deepmimics_networks(tmp_path, legacy):
    variables = policy_variables(5, 3, legacy)
    checkpoint = read_checkpoint(write_checkpoint(tmp_path / "a.ckpt", variables))
    get = {name.split("/", 2)[2]: value for name, value in variables.items()}
    states = np.random.default_rng(1).normal(size=(9, 5)).astype(np.float32)

    def output(network, head):
        x = (states - get["s_norm/mean"]) / get["s_norm/std"]
        for layer in ("0/dense", "1/dense"):
            x = np.maximum(x @ get[f"{network}/{layer}/kernel"] + get[f"{network}/{layer}/bias"], 0)
        return x @ get[f"{network}/{head}/kernel"] + get[f"{network}/{head}/bias"]

    actions = output("actor", "dense" if legacy else "dist_gauss_diag/mean")
    values = output("critic", "dense")[:, 0]
    model, inputs = checkpoint.model.requires_grad_(False), torch.tensor(states)
    assert checkpoint.is_legacy == legacy
    expected = get["a_norm/mean"] + get["a_norm/std"] * actions
    np.testing.assert_allclose(model.mean_actions(inputs), expected, atol=1e-5)
    expected = (10 + 10 * values if legacy else values) / 20
    np.testing.assert_allclose(model.values(inputs), expected, atol=1e-5)
    expected = get["a_norm/std"] * (0.05 if legacy else 0.07)
    np.testing.assert_allclose(model.deviations(), expected, rtol=1e-5)


def test_scaled_critic_weights_take_deepmimics_sgd_steps():
    shape = {"actor_layers": (4,), "critic_layers": (32, 16), "activation": "relu"}
    inputs = torch.randn(64, 5, generator=torch.Generator().manual_seed(0))
    returns, results = 10 + 5 * inputs[:, 0].tanh(), []
    for unit, loss_scale in ((1.0, 1.0), (0.05, 0.05 ** (-4 / 3))):  # DeepMimic's, then ours
        model = Model(Architecture(observation_size=5, action_size=1, **shape))
        initialize_as_deepmimic(model, loss_scale, seed=0)
        for layer in linear_layers(model.critic):
            layer.bias.requires_grad_(False).zero_()
        optimizer = torch.optim.SGD(model.critic.parameters(), 5e-4, 0.9)
        for _ in range(100):
            optimizer.zero_grad()
            (0.5 * loss_scale * (model.values(inputs) - unit * returns).square().mean()).backward()
            optimizer.step()
        results.append(model.values(inputs).detach() / unit)
    assert results[0].mean() > 5
    np.testing.assert_allclose(*results, rtol=1e-3)


def test_a_missing_or_damaged_data_file_is_named(prefix):
    data = Path(f"{prefix}{tf1.DATA_SUFFIX}")
    raw = data.read_bytes()
    data.write_bytes(bytes([raw[0] ^ 1]) + raw[1:])
    with pytest.raises(InputError, match=r"00001: bad checksum of agent/main/actor/0/dense/bias"):
        tf1.read_variables(prefix)
    data.write_bytes(raw[:-1])
    with pytest.raises(InputError, match="00001: shorter"):
        tf1.read_variables(prefix)
    data.unlink()
    with pytest.raises(InputError, match="00001: cannot be read"):
        tf1.read_variables(prefix)


def test_no_damage_to_the_index_changes_what_is_read(prefix):
    index, clean = Path(f"{prefix}.index"), tf1.read_variables(prefix)
    raw, refused = index.read_bytes(), 0
    for at in range(0, len(raw), 3):
        for damaged in (raw[:at], raw[:at] + bytes([raw[at] ^ 0x81]) + raw[at + 1 :]):
            index.write_bytes(damaged)
            try:
                np.testing.assert_equal(tf1.read_variables(prefix), clean)  # padding was hit
            except InputError as error:
                assert str(index) in str(error)
                refused += 1
    assert refused > 0.6 * len(raw)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("resource/g_norm/mean", 3, "take a goal"),
        ("main/critic/1/dense/kernel", (7, 6), "do not fit"),
        ("resource/s_norm/std", None, "no variable agent/resource/s_norm/std"),
    ],
)
def test_other_networks_are_refused(tmp_path, name, shape, message):
    variables = policy_variables(5, 3)
    del variables[f"agent/{name}"]
    if shape:
        variables[f"agent/{name}"] = np.ones(shape, "<f4")
    with pytest.raises(InputError, match=message):
        read_checkpoint(write_checkpoint(tmp_path / "a.ckpt", variables))
