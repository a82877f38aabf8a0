"""Each operation that fuses gives NumPy's result, in every dtype, at the awkward values too."""

import itertools

import numpy as np
import pytest

import arraygrad as ag

xp = ag.namespace(np)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 3.0, 0.1, 30.0, 1e-30, -1e30]
FLOATS += [np.inf, -np.inf, np.nan]
COMPARISONS = "equal not_equal less less_equal greater greater_equal logical_and logical_or"
EXACT = f"""{COMPARISONS} abs negative positive square reciprocal sqrt floor ceil trunc round sign
    signbit isnan isinf isfinite logical_not add subtract multiply divide copysign nextafter
    remainder real imag conj""".split()
ROUNDED = """exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh
    atanh atan2 hypot logaddexp pow""".split()  # noqa: SIM905
INTEGER = f"""{COMPARISONS} abs add multiply maximum minimum bitwise_and bitwise_or bitwise_xor
    bitwise_invert logical_xor divide""".split()
DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def all_pairs(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T


def results(namespace, names, x, y):
    arity = {name: getattr(getattr(np, name), "nin", 1) for name in names}
    return {name: getattr(namespace, name)(*(x, y)[: arity[name]]) for name in names}


def compiled_results(names, x, y):
    def f(x, y):
        return results(xp, names, x, y)

    assert "call " not in str(ag.explain(f, x, y)).partition("runs as")[2].replace("call copy", "")
    return ag.jit(f, strict=True)(x, y)


def assert_same_signs_of_zero(found, expected, name):
    zero = expected == 0
    np.testing.assert_array_equal(np.signbit(found[zero]), np.signbit(expected[zero]), name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats(dtype):
    x, y = all_pairs(FLOATS, dtype)
    names = [*EXACT, *ROUNDED, "maximum", "minimum"]
    found = compiled_results(names, x, y)
    for name, expected in results(np, names, x, y).items():
        assert found[name].dtype == expected.dtype
        rtol = 8 * np.finfo(dtype).eps if name in ROUNDED else 0
        np.testing.assert_allclose(found[name], expected, rtol, err_msg=name)
        if name not in ("maximum", "minimum"):  # NumPy's choice between zeros depends on the CPU.
            assert_same_signs_of_zero(found[name], expected, name)


def test_floor_division_follows_numpy_and_for_infinity_the_standard():
    x, y = all_pairs(FLOATS, float)
    expected = np.where(np.isinf(x) | np.isinf(y), x / y, x // y)
    found = compiled_results(["floor_divide"], x, y)["floor_divide"]
    np.testing.assert_array_equal(found, expected)
    assert_same_signs_of_zero(found, expected, "floor_divide")


@pytest.mark.parametrize("dtype", DTYPES)
def test_integers_wrap_and_cast_as_in_numpy(dtype):
    limits = [False, True] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    x, y = all_pairs([0, 1, 2, 7, 100, *limits], dtype)
    names = INTEGER + ([] if dtype == "bool" else ["subtract", "negative", "sign", "square"])
    found = compiled_results(names, x, y)
    for name, expected in results(np, names, x, y).items():
        np.testing.assert_array_equal(found[name], expected, name, strict=True)

    def others(xp, x):
        casts = [xp.astype(x, np.dtype(target)) for target in [*DTYPES, "float32", "float64"]]
        return [*casts, *(getattr(xp, f)(x) for f in ("sum", "prod", "max", "min", "any", "all"))]

    for a, b in zip(ag.jit(lambda x: others(xp, x), strict=True)(x), others(np, x)):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 6, -1, -2, -12, 0.5, 1.5, -0.5, 17])
def test_constant_powers(exponent):
    x = np.array([*FLOATS, 1e-150, 1e160, 5e-324])
    found, expected = ag.jit(lambda x: x**exponent, strict=True)(x), x**exponent
    np.testing.assert_allclose(found, expected, 4e-15, 1e-322)
    assert_same_signs_of_zero(found, expected, "pow")


def test_simplification_keeps_nan_infinity_and_signed_zeros():
    def f(xp, x):
        same = [x + 0.0, x + -0.0, x - x, x * 0.0, x * -0.0, x / x, x * 1, x / 4.0, -(-x), x + 0]  # noqa: B002
        return xp.stack([*same, xp.sum(x[:, None], axis=1), xp.sum(xp.stack([x, x]), axis=0)])

    x = np.array(FLOATS)
    found, expected = ag.jit(lambda x: f(xp, x), strict=True)(x), f(np, x)
    np.testing.assert_array_equal(found, expected)
    assert_same_signs_of_zero(found, expected, "simplified")


def test_what_does_not_fuse_is_called():
    def f(xp, z, k, h):
        z = z * 2
        z[1] = 1j
        return xp.abs(xp.exp(z[::-1])) + k // 2, (h * h).T, k < 2**70

    args = np.arange(6) * (1 + 1j), np.arange(6), np.ones((2, 3), np.float16)
    for a, b in zip(ag.jit(lambda *arrays: f(xp, *arrays), strict=True)(*args), f(np, *args)):
        np.testing.assert_allclose(a, b, 1e-14, strict=True)


@pytest.mark.parametrize("shape", [(5_000_000,), (3, 1_000_000), (1_000_000, 7)])
def test_long_float32_sums_are_accurate(shape):
    x = np.random.default_rng(0).random(shape, np.float32) + 10
    axis = int(np.argmax(shape))
    found = ag.jit(lambda x: xp.sum(x, axis=axis), strict=True)(x)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, x.sum(axis, dtype=float), 1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_norms_fuse_and_hold_at_every_scale(dtype):
    limits = np.finfo(dtype)
    scales = np.exp2(np.arange(limits.minexp - limits.nmant, limits.maxexp - 3, dtype=dtype))
    x = np.append(scales, [0, np.inf, np.nan])[:, None].astype(dtype) * np.array([3, -4], dtype)

    def norms(x):
        return xp.linalg.vector_norm(x, axis=1)

    assert "call" not in str(ag.explain(norms, x)).partition("runs as")[2]
    np.testing.assert_allclose(ag.jit(norms, strict=True)(x), np.hypot(*x.T), 2 * limits.eps)


@pytest.mark.parametrize("columns", [2, 3, 4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_a_few_components(columns, dtype):
    def f(xp, x):
        y = x[:, ::-1] * x[:, :1]
        y[5:25] += x[:20]
        return y, y > 1

    x = np.random.default_rng(0).normal(size=(203, columns)).astype(dtype)
    for a, b in zip(ag.jit(lambda x: f(xp, x), strict=True)(x), f(np, x)):
        np.testing.assert_array_equal(a, b, strict=True)
