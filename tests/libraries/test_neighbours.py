import numpy as np
import pytest
from scipy.spatial import KDTree, cKDTree

import arraygrad as ag
from tests.libraries.agreement import assert_agrees
from tests.support import assert_close, numerical_jacobian

POINTS, QUERIES = np.random.default_rng(0).uniform(0.05, 0.95, size=(2, 9, 2))


@pytest.mark.parametrize("kind", [KDTree, cKDTree])
@pytest.mark.parametrize("boxsize", [None, 1.0])
@pytest.mark.parametrize(
    "options",
    [{}, {"k": 3}, {"k": [2, 4], "p": 1}, {"p": np.inf}, {"k": 4, "distance_upper_bound": 0.3}],
)
def test_distances(kind, boxsize, options):
    def distances(points, queries):
        return kind(points, boxsize=boxsize).query(queries, **options)[0]

    with np.errstate(invalid="ignore"):
        assert_agrees(distances, POINTS, QUERIES)
        assert_agrees(lambda queries: distances(POINTS, queries), QUERIES[0])


@pytest.mark.parametrize("kind", [KDTree, cKDTree])
def test_a_neighbour_list(kind):
    def energy(x):
        tree = kind(x)
        i, j = tree.query_pairs(0.4, output_type="ndarray").T
        near = tree.query_ball_point(x[0], 0.5)
        return np.sum((tree.data[i] - x[j]) ** 4) + np.sum(
            x[near] * tree.maxes
        ) * tree.count_neighbors(tree, 0.2)

    assert_close(ag.grad(energy)(POINTS), numerical_jacobian(energy, POINTS), 1e-6)


def test_a_method_without_a_rule_is_refused():
    def total(x):
        return cKDTree(x).sparse_distance_matrix(cKDTree(POINTS), 1.0).sum()

    with pytest.raises(ag.GradientLostError):
        ag.grad(total)(QUERIES)
    with pytest.raises(ag.GradientLostError):
        ag.grad(lambda x: cKDTree(x, leafsize=1).tree.split)(QUERIES)
