"""Slices at run-time places, against NumPy's own indexing."""

import numpy as np
import pytest

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.reverse import linearize
from arraygrad._ops.windows import Run, read_window, write_window

X = np.arange(120.0).reshape(4, 5, 6)
#: The parts for an integer value, and what they mean for a Python integer.
CASES = [
    (lambda i: [i], lambda i: (i,)),
    (lambda i: [slice(1, -1), i - 3], lambda i: np.s_[1:-1, i - 3]),
    (lambda i: [2, Run(i, 2), i], lambda i: np.s_[2, i : i + 2, i]),
    (lambda i: [i, slice(None), Run(i + 3, 2, -2)], lambda i: np.s_[i, :, i + 3 : i : -2]),
]


@pytest.mark.parametrize(("parts", "key"), CASES)
def test_reads_writes_and_their_transposes(parts, key):
    i, value = np.int64(1), -X[key(1)]
    expected = X.copy()
    expected[key(1)] = value
    np.testing.assert_array_equal(read_window(X, parts(i)), X[key(1)])
    (written,), pullback = linearize(lambda x, v: [write_window(x, parts(i), v)], [X, value])
    np.testing.assert_array_equal(written, expected)
    for found, wanted in zip(pullback([X]), [np.maximum(expected, 0), X[key(1)]]):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(("parts", "key"), CASES)
@pytest.mark.parametrize("batched", [(True, False), (False, True), (True, True)])
def test_batches(parts, key, batched):
    xs, places = [X, 2 * X if batched[0] else X], [0, 2 * batched[1]]
    args = [np.array(a if flag else a[0]) for a, flag in zip((xs, places), batched)]

    def both(x, i):
        return [read := read_window(x, parts(i)), write_window(x, parts(i), -read)]

    for x, i, read, written in zip(xs, places, *map_batch(both, args, batched)):
        np.testing.assert_array_equal(read, x[key(i)])
        written[key(i)] *= -1
        np.testing.assert_array_equal(written, x)


@pytest.mark.parametrize(
    "part", [np.int64(4), np.int64(-5), Run(np.int64(3), 2), Run(np.int64(-1), 1)]
)
def test_out_of_range(part):
    with pytest.raises(IndexError, match="axis 0 with size 4"):
        read_window(X, [part])
