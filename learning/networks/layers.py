"""The stacks of layers that networks are made of."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from learning.networks.silu_mlp import SiluMlp

_EXACT_OUTPUTS = 64  # so few cost little in float32; eight bits of a value would drown advantages
_CONTEXT_WIDTH, _GATE_WIDTH = 128, 64  # DeepMimic's
_ACTIVATIONS: dict[str, Callable[..., nn.Module]] = {
    "elu": nn.ELU,
    "relu": nn.ReLU,
    "leaky_relu": partial(nn.LeakyReLU, 0.1),
    "silu": nn.SiLU,
}


class Mlp(nn.Sequential):
    """Linear layers, with the activation after all but the last."""

    def __init__(self, widths: tuple[int, ...], activation: str) -> None:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.Linear(inputs, outputs), _ACTIVATIONS[activation](inplace=True)]
        super().__init__(*layers[:-1])
        self.learns_in_bfloat16, self._is_silu = False, activation == "silu"

    def suits_kernels(self, inputs: Tensor) -> bool:
        is_exact = inputs.dtype is torch.float32 and not self.learns_in_bfloat16
        return self._is_silu and is_exact and inputs.is_cpu and inputs.ndim == 2

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled() and self.suits_kernels(inputs):
            return SiluMlp.apply(inputs, *self.parameters())
        if not (self.learns_in_bfloat16 and torch.is_grad_enabled()):
            outputs: Tensor = super().forward(inputs)
            return outputs
        with torch.autocast(inputs.device.type, torch.bfloat16):
            for layer in list(self)[:-1]:
                inputs = layer(inputs)
        return self.last_layer(inputs)

    def last_layer(self, features: Tensor) -> Tensor:
        """The outputs, in the weights' own type, from features that may be in bfloat16."""
        last = linear_layers(self)[-1]
        is_rounded = self.learns_in_bfloat16 and last.out_features > _EXACT_OUTPUTS
        kind = torch.bfloat16 if is_rounded else last.weight.dtype
        operands = (each.to(kind) for each in (features, last.weight, last.bias))
        return nn.functional.linear(*operands).to(last.weight.dtype)


class GatedMlp(nn.Module):
    """DeepMimic's task network: the goal, which ends the inputs, scales and shifts each layer."""

    def __init__(self, widths: tuple[int, ...], activation: str, goal_size: int) -> None:
        super().__init__()
        self.goal_size = goal_size
        self.context = nn.Sequential(nn.Linear(goal_size, _CONTEXT_WIDTH), nn.ReLU())
        self.gates = nn.ModuleList(
            Mlp((_CONTEXT_WIDTH, _GATE_WIDTH, 2 * width), "relu") for width in widths[1:-1]
        )
        self.plain = Mlp(widths, activation)

    def forward(self, inputs: Tensor) -> Tensor:
        context = self.context(inputs[..., -self.goal_size :])
        *hidden, last = self.plain
        for gate, linear, activation in zip(self.gates, hidden[::2], hidden[1::2], strict=True):
            scale, shift = gate(context).chunk(2, dim=-1)
            inputs = activation(2 * scale.sigmoid() * linear(inputs) + shift)
        outputs: Tensor = last(inputs)
        return outputs


def linear_layers(network: nn.Module) -> list[nn.Linear]:
    """From input to output, less any gates."""
    stack = network.plain if isinstance(network, GatedMlp) else network
    return [layer for layer in stack.children() if isinstance(layer, nn.Linear)]


@contextmanager
def frozen(*networks: nn.Module) -> Iterator[None]:
    """Gradients of what is computed within pass through these, and leave their weights alone."""
    for network in networks:
        network.requires_grad_(False)
    yield
    for network in networks:
        network.requires_grad_(True)


def initialize(network: nn.Module, last_bound: float, generator: torch.Generator) -> None:
    """Uniform weights, within `last_bound` in the output layer, and no biases."""
    last = linear_layers(network)[-1]
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            bound = last_bound if layer is last else layer.in_features**-0.5
            nn.init.uniform_(layer.weight, -bound, bound, generator)
            nn.init.zeros_(layer.bias)
