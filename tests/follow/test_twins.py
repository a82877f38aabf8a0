"""Twins of real Python, run on plain values, give what the plain code gives."""

import argparse
import ast
import asyncio
import bisect
import calendar
import collections
import configparser
import contextlib
import copy
import dataclasses
import decimal
import difflib
import email
import enum
import fractions
import functools
import heapq
import io
import ipaddress
import json
import pprint
import random
import re._parser
import statistics
import subprocess
import sys
import textwrap
import tokenize
import tomllib
import traceback
import types

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, signal, sparse, stats

import arraygrad as ag
from arraygrad._follow import libraries, twins
from arraygrad._follow.libraries import Treatment
from arraygrad._follow.loop_code import loops_in
from arraygrad._follow.rewriting import rewritten
from arraygrad._follow.running import call_followed

pytestmark = pytest.mark.interpreter
TEXT = textwrap.__doc__ + textwrap.TextWrapper.__doc__
SOURCE = "def f(a, *b, c=1):\n    return [x async for x in a if b] or {c: f'{a!r:>3}'}\n"
DATA = np.random.default_rng(0).normal(size=(12, 4))


def arguments():
    parser = argparse.ArgumentParser(prog="p")
    parser.add_argument("-n", type=int, nargs="+", choices=range(5))
    parser.add_subparsers(dest="verb").add_parser("go").add_argument("--far", action="count")
    return vars(parser.parse_args(["go", "--far", "--far"])), parser.format_help()


def settings():
    parser = configparser.ConfigParser()
    parser.read_string("[a]\nx = 1\ny = %(x)s2\n")
    return dict(parser["a"]), tomllib.loads("[t]\nv = [1, 2.5, {k = 'z'}]\nd = 1979-05-27")


def classes():
    @functools.total_ordering
    @dataclasses.dataclass(frozen=True, slots=True)
    class Point:
        x: int
        tags: tuple = dataclasses.field(default_factory=tuple)

        def __lt__(self, other):
            return self.x < other.x

    colour = enum.Flag("Colour", "RED BLUE")
    pair = collections.namedtuple("Pair", "a b")(1, [Point(2)])
    return (
        Point(1) >= Point(0),
        str(colour.RED | colour.BLUE),
        copy.deepcopy(pair._replace(a=3)).b[0].x,
    )


def language():
    seen = []

    def produce():
        try:
            seen.append((yield from (k * k for k in range(3))))
        finally:
            seen.append("closed")

    class Base:
        def __getattr__(self, name):
            return name

        def describe(self):
            return "base"

    class Derived(Base):
        def describe(self):
            return [super(Derived, self).describe() for _ in "a"] + [super().describe(), self.other]

    for subject in (1, [1, 2, 3], {"k": 2}, fractions.Fraction(1, 2), "s"):
        match subject:
            case int(n) | {"k": n}:
                seen.append(n)
            case [first, *rest] if rest:
                seen.append((first, rest))
            case fractions.Fraction(denominator=d):
                continue
            case _:
                break
    try:
        with contextlib.ExitStack() as stack:
            stack.callback(seen.append, "left")
            raise ExceptionGroup("two", [KeyError(1), ValueError(2)])
    except* KeyError as group:
        seen.append(len(group.exceptions))
    except* ValueError:
        seen.append(np.float32 == None)  # noqa: E711
    table = [0, 1, 2, 3]
    table[1:3], (a, *b) = "xy", table
    del table[0]
    return (
        list(produce()),
        Derived().describe(),
        seen,
        d,
        table,
        a,
        b,
        0 < a + 1 <= 1,
        f"{a:{a + 3}}",
    )


def containers():
    heap, ordered = [5, 1, 4], [1, 9]
    heapq.heapify(heap), heapq.heappush(heap, 0), bisect.insort(ordered, 4)
    chain = collections.ChainMap({"a": 1}, collections.Counter("abca") - collections.Counter("b"))
    return (
        heap,
        ordered,
        dict(chain),
        heapq.nsmallest(2, heap),
        random.Random(3).sample(range(99), 5),
    )


def tables():
    frame = pd.DataFrame(DATA, columns=list("abcd")).assign(k=list("xyz") * 4)
    means = frame.groupby("k").mean().merge(frame.head(3), on="k")
    return means.to_string(), frame["a"].rolling(3).sum().fillna(0).tolist()


