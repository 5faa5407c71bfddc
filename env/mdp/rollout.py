"""What a task's own calls lack to run many steps unattended: a small actor, and a recorder."""

import math

import numpy as np

from env.compiling import inline
from env.math import lanes
from env.math import vectors as v
from env.math.lanes import Index, Lanes, load, store, where_less
from env.mdp.context import Context
from env.program import Call
from env.spec import Array, Perceptron, Trajectory

_TILE = 12  # outputs that are summed at once: with an input and a weight, they fill 16 registers
_ACTIVATIONS = "relu", "leaky_relu", "elu", "silu"


def acting(c: Context, policy: Perceptron, trajectory: Trajectory, turns: Array) -> list[Call]:
    """From `seen` to `actions`. `turns` counts each character's steps."""
    tiles, widths = [], [len(policy.offset)]
    for weights, bias in policy.layers:
        columns = np.pad(np.column_stack([bias, weights]), ((0, -len(bias) % _TILE), (0, 0)))
        tiles.append(columns.reshape(-1, _TILE, widths[-1] + 1).transpose(0, 2, 1).ravel())
        widths.append(len(bias))
    network = np.concatenate(tiles, dtype=np.float32).reshape(-1, _TILE), np.array(widths)
    kind, layers = _ACTIVATIONS.index(policy.activation), lanes.zeros(2, max(widths) + _TILE)
    norm = np.array([policy.offset, policy.scale], np.float32)
    return [
        Call(_infer, c["seen"], norm, *network, kind, layers, c["actions"]),
        Call(_explore, c["seen"], c["actions"], trajectory, turns),
    ]


def recording(c: Context, trajectory: Trajectory, turns: Array, sums: Array) -> list[Call]:
    """It also chooses those that are to start again, and adds the metrics to their `sums`."""
    return c.bind(_record, trajectory=trajectory, turns=turns, sums=sums)


def _infer(
    n: Index,
    seen: Array,
    norm: Array,
    weights: Array,  # (rows, _TILE) for each tile of outputs, its biases and then each input's
    widths: Array,
    activation: int,
    layers: Array,
    actions: Array,
) -> None:
    for i in range(widths[0]):
        store(layers[0], i, (seen[n][i] + norm[0, i]) * norm[1, i])
    at, last = 0, len(widths) - 2
    for layer in range(last + 1):
        inputs, outputs = layers[layer % 2], layers[1 - layer % 2]
        for first in range(0, widths[layer + 1], _TILE):
            one = lanes.broadcast(1.0)
            a, b, c, d = _times(weights[at], one)
            for i in range(widths[layer]):
                p, q, r, s = _times(weights[np.uint64(at + 1 + i)], load(inputs, i))
                a, b, c, d = v.add(a, p), v.add(b, q), v.add(c, r), v.add(d, s)
            at += 1 + widths[layer]
            for i, total in enumerate(a + b + c + d):
                store(outputs, first + i, total if layer == last else _activated(total, activation))
    for i in range(widths[-1]):
        actions[n][i] = load(layers[1 - last % 2], i)


@inline
def _times(weights: Array, x: Lanes) -> tuple[v.Vector, v.Vector, v.Vector, v.Vector]:
    a, b = v.scale(v.vector_at(weights, 0), x), v.scale(v.vector_at(weights, 3), x)
    return a, b, v.scale(v.vector_at(weights, 6), x), v.scale(v.vector_at(weights, 9), x)


@inline
def _activated(x: Lanes, kind: int) -> Lanes:
    if kind < 2:
        return max(x, 0.1 * kind * x)
    return where_less(x, 0.0, math.exp(x) - 1, x) if kind == 2 else x / (1 + math.exp(-x))


def _explore(env: int, seen: Array, actions: Array, trajectory: Trajectory, turns: Array) -> None:
    row = trajectory.rows[env, turns[env], 0]
    v.copy(seen[env], row, 0)
    taken = row[trajectory.action :]
    for i in range(actions.shape[1]):
        actions[env, i] = taken[i] = taken[i] + actions[env, i]


def _record(
    env: int,
    seen: Array,
    rewards: Array,
    done: Array,
    figures: Array,
    chosen: Array,
    trajectory: Trajectory,
    turns: Array,
    sums: Array,
) -> None:
    rows, turn = trajectory.rows[env], turns[env]
    rows[turn, 0, trajectory.reward], trajectory.done[env, turn] = rewards[env], done[env]
    chosen[env], turns[env] = done[env] != 0, turn + 1
    if chosen[env] or turns[env] == len(rows):
        v.copy(seen[env], rows[turn, 1], 0)
    for i in range(len(sums)):
        sums[i] += figures[env, i] if math.isfinite(figures[env, i]) else 0.0
