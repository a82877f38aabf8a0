"""What jit makes of arguments and results: inputs, cache keys, writes and aliasing."""

import collections
import dataclasses
import gc
import pickle
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._transforms.jit.versions import MAX_SIGNATURES
from tests.support import assert_close

nx = ag.namespace(np)


def counted(f):
    """`f` compiled, and a list that grows with each trace."""
    traces = []

    def wrapper(*args, **kwargs):
        traces.append(None)
        return f(*args, **kwargs)

    return ag.jit(wrapper, strict=True), traces


def test_floats_are_inputs(xp):
    f, traces = counted(lambda x, a, *, b: x * a + b)
    for a in (0.5, -0.0, 3.0, np.inf):
        assert_close(f(xp.ones(2), a, b=a / 2), [1.5 * a] * 2)
    assert len(traces) == 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x, a: x * a,
        lambda x, a: (1 - a) ** 2 * x / (a + a),
        lambda x, a: x * abs(-a) + a % 2 + a // 1,
        lambda x, a: nx.where(x > a, x, a),
        lambda x, a: nx.clip(x, a, 2 * a),
        lambda x, a: nx.maximum(x, a) ** a,
        lambda x, a: nx.full_like(x, a),
        lambda x, a: x + nx.full(3, a),
        lambda x, a: x * nx.asarray(a),
        lambda x, a: x * nx.exp(a),
        lambda x, a: x * np.sqrt(a),
        lambda x, a: x * (a > 0),
        lambda x, a: x * (a * 1j),
        lambda x, a: x * (a * np.float64(2)),
        lambda x, a: nx.linspace(0, a, 3),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_floats_promote_as_python_floats(f, dtype):
    x = nx.asarray([1, 2, 3], dtype=dtype)
    compiled = ag.jit(f, strict=True)
    for a in (1.5, 2.5):
        found, expected = compiled(x, a), f(x, a)
        assert found.dtype == expected.dtype
        assert_close(found, expected, rtol=1e-6)


def test_a_float_result_stays_a_float_and_the_argument_is_not_changed():
    def f(t, dt):
        start = t
        t += dt
        return start, t

    result = ag.jit(f, strict=True)(1.0, 0.5)
    assert result == (1.0, 1.5) and {type(t) for t in result} == {float}


def test_numpy_integers_serve_as_sizes_and_axes():
    f = ag.jit(lambda x, n, axis: nx.sum(x[:n], axis=axis) + nx.ones(n)[0], strict=True)
    x = np.arange(6.0).reshape(3, 2)
    for n, axis in np.array([[1, 0], [2, 0], [2, 1]]):
        assert_close(f(x, n, axis), x[:n].sum(axis) + 1)


def test_other_arguments_are_keys():
    f, traces = counted(lambda x, option: (x * 2, repr(option)))
    options = [1, True, 2, "1", None, (1, 2), [1, 2], 1j, slice(2), np.float32, {1}, {"a": 1}]
    for option in options * 2:
        assert f(np.ones(2), option)[1] == repr(option)
    assert len(traces) == len(options)


def test_shapes_and_dtypes_are_keys():
    f, traces = counted(lambda x: x + x)
    arrays = [np.ones(2), np.ones(3), np.ones((1, 2)), np.ones(2, "f4"), np.ones(2, int)]
    for x in arrays * 2:
        np.testing.assert_array_equal(f(x), x + x, strict=True)
    assert len(traces) == len(arrays)


def test_the_order_of_dict_keys_is_kept():
    f = ag.jit(lambda d: {k: (i + 1) * v for i, (k, v) in enumerate(d.items())}, strict=True)
    assert list(f({"b": 1.0, "a": 1.0}).items()) == [("b", 1.0), ("a", 2.0)]
    assert list(f({"a": 1.0, "b": 1.0}).items()) == [("a", 1.0), ("b", 2.0)]


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    f, traces = counted(lambda x, n: x)
    for n in range(1, 2 * MAX_SIGNATURES):
        f(1.0, "0"), f(1.0, str(n))
    assert len(traces) == 2 * MAX_SIGNATURES
    f(1.0, "1")
    assert len(traces) == 2 * MAX_SIGNATURES + 1


def test_the_cache_does_not_keep_arguments_alive():
    f = ag.jit(lambda x: x * 2, strict=True)
    x = np.ones(3)
    reference = weakref.ref(x)
    f(x)
    del x
    gc.collect()
    assert reference() is None


def test_nested_arguments_and_results(xp):
    Pair = collections.namedtuple("Pair", "a b")

    @dataclasses.dataclass(frozen=True)
    class Layer:
        weight: object
        name: str

    f, traces = counted(lambda p: {"out": Layer(p.a.weight * p.b[0], p.a.name), "n": (3, None)})
    for k in (1.0, 2.0):
        result = f(Pair(Layer(xp.ones(2) * k, "first"), [k]))
        assert_close(result["out"].weight, [k * k] * 2)
        assert (result["out"].name, result["n"]) == ("first", (3, None))
    assert len(traces) == 1


