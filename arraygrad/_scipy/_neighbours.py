"""k-d trees. SciPy finds the neighbours, and the distances to those carry the derivative.

A tree of tracked points is SciPy's own, with one more attribute: a raw array that holds them. So
a method without a rule is refused, as is any compiled code that can reach such an array.
"""

from typing import Any

import numpy as np
from scipy.spatial import KDTree, cKDTree

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._follow import unseen
from arraygrad._follow.table import replaces
from arraygrad._numpy._common import constant, on_host
from arraygrad._scipy._calls import NoRuleError, fixed, floats, followed, is_varying, rule, written

_PURPOSE = "a search for neighbours"


def _numbers(x: Any) -> Any:
    return np.array(on_host(floats(x)[0], _PURPOSE))


@rule(cKDTree.__init__)
def _fill(tree: Any, data: Any, *args: Any, **options: Any) -> None:
    if any(map(is_varying, (*args, *options.values()))):
        raise NoRuleError("a tracked boxsize")
    cKDTree.__init__(
        tree, _numbers(data), *fixed(args), **{k: fixed(v) for k, v in options.items()}
    )
    tree._tracked_points = written(np.empty(tree.data.shape), floats(data)[0])


@replaces(cKDTree.data, cKDTree.maxes, cKDTree.mins, cKDTree.tree)
def _attribute(getter: Any, tree: Any) -> Any:
    name, points = getter.__name__, getattr(tree, "_tracked_points", None)
    if points is None or name == "tree":
        return unseen.call_compiled(getattr, "scipy", tree, name)
    if name == "data":
        return points
    return followed(np.max if name == "maxes" else np.min, points, axis=0)


@rule(cKDTree)
def _tree(*args: Any, **options: Any) -> Any:
    tree = KDTree.__new__(KDTree)  # This subclass can take attributes.
    _fill(tree, *args, **options)
    return tree


@rule(cKDTree.query, state=["data"])
def _query(
    data: Any, tree: Any, x: Any, k: Any = 1, eps: Any = 0, p: Any = 2, *args: Any, **options: Any
) -> tuple[Array, Any]:
    if is_varying(p):
        raise NoRuleError("a tracked p")
    rest = {name: fixed(option) for name, option in options.items()}
    _, found = cKDTree.query(tree, _numbers(x), *fixed((k, eps, p, *args)), **rest)
    data, x = floats(data, x)
    is_missing = np.asarray(found) == tree.n
    near = data[constant(np.where(is_missing, 0, found), data)]
    gaps = (x if near.ndim == x.ndim else x[..., None, :]) - near
    if tree.boxsize is not None:
        periods = np.where(tree.boxsize > 0, tree.boxsize, np.inf)
        turns = np.round(_numbers(gaps) / periods)
        gaps = gaps - constant(turns * tree.boxsize, gaps)
    lengths = followed(np.linalg.norm, gaps, fixed(p), axis=-1)
    return xp.where(constant(is_missing, lengths), np.inf, lengths)[()], found


def _giving_integers(method: Any) -> None:
    def as_numbers(x: Any) -> Any:
        return _numbers(x) if isinstance(x, Array) else x

    @rule(method, state=["data"])
    def call(data: Any, tree: Any, *args: Any, **options: Any) -> Any:
        if options.get("weights") is not None:
            raise NoRuleError("weights")
        return method(
            tree, *map(as_numbers, args), **{k: as_numbers(v) for k, v in options.items()}
        )


for _name in "count_neighbors", "query_ball_point", "query_ball_tree", "query_pairs":
    _giving_integers(getattr(cKDTree, _name))
