"""A compiled function follows the closures, globals and attributes that it reads."""

import collections
import functools
import math
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

nx = ag.namespace(np)
SCALE = np.ones(2)
X = np.array([1.0, 2.0, 3.0])


def test_a_captured_array_is_read_at_each_call(xp):
    weights, traces = xp.ones(2), []
    tail = weights[1:]

    @ag.jit
    def f(x):
        traces.append(None)
        return x * weights + weights * tail

    for k in (1.0, 2.0, 3.0):
        weights[...] = k
        assert_close(f(xp.ones(2)), [k + k * k] * 2)
    assert len(traces) == 1


def test_a_captured_array_may_be_rebound(xp):
    f = ag.jit(lambda x: xp.sum(x * weights), strict=True)
    for weights in (xp.ones(2), xp.ones(2) * 3, ag.unwrap(xp.ones(2) * 5), xp.ones((2, 2)), 7.0):
        assert_close(f(xp.ones(2)), np.sum(np.ones(2) * np.asarray(weights)))


def test_a_view_keeps_its_array_when_the_name_is_rebound():
    weights = nx.ones(2)
    head = weights[:1]
    f = ag.jit(lambda x: x * weights + head, strict=True)
    assert_close(f(1.0), [2.0, 2.0])
    weights = nx.zeros(2)
    assert_close(f(1.0), [1.0, 1.0])


def test_globals_are_followed(monkeypatch):
    f = ag.jit(lambda x: x * SCALE, strict=True)
    assert_close(f(1.0), [1.0, 1.0])
    monkeypatch.setitem(globals(), "SCALE", np.array([2.0, 3.0]))
    assert_close(f(1.0), [2.0, 3.0])


@pytest.mark.parametrize("size", [3, 20_000])
def test_updating_a_captured_raw_array_does_not_trace_again(size):
    weights, traces = np.zeros(size), []

    def loss(x):
        traces.append(None)
        total = nx.sum(x * weights) * np.sqrt(4.0)
        if x.ndim == 1 and len(weights) > 1:
            total = total + nx.sum(x * nx.square(weights))
        return total

    f = ag.jit(ag.grad(loss))
    for _ in range(4):
        weights += 1
        assert_close(f(np.ones(size)), 2 * weights + weights**2)
    assert len(traces) == 1


def test_layers_of_raw_parameters_are_inputs():
    layers = [(np.ones((2, 2)), np.zeros(2)) for _ in range(2)]
    options, traces = {"out": np.ones((3, 2)), "squash": True}, []

    def dense(x, w, b):
        return x @ w + b

    def f(x):
        traces.append(None)
        for _, (w, b) in enumerate(layers):
            x = dense(x, w, b)
        return (nx.tanh(x) if options["squash"] else x) @ options["out"].T

    compiled = ag.jit(f, strict=True)
    for _ in range(3):
        for array in (*layers[0], *layers[1], options["out"]):
            array -= 0.3
        assert_close(compiled(np.ones(2)), f(np.ones(2)))
    assert len(traces) == 3 + 1
    options["out"] = options["out"].copy()
    compiled(np.ones(2))
    options["out"] += 1
    assert_close(compiled(np.ones(2)), f(np.ones(2)))


def scaled_by_second(x, w):
    return x * w * float(w[1])


def scaled_in_a_closure(x, v):
    return x * v * (lambda: float(v[1]))()


def second(w):
    return w[1].item()


def through_a_local(w):
    def f(x):
        local = w
        return x * local * (2.0 if local[1] > 2 else 3.0)

    return f


def raw_and_traced(w):
    def energy(v):
        return v @ w

    start = np.ones(w.size)
    return lambda x: energy(x * start) / float(energy(start))


def in_a_dict(params):
    return lambda x: x * params["w"] * second(params["w"])


RAW_USES = {
    "arithmetic": lambda w: lambda x: x * (2 * w),
    "and directly": lambda w: lambda x: x * w + np.exp(w),
    "reduction": lambda w: lambda x: x * w / w.sum(),
    "element": lambda w: lambda x: x * w[1],
    "view": lambda w: lambda x: x * w[::-1],
    "float": lambda w: lambda x: x * w * float(w[1]),
    "math": lambda w: lambda x: x * w * math.sqrt(w[1]),
    "list": lambda w: lambda x: x * w * w.tolist()[1],
    "branch": lambda w: lambda x: x * w if w[1] > 2 else -x * w,
    "fill": lambda w: lambda x: x * w + nx.full(1, w[1]),
    "bound": lambda w: lambda x: nx.clip(x * w * 100, max=w[1]),
    "local": through_a_local,
    "helper": lambda w: lambda x: scaled_by_second(x, w),
    "helper's result": lambda w: lambda x: x * w * second(w),
    "partial": lambda w: functools.partial(scaled_by_second, w=w),
    "default": lambda w: lambda x, w=w: x * w * float(w[1]),
    "loop": lambda w: lambda x: sum(x * v * float(v[1]) for v in [w]),
    "twice": lambda w: lambda x: nx.maximum(w * x, w[1]) + nx.minimum(w, w[1]),
    "raw and traced": raw_and_traced,
    "item": lambda w: in_a_dict({"w": w}),
    "inner closure": lambda w: lambda x: scaled_in_a_closure(x, w),
    "copy": lambda w: lambda x: x * nx.asarray(w.copy()),
    "mask": lambda w: lambda x: x * nx.sum(nx.asarray(w)[w > 2]),
}


