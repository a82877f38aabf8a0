"""Calls of SciPy's other modules, and of array-api-extra."""

# ruff: noqa: E501 - a table reads best with one call on each line.
import array_api_extra as xpx
from scipy import (
    cluster,
    constants,
    differentiate,
    integrate,
    interpolate,
    linalg,
    optimize,
    stats,
)
from scipy.optimize import elementwise
from scipy.spatial.transform import RigidTransform, Rotation, Slerp

from tests.libraries.inputs import (
    cplx,
    flat,
    grid,
    knots,
    mat,
    rigid,
    rot,
)


def cubic(t, a):
    return t**3 + t - a


def convex(t, a):
    return t**4 + t**2 - a * t


# fmt: off
CALLS = {
    "integrate.cumulative_trapezoid": lambda xp, x: (
        integrate.cumulative_trapezoid(x[:12], knots(xp, x[12:]), initial=0)
    ),
    "integrate.cumulative_simpson": lambda xp, x: integrate.cumulative_simpson(x[:12], x=knots(xp, x[12:])),
    "integrate.tanhsinh_wrt_args": lambda xp, x: (
        integrate.tanhsinh(lambda t, a: xp.exp(-a * t * t), 0.0, xp.ones_like(x), args=(x,)).integral
    ),
    "integrate.tanhsinh_wrt_limits": lambda xp, x: (
        integrate.tanhsinh(lambda t: xp.exp(-t * t), -x[:12], x[12:]).integral
    ),
    "integrate.cubature_wrt_args": lambda xp, x: (
        integrate.cubature(lambda t: xp.exp(-x * t * t), xp.zeros_like(x[:1]), xp.ones_like(x[:1])).estimate
    ),
    "integrate.cubature_wrt_limits": lambda xp, x: (
        integrate.cubature(lambda t: xp.exp(-t * t), -x[:2], x[2:4], rule="gk15").estimate
    ),
    "interpolate.RBFInterpolator": lambda xp, x: (
        interpolate.RBFInterpolator(mat(xp, x[:16]), x[16:])(mat(xp, grid(xp, 6), 3))
    ),
    "interpolate.RBFInterpolator_gaussian": lambda xp, x: (
        interpolate.RBFInterpolator(mat(xp, x[:16]), x[16:], kernel="gaussian", epsilon=3.0)(mat(xp, x[:6], 3) / 2)
    ),
    "optimize.rosen": lambda xp, x: optimize.rosen(x),
    "optimize.rosen_der": lambda xp, x: optimize.rosen_der(x),
    "optimize.rosen_hess_prod": lambda xp, x: optimize.rosen_hess_prod(x[:12], x[12:]),
    "optimize.find_root": lambda xp, x: elementwise.find_root(cubic, (xp.zeros_like(x), xp.ones_like(x)), args=(x,)).x,
    "optimize.find_minimum_value": lambda xp, x: (
        elementwise.find_minimum(convex, [xp.full_like(x, t) for t in (-2.0, 0.3, 2.0)], args=(x,)).f_x
    ),
    "differentiate.derivative": lambda xp, x: differentiate.derivative(xp.sin, x).df,
    "differentiate.hessian": lambda xp, x: differentiate.hessian(optimize.rosen, x[:3]).ddf,
    "spatial.from_quat_as_matrix": lambda xp, x: Rotation.from_quat(mat(xp, x, 6)).as_matrix(),
    "spatial.from_euler_as_rotvec": lambda xp, x: Rotation.from_euler("zyx", mat(xp, x)).as_rotvec(),
    "spatial.from_mrp_as_euler": lambda xp, x: Rotation.from_mrp(0.3 * mat(xp, x)).as_euler("xyz"),
    "spatial.from_matrix_nonorthogonal": lambda xp, x: (
        Rotation.from_matrix(xp.eye(3, dtype=x.dtype) + 0.3 * mat(xp, x[:9], 3)).as_quat()
    ),
    "spatial.apply": lambda xp, x: rot(xp, x).apply(mat(xp, xp.flip(x))),
    "spatial.power": lambda xp, x: (rot(xp, x) ** 0.3).as_quat(),
    "spatial.magnitude": lambda xp, x: rot(xp, x).magnitude(),
    "spatial.align_vectors": lambda xp, x: (
        Rotation.align_vectors(mat(xp, x[:12], 4), mat(xp, x[12:], 4))[0].as_matrix()
    ),
    "spatial.Slerp": lambda xp, x: Slerp(grid(xp, 8), rot(xp, x))(xp.asarray([0.2, 0.55, 0.9])).as_matrix(),
    "spatial.rigid_apply": lambda xp, x: rigid(xp, x).inv().apply(mat(xp, x[:12], 4)),
    "spatial.rigid_compose": lambda xp, x: (rigid(xp, x) * rigid(xp, xp.flip(x))).as_exp_coords(),
    "spatial.power_wrt_exponent": lambda xp, x: (rot(xp, x) ** x[0]).as_quat(),
    "spatial.mean_weighted": lambda xp, x: rot(xp, x).mean(weights=x[:8]).as_matrix(),
    "linalg.block_diag": lambda xp, x: linalg.block_diag(mat(xp, x[:12], 4), mat(xp, x[12:], 3)),
    "linalg.fiedler": lambda xp, x: linalg.fiedler(x),
    "constants.convert_temperature": lambda xp, x: constants.convert_temperature(x, "Celsius", "Fahrenheit"),
    "constants.lambda2nu": lambda xp, x: constants.lambda2nu(1e9 * x),
    "xpx.apply_where": lambda xp, x: xpx.apply_where(x > 0.5, x - 0.5, xp.sqrt, xp.sin),
    "xpx.at_add_mask": lambda xp, x: xpx.at(x * x, x > 0.5).add(1.0) ** 2,
    "xpx.at_multiply_copy": lambda xp, x: xpx.at(x)[::2].multiply(x[1::2], copy=True),
    "xpx.angle": lambda xp, x: xpx.angle(cplx(xp, x)),
    "xpx.cov": lambda xp, x: xpx.cov(mat(xp, x, 3)),
    "xpx.deg2rad": lambda xp, x: xpx.deg2rad(x),
    "xpx.kron": lambda xp, x: xpx.kron(mat(xp, x[:6], 2), mat(xp, x[6:], 3)),
    "xpx.nanmean": lambda xp, x: xpx.nanmean(xp.where(x > 0.8, xp.nan, x)),
    "xpx.nanmax": lambda xp, x: xpx.nanmax(xp.where(x > 0.8, xp.nan, x)),
    "xpx.partition": lambda xp, x: xpx.partition(x, 5)[5],
    "xpx.sinc": lambda xp, x: xpx.sinc(x),
    "xpx.setdiff1d": lambda xp, x: xpx.setdiff1d(x, grid(xp, 3)),
    "xpx.lazy_apply": lambda xp, x: xpx.lazy_apply(xp.sin, x),
    "integrate.trapezoid": lambda xp, x: integrate.trapezoid(x[:12], knots(xp, x[12:])),
    "integrate.romb": lambda xp, x: integrate.romb(x[:17], dx=x[17]),
    "integrate.nsum": lambda xp, x: integrate.nsum(lambda k, a: a**k, xp.zeros_like(x[:2]), 9.0, args=(x[:2],)).sum,
    "integrate.tanhsinh_log": lambda xp, x: xp.real(integrate.tanhsinh(lambda t, a: -a * t * t, xp.zeros(2), xp.inf, args=(x[:2],), log=True).integral),
    "integrate.cubature_infinite": lambda xp, x: integrate.cubature(lambda t: xp.exp(-x[:2] * t * t), x[2:3], xp.asarray([xp.inf])).estimate,
    "integrate.qmc_quad": lambda xp, x: integrate.qmc_quad(lambda t: xp.exp(-t[0] * t[1]), -x[:2], x[2:4], n_points=8, qrng=stats.qmc.Halton(2, rng=0)).integral,
    "optimize.rosen_hess": lambda xp, x: optimize.rosen_hess(x),
    "optimize.bracket_root": lambda xp, x: flat(xp, *elementwise.bracket_root(cubic, x[:2] - 3, args=(x[2:4],)).f_bracket),
    "optimize.bracket_minimum": lambda xp, x: flat(xp, *elementwise.bracket_minimum(convex, x[:2] - 3, args=(x[2:4],)).bracket),
    "differentiate.jacobian": lambda xp, x: differentiate.jacobian(optimize.rosen, x[:3]).df,
    "spatial.as_mrp": lambda xp, x: rot(xp, x).as_mrp(),
    "spatial.as_davenport": lambda xp, x: rot(xp, x).as_davenport(xp.eye(3), "extrinsic"),
    "spatial.from_davenport": lambda xp, x: Rotation.from_davenport(xp.eye(3), "intrinsic", mat(xp, x)).as_matrix(),
    "spatial.align_vectors_sensitivity": lambda xp, x: flat(xp, *Rotation.align_vectors(mat(xp, x[:9], 3), mat(xp, x[9:18], 3), x[18:21], True)[1:]),
    "spatial.rigid_power": lambda xp, x: (rigid(xp, x) ** 0.3).as_matrix(),
    "spatial.rigid_dual_quat": lambda xp, x: RigidTransform.from_dual_quat(mat(xp, x, 3)).as_dual_quat(),
    "spatial.rigid_mean": lambda xp, x: rigid(xp, x).mean().as_matrix(),
    "cluster.whiten": lambda xp, x: cluster.vq.whiten(mat(xp, x)),
    "linalg.orthogonal_procrustes": lambda xp, x: flat(xp, *linalg.orthogonal_procrustes(mat(xp, x[:12], 4), mat(xp, x[12:], 4))),
    "xpx.create_diagonal": lambda xp, x: xpx.create_diagonal(x[:4], offset=1),
    "xpx.nan_to_num": lambda xp, x: xpx.nan_to_num(xp.where(x > 0.8, xp.nan, x)),
    "xpx.nanmin": lambda xp, x: xpx.nanmin(xp.where(x < 0.2, xp.nan, x)),
    "xpx.nansum": lambda xp, x: xpx.nansum(xp.where(x > 0.8, xp.nan, x)),
    "xpx.pad": lambda xp, x: xpx.pad(mat(xp, x), 1),
    "xpx.union1d": lambda xp, x: xpx.union1d(x, grid(xp, 3)),
    "xpx.at_min": lambda xp, x: xpx.at(x * x)[:12].min(x[12:]),
}
# fmt: on