def test_raw_in_raw_out(xp):
    f = ag.jit(lambda x: (x * 2, x[:1]), strict=True)
    raw = ag.unwrap(xp.ones(2))
    assert [type(r) for r in f(raw)] == [type(raw)] * 2
    assert [type(r) for r in f(xp.ones(2))] == [ag.Array] * 2


def test_writes_reach_the_caller(xp):
    @ag.jit
    def step(x, v, dt):
        v -= dt * x
        x[1:] += dt * v[1:]

    x, v = xp.asarray([1.0, 2.0]), xp.zeros(2)
    tail = x[1:]
    step(x, v, 0.5), step(x, v, 0.5)
    assert_close(v, [-1.0, -1.75])
    assert_close(x, [1.0, 0.625])
    assert_close(tail, [0.625])


@pytest.mark.parametrize("part", [np.s_[:], np.s_[::-2], np.s_[1, ...], np.s_[1, 1, ...]])
def test_writes_reach_raw_views(part):
    def f(x):
        x *= 2
        return x + 1

    found, expected = np.arange(9.0).reshape(2 * (3,)), np.arange(9.0).reshape(3, 3)
    assert_close(ag.jit(f, strict=True)(found[part]), f(expected[part]))
    assert_close(found, expected)


def test_in_place_updates_of_container_items_reach_the_caller():
    @ag.jit
    def update(params):
        for name in params:
            params[name] -= 1.0

    params = {"w": np.zeros(2)}
    update(params), update(params)
    assert type(params["w"]) is np.ndarray
    assert_close(params["w"], [-2.0, -2.0])


def test_replaced_container_items_reach_the_caller(xp):
    @ag.jit
    def update(params):
        params["w"] = params["w"] + 1

    params = {"w": ag.unwrap(xp.zeros(2))}
    with pytest.warns(ag.JitFallbackWarning, match="container"):
        update(params), update(params)
    assert_close(params["w"], [2.0, 2.0])


def test_a_write_to_a_read_only_argument_raises_and_changes_nothing():
    @ag.jit
    def f(a, b):
        a += 1
        b += 1

    a, b = np.zeros(2), np.zeros(2)
    f(np.zeros(2), np.zeros(2))
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        f(a, b)
    assert not a.any() and not b.any()


OVERLAPS = {
    "same": lambda x: (x, x),
    "equal": lambda x: (x[:], x[:]),
    "shifted": lambda x: (x[1:], x[:-1]),
    "reversed": lambda x: (x, x[::-1]),
    "interleaved": lambda x: (x[::2], x[1::2]),
    "apart": lambda x: (x[:2], x[2:]),
}


def write_then_read(a, b):
    a[0] = 10.0
    a += b
    b *= 2.0
    return a + b


def test_overlapping_arguments(xp):
    compiled = ag.jit(write_then_read, strict=True)
    for split in OVERLAPS.values():
        expected = np.arange(4.0)
        result = write_then_read(*split(expected))
        for x in (xp.arange(4.0), np.arange(4.0)):
            assert_close(compiled(*split(x)), result)
            assert_close(x, expected)


def test_an_argument_that_is_also_captured():
    state = nx.zeros(2)

    def f(x):
        x += 1.0
        return x + state

    compiled = ag.jit(f)
    assert_close(compiled(nx.zeros(2)), [1.0, 1.0])
    with pytest.warns(ag.JitFallbackWarning, match="another name"):
        assert_close(compiled(state), [2.0, 2.0])
    assert_close(compiled(state[::-1]), [4.0, 4.0])
    assert_close(state, [2.0, 2.0])


def test_results_alias_as_they_do_eagerly(xp):
    def f(x):
        y = x * 2
        return x[1:], y, y[::-1], x * 2

    x = xp.asarray([1.0, 2.0])
    tail, y, backwards, twin = ag.jit(f, strict=True)(x)
    tail[0] = 5.0
    y[0] = 7.0
    assert_close(x, [1.0, 5.0])
    assert_close(backwards, [4.0, 7.0])
    assert_close(twin, [2.0, 4.0])


def test_results_share_no_memory_with_arguments_or_later_results():
    f = ag.jit(lambda x: (x + 0, x * 1, nx.zeros(2), np.ones(2), nx.asarray(x, copy=True)))
    x = np.array([1.0, 2.0])
    for result in f(x):
        result[...] = -1
    assert_close(f(x), [[1, 2], [1, 2], [0, 0], [1, 1], [1, 2]])


