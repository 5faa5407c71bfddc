import numpy as np
import pytest
import torch

from env.spec import InputError
from kinemimic import migrations
from learning.models.policy_file import PolicyFile, read_policy
from learning.networks.model import Architecture, Model
from tests.policies import write_policy

SHAPE = Architecture(
    observation_size=3, action_size=2, actor_layers=(4,), critic_layers=(5,), activation="elu"
)


def test_a_policy_comes_back_whole(tmp_path):
    model = Model(SHAPE)
    model.observation_norm.set(np.array([1.0, 2, 3]), np.array([4.0, 5, 6]))
    scene = {"clips": [{"poses": np.eye(2)}]}
    write_policy(tmp_path / "p.pt", PolicyFile(model, scene, {"samples": 7}))
    back = read_policy(tmp_path / "p.pt", migrations.policy)
    torch.testing.assert_close(back.model.state_dict(), model.state_dict(), rtol=0, atol=0)
    np.testing.assert_array_equal(back.scene["clips"][0]["poses"], np.eye(2))
    assert (back.model.architecture, back.training, back.version) == (SHAPE, {"samples": 7}, 3)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content.pop("scene"),
        lambda content: content.update(training=3),
        lambda content: content.update(weights=[]),
        lambda content: content["weights"].pop("noise"),
        lambda content: content["architecture"].update(observation_size=10**12),
        lambda content: content["architecture"].update(activation="tanh"),
    ],
)
def test_parts_that_disagree_are_refused(tmp_path, spoil):
    path = tmp_path / "p.pt"
    write_policy(path, PolicyFile(Model(SHAPE), {}))
    content = torch.load(path)
    spoil(content)
    torch.save(content, path)
    with pytest.raises(InputError, match="do not fit together"):
        read_policy(path, migrations.policy)
