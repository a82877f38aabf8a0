"""The action of the exponential of a large matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from arraygrad._core.value import Value
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import move_axis, reshaped
from arraygrad._scipy._solving import Call, derived, floating, in_double, solver
from arraygrad._scipy.sparse.operators import for_scipy, operator_of
from arraygrad._transforms.solving.attached import Equivalent
from arraygrad._transforms.solving.paths import Derived


@solver(linalg.expm_multiply)
def _expm_multiply(call: Call) -> Any:
    """It has the derivative of the solution of ``x' = A @ x``."""
    from arraygrad._scipy.integrate.flows import Flow
    from arraygrad._scipy.integrate.trajectories import Settings

    if sparse.issparse(call.B):
        call.refuse("for a sparse B", "Pass B.toarray().")
    (b,) = floating(call.B)
    matrix, values = operator_of(call, call.A, b.dtype)
    result = call.result(A=for_scipy(matrix, values), B=b)
    shape, dtype = (b.shape[0], b.size // b.shape[0]), np.promote_types(result.dtype, float)
    times: Value = np.ones(1)
    if any(option is not None for option in (call.start, call.stop, call.num, call.endpoint)):
        fractions = np.linspace(0, 1, result.shape[0], call.endpoint is not False)
        start, stop = (in_double(end) for end in (call.start, call.stop))
        times = start + (stop - start) * fractions

    def field(t: Value, x: Value, *params: Value) -> list[Value]:
        return [reshaped(cast(matrix.apply(reshaped(x, shape), *params), dtype), x.shape)]

    flow = Flow(call.name, Derived(field, 2, branches=False), Settings("DOP853", 1e-12, None))

    def equivalent(times: Value, b: Value, *params: Value) -> list[Value]:
        start = reshaped(cast(b, dtype), (b.size,))
        return [move_axis(flow.solution(np.zeros(()), times, start, *params), 1, 0)]

    return derived(Equivalent(call.name, equivalent), [result], [times, b, *values])[0]
