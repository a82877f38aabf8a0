"""A call on Arrays against the same on NumPy's: values, dtypes, scalars, views and exceptions."""

# ruff: noqa: E501 - the calls are a table.
import inspect

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._numpy import table
from tests.ops.checks import leaves

xp = ag.namespace(np)
pytestmark = pytest.mark.filterwarnings("ignore")

_NUMBERS = np.array([[1.5, -2.25, 3.0], [7.0, 0.1, -5.5], [2.0, 9.0, 4.25]])
OPERANDS = [
    _NUMBERS,
    _NUMBERS[:2].T.astype(np.float32),
    _NUMBERS[1].astype(np.float32),
    np.array([4, -128, 127, 4], np.int8),
    np.array([2.0, np.nan, -np.inf, 0.0]),
    _NUMBERS[0] + 1j * _NUMBERS[2],
    np.float64(0.75),
]
REAL = [x for x in OPERANDS if x.dtype.kind != "c"]
FINITE = [x for x in REAL if np.isfinite(x).all()]
CALLS = [
    (OPERANDS, """
        np.atleast_1d(x); np.expand_dims(x, 0); np.reshape(x, -1); np.ravel(x, "A"); np.squeeze(x)
        np.transpose(x); np.flip(x); np.diff(x, 0); np.sum(x, -1); np.stack([x.sum(), 0.1])
        np.concatenate([x, 0.1], None); np.append(x, 0.1); np.diff(x, prepend=0.1); np.take(x, 0, -1)
        np.tensordot(x, x, 0); np.tensordot(x, x, 3); np.choose(np.ndim(x) % 2, [x, 0.1])
        np.select([x != 0], [x], 0.1); np.sort_complex(x); np.isposinf(x); np.isin(x, 0.1, True)
        np.broadcast_to(x.T, (2, *x.T.shape)).ravel("K"); np.ones_like(x).ravel("K").strides
        np.add(x, 1, order="F").ravel("K"); np.compress([[True]], x); np.transpose(x, 1)
        np.multiply.accumulate(x); np.linalg.matrix_power(x, 1); np.linalg.eigvalsh(x[:1], "U")
    """),
    (REAL, """
        np.searchsorted(np.sort(x, None), 0.1); np.fmod(x, np.flip(x) // 18); np.fmod(x, 7)
        np.floor_divide(np.flip(x), x)
        np.nanquantile(x, [0.01, 0.4, 1], method="inverted_cdf", weights=np.isfinite(x) * 2)
        np.quantile(x, 0.5, weights=np.ones_like(x)); np.clip(x, -300, 300); np.ldexp(x, 5000)
        np.ldexp(x, -1070); np.pad(x, 1, "edge", stat_length=1); np.pad(x, 1, "none")
    """),
    # NumPy takes another path for a scalar, and there disagrees with itself.
    (REAL[:-1], "np.nanmax(x, initial=np.nan); np.nanmin(x, initial=1, where=x > 2)"),
    (FINITE, """
        np.var(x, ddof=np.size(x)); np.nanvar(x, ddof=np.size(x)); np.nanmean(x, dtype=int)
        np.quantile(x, 1); np.geomspace(x, 2 * x + 0.5, 3, dtype=complex); np.geomspace(0, x)
        np.histogram2d(x.ravel(), x.ravel()[::-1], 2, [(-9, 9), (0, 5)]); np.histogramdd(x[..., None][0], 2)
        np.intersect1d(x, np.flip(x), return_indices=True); np.setxor1d(x, [4, 7]); np.union1d(x, 0.1)
        np.polysub(x.ravel(), np.uint8([1])); np.polydiv(x.ravel(), [2, 1]); np.poly(x)
        np.roots(np.append(x.ravel()[:2], 0)); np.roots(np.array([1, -1, -1, 0], like=x[...])); np.polyfit(x.ravel() / 9.0, x.ravel() * 1.0, 0, cov="unscaled")
        np.linalg.solve(np.diag(x.ravel()), np.ones(np.size(x), np.int8)); np.linalg.lstsq(x, x)[2]
        np.linalg.cond(0 * x); np.linalg.matrix_rank(x, hermitian=True); np.unravel_index(np.argmax(x), (3, 3), "F")
    """),
]  # fmt: skip
if "descending" in inspect.signature(np.sort).parameters:
    CALLS.append(
        (OPERANDS, "np.sort(x, descending=True); np.argsort(x, descending=True, stable=True)")
    )


def outcome(function, x):
    """The exception, or the results with what an update of `x` then does to them."""
    try:
        with np.errstate(all="ignore"):
            results = leaves(function(x))
    except (TypeError, ValueError, IndexError) as error:
        return error
    scalars = [is_scalar(result) for result in results]
    before = [np.array(result) for result in results]
    if x.ndim:
        x[...] = 77
    return scalars, before + [np.array(result) for result in results]


def is_scalar(x):
    return x._link is None and not x.ndim if type(x) is ag.Array else np.isscalar(x)


def assert_agrees(function, x):
    expected = outcome(function, x.copy("K"))
    found = outcome(function, xp.asarray(x.copy("K")) if x.ndim else xp.asarray(x)[()])
    if isinstance(expected, Exception):
        public = next(kind for kind in type(expected).__mro__ if "._" not in kind.__module__)
        assert isinstance(found, public), (x, expected, found)
        return
    assert not isinstance(found, Exception), (x, found)
    assert found[0] == expected[0], f"scalars of {x!r}"
    for ours, theirs in zip(found[1], expected[1], strict=True):
        rtol = 50 * np.finfo(theirs.dtype).eps if theirs.dtype.kind in "fc" else 0
        np.testing.assert_allclose(ours, theirs, rtol, rtol, strict=True, err_msg=repr(x))


@pytest.mark.parametrize(
    ("call", "operands"),
    [
        pytest.param(call.strip(), operands, id=call.strip())
        for operands, calls in CALLS
        for call in calls.strip().replace("\n", ";").split(";")
    ],
)
def test_function(call, operands):
    for x in operands:
        assert_agrees(eval(f"lambda x: {call}"), x)


@pytest.mark.parametrize("ufunc", table.UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc(ufunc):
    for x in FINITE if ufunc is not np.cbrt else FINITE[:3]:
        assert_agrees(lambda x: ufunc(x, *[np.flip(x)][: ufunc.nin - 1]), x)
        if ufunc.nin == 2:
            assert_agrees(lambda x: ufunc(x, 2), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frexp_is_exact_over_the_whole_range(dtype, maybe_jit):
    info = np.finfo(dtype)
    powers = np.ldexp(dtype(1), np.arange(info.minexp - info.nmant, info.maxexp))
    x = np.concatenate(
        [powers, -np.nextafter(powers, dtype(0)), [info.max, np.inf, np.nan]], dtype=dtype
    )
    for ours, theirs in zip(maybe_jit(np.frexp)(xp.asarray(x)), np.frexp(x)):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_python_number_that_jit_traces_is_converted_as_numpy_would():
    f = ag.jit(lambda x, s: (np.stack([x[0], s]), np.append(x, s), np.fmod(x, s)), strict=True)
    assert [y.dtype for y in f(np.ones(2, np.float32), 0.1)] == [float, float, np.float32]


@pytest.mark.parametrize("shaped", [np.atleast_1d, np.ravel, lambda s: s.reshape(1)])
def test_a_scalar_has_no_views(shaped, maybe_jit):
    def f(x):
        total = x.sum()
        shaped(total)[0] *= 2
        return total

    assert maybe_jit(ag.value_and_grad(f))(np.ones(3))[0] == 3
