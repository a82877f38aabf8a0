"""Linear algebra on the entries of one small real matrix, without loops or branches.

Each algorithm gives its results and whether it *doubts* them: for a matrix that is singular to
rounding, not finite or near the ends of the range, only LAPACK itself says what NumPy says.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from arraygrad._compiler.fusion.terms import Term, apply, where

Matrix: TypeAlias = list[list[Term]]
#: The results, each with its entries in row-major order, and the doubt.
Outcome: TypeAlias = tuple[Sequence[Sequence[Term]], Term]

#: A pivot this much smaller than its column may be an exact zero with other rounding.
_NEGLIGIBLE = 1e-14
#: Products of six numbers between this and its reciprocal are within range.
_MODERATE = 1e45
_TINY = 1e-300


def _sum(terms: Iterable[Term]) -> Term:
    return functools.reduce(operator.add, terms)


def _product(terms: Iterable[Term]) -> Term:
    return functools.reduce(operator.mul, terms)


def _either(flags: Iterable[Term]) -> Term:
    return functools.reduce(operator.or_, flags)


def _flat(matrix: Iterable[Iterable[Term]]) -> list[Term]:
    return list(itertools.chain.from_iterable(matrix))


def _constant(number: float, like: Term) -> Term:
    return Term(like.make, like.make.constant(number, like.value.dtype))  # type: ignore[attr-defined]


def _identity(a: Matrix) -> Matrix:
    return [[_constant(i == j, a[0][0]) for j in range(len(a))] for i in range(len(a))]


def _column_sizes(a: Matrix) -> list[Term]:
    return [_sum(map(abs, column)) for column in zip(*a)]


def _is_large(a: Matrix) -> Term:
    """Or not finite."""
    return ~(_sum(_column_sizes(a)) < _MODERATE)


class _Elimination:
    """Gaussian elimination with partial pivoting of `a`, applied to those `beside` it too."""

    def __init__(self, a: Matrix, *beside: Matrix) -> None:
        size = len(a)
        rows = [_flat(parts) for parts in zip(a, *beside)]
        self._a = a
        #: That of the permutation.
        self.sign = _constant(1, a[0][0])
        for k, row in enumerate(rows):
            for other in rows[k + 1 :]:
                swap = abs(other[k]) > abs(row[k])
                self.sign = where(swap, -self.sign, self.sign)
                for j in range(k, len(row)):
                    row[j], other[j] = where(swap, other[j], row[j]), where(swap, row[j], other[j])
            pivot = where(row[k].equals(0), 1, row[k])
            for other in rows[k + 1 :]:
                factor = other[k] / pivot
                for j in range(k + 1, len(row)):
                    other[j] = other[j] - factor * row[j]
        #: Its entries below the diagonal mean nothing.
        self.upper = [row[:size] for row in rows]
        self.beside = [row[size:] for row in rows]
        self.pivots = [rows[k][k] for k in range(size)]

    def is_singular(self) -> Term:
        pairs = zip(self.pivots, _column_sizes(self._a))
        return _either(~(abs(pivot) > size * _NEGLIGIBLE + _TINY) for pivot, size in pairs)

    def leaves_range(self) -> Term:
        tiny = ((abs(pivot) < 1 / _MODERATE) & pivot.differs(0) for pivot in self.pivots)
        return _is_large(self._a) | _either(tiny)

    def determinant(self) -> Term:
        return _product([self.sign, *self.pivots]) + 0


def _substituted(triangle: Matrix, b: Matrix, *, lower: bool) -> Matrix:
    solved: dict[int, list[Term]] = {}
    for i in range(len(b)) if lower else reversed(range(len(b))):
        row = b[i]
        for k, known in solved.items():
            row = [entry - triangle[i][k] * x for entry, x in zip(row, known)]
        reciprocal = 1 / triangle[i][i]
        solved[i] = [entry * reciprocal for entry in row]
    return [solved[i] for i in range(len(b))]


def solve(a: Matrix, b: Matrix) -> Outcome:
    system = _Elimination(a, b)
    return [_flat(_substituted(system.upper, system.beside, lower=False))], system.is_singular()


def inv(a: Matrix, *, tolerant: bool = False) -> Outcome:
    return solve(a, _identity(a))


def solve_triangular(a: Matrix, b: Matrix, *, lower: bool, guarded: bool) -> Outcome:
    used = [row[: i + 1] if lower else row[i:] for i, row in enumerate(a)]
    singular = _either(abs(a[k][k]) < _TINY for k in range(len(a)))
    doubt = singular | ~(_sum(map(abs, _flat(used))) < 1 / _TINY)
    return [_flat(_substituted(a, b, lower=lower))], doubt


def det(a: Matrix) -> Outcome:
    system = _Elimination(a)
    return [[system.determinant()]], system.leaves_range()


def slogdet(a: Matrix) -> Outcome:
    system = _Elimination(a)
    value = system.determinant()
    results = [[apply("copysign", 1, value)], [apply("log", abs(value))]]
    return results, system.leaves_range() | system.is_singular()


def cholesky(a: Matrix) -> Outcome:
    size = len(a)
    factor = [[_constant(0, a[0][0])] * size for _ in a]
    doubts = []
    for j in range(size):
        column = [a[i][j] for i in range(j, size)]
        for k in range(j):
            column = [x - factor[i][k] * factor[j][k] for i, x in enumerate(column, j)]
        doubts.append(~(column[0] > abs(a[j][j]) * _NEGLIGIBLE + _TINY))
        factor[j][j] = apply("sqrt", column[0])
        reciprocal = 1 / factor[j][j]
        for i, x in enumerate(column[1:], j + 1):
            factor[i][j] = x * reciprocal
    return [_flat(factor)], _either(doubts)


class _Dual(NamedTuple):
    """A number and its slope. None is a zero that is known beforehand, and costs nothing."""

    value: Any
    slope: Any


def _signed_sum(terms: Iterable[tuple[int, Any, Any]]) -> Any:
    """The sum of ``(-1) ** parity * a * b``, where a factor may be None for 0 or True for 1."""
    total = None
    for parity, a, b in terms:
        if a is not None and b is not None:
            term = b if a is True else a if b is True else a * b
            if total is None:
                total = -term if parity % 2 else term
            else:
                total = total - term if parity % 2 else total + term
    return total


def _dot(terms: Sequence[tuple[int, _Dual, _Dual]]) -> _Dual:
    slopes = [((k, a.slope, b.value), (k, a.value, b.slope)) for k, a, b in terms]
    values = ((k, a.value, b.value) for k, a, b in terms)
    return _Dual(_signed_sum(values), _signed_sum(itertools.chain.from_iterable(slopes)))


def _expanded_cofactors(a: Sequence[Sequence[_Dual]]) -> list[list[_Dual]]:
    """By Laplace's expansion, which divides by nothing. Those of a row share their minors."""
    size = len(a)

    @functools.cache
    def minor(first_row: int, columns: tuple[int, ...]) -> _Dual:
        """Of consecutive rows. It is expanded along the one next to the row that is left out."""
        if not columns:
            return _Dual(True, None)
        position = 0 if first_row else len(columns) - 1
        row, rest = a[first_row + position], first_row + (first_row > 0)
        return _dot([
            (position + k, row[j], minor(rest, columns[:k] + columns[k + 1 :]))
            for k, j in enumerate(columns)
        ])  # fmt: skip

    def cofactor(i: int, j: int) -> _Dual:
        columns = [k for k in range(size) if k != j]
        terms = []
        for chosen in itertools.combinations(range(size - 1), i):
            above = tuple(columns[k] for k in chosen)
            below = tuple(k for k in columns if k not in above)
            parity = i + j + sum(chosen) - sum(range(i))
            terms.append((parity, minor(0, above), minor(i + 1, below)))
        return _dot(terms)

    return [[cofactor(i, j) for j in range(size)] for i in range(size)]


