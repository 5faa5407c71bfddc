"""Backpropagation through an Mlp of SiLU units, in float32 on a CPU.

A kernel makes one pass over a layer where torch makes several, and NumPy's BLAS is up to 40%
faster than torch's at odd widths. For ReLU, whose passes are cheap, that gains nothing.
"""

import math
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from env.compiling import inline, kernel
from env.spec import Array

_ONE, _LOG_2, _FAR = map(np.float32, (1, math.log(2), 40))
_quietly = np.errstate(all="ignore")  # the parameter server refuses what is not finite


def warm_up() -> None:
    """Compile the kernels. And OpenBLAS can run at a quarter of its speed until a large product
    has used its buffer."""
    first, second = np.ones((2, 1024, 1024), np.float32)
    _activate(first @ second, second[0].copy(), first)
    _scale_and_sum(first, second, second[0].copy())


@_quietly
def hidden_layers(inputs: Tensor, parameters: Iterable[Tensor]) -> tuple[list[Array], list[Array]]:
    """The inputs of each layer, and the slopes of each activation. Needs `no_grad`."""
    arrays = [each.numpy() for each in parameters]
    flows, slopes = [inputs.numpy()], []
    for weight, bias in zip(arrays[:-2:2], arrays[1:-2:2], strict=True):
        flows.append(flows[-1] @ weight.T)
        slopes.append(np.empty_like(flows[-1]))
        _activate(flows[-1], bias, slopes[-1])
    return flows, slopes


class SiluMlp(torch.autograd.Function):
    """The whole network as one node of autograd's graph."""

    @staticmethod
    @_quietly
    def forward(context: Any, inputs: Tensor, *parameters: Tensor) -> Tensor:
        context.flows, context.slopes = hidden_layers(inputs, parameters)
        context.save_for_backward(inputs, *parameters)
        return torch.from_numpy(context.flows[-1] @ parameters[-2].numpy().T).add_(parameters[-1])

    @staticmethod
    @_quietly
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved, is_needed = context.saved_tensors, context.needs_input_grad
        if torch.is_grad_enabled():  # the gradient is itself to be differentiated
            # Through views, since the inputs may themselves depend on these weights.
            views = [each.view_as(each) for each in saved]
            outputs = functional.linear(*views[:3])
            for weight, bias in zip(views[3::2], views[4::2], strict=True):
                outputs = functional.linear(functional.silu(outputs), weight, bias)
            sources = list(compress(views, is_needed))
            found = iter(torch.autograd.grad(outputs, sources, gradient, create_graph=True))
            return tuple(next(found) if needed else None for needed in is_needed)
        flow, by_bias = gradient.contiguous().numpy(), gradient.sum(dim=0).numpy()
        results: list[Any] = [None] * len(saved)
        for k in reversed(range(len(context.flows))):
            if any(is_needed[1:]):
                results[2 * k + 1 : 2 * k + 3] = flow.T @ context.flows[k], by_bias
            if k or is_needed[0]:
                product: Any = np.dot if flow.shape[1] == 1 else np.matmul  # each where it is fast
                flow = product(flow, saved[2 * k + 1].numpy())
            if k:
                by_bias = np.zeros(flow.shape[1], np.float32)
                _scale_and_sum(flow, context.slopes[k - 1], by_bias)
        results[0] = flow if is_needed[0] else None
        return tuple(each if each is None else torch.from_numpy(each) for each in results)


@kernel
def _activate(sums: Array, bias: Array, slopes: Array) -> None:
    for row in range(len(sums)):
        for unit in range(len(bias)):
            x = sums[row, unit] + bias[unit]
            gate = _sigmoid(x)
            sums[row, unit], slopes[row, unit] = x * gate, gate + x * gate * (_ONE - gate)


@kernel
def _scale_and_sum(flow: Array, slopes: Array, sums: Array) -> None:
    for row in range(len(flow)):
        for unit in range(len(sums)):
            flow[row, unit] *= slopes[row, unit]
            sums[unit] += flow[row, unit]


@inline
def _sigmoid(x: np.float32) -> np.float32:
    """exp(x) is a power of two times a Padé approximant. The C library's is not vectorized."""
    x = min(max(x, -_FAR), _FAR)
    power = np.rint(x * (_ONE / _LOG_2))
    rest = x - power * _LOG_2
    even = np.float32(120) + np.float32(12) * (rest * rest)
    odd = rest * (np.float32(60) + rest * rest)
    above = (even + odd) * np.int32((np.int32(power) + 127) << 23).view(np.float32)
    return above / (above + (even - odd))
