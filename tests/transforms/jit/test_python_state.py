"""Random programs that read Python's state in many ways, while it changes between their calls."""

import collections
import contextvars
import dataclasses
import functools
import os
import random
import re
import sys
import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import arraygrad as ag
from tests.support import assert_close

#: How to make some state that holds the number V, how to read it, and ways to set it to V.
#: S and T stand for names of the program's own.
PLACES = [
    ("S = V", "S", ["S = V"]),
    ("S = V", "globals()['S']", ["S = V"]),
    ("S = V", "eval('S')", ["S = V"]),
    ("S = [0, V]", "S[-1]", ["S[-1] = V", "S.append(V)", "S = [V]"]),
    ("S = [V]", "sum(S) * len(S)", ["S.insert(0, V)", "S[:] = [V, V]"]),
    ("S = [V]", "max(v for v in S)", ["S += [V]", "S[0] = V"]),
    ("S = {'a': {'b': V}}", "S['a']['b']", ["S['a']['b'] = V", "S.update(a={'b': V})"]),
    ("S = {}", "S.get('a', 1.0)", ["S['a'] = V", "S.pop('a', None)"]),
    ("S = {V: 1}", "sum(k * v for k, v in S.items())", ["S[V] = 2"]),
    ("S = {V}", "min(S) + (0.5 in S)", ["S.add(V)", "S.clear(); S.add(0.5)"]),
    ("S = collections.deque([V], 2)", "S[0]", ["S.append(V)", "S.rotate()"]),
    ("S = collections.defaultdict(float, a=V)", "S['a']", ["S['a'] += V"]),
    ("S = collections.ChainMap({}, {'a': V})", "S['a']", ["S['a'] = V", "S.maps[1]['a'] = V"]),
    ("S = Plain()", "getattr(S, 'a', 1.0)", ["S.a = V", "vars(S).pop('a', 0)"]),
    ("S = Plain(); S.a = V", "vars(S)['a']", ["S.a = V", "S.__dict__ = {'a': V}"]),
    ("class T: a = V\nS = T()", "S.a", ["T.a = V", "S.a = V", "S = T()"]),
    ("class T: __slots__ = ['a']\nS = T(); S.a = V", "S.a", ["S.a = V"]),
    ("S = Derived(V)", "S.scaled()", ["S.a = V", "S.__class__ = Base", "S.__class__ = Derived"]),
    ("S = Derived(V)", "S.doubled", ["S.a = V"]),
    ("S = Derived(V)", "S.kept", ["S.a = V", "vars(S).pop('kept', 0)"]),
    ("S = Derived(V)", "dataclasses.replace(S).a", ["S.a = V"]),
    ("S = Derived(V).scaled", "S()", ["S.__self__.a = V"]),
    ("S = Bunch(a=V)", "S.a", ["S.a = V", "S['a'] = V"]),
    ("S = types.SimpleNamespace(a=V)", "'{0.a}'.format(S).count('3') + S.a", ["S.a = V"]),
    ("S = types.ModuleType('m'); S.a = V", "S.a", ["S.a = V"]),
    ("S = lambda a=V: a", "S()", ["S.__defaults__ = (V,)", "S = lambda: V"]),
    ("S = lambda *, a=V: a", "S()", ["S.__kwdefaults__['a'] = V"]),
    ("S = (lambda a: lambda: a)(V)", "S()", ["S.__closure__[0].cell_contents = V"]),
    ("S = functools.partial(lambda a: a, a=V)", "S()", ["S.keywords['a'] = V"]),
    ("T = V; S = functools.cache(lambda: T)", "S()", ["T = V", "S.cache_clear()"]),
    ("S = contextvars.ContextVar('S', default=V)", "S.get()", ["S.set(V)"]),
    ("os.environ['S'] = 'V'", "float(os.environ['S'])", ["os.environ['S'] = 'V'"]),
    ("sys.modules['S'] = Derived(V)", "sys.modules['S'].a", ["sys.modules['S'] = Derived(V)"]),
    ("S = bytearray(b'V')", "float(S.decode())", ["S[:] = b'V'"]),
    ("S = np.full(3, V)", "S", ["S[1] = V", "S = S + V", "S = S[::-1]"]),
    ("S = np.full(9000, V)", "np.sort(S)[-1] + float(S[77])", ["S[77] = V"]),
    ("S = np.full(3, V)", "(S.tolist()[0] if S.sum() > 2 else 1.0)", ["S[:] = V"]),
    ("T = np.full((3, 2), V); S = T[:, 1]", "S", ["T[1] = V"]),
    ("S = np.array([(V,)], [('a', float)])", "S['a']", ["S['a'] = V"]),
    ("S = np.array([V, 1], object)", "S[0]", ["S[0] = V"]),
    ("S = np.ma.array([V, 1, 2], mask=False)", "S.mean()", ["S[0] = V", "S.mask[2] ^= True"]),
    ("S = np.poly1d([V, 1])", "S(2.0)", ["S.coeffs[0] = V"]),
    ("S = xp.full(3, V)", "S", ["S[0] = V", "S = S * V"]),
    ("S = pd.DataFrame({'a': [V, 1, 2]})", "S.a.to_numpy()", ["S.loc[0, 'a'] = V", "S['a'] = V"]),
    ("S = pd.Series([V, 1, 2])", "xp.asarray(S)", ["S.iloc[1] = V"]),
    ("S = scipy.sparse.csr_array(np.eye(3) * V)", "S @ x", ["S.data[0] = V", "S = S.T * V"]),
]  # fmt: skip
#: Ways to use what was read, which is R.
USES = [
    "x = x * R",
    "x = np.sin(x) + R",
    "x = x + (1 if np.sum(R) > 0.9 else 2)",
    "x = (lambda y: y * R)(x)",
    "x = ag.scan(lambda c, _: (0.5 * c + R, None), x, length=3)[0]",
    "x = ag.checkpoint(lambda c: c * R)(x)",
    "for _ in range(40): x = 0.5 * x + R",
]