def _cofactors(a: Matrix, direction: Matrix | None) -> Outcome:
    """The cofactors, or their slope in a `direction`."""
    size, part = len(a), int(direction is not None)
    span, zero = range(size), _constant(0, a[0][0])
    if size <= 3:  # Minors of order 2 are as accurate as elimination makes them.
        entries = [[_Dual(a[i][j], direction and direction[i][j]) for j in span] for i in span]
        results = [entry[part] for entry in itertools.chain(*_expanded_cofactors(entries))]
        one = _constant(1, zero)
        return [[zero if x is None else one if x is True else x for x in results]], _is_large(a)
    # With U = M A, the cofactors of A are those of U times det(M) M.T.
    system = _Elimination(a, _identity(a), *([direction] if direction else []))
    entries = [
        [_Dual(upper[j] if j >= i else None, beside[size + j] if part else None) for j in span]
        for i, (upper, beside) in enumerate(zip(system.upper, system.beside))
    ]
    inner = _expanded_cofactors(entries)
    results = [
        _signed_sum((0, system.beside[k][i], inner[k][j][part]) for k in span) * system.sign
        for i in span
        for j in span
    ]
    return [results], system.leaves_range()


def _rotate(a: Matrix, vectors: Matrix, p: int, q: int) -> None:
    """Jacobi's rotation, which makes the entries (p, q) and (q, p) of symmetric `a` zero."""
    off, gap = a[p][q], a[q][q] - a[p][p]
    # Squares of smaller entries would soon be subnormal, which is slow.
    off = where(abs(off) < 1e-30, 0, off)
    root = apply("sqrt", gap * gap + 4 * (off * off) + 1e-200)
    tangent = 2 * off / (gap + apply("copysign", root, gap))
    cosine = 1 / apply("sqrt", 1 + tangent * tangent)
    sine = tangent * cosine
    a[p][p], a[q][q] = a[p][p] - tangent * off, a[q][q] + tangent * off
    a[p][q] = a[q][p] = _constant(0, off)
    for k, row in [*enumerate(a), *((None, row) for row in vectors)]:
        if k not in (p, q):
            row[p], row[q] = cosine * row[p] - sine * row[q], sine * row[p] + cosine * row[q]
            if k is not None:
                a[p][k], a[q][k] = row[p], row[q]


