"""A network's Jacobians at many inputs, to be multiplied with gradients a few rows at a time.

Autograd would go back through all the rows at once, but a walk back in time needs each step's
result for the step before.
"""

import torch
from torch import Tensor, nn

from learning.networks.layers import Mlp, linear_layers


class Jacobians:
    """Of `after @ network(inputs + before @ x)` by x, at x = 0. Both are matrices."""

    @torch.no_grad()
    def __init__(self, network: Mlp, inputs: Tensor, before: Tensor, after: Tensor) -> None:
        kind = torch.bfloat16 if network.learns_in_bfloat16 else inputs.dtype
        layers, flow = linear_layers(network), inputs.to(kind)
        self._slopes: list[Tensor] = []  # of each activation: (rows, width)
        for layer, activation in zip(layers, list(network)[1::2], strict=False):
            sums = nn.functional.linear(flow, layer.weight.to(kind), layer.bias.to(kind))
            with torch.enable_grad():
                flow = activation(sums.requires_grad_().clone())
            self._slopes += torch.autograd.grad(flow, sums, torch.ones_like(flow))
        self.outputs = network.last_layer(flow)  # the network's own
        # Not in bfloat16, where each new number of rows costs a compiled kernel, of a megabyte.
        self._weights: list[Tensor] = [layer.weight.detach() for layer in layers]
        self._weights[0] = self._weights[0] @ before
        self._weights[-1] = after @ self._weights[-1]

    def pull_back(self, gradient: Tensor, rows: slice) -> Tensor:
        """The vector-Jacobian product in those rows."""
        flow = gradient @ self._weights[-1]
        for weight, slope in zip(self._weights[-2::-1], self._slopes[::-1], strict=True):
            flow = flow.mul_(slope[rows]) @ weight
        return flow
