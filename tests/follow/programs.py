"""Ordinary Python on a vector of four numbers. Each program runs as it is on NumPy's arrays."""

import bisect
import cmath
import collections
import concurrent.futures
import copy
import dataclasses
import enum
import fractions
import functools
import heapq
import itertools
import math
import operator
import statistics
import threading
import warnings
import weakref

import numpy as np
import pandas as pd

PROGRAMS = {}
#: Those that jit runs eagerly.
EAGER = {"threads"}
MATRIX = np.arange(16.0).reshape(4, 4) / 7 + np.eye(4)


def program(function):
    PROGRAMS[function.__name__] = function
    return function


# Python's numbers


@program
def real_math(x):
    a, b, c, d = x.tolist()
    parts = math.hypot(a, b, c), math.atan2(a, d), math.log(b, c), math.fmod(d, a), math.erf(a)
    return math.fsum(parts) + math.prod([a, b]) + math.dist((a, b), (c, d)) + math.modf(c)[0]


@program
def complex_math(x):
    z = complex(x[0], x[1])
    size, angle = cmath.polar(cmath.exp(z) / cmath.sqrt(z + x[2]))
    return size + angle + cmath.rect(x[2], x[3]).imag + abs(z.conjugate() ** 2 - 1)


@program
def builtins_of_numbers(x):
    a, b = float(x[0]), x[3].item()
    return divmod(b, a)[1] + pow(a, b) + round(b) * a + int(b) * b + max(a, b, key=abs) ** 2


@program
def summaries(x):
    spreads = statistics.stdev(x) + statistics.pvariance([1.0, 2.0], x[0]) + statistics.pstdev(x, 1)
    middles = statistics.fmean(x) * statistics.median(x.tolist()) * statistics.mean(v for v in x)
    return spreads + middles + statistics.variance(x) ** fractions.Fraction(1, 3)


# Containers and iteration


@program
def iterators(x):
    steps = [b - a for a, b in itertools.pairwise(x)]
    running = itertools.accumulate(itertools.chain(steps, reversed(x)), operator.mul)
    return sum(map(operator.mul, running, itertools.cycle(x))) + functools.reduce(pow, x[:2])


@program
def generators(x):
    def averages():
        total = 0.0
        for count in itertools.count(1):
            total += yield total / count

    source = averages()
    next(source)
    return sum(source.send(value) ** 2 for value in x)


@program
def ordered_containers(x):
    heap, line = [], [0.0]
    for k, value in enumerate(x):
        heapq.heappush(heap, (math.sin(3 * value), k))
        bisect.insort(line, math.cos(3 * value))
    return heapq.heappop(heap)[0] * line[1] + sorted(x, key=lambda v: -v)[1] ** 2


@program
def mappings(x):
    totals, recent = collections.defaultdict(float), collections.deque(maxlen=3)
    for name, value in zip("abab", x, strict=True):
        totals[name] += value**2
        recent.appendleft(totals[name])
    return copy.deepcopy(totals)["a"] * np.array(recent).dot(x[:3])


# Objects and functions that hold functions


@dataclasses.dataclass
class Vector:
    x: float
    y: float

    def __post_init__(self):
        self.length = math.hypot(self.x, self.y)

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __array__(self, dtype=None, copy=None):
        return np.array([self.x, self.y], dtype)

    @functools.cached_property
    def angle(self):
        return math.atan2(self.y, self.x)


@program
def objects(x):
    total = Vector(*x[:2]) + dataclasses.replace(Vector(*x[2:]), y=x[0] ** 2)
    length, angle = operator.attrgetter("length", "angle")(weakref.ref(total)())
    return length * angle + np.sum(np.sin(total))


@program
def wrappers(x):
    @functools.cache
    def power(n):
        return 1.0 if n == 0 else x[1] * power(n - 1)

    scaled = functools.partial(np.multiply, x[0])
    return operator.methodcaller("sum")(scaled(x)) * power(3) + operator.itemgetter(2)(x)


