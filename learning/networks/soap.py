"""SOAP: Adam, run for each weight matrix in the eigenbasis of its own gradients' covariances.

Vyas et al., "SOAP: Improving and Stabilizing Shampoo using Adam", 2024. A policy's inputs and
hidden units are strongly correlated, which Adam's per-weight scaling cannot undo. A step costs
more than Adam's, but far less than the simulation that it saves.
"""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import torch
from torch import Tensor

_SQUARE_DECAY = 0.99
_COVARIANCE_DECAY = 0.98
_COVARIANCE_INTERVAL = 2  # steps
_BASIS_INTERVAL = 48  # steps
_EPSILON = 1e-8


class Soap:
    """Vectors, such as biases, get plain Adam.

    It is used and stored as torch's optimizers are, but is not one: making the first of those
    imports torch's compiler, which takes seconds.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        momentum: float,
        precision: torch.dtype = torch.float32,  # of the rotations, which take most of its time
    ) -> None:
        self._parameters, self._precision = list(parameters), precision
        self.param_groups = [{"lr": lr, "momentum": momentum}]
        self._states: dict[int, dict[str, Any]] = {}  # by the parameter's place

    @torch.no_grad()
    def step(self) -> None:
        stepped = {k: each for k, each in enumerate(self._parameters) if each.grad is not None}
        if not stepped:
            return
        states = [self._states.setdefault(index, {}) for index in stepped]
        moved, gradients = zip(*map(self._rotate, stepped.values(), states), strict=True)
        means, squares = ([state[key] for state in states] for key in ("mean", "square"))
        count, group = states[0]["count"], self.param_groups[0]
        # Adam's epsilon is added after the correction for bias, and SOAP's before it.
        torch._fused_adam_(
            moved, gradients, means, squares, [], [moved[0].new_full((), count)] * len(moved),
            lr=group["lr"], beta1=group["momentum"], beta2=_SQUARE_DECAY, weight_decay=0.0,
            eps=_EPSILON / (1 - _SQUARE_DECAY**count) ** 0.5, amsgrad=False, maximize=False,
        )  # fmt: skip
        for parameter, state, step in zip(stepped.values(), states, moved, strict=True):
            if parameter.ndim == 2:
                left, right = (state[side].to(self._precision) for side in ("left", "right"))
                parameter += left @ step.to(self._precision) @ right.T

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(self._states), "param_groups": [dict(self.param_groups[0])]}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        device = self._parameters[0].device
        self.param_groups = [{key: stored["param_groups"][0][key] for key in ("lr", "momentum")}]
        self._states = {
            index: {k: v if k == "count" else v.to(device, copy=True) for k, v in state.items()}
            for index, state in stored["state"].items()
        }

    def _rotate(self, parameter: Tensor, state: dict[str, Any]) -> tuple[Tensor, Tensor]:
        """What Adam is to move, and by which gradient. For a matrix, both are in its bases."""
        moved, gradient = parameter, cast(Tensor, parameter.grad)
        if not state:
            state.update(count=0, mean=torch.zeros_like(moved), square=torch.zeros_like(moved))
        if gradient.ndim == 2:
            _track_bases(state, gradient)
            left, right = (state[side].to(self._precision) for side in ("left", "right"))
            gradient = (left.T @ gradient.to(self._precision) @ right).float()
            moved = torch.zeros_like(gradient)
        state["count"] += 1
        return moved, gradient


def _track_bases(state: dict[str, Any], gradient: Tensor) -> None:
    """Keep `left` and `right` at the eigenvectors of G G' and G' G. The moments live in them."""
    count = state["count"]
    for side, rows in (("left", gradient), ("right", gradient.T)):
        if count == 0:
            state[f"{side}_covariance"] = rows @ rows.T
            state[side] = torch.eye(len(rows), device=rows.device)
        elif count % _COVARIANCE_INTERVAL == 0:
            decay = _COVARIANCE_DECAY
            state[f"{side}_covariance"].addmm_(rows, rows.T, beta=decay, alpha=1 - decay)
        if count % _BASIS_INTERVAL == _BASIS_INTERVAL // 4:
            covariance = state[f"{side}_covariance"].double()  # float32 can fail to converge
            basis = torch.linalg.eigh(covariance).eigenvectors.float()
            change = basis.T @ state[side]
            if side == "left":
                state["mean"] = change @ state["mean"]
                state["square"] = change.square() @ state["square"]
            else:
                state["mean"] = state["mean"] @ change.T
                state["square"] = state["square"] @ change.square().T
            state[side] = basis