#: Jacobi's method converges quadratically, and by these counts it has nearly always done so.
JACOBI_SWEEPS = {1: 0, 2: 1, 3: 5, 4: 6}


def eigh(a: Matrix, **params: bool) -> Outcome:
    """From the lower triangle. The signs of the vectors are not LAPACK's."""
    span = range(len(a))
    pairs = list(itertools.combinations(span, 2))
    size = _sum(abs(a[i][j]) for i in span for j in range(i + 1))
    doubt = ~(size < 1 / _TINY) | ((size < _TINY) & size.differs(0))
    size = where(size.equals(0), 1, size)
    scale = 1 / size
    a, vectors = [[a[max(i, j)][min(i, j)] * scale for j in span] for i in span], _identity(a)
    for p, q in pairs * JACOBI_SWEEPS[len(a)]:
        _rotate(a, vectors, p, q)
    doubt = _either([doubt, *(abs(a[p][q]) > math.ulp(1) for p, q in pairs)])
    values = [a[k][k] for k in span]
    for p, q in pairs:
        swap = values[q] < values[p]
        for row in (values, *vectors):
            row[p], row[q] = where(swap, row[q], row[p]), where(swap, row[p], row[q])
    return [[value * size for value in values], _flat(vectors)], doubt


def eigvalsh(a: Matrix) -> Outcome:
    (values, _), doubt = eigh(a)
    return [values], doubt


#: By the name of the primitive, whose parameters each takes.
ALGORITHMS: dict[str, Callable[..., Outcome]] = {
    "cholesky": cholesky,
    "cofactor": lambda a: _cofactors(a, None),
    "cofactor_slope": _cofactors,
    "det": det,
    "eigh": eigh,
    "eigvalsh": eigvalsh,
    "inv": inv,
    "slogdet": slogdet,
    "solve": solve,
    "solve_triangular": solve_triangular,
}
