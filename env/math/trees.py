"""Trees given by each node's parent. A root's is -1 or, as in MuJoCo, itself."""

from collections.abc import Iterable, Sequence

import numpy as np

from env.spec import Array


def chain(parents: Sequence[int] | Array, node: int | np.integer) -> list[int]:
    """The path from a root down to `node`, both included."""
    path = [int(node)]
    while (parent := int(parents[path[-1]])) not in (-1, path[-1]):
        path.append(parent)
    return path[::-1]


def common_ancestor(parents: Sequence[int] | Array, nodes: Iterable[int]) -> int:
    """The last node that they all hang from, if parents come first."""
    return max(set.intersection(*(set(chain(parents, node)) for node in nodes)))