PROGRAMS = {
    "argparse": arguments,
    "settings": settings,
    "classes": classes,
    "language": language,
    "containers": containers,
    "text": lambda: (
        textwrap.fill(TEXT, 30),
        list(difflib.ndiff(TEXT.split()[:40], TEXT.split()[9:50])),
    ),
    "syntax": lambda: (
        ast.unparse(ast.parse(SOURCE)),
        list(tokenize.generate_tokens(io.StringIO(SOURCE).readline)),
    ),
    "patterns": lambda: repr(re._parser.parse(r"(?P<n>a+?|[^b-d]{2,3})(?=x)\1")),
    "formats": lambda: (
        pprint.pformat({k: [k] * 30 for k in "ab"}),
        json.dumps({"a": [1.5, None]}, indent=1),
    ),
    "mail": lambda: email.message_from_string("To: a@b.c\nSubject: hi\n\nbody").as_string(),
    "dates": lambda: (
        calendar.month(2024, 2),
        list(map(str, ipaddress.ip_network("10.0.0.0/29").subnets())),
    ),
    "numbers": lambda: (
        statistics.stdev(map(fractions.Fraction, range(9))),
        statistics.quantiles(DATA[0].tolist()),
        decimal.Decimal(2).sqrt(),
        fractions.Fraction("3.14159").limit_denominator(99),
    ),
    "coroutines": lambda: asyncio.run(asyncio.sleep(0, 5)),
    "numpy": lambda: (
        np.polynomial.Legendre.fit(DATA[:, 0], DATA[:, 1], 3).roots(),
        np.ma.median(np.ma.masked_less(DATA, 0), 0).data,
        np.array2string(DATA),
        np.unique(DATA.round() + 0.0, return_counts=True),  # Some sorts pick a zero at random.
        np.r_[1:2:3j, DATA[0]],
    ),
    "scipy": lambda: (
        stats.gamma(2.0).ppf([0.1, 0.9]),
        signal.butter(4, 0.2, output="sos"),
        stats.ttest_ind(*DATA.T[:2])[:],
        interpolate.CubicSpline(range(12), DATA)(2.5),
        sparse.kron(sparse.eye(2), DATA).tocsr()[3].toarray(),
    ),
    "pandas": tables,
}


@pytest.fixture
def everything_is_followed(monkeypatch):
    """Also the parts of the standard library that usually run as they are."""
    usual = libraries.of_python
    kept = ("_frozen_importlib", "importlib", "threading", "asyncio", "selectors", "warnings")

    def treatment(module, filename):
        found = usual(module, filename)
        is_opened = found in (Treatment.UNKNOWN, Treatment.QUIET) and not module.startswith(kept)
        return Treatment.FOLLOW if is_opened else found

    monkeypatch.setattr(libraries, "of_python", treatment)


SMALL = ["classes", "containers", "language", "numbers", "patterns", "text"]


@pytest.mark.parametrize(
    ("name", "is_hot"), [*((name, False) for name in PROGRAMS), *((name, True) for name in SMALL)]
)
def test_twins_give_the_plain_results(name, is_hot, everything_is_followed, monkeypatch):
    expected = PROGRAMS[name]()
    if is_hot:
        monkeypatch.setattr(twins, "HOT", 1)
        monkeypatch.setattr(twins, "_versions", {})
    np.testing.assert_equal(call_followed(PROGRAMS[name]), expected)


@pytest.mark.parametrize("name", [*SMALL, "numpy"])
@pytest.mark.filterwarnings("ignore::arraygrad.JitFallbackWarning")
def test_watched_twins_give_the_plain_results(name, everything_is_followed):
    expected = repr(PROGRAMS[name]())
    compiled = ag.jit(lambda x: (x + 1, repr(PROGRAMS[name]())))
    assert compiled(1.0) == compiled(1.0) == (2.0, expected)


def code_objects(code):
    yield code
    for constant in code.co_consts:
        yield from code_objects(constant) if type(constant) is types.CodeType else ()


@pytest.mark.parametrize("module", [difflib, heapq])
def test_each_loop_has_a_body(module):
    from bytecode import Bytecode

    bodies = 0
    for code in code_objects(module.__loader__.get_code(module.__name__)):
        if twins.can_follow(code):
            assert rewritten(code, watching=True, is_hot=False).co_name == code.co_name
            for loop in loops_in(code, list(Bytecode.from_code(code)))[1]:
                bodies += rewritten(loop.body, watching=True, is_hot=False).co_argcount >= 2
    assert bodies >= 8


def test_a_traceback_shows_the_user_s_lines():
    def inner(x):
        return x[7]

    def outer(x):
        return inner(np.asarray(x))

    with pytest.raises(IndexError) as caught:
        ag.grad(outer)(np.ones(2))
    frames = [f for f in traceback.extract_tb(caught.tb) if f.filename == __file__]
    assert [frame.line for frame in frames[1:]] == ["return inner(np.asarray(x))", "return x[7]"]


def test_a_debugger_steps_through_the_user_s_lines():
    def f(x):
        y = 2 * x
        return y * y

    def lines(run):
        seen, before = [], sys.gettrace()

        def trace(frame, event, _):
            if frame.f_code.co_name == "f" and frame.f_code.co_filename == __file__:
                seen.append((event, frame.f_lineno, sorted(frame.f_locals)))
                return trace

        sys.settrace(trace)
        try:
            run(1.0)
        finally:
            sys.settrace(before)
        return seen

    assert lines(ag.grad(f)) == lines(f) != []


def test_an_unknown_python_works_without_twins():
    program = """
import sys, warnings
sys.version_info = (3, 99, 0)
import arraygrad._follow.twins
sys.version_info = real
import numpy as np, arraygrad as ag
f = ag.jit(ag.grad(lambda x: np.sum(x * x)))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    assert f(np.ones(2)).tolist() == [2, 2] and f(np.ones(3)).tolist() == [2, 2, 2]
assert len(caught) == 1 and "bytecode" not in sys.modules
try:
    ag.grad(lambda x: np.asarray(x).sum())(np.ones(2))
except ag.GradientLostError:
    print("refused")
"""
    known = "import sys, numpy, array_api_compat, optree; real = sys.version_info"
    done = subprocess.run([sys.executable, "-c", known + program], capture_output=True, text=True)
    assert done.stdout == "refused\n", done.stderr
