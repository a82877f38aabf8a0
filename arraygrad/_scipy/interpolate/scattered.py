"""Interpolation between scattered points: on triangles, and with radial basis functions."""

import functools
import importlib
from typing import Any

import numpy as np
from scipy.interpolate import LinearNDInterpolator, RBFInterpolator
from scipy.spatial import Delaunay

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._core.value import Spec
from arraygrad._follow import attributes
from arraygrad._follow.table import replaces_instances
from arraygrad._scipy._calls import arrays, floats, followed, helpers_of, is_varying, rule
from arraygrad._scipy._values import without_derivative
from arraygrad._scipy.interpolate.grids import as_points
from arraygrad._scipy.interpolate.pieces import numbers, with_axes


@rule(LinearNDInterpolator)
def _on_triangles(points: Any, values: Any, fill_value: Any = np.nan, rescale: bool = False) -> Any:
    """The triangles stay as they are when the points move a little."""
    is_meshed = isinstance(points, Delaunay)
    corners, values = floats(points.points if is_meshed else as_points(points), values)
    mesh = points if is_meshed else numbers(corners, "a triangulation")
    result = LinearNDInterpolator(mesh, np.zeros(values.shape, values.dtype), rescale=rescale)
    result.values, result.fill_value = xp.reshape(values, result.values.shape), fill_value
    if is_varying(corners):
        result.points = (
            corners if result.scale is None else (corners - result.offset) / result.scale
        )
    return result


def _call(
    points: Any, values: Any, fill_value: Any, self: Any, *args: Any, simplex_tolerance: float = 1.0
) -> Array:
    points, values = floats(points, values)
    ndim, mesh, shape = points.shape[1], attributes.get(self, "tri"), self.values_shape
    (at,) = floats(as_points(args, ndim))
    if at.shape[-1] != ndim:
        raise ValueError(f"points of shape {at.shape} do not have {ndim} coordinates each")
    at = at if self.scale is None else (at - self.offset) / self.scale
    slack = simplex_tolerance * 100 * np.finfo(float).eps  # Qhull's own, times that.
    (cell,) = without_derivative(
        lambda at: [mesh.find_simplex(at, tol=slack)],
        [at],
        [Spec(at.shape[:-1], np.dtype(np.intp))],
    )
    vertices = arrays(mesh.simplices)[0][cell]
    corners, heights = points[vertices], values[vertices]
    edges = xp.matrix_transpose(corners[..., 1:, :] - corners[..., :1, :])
    is_outside = cell < 0
    edges = xp.where(with_axes(is_outside, 2), np.eye(ndim), edges)
    shares = np.linalg.solve(edges, (at - corners[..., 0, :])[..., None])
    result = heights[..., 0, :] + xp.sum(
        shares * (heights[..., 1:, :] - heights[..., :1, :]), axis=-2
    )
    return xp.reshape(xp.where(is_outside[..., None], fill_value, result), (*at.shape[:-1], *shape))


rule(LinearNDInterpolator.__call__, state=("points", "values", "fill_value"))(_call)
replaces_instances(LinearNDInterpolator)(
    lambda self: functools.partial(followed, LinearNDInterpolator.__call__, self)
)


def _portable(name: str, *args: Any) -> Any:
    """SciPy has each compiled step of `RBFInterpolator` in Python too, for other namespaces."""
    python = getattr(importlib.import_module("scipy.interpolate._rbfinterp_xp"), name)
    given: list[Any] = [x if isinstance(x, str) else arrays(x)[0] for x in args[:-1]]
    return followed(python, *given, given[0].__array_namespace__())


for _module in helpers_of(RBFInterpolator.__init__, "_rbfinterp_np"):
    for _name in vars(_module).keys() & {"_build_and_solve_system", "compute_interpolation"}:
        rule(getattr(_module, _name))(functools.partial(_portable, _name))
