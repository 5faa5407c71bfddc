"""A network's Jacobians at many inputs, to be multiplied with gradients a few rows at a time.

Autograd would go back through all the rows at once, but a walk back in time needs each step's
result for the step before.
"""

import torch
from torch import Tensor, nn

from learning.networks.layers import Mlp, linear_layers
from learning.networks.silu_mlp import hidden_layers


class Jacobians:
    """Of `after @ network(inputs + before @ x)` by x, at x = 0. Both are matrices."""

    @torch.no_grad()
    def __init__(self, network: Mlp, inputs: Tensor, before: Tensor, after: Tensor) -> None:
        self._network = network
        self._features, self._slopes = _hidden_layers(network, inputs)
        # Not in bfloat16, where each new number of rows costs a compiled kernel, of a megabyte.
        self._weights: list[Tensor] = [layer.weight.detach() for layer in linear_layers(network)]
        self._weights[0] = self._weights[0] @ before
        self._weights[-1] = after @ self._weights[-1]

    @torch.no_grad()
    def outputs(self, rows: slice = slice(None)) -> Tensor:
        """The network's own."""
        return self._network.last_layer(self._features[rows])

    def pull_back(self, gradient: Tensor, rows: slice) -> Tensor:
        """The vector-Jacobian product in those rows."""
        flow = gradient @ self._weights[-1]
        for weight, slope in zip(self._weights[-2::-1], self._slopes[::-1], strict=True):
            flow = flow.mul_(slope[rows]) @ weight
        return flow


def _hidden_layers(network: Mlp, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The last one's outputs, and the (rows, width) slopes of each."""
    if network.suits_kernels(inputs):
        flows, arrays = hidden_layers(inputs, network.parameters())
        return torch.from_numpy(flows[-1]), [torch.from_numpy(each) for each in arrays]
    kind = torch.bfloat16 if network.learns_in_bfloat16 else inputs.dtype
    flow, slopes = inputs.to(kind), list[Tensor]()
    for layer, activation in zip(linear_layers(network), list(network)[1::2], strict=False):
        sums = nn.functional.linear(flow, layer.weight.to(kind), layer.bias.to(kind))
        with torch.enable_grad():
            flow = activation(sums.requires_grad_().clone())
        slopes += torch.autograd.grad(flow, sums, torch.ones_like(flow))
    return flow, slopes
