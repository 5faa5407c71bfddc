"""SOAP: Adam, run for each weight matrix in the eigenbasis of its own gradients' covariances.

Vyas et al., "SOAP: Improving and Stabilizing Shampoo using Adam", 2024. A policy's inputs and
hidden units are strongly correlated, which Adam's per-weight scaling cannot undo. A step costs
more than Adam's, but far less than the simulation that it saves.
"""

from collections.abc import Iterable, Mapping
from typing import Any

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
        group = self.param_groups[0]
        for index, parameter in enumerate(self._parameters):
            if parameter.grad is not None:
                state = self._states.setdefault(index, {})
                self._update(parameter, parameter.grad, state, group["lr"], group["momentum"])

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(self._states), "param_groups": [dict(self.param_groups[0])]}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        device = self._parameters[0].device
        self.param_groups = [{key: stored["param_groups"][0][key] for key in ("lr", "momentum")}]
        self._states = {
            index: {k: v if k == "count" else v.to(device, copy=True) for k, v in state.items()}
            for index, state in stored["state"].items()
        }

    def _update(
        self, parameter: Tensor, gradient: Tensor, state: dict[str, Any], lr: float, momentum: float
    ) -> None:
        if not state:
            state.update(count=0, mean=torch.zeros_like(gradient))
            state["square"] = torch.zeros_like(gradient)
        is_matrix = gradient.ndim == 2
        if is_matrix:
            _track_bases(state, gradient)
            left, right = (state[side].to(self._precision) for side in ("left", "right"))
            gradient = (left.T @ gradient.to(self._precision) @ right).float()
        state["count"] = count = state["count"] + 1
        state["mean"].lerp_(gradient, 1 - momentum)
        state["square"].lerp_(gradient * gradient, 1 - _SQUARE_DECAY)
        direction = state["mean"] / state["square"].sqrt().add_(_EPSILON)
        size = lr * (1 - _SQUARE_DECAY**count) ** 0.5 / (1 - momentum**count)
        if is_matrix:
            direction = left @ direction.to(self._precision) @ right.T
        parameter.add_(direction, alpha=-size)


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