class Plain:
    pass


class Bunch(dict):
    __getattr__, __setattr__ = dict.get, dict.__setitem__


@dataclasses.dataclass
class Base:
    a: float

    def scaled(self):
        return 3 * self.a

    @property
    def doubled(self):
        return 2 * self.a

    @functools.cached_property
    def kept(self):
        return self.a


class Derived(Base):
    def scaled(self):
        return 1 + super().scaled()


@pytest.mark.filterwarnings("ignore::arraygrad.JitFallbackWarning")
@pytest.mark.parametrize("seed", range(len(PLACES)))
def test_compiled_results_equal_eager_ones(seed, monkeypatch):
    rng = random.Random(seed)
    libraries = collections, contextvars, dataclasses, functools, os, sys, types, scipy
    scope = {thing.__name__: thing for thing in (*libraries, Plain, Bunch, Base, Derived)}
    scope |= {"np": np, "pd": pd, "ag": ag, "xp": ag.namespace(np), "__name__": "program"}
    places = dict(enumerate([PLACES[seed % len(PLACES)], *rng.sample(PLACES, 2)]))

    def written(code, k):
        names = {"S": f"state_{k}", "T": f"other_{k}", "V": str(rng.randrange(1, 99) / 64)}
        return re.sub(r"(?<![\w.])[STV]\b|(?<=b')V", lambda found: names[found[0]], code)

    for k, (setup, _, _) in places.items():
        monkeypatch.setenv(f"state_{k}", "")
        monkeypatch.setitem(sys.modules, f"state_{k}", None)
        exec(written(setup, k), scope)
    lines = [rng.choice(USES).replace("R", f"({written(p[1], k)})") for k, p in places.items()]
    source = "\n    ".join(["def f(x):", *lines, "return np.sum(x**2)"])
    exec(source, scope)
    eager = ag.value_and_grad(scope["f"])
    compiled, x = ag.jit(eager), np.array([0.3, -0.2, 0.7])
    for step in range(9):
        value, gradient = compiled(x)
        assert float(value) == pytest.approx(float(scope["f"](x)), 1e-12), (source, step)
        assert_close(gradient, eager(x)[1])
        if step:  # The second call finds everything as it was.
            k = rng.choice([0, *places])
            exec(written(rng.choice(places[k][2]), k), scope)
