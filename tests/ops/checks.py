"""What is checked for each call in the table, on any back end."""

import numpy as np

import arraygrad as ag
from tests.ops.table import fixed

_STEP = 1e-4
_SINGLE = {np.dtype("float64"): np.float32, np.dtype("complex128"): np.complex64}


def host(x):
    if type(x).__module__ == "cupy":  # Transforms give raw arrays if they get no Array.
        return x.get()
    return np.asarray(x.to_device("cpu") if isinstance(x, ag.Array) else x)


def leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]


def _is_floating(x):
    return isinstance(getattr(x, "dtype", None), np.dtype) and x.dtype.kind in "fc"


def _replaced(tree, operand, constant):
    if isinstance(tree, dict):
        return {key: _replaced(item, operand, constant) for key, item in tree.items()}
    if type(tree) in (tuple, list):
        return type(tree)(_replaced(item, operand, constant) for item in tree)
    if isinstance(tree, fixed):
        return constant(tree.array)
    return operand(tree) if isinstance(tree, np.ndarray) else tree


def assert_matches(found, expected, rtol, what):
    """Equal shapes, and entries that agree relative to the largest."""
    found, expected = list(map(host, leaves(found))), list(map(host, leaves(expected)))
    shapes = [[x.shape for x in arrays] for arrays in (found, expected)]
    assert shapes[0] == shapes[1], f"{what}: the shapes are {shapes[0]}, not {shapes[1]}"
    for x, y in zip(found, expected):
        if y.dtype.kind in "fc":
            size = np.max(np.abs(y[np.isfinite(y)]), initial=0)
            np.testing.assert_allclose(x, y, rtol=rtol, atol=rtol * max(size, 0.1), err_msg=what)
        else:
            np.testing.assert_array_equal(x, y, err_msg=what)


def _assert_dtypes(arrays, expected):
    found = [host(x).dtype for x in arrays]
    assert found == expected, f"the dtypes are {found}, not {expected}"


class Case:
    """One call of an operation on one back end, as a function of its operands alone."""

    def __init__(self, op, call, xp):
        self.op, self.call, self.xp = op, call, xp
        self.operands = []
        _replaced((call.args, call.kwargs), self.operands.append, lambda array: None)
        self.floating = [k for k, x in enumerate(self.operands) if _is_floating(x)]
        self._generator = np.random.default_rng(0)

    def _filled(self, operands, constant):
        remaining = iter(operands)
        return _replaced((self.call.args, self.call.kwargs), lambda _: next(remaining), constant)

    def run(self, *operands):
        args, kwargs = self._filled(operands, lambda array: self.xp.asarray(array, copy=True))
        return leaves(self.op(self.xp, *args, **kwargs))

    def reference(self, *operands):
        args, kwargs = self._filled(map(np.array, operands), np.array)
        return leaves(self.op.expected(*args, **kwargs))

    def upload(self, arrays):
        return [self.xp.asarray(np.array(array)) for array in arrays]

    def example(self, number):
        return [self.op.vary(x, number) if number else x for x in self.operands]

    def random_like(self, arrays):
        def draw(x):
            parts = self._generator.uniform(-1, 1, (2, *x.shape))
            return np.asarray(
                parts[0] + 1j * parts[1] if x.dtype.kind == "c" else parts[0], x.dtype
            )

        return list(map(draw, arrays))

    def restricted(self, function, operands, positions):
        """The floating results of `function`, as a function of the operands at `positions`."""

        def part(*chosen):
            given = dict(zip(positions, chosen))
            results = function(*(given.get(k, x) for k, x in enumerate(operands)))
            return [result for result in results if _is_floating(result)]

        return part

    @property
    def differentiable(self):
        results = self.reference(*self.operands)
        return self.op.order > 0 and bool(self.floating) and any(map(_is_floating, results))

    def with_derivatives(self):
        """The function that also gives a tangent and a gradient, where there are any."""
        if not self.differentiable:
            return self.run
        tangents = self.upload(self.random_like([self.operands[k] for k in self.floating]))
        outputs = filter(_is_floating, self.reference(*self.operands))
        cotangents = self.upload(self.random_like(list(outputs)))

        def extended(*operands):
            part = self.restricted(self.run, operands, self.floating)
            primals = [operands[k] for k in self.floating]
            tangent = ag.jvp(part, tuple(primals), tuple(tangents))[1]
            return [*self.run(*operands), *tangent, *ag.vjp(part, *primals)[1](cotangents)]

        return extended


def check_value(case):
    operands = case.upload(case.operands)
    found, expected = case.run(*operands), case.reference(*case.operands)
    assert_matches(found, expected, case.op.rtol, "value")
    device = case.xp.asarray(0).device
    for x, y in zip(found, expected):
        if isinstance(x, ag.Array):
            _assert_dtypes([x], [np.asarray(y).dtype])
            assert x.device == device, f"the result is on {x.device}"
        else:
            assert not isinstance(y, np.ndarray), "the result should be an Array"
    assert_matches(operands, case.operands, 0, "an operand was changed")