@program
def threads(x):
    out = np.zeros(2)

    def work():
        out[1] = math.sin(x[0])

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return sum(pool.map(lambda v: math.exp(v), x)) * out[1]


# NumPy's own arrays


@program
def raw_writes(x):
    table = np.zeros((4, 4))
    row = table[1]
    np.fill_diagonal(table, x)
    table[:, 0] += x**2
    np.multiply(x, x[0], out=table[3])
    table.flat[2] = x[1]
    table.conj().T[2] *= x[3]
    np.add.at(table, ([0, 0], [3, 3]), x[2:])
    return row.dot(table).dot(MATRIX.dot(x))


@program
def conversions(x):
    block = np.array([[x[0], 1], (2.0, float(x[1]))])
    joined = np.r_[block.ravel(), np.fromiter((v * v for v in x), float), np.float64(x[2])]
    return np.sum(np.asarray(list(joined)) ** 2) + np.full(2, x[3]).prod()


@program
def functions_as_arguments(x):
    bent = np.vectorize(lambda v: v * v if v > 1 else math.sin(v))(x)
    pieces = np.piecewise(x, [x < 1, x >= 1], [np.cos, lambda v: v**3])
    return np.apply_along_axis(lambda row: math.hypot(*row), 1, np.stack([bent, pieces])).prod()


@program
def questions_about_types(x):
    answers = isinstance(x, np.ndarray), np.isscalar(x[0]), type(float(x[0])) is float
    layouts = x.flags.c_contiguous, x[::2].flags.c_contiguous, np.outer(x, x).T.flags.f_contiguous
    return np.sum(x**2) * sum(2**k for k, flag in enumerate(answers + layouts) if flag)


@program
def masked_arrays(x):
    return np.ma.masked_greater(x * x, 4).mean() + np.ma.array(x, mask=[0, 1, 0, 0]).std()


@program
def frames(x):
    frame = pd.DataFrame({"a": x, "b": MATRIX[0]})
    frame["c"] = frame["a"] * frame["b"] + np.sin(frame["a"])
    return frame["c"].sum() * frame.loc[2, "a"]


class Labelled(np.ndarray):
    def __new__(cls, values, label):
        self = np.asarray(values).view(cls)
        self.label = label
        return self

    def __array_finalize__(self, source):
        self.label = getattr(source, "label", "")


class OnBuffer(np.ndarray):
    def __new__(cls, values, shape, **options):
        return super().__new__(cls, shape, float, values, **options)


@program
def subclass_as_view(x):
    y = np.sin(Labelled(x, "three"))[1:]
    return float(y.sum()) * len(y.label)


@program
def subclass_on_buffer(x):
    squares = np.outer(x, x)
    shared = OnBuffer(squares, (2, 8))
    shared[0, 1] *= x[3]
    part = OnBuffer(squares.T, (2, 2), offset=8, order="F")
    return np.sum(squares * MATRIX) + np.sum(np.asarray(part) ** 2 * MATRIX[:2, :2])


@program
def array_on_buffer(x):
    return np.ndarray(3, buffer=x * x, offset=8).dot(x[:3])


@program
def flat_iterators(x):
    table = np.zeros((2, 2))
    table[:] = x.reshape(2, 2) ** 2
    total = table.T.flat[1] * MATRIX.T.flat[6]
    for source in table.T.flat, np.outer(x, x[:2]).T.flat, MATRIX.T.flat:
        total *= next(source) + next(source)
        total += np.sum(source.base.flat) * source.copy()[1] + np.sum(source.base.flat > 1.1)
        total += sum(v * x[k % 4] for k, v in enumerate(source)) + len(list(source))
    return total


class Pair:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __rmul__(self, factor):
        return Pair(factor * self.a, math.sin(factor) * self.b)

    def __add__(self, other):
        return Pair(self.a + other.a, self.b + other.b)

    def __gt__(self, number):
        return self.a > number


