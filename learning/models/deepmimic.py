"""DeepMimic's networks as a `Model`: from a checkpoint's variables, or freshly initialized.

Our critic gives returns times (1 - discount), which is DeepMimic's output times some factor c.
A ReLU network of L layers gives c times its output if each layer's weights are scaled by
a = c^(1/L). With its loss scaled by (a / c)^2, SGD then moves every weight just as it moves
DeepMimic's, at the same step size. (Scaling the last layer alone would leave the rest still.)
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import torch
from torch import nn

from env.spec import Array, InputError
from learning.models import tf1
from learning.networks.architecture import Architecture
from learning.networks.layers import linear_layers
from learning.networks.model import Model

# What a checkpoint does not record is as in DeepMimic's imitation agents.
_DISCOUNT, _LEGACY_NOISE = 0.95, 0.05
_HEAD = "main/actor/dist_gauss_diag"


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    is_legacy: bool  # of the release before April 2021, or of its PyBullet port


def read_checkpoint(prefix: Path) -> Checkpoint:
    stored = tf1.read_variables(prefix)
    variables = {name.removeprefix("agent/"): value for name, value in stored.items()}
    if np.size(variables.get("resource/g_norm/mean", ())):
        raise InputError(
            f"{prefix}: the checkpoints of task scenes, which take a goal, are not supported"
        )
    is_legacy = f"{_HEAD}/mean/kernel" not in variables
    try:
        return Checkpoint(_model(variables, is_legacy), is_legacy)
    except KeyError as error:
        raise InputError(
            f"{prefix}: not a DeepMimic policy: it has no variable agent/{error.args[0]}"
        ) from None
    except (ValueError, IndexError, RuntimeError):
        raise InputError(f"{prefix}: the shapes of its variables do not fit together") from None


def initialize_as_deepmimic(model: Model, critic_loss_scale: float, seed: int) -> None:
    """Xavier's uniform weights, but for the actor's last layer, which has a setting of its own."""
    generator = torch.Generator().manual_seed(seed + 1)
    critic = linear_layers(model.critic)
    shrink = critic_loss_scale ** (-0.5 / max(len(critic) - 1, 1))
    for layers, gain in ((linear_layers(model.actor)[:-1], 1.0), (critic, shrink)):
        for layer in layers:
            nn.init.xavier_uniform_(layer.weight, gain, generator)


def _model(variables: Mapping[str, Array], is_legacy: bool) -> Model:
    actor = _layers(variables, "actor", "main/actor/dense" if is_legacy else f"{_HEAD}/mean")
    critic = _layers(variables, "critic", "main/critic/dense")
    model = Model(
        Architecture(
            observation_size=len(actor[0][0]),
            action_size=len(actor[-1][1]),
            actor_layers=tuple(len(bias) for _, bias in actor[:-1]),
            critic_layers=tuple(len(bias) for _, bias in critic[:-1]),
            activation="relu",
        )
    )
    value_mean, value_scale = 0.0, 1 - _DISCOUNT
    if is_legacy:  # its output is the value, normalized over the range from 0 to the largest
        value_mean = value_scale = 0.5
    shrink = value_scale ** (1 / len(critic))
    critic = [(w * shrink, b * shrink**depth) for depth, (w, b) in enumerate(critic, start=1)]
    critic[-1] = critic[-1][0], critic[-1][1] + value_mean

    noise = _LEGACY_NOISE if is_legacy else np.exp(variables[f"{_HEAD}/logstd/bias"].mean())
    state = {"noise": np.array(noise), "noise_shape": np.zeros(model.architecture.action_size)}
    for network, layers in (("actor", actor), ("critic", critic)):
        for index, (kernel, bias) in enumerate(layers):
            state[f"{network}.{2 * index}.weight"] = kernel.T
            state[f"{network}.{2 * index}.bias"] = bias
    for ours, theirs in (("observation_norm", "s_norm"), ("action_norm", "a_norm")):
        state[f"{ours}.offset"] = -variables[f"resource/{theirs}/mean"]
        with np.errstate(divide="ignore"):  # infinite numbers are refused with the policy
            state[f"{ours}.scale"] = 1 / variables[f"resource/{theirs}/std"]
    model.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    return model


def _layers(variables: Mapping[str, Array], network: str, head: str) -> list[tuple[Array, Array]]:
    """Each layer's (inputs, outputs) kernel and its bias."""
    numbered = (f"main/{network}/{index}/dense" for index in count())
    names = [*takewhile(lambda name: f"{name}/kernel" in variables, numbered), head]
    return [(variables[f"{name}/kernel"], variables[f"{name}/bias"]) for name in names]
