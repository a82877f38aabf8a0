"""The singular value and QR decompositions, with SciPy's choice of signs."""

from typing import Any

from scipy import linalg

from arraygrad._core.value import Value
from arraygrad._ops.gathering import gather
from arraygrad._ops.linalg.qr import qr
from arraygrad._ops.linalg.svd import svd, svdvals
from arraygrad._scipy._solving import Call, derived, each_matrix, floating, on_cpu, solver
from arraygrad._transforms.solving.attached import OfPrimitive


@solver(linalg.svd, linalg.svdvals)
def _svd(call: Call) -> Any:
    def one(a: Value) -> Any:
        result = call.result(a=a)
        if not a.size:
            return result
        if not getattr(call, "compute_uv", False):
            return derived(OfPrimitive(svdvals), [result], [a])[0]
        return tuple(derived(OfPrimitive(svd, full=bool(call.full_matrices)), result, [a]))

    return each_matrix(one, floating(call.a))


@solver(linalg.qr)
def _qr(call: Call) -> Any:
    if call.mode == "raw":
        call.refuse("with mode='raw'", "Use mode='economic'.")

    def one(a: Value) -> Any:
        q, r, *order = call.result(a=a, mode="full" if call.mode == "r" else call.mode)
        seen = gather(a, on_cpu(order[0]), axis=1) if order else a
        mode = "reduced" if call.mode == "economic" else "complete"
        factors = derived(OfPrimitive(qr, mode=mode), [q, r], [seen])
        return (*factors[call.mode == "r" :], *order)

    return each_matrix(one, floating(call.a))
