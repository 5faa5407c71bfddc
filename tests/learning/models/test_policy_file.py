import numpy as np
import pytest
import torch

from env.spec import InputError
from kinemimic.policy.loader import read_file
from kinemimic.policy.policy import from_weights
from learning.inference import PlainInference
from learning.local_inference import LocalInference
from learning.models.policy_file import PolicyFile
from learning.networks.architecture import Architecture
from learning.networks.model import Model
from tests.policies import write_policy

SHAPE = Architecture(
    observation_size=3, action_size=2, actor_layers=(4,), critic_layers=(5,), activation="elu"
)


def test_a_policy_comes_back_whole(tmp_path):
    model = Model(SHAPE)
    model.observation_norm.set(np.array([1.0, 2, 3]), np.array([4.0, 5, 6]))
    scene = {"clips": [{"poses": np.eye(2)}]}
    write_policy(tmp_path / "p.pt", PolicyFile(model.weights(), scene, {"samples": 7}))
    back = read_file(tmp_path / "p.pt")
    torch.testing.assert_close(
        Model.of(back.weights).state_dict(), model.state_dict(), rtol=0, atol=0
    )
    np.testing.assert_array_equal(back.scene["clips"][0]["poses"], np.eye(2))
    assert (back.weights.architecture, back.training, back.version) == (SHAPE, {"samples": 7}, 3)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content.pop("scene"),
        lambda content: content.update(training=3),
        lambda content: content.update(weights=[]),
        lambda content: content["weights"].pop("noise"),
        lambda content: content["weights"].update({"critic.2.bias": torch.zeros(2)}),
        lambda content: content["architecture"].update(recurrent_size=4),
        lambda content: content["architecture"].update(observation_size=10**12),
        lambda content: content["architecture"].update(activation="tanh"),
    ],
)
def test_parts_that_disagree_are_refused(tmp_path, spoil):
    path = tmp_path / "p.pt"
    write_policy(path, PolicyFile(Model(SHAPE).weights(), {}))
    content = torch.load(path)
    spoil(content)
    torch.save(content, path)
    with pytest.raises(InputError, match="do not fit together"):
        from_weights(path, None, read_file(path).weights)


@pytest.mark.parametrize("activation", ["elu", "relu", "leaky_relu", "silu"])
def test_numpy_answers_as_torch_does(activation):
    more = {"activation": activation, "critic_count": 2, "groups": {"critic": 2}}
    model, generator = Model(SHAPE.model_copy(update=more)), torch.Generator().manual_seed(0)
    for each in model.state_dict().values():
        each.uniform_(-1, 1, generator=generator)
    observations = np.random.default_rng(0).normal(0, 30, (50, 3))
    engines = PlainInference(model.weights()), LocalInference(model)
    for name in "policy", "critic":
        ours, theirs = (each.infer(name, observations) for each in engines)
        np.testing.assert_allclose(ours.means, theirs.means, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(ours.deviations, theirs.deviations, rtol=1e-5)
