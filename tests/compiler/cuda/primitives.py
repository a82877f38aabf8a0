"""Functions of engine values that use each fusable primitive, for any dtype."""

import numpy as np

import arraygrad as ag
from arraygrad._compiler.executors import executor_for
from arraygrad._compiler.fusion import expressions
from arraygrad._core.traits import Form
from arraygrad._core.value import PRIMITIVES, Buffer
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import INPUT, Node
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.kinds import Elementwise

DTYPES = sorted({np.dtype(dtype.name) for dtype in expressions.DTYPES}, key=str)
#: NumPy itself gives either zero when these meet both.
_EITHER_ZERO = ("maximum", "minimum")


def _operand_count(primitive):
    return getattr(primitive.numpy, "nin", None) or len(primitive.partials)


def _fuses(primitive, dtype):
    operands = (Node(INPUT, (), {}, (), dtype, CPU),) * _operand_count(primitive)
    try:
        result = primitive.infer(*operands)
    except TypeError:  # NumPy has no such loop.
        return False
    return result.dtype in DTYPES and expressions.can_express(
        Node(primitive, operands, {}, *result, CPU)
    )


def fusable(dtype):
    ag.namespace(np).special  # noqa: B018 (It declares its primitives when it is first used.)
    candidates = (p for p in PRIMITIVES.values() if isinstance(p, Elementwise))
    # The slopes of floats never meet other dtypes, in which their NumPy formulas do not work.
    usual = (p for p in candidates if dtype.kind == "f" or hasattr(p.numpy, "nin"))
    usual = (p for p in usual if (p.name, dtype.kind) != ("conj", "b"))  # NumPy's gives int8.
    return [p for p in usual if _operand_count(p) and _fuses(p, dtype)]


def awkward_pairs(dtype):
    """Two arrays with all pairs of some numbers. None is subnormal: CuPy flushes those to zero."""
    if dtype.kind == "f":
        numbers = [0.0, 0.3, 0.5, 1, 1.5, 2.5, 3, 7.25, 30, 1e-3, 1e10, np.inf]
        numbers = [np.nan, *numbers, *(-float(number) for number in numbers)]
    elif dtype.kind == "b":
        numbers = [False, True] * 5
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        numbers = [0, 1, 2, 3, 100, high // 2 + 1, high, low, low + 1, low and -1, low and -7]
    return [x.ravel() for x in np.meshgrid(*[np.array(numbers, dtype)] * 2)]


def elementwise(dtype):
    """Each primitive, then each cast, then constants at the limits of the dtype."""
    where, astype = PRIMITIVES["where"], PRIMITIVES["astype"]
    constants = [number.item() for number in np.unique(awkward_pairs(dtype)[0])[[0, 1, -2, -1]]
                 ] if dtype.kind != "b" else [False, True]  # fmt: skip

    def apply(x, y):
        results = [p(*(x, y, x)[: _operand_count(p)]) for p in fusable(dtype)]
        for target in DTYPES:
            # What a float that does not fit in an integer becomes is undefined.
            undefined = dtype.kind == "f" and target.kind in "iu"
            source = where((x > -1) & (x < 100), x, 1.0) if undefined else x
            results.append(astype(source, dtype=target))
        return [*results, *(where(x < y, x, constant) for constant in constants)]

    return apply


def matrix(dtype):
    """Mostly ones, so that sums and products are exact in any order."""
    x = np.ones((66, 68), np.int64)
    x.flat[::601], x.flat[::997], x[5] = 3, -1, 0
    x = x.astype(dtype)
    if dtype.kind == "f":
        x[7, 7] = np.nan
    return x


def reductions(x):
    is_boolean = x.dtype == bool
    fused = (
        n for n, p in PRIMITIVES.items() if p.traits.form is Form.REDUCTION and p.traits.expansion
    )
    names = [n for n in fused if n in ("max", "min") or is_boolean == (n in ("any", "all"))]
    if x.dtype.itemsize < 8 and x.dtype.kind in "iu":
        names = ["max", "min"]  # Sums and products widen these first.
    return [
        PRIMITIVES[name](x, axes=axes, keepdims=False)
        for axes in ((0,), (1,), (0, 1))
        for name in names
    ]


def _on_both(cupy, function, inputs):
    device = ag.namespace(cupy).zeros(1).device
    values = [Buffer(cupy.asarray(x), device) for x in inputs]
    found = executor_for(trace_values(function, values))(*values)
    with np.errstate(all="ignore"):
        return zip([value.raw.get() for value in found], function(*inputs), strict=True)


def check_dtype(cupy, dtype):
    names = iter([primitive.name for primitive in fusable(dtype)])
    for found, expected in _on_both(cupy, elementwise(dtype), awkward_pairs(dtype)):
        name = next(names, "a cast or a constant")
        assert found.dtype == expected.dtype, name
        if found.dtype.kind != "f":
            np.testing.assert_array_equal(found, expected, name)
            continue
        info = np.finfo(found.dtype)
        # CUDA's lgamma has an absolute bound near its zeros.
        absolute = 16 * info.eps if name == "gammaln" else info.tiny
        np.testing.assert_allclose(found, expected, 16 * info.eps, absolute, err_msg=name)
        signed = (expected == 0) & (found == 0) & (name not in _EITHER_ZERO)
        assert np.array_equal(np.signbit(found[signed]), np.signbit(expected[signed])), name
    for found, expected in _on_both(cupy, reductions, [matrix(dtype)]):
        np.testing.assert_array_equal(found, expected, strict=True)
