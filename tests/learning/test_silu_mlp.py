"""The kernels' pass through an Mlp, against plain torch in float64."""

import copy

import pytest
import torch

from learning.networks.jacobians import Jacobians
from learning.networks.layers import Mlp, frozen

SHAPES = [(5, 19, 33, 3), (5, 16, 1), (5, 4)]


def networks(widths):
    torch.manual_seed(0)
    network = Mlp(widths, "silu")
    return network, copy.deepcopy(network).double()


def assert_same(widths, inputs, results_of):
    """`results_of` gives tensors, from a network and its inputs."""
    network, plain = networks(widths)
    assert network.suits_kernels(inputs) and not plain.suits_kernels(inputs.double())
    found = results_of(network, inputs.detach().requires_grad_())
    wanted = results_of(plain, inputs.double().requires_grad_())
    for own, right in zip(found, wanted, strict=True):
        assert own.shape == right.shape
        assert (own - right).norm() <= 1e-5 * right.norm()


@pytest.mark.parametrize("widths", SHAPES)
@pytest.mark.parametrize(("rows", "size"), [(37, 3.0), (37, 1e4), (1, 1.0), (0, 1.0)])
def test_outputs_and_gradients(widths, rows, size):
    def results_of(network, inputs):
        outputs = network(inputs)
        return outputs, *torch.autograd.grad(
            outputs.square().sum(), [inputs, *network.parameters()]
        )

    columns = torch.randn(rows, 8, generator=torch.Generator().manual_seed(1)) * size
    assert_same(widths, columns[:, 3:], results_of)


def test_a_gradient_penalty_has_its_own_gradient():
    def results_of(network, inputs):
        (slopes,) = torch.autograd.grad(network(inputs).square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(slopes.square().sum(), [inputs, *network.parameters()])

    assert_same(SHAPES[0], torch.linspace(-3, 3, 50).view(10, 5), results_of)


def test_a_network_that_reads_its_own_outputs_can_be_differentiated_twice():
    def results_of(network, inputs):
        parameters = list(network.parameters())
        total = network(network(inputs)).square().sum()
        slopes = torch.autograd.grad(total, parameters, create_graph=True)
        return *slopes, *torch.autograd.grad(
            sum(each.square().sum() for each in slopes), parameters
        )

    assert_same((5, 16, 5), torch.linspace(-3, 3, 50).view(10, 5), results_of)


def test_a_frozen_network_passes_gradients_on_and_takes_none():
    def results_of(network, inputs):
        with frozen(network):
            outputs = network(inputs)
        outputs.sum().backward()
        assert all(each.grad is None for each in network.parameters())
        return [inputs.grad]

    assert_same(SHAPES[0], torch.linspace(-3, 3, 50).view(10, 5), results_of)


@pytest.mark.parametrize("widths", SHAPES)
def test_jacobians(widths):
    def results_of(network, inputs):
        before, after = (torch.eye(size).to(inputs) for size in (widths[0], widths[-1]))
        jacobians = Jacobians(network, inputs, before, after)
        outputs = jacobians.outputs(slice(2, 7))
        return outputs, jacobians.pull_back(outputs, slice(2, 7))

    assert_same(widths, torch.linspace(-3, 3, 50).view(10, 5), results_of)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_what_is_not_finite_reaches_the_gradient_without_a_warning(value):
    network, _ = networks(SHAPES[0])
    network(torch.full((9, 5), value)).sum().backward()
    assert not network[0].weight.grad.isfinite().any()