def test_a_raw_argument_that_is_returned_is_the_same_object():
    def f(x):
        x += 1
        return x

    x = np.zeros(2)
    assert ag.jit(f, strict=True)(x) is x


def test_a_copy_of_an_argument_is_not_affected_by_a_write_to_it():
    def f(x, y):
        old = nx.asarray(x, copy=True)
        x[...] = y
        y[...] = old
        return old

    x, y = np.zeros(2), np.ones(2)
    assert_close([ag.jit(f, strict=True)(x, y), x, y], [[0, 0], [1, 1], [0, 0]])


def unaligned(x):
    moved = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def field_of_records(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


LAYOUTS = {
    "strided": lambda x: x[::2, 1::3],
    "negative": lambda x: x[::-1, ::-1],
    "transposed": lambda x: x.T,
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 5),
    "unaligned": unaligned,
    "records": field_of_records,
    "big-endian": lambda x: x.astype(">f8"),
    "read-only": lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
    "no rows": lambda x: x[:0],
    "no columns": lambda x: x[:, :0],
    "0-d": lambda x: x[1, 2, ...],
    "scalar": lambda x: x[1, 2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_odd_memory_layouts(layout):
    f = ag.jit(ag.value_and_grad(lambda x: nx.sum(nx.reshape(nx.sin(x), -1) ** 2)), strict=True)
    x = LAYOUTS[layout](np.random.default_rng(0).normal(size=(7, 37)))
    for argument in (np.array(x, float, order="C"), x):
        value, gradient = f(argument)
        assert_close(value, np.sum(np.sin(x) ** 2))
        assert_close(gradient, np.sin(2 * x))


@pytest.mark.parametrize("layout", ["negative", "transposed", "unaligned", "records"])
def test_writes_to_odd_memory_layouts(layout):
    def f(x):
        x[1:] += x[:-1]

    x = LAYOUTS[layout](np.arange(12.0).reshape(3, 4))
    expected = x.copy()
    f(expected), ag.jit(f, strict=True)(x)
    assert_close(x, expected)


def test_a_write_to_a_big_endian_argument_is_not_lost():
    f = ag.jit(lambda x: x.__iadd__(1))
    x = np.zeros(2, ">f8")
    f(np.zeros(2))
    f(x)
    assert_close(x, [1.0, 1.0])


@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_an_index_out_of_range_raises(xp, index):
    def write(x, i):
        x[i] = 9.0

    x = xp.arange(3.0)
    for f in (lambda x, i: x[i] * 2, ag.grad(lambda x, i: xp.sum(xp.take(x, i))), write):
        compiled = ag.jit(f, strict=True)
        compiled(xp.arange(3.0), xp.asarray([0, -3]))
        with pytest.raises(IndexError):
            compiled(x, xp.asarray([0, index]))
    with pytest.raises(IndexError):
        ag.jit(lambda x, i: x[i])(x, index)
    assert_close(x, [0.0, 1.0, 2.0])


def test_threads_share_a_compiled_function():
    f = ag.jit(ag.grad(lambda x, a: a * nx.sum(nx.sin(x))), strict=True)

    def work(k):
        x = np.full(50 + k % 3, float(k))
        return np.allclose(f(x, float(k)), k * np.cos(x))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(200)))


def cube(x):
    return nx.sum(x**3)


@ag.jit
def decorated(x):
    return x + 1


def test_compiled_functions_pickle():
    f = ag.jit(ag.grad(cube))
    f(np.ones(2))
    assert_close(pickle.loads(pickle.dumps(f))(np.ones(2)), [3.0, 3.0])
    assert pickle.dumps(decorated)


def test_each_call_returns_its_own_objects():
    outside = types.SimpleNamespace()
    compiled = ag.jit(lambda x: (x + 1, {1}, types.SimpleNamespace(to=outside), outside), True)
    _, numbers, record, _ = compiled(np.ones(2))
    numbers.add(2)
    record.more = 1
    _, numbers, record, same = compiled(np.ones(2))
    assert numbers == {1} and vars(record) == {"to": outside}
    assert record.to is outside and same is outside


def test_repeated_calls_on_containers_keep_their_items_apart():
    compiled = ag.jit(lambda p, n: p["z"] ** n - p["a"][0] * p["a"][1] + p["m"], strict=True)
    x, y = np.array([1.0, 2.0]), np.array([3.0, 5.0])
    for z, a, scale, shift, n in 2 * [
        (x, y, 2.0, 2.0, 2),
        (y, x, 3.0, 4.0, 2),
        (x, x, 1.0, 5.0, 3),
    ]:
        for p in {"z": z, "m": shift, "a": [a, scale]}, {"a": [scale, a], "z": z, "m": shift}:
            assert compiled(p, n).tolist() == (z**n - a * scale + shift).tolist()