@pytest.mark.parametrize("use", RAW_USES)
@pytest.mark.parametrize("size", [3, 20_000])
def test_what_numpy_computes_from_a_captured_array_is_never_stale(use, size):
    w = np.ones(size)
    f = RAW_USES[use](w)
    compiled = ag.jit(f, strict=True)
    for value in (1.0, 4.0, 9.0):
        w[1] = value
        assert_close(compiled(np.ones(1)), f(np.ones(1)))


def test_captured_indices_are_followed():
    index = np.array([0, 1])
    f = ag.jit(lambda x: x[index] + x[index[0]], strict=True)
    x = np.array([1.0, 10.0, 100.0])
    assert_close(f(x), [2.0, 11.0])
    index[0] = 2
    assert_close(f(x), [200.0, 110.0])


def test_containers_are_followed():
    layers = [{"w": np.ones(2), "f": nx.sin}]

    @ag.jit
    def f(x):
        for layer in layers:
            x = layer["f"](x * layer["w"])
        return x

    assert_close(f(1.0), np.sin([1.0, 1.0]))
    layers[0]["w"] = np.array([2.0, 3.0])
    assert_close(f(1.0), np.sin([2.0, 3.0]))
    layers[0]["f"] = nx.cos
    assert_close(f(1.0), np.cos([2.0, 3.0]))
    layers.append({"w": 2.0, "f": abs})
    assert_close(f(1.0), 2 * abs(np.cos([2.0, 3.0])))


def test_a_long_list_of_numbers_is_followed():
    data = [1.0] * 200_000
    f = ag.jit(lambda x: x * sum(data), strict=True)
    assert f(1.0) == 200_000
    data[-1] = 2.0
    assert f(1.0) == 200_001


def test_a_captured_set_is_followed():
    active = {"double"}
    f = ag.jit(lambda x: x * 2 if "double" in active else x, strict=True)
    assert f(1.0) == 2.0
    active.clear()
    assert f(1.0) == 1.0


class Model:
    power = 1

    def __init__(self):
        self.weight = np.ones(2)
        self.options = types.SimpleNamespace(gain=1.0)

    @property
    def gain(self):
        return self.options.gain

    def __call__(self, x):
        return (x * self.weight * self.gain) ** self.power

    @ag.jit
    def method(self, x):
        return self(x)


@pytest.mark.parametrize("way", ["object", "closure", "argument", "method"])
def test_attributes_are_followed(way, monkeypatch):
    model = Model()
    f = {
        "object": ag.jit(model),
        "closure": ag.jit(lambda x: model(x)),
        "argument": functools.partial(ag.jit(lambda m, x: m(x)), model),
        "method": model.method,
    }[way]
    changes = [
        lambda: None,
        lambda: model.weight.fill(2.0),
        lambda: setattr(model, "weight", np.arange(2.0)),
        lambda: setattr(model.options, "gain", 3.0),
        lambda: monkeypatch.setattr(Model, "power", 2),
        lambda: setattr(model, "power", 3),
    ]
    for change in changes:
        change()
        assert_close(f(np.ones(2)), model(np.ones(2)))


def test_code_in_an_installed_package_is_followed():
    source = """
class Model:
    def scale(self):
        return self.gain * OFFSET
    def loss(self, x):
        return x * self.scale()
def closure(options):
    return lambda x: x * options["gain"]
"""
    package = {"__name__": "installed", "OFFSET": 1.0}
    exec(compile(source, "/env/site-packages/installed.py", "exec"), package)
    model, options = package["Model"](), {}
    closure = package["closure"](options)
    functions = [ag.jit(model.loss), ag.jit(lambda x: model.loss(x)), ag.jit(lambda x: closure(x))]
    for gain in (2.0, 3.0):
        model.gain = options["gain"] = gain
        assert [f(1.0) for f in functions] == [gain] * 3
    package["OFFSET"] = 2.0
    assert functions[0](1.0) == 6.0


