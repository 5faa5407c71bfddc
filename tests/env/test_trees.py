import numpy as np

from env.math.trees import chain, common_ancestor


def test_chains_start_at_a_root_of_either_kind():
    assert chain([2, -1, 1, -1], 0) == [1, 2, 0]  # as glTF's, whose parents may come later
    assert chain([2, -1, 1, -1], 3) == [3]
    assert chain(np.array([0, 0, 1, 1]), 3) == [0, 1, 3]  # as MuJoCo's


def test_a_common_ancestor_may_be_one_of_the_nodes():
    parents = [-1, 0, 1, 1, 3]
    assert common_ancestor(parents, [2, 4]) == 1
    assert common_ancestor(parents, [3, 4]) == 3
