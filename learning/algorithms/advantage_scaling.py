"""Standardizes advantages state by state, not just over the batch.

Advantages are largest where the reward is high and steep, or a fall is near. Left so, those
states take most of each step, and a take-off or a flight, which decides the skill, gets little.
"""

import torch
from torch import Tensor

from learning.algorithms.base import Optimize, moments

_MAX_FEATURES = 128  # bounds the cost of the fit, and of its message, for wide critics
_RIDGE = 0.01  # per sample
_MIN_SIZE = 0.3  # as a share of the mean size, so that no state's noise is blown up


def scale_by_state(
    advantages: Tensor, features: Tensor, counted: Tensor, optimize: Optimize
) -> Tensor:
    """(n,) advantages over the size that their (n, any) features predict, with deviation 1.

    The prediction is a ridge regression on the rows that are `counted`, over all the learners
    that step together. Sizes are positive, so every advantage keeps its sign.
    """
    inputs = features[:, :_MAX_FEATURES]
    rows = torch.column_stack([inputs, torch.ones_like(advantages), advantages.abs()])
    rows *= counted[:, None]
    products = optimize.total(rows.T @ rows).double()
    gram, sums = products[:-1, :-1], products[:-1, -1]
    count, total_size = gram[-1, -1], sums[-1]  # the last input is 1
    mean = total_size / count
    ridge = _RIDGE * count * torch.eye(len(gram), device=gram.device)
    slopes = torch.linalg.solve_ex(gram + ridge, sums - mean * gram[-1]).result.float()
    sizes = (mean + slopes[-1] + inputs @ slopes[:-1]).clamp(min=_MIN_SIZE * mean.float())
    scaled = advantages / sizes
    scaled /= moments(scaled, optimize, counted)[1] + 1e-8
    # Else there is nothing to scale, or NaN, which the server will refuse.
    return torch.where(total_size > 0, scaled, advantages)