def check_single_precision(case):
    """Neither results nor derivatives widen, and they stay near those in double precision."""
    if not (case.op.single and case.floating):
        return
    narrow = [np.asarray(x, _SINGLE.get(x.dtype, x.dtype)) for x in case.operands]
    found, expected = case.run(*case.upload(narrow)), case.reference(*narrow)
    assert_matches(found, expected, 2e-4, "single precision value")
    dtypes = [x.dtype for x in expected if _is_floating(x)]
    _assert_dtypes(filter(_is_floating, found), dtypes)
    if case.differentiable:
        part = case.restricted(case.run, case.upload(narrow), case.floating)
        primals = tuple(case.upload(narrow[k] for k in case.floating))
        out, tangents = ag.jvp(part, primals, primals)
        gradients = ag.vjp(part, *primals)[1](out)
        _assert_dtypes(tangents, dtypes)
        _assert_dtypes(gradients, [x.dtype for x in primals])


def _difference(function, points, direction):
    """The derivative along `direction`, by central differences of fourth order."""
    shifted = [
        [host(y) for y in function(*(x + k * _STEP * v for x, v in zip(points, direction)))]
        for k in (-2, -1, 1, 2)
    ]
    return [(8 * (c - b) - (d - a)) / (12 * _STEP) for a, b, c, d in zip(*shifted)]


def _inner(xs, ys):
    return np.sum([np.sum(np.real(np.conj(host(x)) * host(y))) for x, y in zip(xs, ys)])


def _check_modes(case, function, reference, points, order, what):
    """Both modes of `function` against differences of `reference`; then the same for each mode."""
    direction = case.random_like(points)
    expected = _difference(reference, points, direction)
    primals = case.upload(points)
    tangent = ag.jvp(function, tuple(primals), tuple(case.upload(direction)))[1]
    assert_matches(tangent, expected, 1e-6, f"forward mode of {what}")
    weights = case.random_like(expected)
    gradients = ag.vjp(function, *primals)[1](case.upload(weights))
    assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in points]
    size = _inner(map(np.abs, weights), map(np.abs, expected)) + 0.1
    error = _inner(gradients, direction) - _inner(weights, expected)
    assert abs(error) <= 1e-6 * size, f"reverse mode of {what} is off by {error / size}"
    if order == 1:
        return
    count = len(points)

    def forward(*xs):
        return ag.jvp(function, xs[:count], xs[count:])[1]

    def reverse(*xs):
        return list(ag.vjp(function, *xs[:count])[1](list(xs[count:])))

    for mode, extra in (forward, direction), (reverse, weights):
        on_host = lambda *xs, mode=mode: mode(*case.upload(xs))  # noqa: E731
        label = f"{mode.__name__} mode of {what}"
        _check_modes(case, mode, on_host, [*points, *extra], order - 1, label)


def _subsets(positions, thorough):
    """All of `positions` together, then each alone."""
    return [positions, *([k] for k in positions if thorough and len(positions) > 1)]


def check_derivatives(case, order=None):
    if not case.differentiable:
        return
    for positions in _subsets(case.floating, order is None):
        _check_modes(
            case,
            case.restricted(case.run, case.upload(case.operands), positions),
            case.restricted(case.reference, case.operands, positions),
            [case.operands[k] for k in positions],
            (order or case.op.order) if positions is case.floating else 1,
            f"{case.op.name} in the operands {positions}",
        )


def check_vmap(case):
    """Values and derivatives against a loop, with all operands batched and with each alone."""
    if not (case.op.static and case.op.batches and case.operands):
        return
    function = case.with_derivatives()
    examples = [case.example(number) for number in range(3)]
    everything = range(len(case.operands))
    for positions in _subsets(everything, True):
        rows = [[(e if k in positions else examples[0])[k] for k in everything] for e in examples]
        looped = [map(host, function(*case.upload(row))) for row in rows]
        stacked = [np.stack(xs) if k in positions else xs[0] for k, xs in enumerate(zip(*rows))]
        axes = tuple(0 if k in positions else None for k in everything)
        found = ag.vmap(function, in_axes=axes)(*case.upload(stacked))
        expected = [np.stack(results) for results in zip(*looped)]
        assert_matches(found, expected, max(case.op.rtol, 1e-9), f"vmap over {list(positions)}")
        _assert_dtypes(found, [x.dtype for x in expected])


def check_jit(case):
    """Values and derivatives against eager mode, also for operands other than the traced ones."""
    if not case.op.static:
        return
    function = case.with_derivatives()
    compiled = ag.jit(function, strict=True)
    for number in range(2):
        found, expected = (f(*case.upload(case.example(number))) for f in (compiled, function))
        assert_matches(found, expected, max(case.op.rtol, 1e-9), f"call {number} under jit")
        _assert_dtypes(found, [host(x).dtype for x in expected])
