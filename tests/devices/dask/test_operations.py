"""The table of operations on chunked arrays, and what needs whole matrices or lines."""

import dask.array as da
import numpy as np
import pytest

import arraygrad as ag
from tests.devices.dask.tools import in_halves, nothing_computed
from tests.devices.plans import entries, is_standard
from tests.ops import checks
from tests.support import assert_close

NP = ag.namespace(np)
generator = np.random.default_rng(2)
TALL, SQUARE = generator.normal(size=(9, 3)), generator.normal(size=(4, 4))
#: The lengths of their results depend on values, so they take only arrays made from NumPy's.
NEED_VALUES = ("arange", "repeat", "unique_")
NEED_WHOLE_AXES = ("linalg.", "fft.", "sort", "argsort", "searchsorted", "isin")


class ChunkedCase(checks.Case):
    def upload(self, arrays):
        if self.op.name.startswith(NEED_VALUES):
            return super().upload(arrays)
        if self.op.name.startswith(NEED_WHOLE_AXES):
            whole = 2 if self.op.name.startswith("linalg.") else 64
            return [self.xp.asarray(in_halves(x, range(np.ndim(x) - whole))) for x in arrays]
        return [self.xp.asarray(in_halves(x)) for x in arrays]

    def run(self, *operands):
        with nothing_computed():
            return super().run(*operands)


@entries("dask.array", is_standard)
def test_table(op, xp):
    for number, call in enumerate(op.calls):
        case = ChunkedCase(op, call, xp)
        checks.check_value(case)
        if not number:
            checks.check_derivatives(case, order=1)


def _positive(xp, a):
    return a @ a.mT + xp.eye(4)


@pytest.mark.parametrize(
    ("f", "matrix", "chunks"),
    [
        (lambda xp, a: xp.linalg.qr(a)[0] ** 2, TALL, (4, 3)),
        (lambda xp, a: xp.linalg.svdvals(a), TALL, (4, 3)),
        (lambda xp, a: xp.linalg.svd(a, full_matrices=False)[0] ** 2, TALL, (4, 3)),
        (lambda xp, a: xp.linalg.solve(a.mT @ a, a.mT), TALL, (4, 3)),
        (lambda xp, a: xp.linalg.cholesky(_positive(xp, a)), SQUARE, 2),
        (lambda xp, a: xp.linalg.inv(a), SQUARE, 2),
        (lambda xp, a: xp.linalg.solve(a, a[0]), SQUARE, 2),
        (lambda xp, a: xp.sort(a, axis=1) * xp.abs(xp.fft.fft(a)), TALL, (4, 3)),
        (lambda xp, a: xp.take_along_axis(a, xp.argmax(a, axis=1)[:, None], axis=1), TALL, (4, 3)),
    ],
)
def test_what_works_across_chunks(xp, f, matrix, chunks):
    def run(xp, a):
        return ag.value_and_grad(lambda a: xp.sum(xp.sin(f(xp, a))))(a)

    with nothing_computed():
        found = run(xp, da.from_array(matrix, chunks))
    for part, expected in zip(da.compute(*found), run(NP, matrix)):
        assert_close(part, expected)


@pytest.mark.parametrize("name", ["det", "eigh", "eig", "pinv", "slogdet", "svd", "qr", "expm"])
def test_what_dask_lacks_is_refused(xp, name):
    with nothing_computed(), pytest.raises(NotImplementedError, match="does not gather"):
        getattr(xp.linalg, name)(da.from_array(SQUARE, 2))


def test_lines_are_not_gathered(xp):
    for f in xp.sort, xp.fft.fft:
        with nothing_computed(), pytest.raises(NotImplementedError, match="one chunk"):
            f(da.from_array(SQUARE, 2))


def test_solve_notices_when_pivoting_within_chunks_fails(xp):
    a = SQUARE.copy()
    a[:2, :2] *= 1e-14
    with pytest.raises(np.linalg.LinAlgError, match="pivots only within chunks"):
        np.asarray(xp.linalg.solve(da.from_array(a, 2), da.ones(4)))