def test_writes_to_a_captured_array(xp):
    total = xp.zeros(2)

    @ag.jit
    def add(x):
        total[1:] += x
        return total * 1.0

    assert_close([add(1.0), add(2.0), total], [[0, 1], [0, 3], [0, 3]])


def test_a_raw_workspace_written_through_an_array():
    workspace = np.zeros(2)

    def f(x):
        w = nx.asarray(workspace)
        w[0] = x[0] ** 2
        return nx.sum(w * x)

    gradient = ag.jit(ag.grad(f), strict=True)
    for k in (1.0, 2.0):
        workspace[1] = k
        assert_close(gradient(np.array([k, 1.0])), [3 * k * k, k])
        assert_close(workspace, [k * k, k])


def test_raw_arrays_made_inside_start_afresh():
    def f(x):
        raw = np.zeros(2)
        raw[0] += 1
        first = x * raw
        raw[1] += 1
        out = nx.asarray(np.ones(2))
        out += first + x * raw
        return out

    compiled = ag.jit(f, strict=True)
    assert_close([compiled(1.0), compiled(2.0)], [[3, 2], [5, 3]])


def read_raw_after_a_write(x):
    raw = np.ones(2)
    nx.asarray(raw)[0] = 5.0
    total = raw.sum()
    return x * total


def read_wrapper_after_a_raw_write(x):
    raw = np.ones(2)
    wrapper = nx.asarray(raw)
    raw[0] = 5.0
    return x * nx.sum(wrapper)


def read_captured_after_a_write(x, raw=np.ones(2)):  # noqa: B008
    nx.asarray(raw)[0] = 5.0
    return x * raw.sum()


@pytest.mark.parametrize(
    "f", [read_raw_after_a_write, read_wrapper_after_a_raw_write, read_captured_after_a_write]
)
def test_a_raw_array_and_its_wrapper_stay_one_array(f):
    compiled = ag.jit(f, strict=True)
    assert [compiled(1.0), compiled(2.0)] == [6.0, 12.0]


def test_a_raw_array_that_is_prepared_and_then_wrapped_compiles():
    def f(x):
        raw = np.zeros(2)
        raw[0] = 1.0
        y, z = nx.asarray(raw), np.ones(2)
        z = nx.asarray(z)
        y += x
        z[0] = x
        return y * z

    assert_close(ag.jit(f, strict=True)(2.0), [6.0, 2.0])


def test_other_kinds_of_captured_data_are_followed(monkeypatch):
    settings = types.ModuleType("jit_settings")
    settings.__file__, settings.gain = __file__, 1.0
    monkeypatch.setitem(sys.modules, "jit_settings", settings)
    table, mapping = {"a": 1.0}, collections.UserDict(a=1.0)
    proxy = types.MappingProxyType(table)
    records, masked = np.ones(1, [("a", float)]), np.ma.ones(1)

    def imports(x):
        from jit_settings import gain

        return x * gain

    functions = [
        imports,
        lambda x: x * proxy["a"],
        lambda x: x * mapping["a"],
        lambda x: x * records["a"][0],
        lambda x: x * masked.filled(0)[0],
    ]
    functions = [ag.jit(f, strict=True) for f in functions]
    for k in (2.0, 3.0):
        settings.gain = table["a"] = mapping["a"] = records["a"] = masked[0] = k
        assert [f(1.0) for f in functions] == [k] * 5


@pytest.mark.parametrize("size", [None, 8])
def test_a_memoised_helper_keeps_no_stand_ins(size):
    grid = functools.lru_cache(size)(lambda n: nx.linspace(0, 1, n))
    f = ag.jit(lambda x: x * grid(2), strict=True)
    assert_close([f(1.0), f(np.ones(2)), grid(2)], [[0, 1]] * 3)


def test_results_that_no_derivative_reaches_are_constants():
    w = nx.asarray([1.0], requires_grad=True)
    f = ag.jit(lambda x, y: (x * y, ag.stop_gradient(x) * 2, y * 2, nx.where(x > 0, y, 0.0)))
    assert [result.requires_grad for result in f(w, nx.ones(1))] == [True, False, False, False]


def test_captured_tracked_values_get_their_gradient(xp):
    holder = {}
    inner = ag.jit(lambda x: xp.sum(x * holder["w"] ** 2), strict=True)

    def outer(w):
        holder["w"] = w
        return inner(xp.ones(2) * 3)

    for k in (1.0, 2.0):
        assert_close(ag.grad(outer)(xp.ones(2) * k), [6 * k] * 2)
    holder["w"] = xp.asarray([1.0, 2.0], requires_grad=True)
    for count in (1, 2):
        inner(xp.ones(2)).backward()
        assert_close(holder["w"].grad, [2.0 * count, 4.0 * count])


