"""Derivatives that have no closed form, such as those in the order of a Bessel function.

The functions are analytic in these parameters, so differences at shrinking steps extrapolate to
about ten digits. An entry whose estimates do not agree to seven is NaN.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._core.value import PRIMITIVES, Value
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import UNFUSED, Elementwise, floating

_HALVINGS, _DEPTH = 30, 5


def _extrapolated(
    function: Callable[..., Any], args: list[Any], position: int, noise: float
) -> Any:
    """Richardson's table, for values of `function` that have the relative error `noise`."""
    best, least = np.full_like(args[0], np.nan), np.full(args[0].shape, np.inf)
    size = np.abs(function(*args))
    waiting = np.flatnonzero(np.isfinite(size))
    steps = 2.0 ** np.floor(np.log2(np.maximum(np.abs(args[position][waiting]) / 64, 1 / 8)))
    row: list[Any] = []
    for _ in range(_HALVINGS):
        ahead, behind = (
            function(*(x[waiting] + h * (k == position) for k, x in enumerate(args)))
            for h in (steps, -steps)
        )
        rounding = noise * (np.abs(ahead) + np.abs(behind)) / steps
        above, row = row, [(ahead - behind) / (2 * steps)]
        for k, coarser in enumerate(above[:_DEPTH], 1):
            row.append(row[-1] + (row[-1] - coarser) / (4**k - 1))
            error = np.abs(row[-1] - coarser) + rounding
            is_better = error < least[waiting]
            best[waiting[is_better]], least[waiting[is_better]] = (
                row[-1][is_better],
                error[is_better],
            )
        is_open = ~(
            (least[waiting] <= 2 * rounding) | (least[waiting] <= 1e-11 * np.abs(best[waiting]))
        )
        is_open |= np.isinf(least[waiting])
        waiting, steps, row = waiting[is_open], steps[is_open] / 2, [part[is_open] for part in row]
        if not waiting.size:
            break
    return np.where(least <= 1e-7 * np.abs(best) + 1e6 * noise * size, best, np.nan)


def _numpy(*args: Any, of: str, positions: tuple[int, ...]) -> Any:
    dtype = np.result_type(*args, 1.0)
    wide = np.broadcast_arrays(*(np.asarray(x, np.promote_types(dtype, float)) for x in args))

    def derivative(orders: tuple[int, ...], *lines: Any) -> Any:
        if not orders:
            return PRIMITIVES[of].numpy(*lines)
        noise = 1e-15 if len(orders) == 1 else 1e-12
        return _extrapolated(lambda *at: derivative(orders[1:], *at), list(lines), orders[0], noise)

    with np.errstate(all="ignore"):
        result = derivative(positions, *(x.ravel() for x in wide))
    return result.reshape(wide[0].shape).astype(dtype)[()]


def _next(position: int) -> Callable[..., Value]:
    def slope(t: Value, *rest: Value, of: str, positions: tuple[int, ...]) -> Value:
        if len(positions) > 1:
            raise NotDifferentiableError(
                f"{of} has derivatives in its parameters up to the second order only. Wrap the "
                "parameters in ag.stop_gradient to treat them as constants."
            )
        return scale(t, _difference(*rest, of=of, positions=(*positions, position)))

    return slope


#: A derivative of the primitive named `of`, in the operands at `positions`.
_difference: Elementwise = Elementwise(
    "special.difference",
    _numpy,
    *map(_next, range(4)),
    traits=UNFUSED,
    signature=floating,
    portable=lambda backend, *raws, **params: backend.call_on_host(
        lambda *blocks: np.asarray(_numpy(*blocks, **params)),
        raws,
        backend.device_of(raws[0]),
        np.broadcast_shapes(*(raw.shape for raw in raws)),
        backend.numpy_dtype(raws[0].dtype),
    ),
)


def by_differences(name: str, position: int) -> Callable[..., Value]:
    """The partial derivative of the special function `name`, for its declaration."""
    return lambda t, *rest: scale(
        t, _difference(*rest, of=f"special.{name}", positions=(position,))
    )