class Row(Pair):
    def __len__(self):
        return 2

    def __getitem__(self, position):
        return (self.a, self.b)[position]


@program
def numpy_numbers_beside_objects(x):
    one = x[0] * Pair(x[1], 2.0)
    several = x[:2] * np.array([one, Pair(1.0, x[3])])
    counts = np.array([1.0, 2.0], object)
    counts += x[2:]
    total = several[0] + several[1]
    return total.a * total.b + np.sum(x[2] * Row(x[3], 1.0)) + counts[1] * np.sum(x < one)


class Stage(enum.IntEnum):
    LATE = 40


class Metres(float):
    pass


@program
def identities_and_subclasses_of_numbers(x):
    total = float(x[0]) * Metres(2.0) + Metres(3.0) / float(x[1])
    total += x[2] * ((float(x[0]) > 0.65) is True) + x[3] * operator.is_(x[0] > 0.65, np.False_)
    for step in range(50):
        total = 0.9 * total + x[1] * (step == Stage.LATE) + x[2] * ((step > 20) is not False)
    return total


@program
def iterators_of_numpy(x):
    table, total = np.outer(x, x[:2]), 0.0
    for k, (a, b) in enumerate(np.nditer([table[::-1].T, x[::-1]])):
        total += k * a * b
    with np.nditer(table.T, flags=["multi_index"], op_flags=["readwrite"]) as cursor:
        for element in cursor:
            element[...] = element**2 + cursor.multi_index[0] * cursor.iterindex
    out = np.zeros(4)
    cursor = np.nditer([x, out], ["c_index"], [["readonly"], ["writeonly"]])
    while not cursor.finished:
        cursor[1] = math.sin(cursor[0]) * cursor.index
        cursor.iternext()
    pairs = np.broadcast(x[:, None], [1.0, x[0]])
    return total + table.sum() + out.dot(x) + pairs.size * sum(a * b for a, b in pairs)


@program
def matrices(x):
    m = np.matrix(np.outer(x, x) + MATRIX)
    u, s, _ = np.linalg.svd(m)
    parts = (m.I * m.T)[0, 1], np.linalg.det(m), np.linalg.solve(m, m[0].T)[1, 0], s[0] * u[0, 0]
    return sum(parts) * m.A1[5] + np.linalg.cholesky(m * m.T)[1, 0] + np.linalg.eigvalsh(m)[0]


@program
def other_sequences(x):
    point = collections.namedtuple("Point", "a b")(*x[:2])
    return np.linalg.norm(point) * np.prod(collections.deque(x)) + np.dot([point, point], point)[0]


@program
def errors_that_are_caught(x):
    """Of two points on either side of 0.65, only one raises."""
    try:
        total = np.linalg.cholesky(np.diag(x - 0.65)).sum()
    except np.linalg.LinAlgError:
        total = x[1] ** 3
    try:
        total += x[(6.2 * x[:1]).astype(int)].sum()
    except IndexError:
        total += x[2] ** 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return total + np.sqrt(x - 0.65).sum()
        except RuntimeWarning:
            return total + x[0] ** 2


@program
def draws_with_tracked_parameters(x):
    total = 0.0
    np.random.seed(3)
    for source in np.random.default_rng(1), np.random.RandomState(2), np.random:
        total += source.normal(x[0], x[1]) * source.uniform(high=x, size=(2, 4)).prod()
        total += source.lognormal([x[0], 1.0], 0.5).sum() + source.exponential(x[2], 3).sum()
        total += source.laplace(scale=x)[1] + source.logistic(x[3]) + source.gumbel(1, x[0])
        total += source.rayleigh(x[1]) * source.permutation(x)[0] + source.choice(x, 3).prod()
        total += source.choice(x, p=[0.1, 0.2, 0.3, 0.4]) * source.normal()
    return total