def test_an_update_of_captured_parameters_under_no_grad():
    w = nx.asarray([1.0, 2.0], requires_grad=True)

    @ag.jit
    def shrink(rate):
        with ag.no_grad():
            w[...] -= rate * w

    shrink(0.5), shrink(0.5)
    nx.sum(w * w).backward()
    assert_close(w.grad, [0.5, 1.0])


def test_state_that_the_function_advances_and_uses():
    class Optimiser:
        steps = 0

        def step(self, x):
            self.steps += 1
            return x * self.steps

    state = {"t": 0.0}

    def advance(x):
        state["t"] += 1.0
        return x * state["t"]

    for f in (ag.jit(Optimiser().step), ag.jit(advance)):
        with pytest.warns(ag.JitFallbackWarning, match="'(steps|t)'"):
            assert [f(1.0) for _ in range(3)] == [1.0, 2.0, 3.0]


def test_counting_calls_does_not_stop_compilation():
    calls, table, holder = 0, {"n": 0, "gain": 2.0}, types.SimpleNamespace(n=0)

    def f(x):
        nonlocal calls
        calls += 1
        table["n"] = table["n"] + 1
        holder.n += 1
        return x * table["gain"] * f.gain

    compiled = ag.jit(f, strict=True)
    f.gain = 1.0
    assert [compiled(1.0), compiled(2.0), compiled(3.0)] == [2.0, 4.0, 6.0]
    assert (calls, table["n"], holder.n) == (1, 1, 1)
    f.gain = 2.0
    assert compiled(1.0) == 4.0


def test_a_value_that_is_computed_on_first_use():
    holder = types.SimpleNamespace(grid=None, size=2)

    def f(x):
        if holder.grid is None:
            holder.grid = np.arange(holder.size)
        return x * holder.grid

    compiled = ag.jit(f, strict=True)
    assert_close(compiled(1.0), [0, 1])
    holder.grid = np.array([5, 6])
    assert_close(compiled(1.0), [5, 6])


def test_arrays_stored_outside_are_real_ones():
    history, holder = [], types.SimpleNamespace()

    def remember(x):
        holder.last = x * 2

    for f in (lambda x: history.append(x * 2), remember):
        compiled = ag.jit(f, strict=True)
        compiled(np.ones(1)), compiled(np.zeros(1))
    assert_close([*history, holder.last], [[2.0], [0.0], [0.0]])


def test_direct_writes_to_a_captured_raw_array_happen_once_a_call():
    count = np.zeros(1)

    @ag.jit
    def f(x):
        count[0] += 1
        return x * count

    assert_close([f(1.0), f(1.0), count], [[1], [2], [2]])


def test_a_captured_flat_iterator_reads_and_writes_its_array():
    counts = np.ones((2, 2)).T
    line = counts.flat

    @ag.jit(strict=True)
    def f(x):
        line[3] += 1
        return x * line[3]

    assert [f(1.0), f(1.0), counts[1, 1]] == [2, 3, 3]


def test_items_of_an_iterator_are_not_frozen():
    numbers = iter(range(1, 9))
    f = ag.jit(lambda x: x * next(numbers))
    with pytest.warns(ag.JitFallbackWarning, match="iterator"):
        assert [f(1.0), f(1.0), f(1.0)] == [1.0, 2.0, 3.0]


def test_a_rule_that_is_set_again():
    same = ag.custom_vjp(lambda x: x)
    compiled = ag.jit(ag.grad(lambda x: nx.sum(same(x))), strict=True)
    for slope in 2.0, 3.0:
        same.defvjp(lambda x: (x, None), lambda _, g, slope=slope: (slope * g,))
        assert_close(compiled(X), np.full(3, slope))


def test_counting_calls_with_get_compiles():
    calls = {}

    def f(x):
        calls["f"] = calls.get("f", 0) + 1
        return 2 * x

    compiled = ag.jit(f, strict=True)
    assert_close([compiled(X) for _ in range(3)], [2 * X] * 3)
    assert calls["f"] < 3


def test_work_in_other_threads_is_not_frozen():
    w = nx.ones(3)
    with ThreadPoolExecutor(1) as pool:
        compiled = ag.jit(lambda x: pool.submit(lambda: x * w).result())
        with pytest.warns(ag.JitFallbackWarning, match="threads"):
            compiled(X)
        w[:] = 2
        assert_close(compiled(X), 2 * X)


def test_a_compiled_jacobian_of_a_rule_that_calls_its_opaque_function():
    flip = ag.custom_vjp(lambda x: np.asarray(x)[::-1])
    flip.defvjp(lambda x: (flip(x), None), lambda _, g: (flip(g),))
    assert_close(ag.jit(ag.jacobian(flip), strict=True)(X), np.eye(3)[::-1])
