"""Random nests of loops with writes and branches, rolled, against NumPy and eager mode."""

import random
import re

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._transforms.rolling import policy
from tests.support import assert_close

N = 7
#: I and J stand for counters, E for an expression, and R for a row.
SCALARS = ["s", "v[I]", "a[I, J]", "a[J, I]", "v[-1 - I]", "DATA[I, J]", "(I + 1) / (J + 2)", "0.3"]
SCALARS += ["a[I, :J] @ v[:J]", "a[I:, J].sum()", "v[ORDER[I]]", "np.mean(R)", "log[-1]", "v.max()"]
ROWS = ["v", "a[I]", "a[:, J]", "DATA[I] * s", "v[::-1]", "a @ v / N", "np.roll(v, 1)", "v[ORDER]"]
ROWS += ["np.cumsum(a[J])", "np.sort(v)", "np.linalg.solve(a / 20 + np.eye(N), v)"]
STATEMENTS = [
    "s = np.sin(E) + 0.5 * s",
    "s += 0.1 * np.tanh(E)",
    "v[I] = np.sin(E * E)",
    "a[I, J] += 0.1 * np.cos(E)",
    "a[I] = np.sin(R + E)",
    "a[:I, J] *= np.cos(E)",
    "a[I, J:] -= 0.1 * np.sin(R)[J:]",
    "v = np.tanh(R + R)",
    "v[1:] += 0.1 * np.sin(v[:-1])",
    "v[I], v[J] = 0.9 * v[J], v[I] + 0.01",
    "row = a[I]; row += 0.1 * np.sin(R)",
    "log.append(np.sin(E))",
]
CONDITIONS = ["I % 2", "I > J", "I == 3", "E > 0.21", "s < 0.43 and J"]
RANGES = ["range(N)", "range(1, N - 1)", "range(N - 1, -1, -1)", "range(I)", "range(I, N, 2)"]


class Program:
    def __init__(self, seed):
        self._rng = random.Random(seed)
        self.lines = ["def f(a, v):", "    a, v, s, log = a.copy(), v.copy(), v[0], [v[1]]"]
        self._loop([])
        self.lines.append("    return np.sum(a * DATA) + v @ DATA[0] + s + np.stack(log).sum()")

    def _filled(self, text, counters):
        choices = {name: [self._rng.choice(counters or ["3"])] for name in "IJ"}
        choices |= {"E": SCALARS, "R": ROWS}

        def choose(found):
            return f"({self._filled(self._rng.choice(choices[found[0]]), counters)})"

        return re.sub(r"\b[IJER]\b", choose, text)

    def _add(self, depth, text, counters):
        self.lines.append("    " * depth + self._filled(text, counters))

    def _loop(self, counters):
        depth, rng = len(counters) + 1, self._rng
        inner = [*counters, "ijk"[len(counters)]]
        if rng.random() < 0.8:
            self._add(depth, f"for {inner[-1]} in {rng.choice(RANGES)}:", counters)
        else:
            self._add(depth, f"{inner[-1]} = -1", counters)
            self._add(depth, f"while {inner[-1]} < N - 1 and s < 1.37:", counters)
            self._add(depth + 1, f"{inner[-1]} += 1", counters)
        for _ in range(rng.randint(2, 3)):
            kind = rng.random()
            if kind < 0.25 and depth < 3:
                self._loop(inner)
            elif kind < 0.45:
                self._add(depth + 1, f"if {rng.choice(CONDITIONS)}:", inner)
                self._add(depth + 2, rng.choice([*STATEMENTS, *["break", "continue"] * 2]), inner)
            else:
                self._add(depth + 1, rng.choice(STATEMENTS), inner)


@pytest.mark.parametrize("seed", [*range(20), 243])  # The last made LLVM abort.
def test_a_rolled_nest_gives_what_python_does(seed, monkeypatch):
    monkeypatch.setattr(policy, "_MANY_STEPS", 3)
    monkeypatch.setattr(policy, "_MANY_INNER_STEPS", 3)
    rng, source = np.random.default_rng(seed), "\n".join(Program(seed).lines)
    scope = {"np": np, "N": N, "DATA": rng.normal(size=(N, N)), "ORDER": rng.permutation(N)}
    exec(source, scope)
    eager = ag.value_and_grad(scope["f"], argnums=(0, 1))
    compiled = ag.jit(eager, strict=True)
    for _ in range(2):
        a, v = rng.uniform(-1, 1, (N, N)), rng.uniform(-1, 1, N)
        value, gradients = compiled(a, v)
        assert value == pytest.approx(scope["f"](a, v), 1e-9), source
        for found, expected in zip(gradients, eager(a, v)[1]):
            assert_close(found, expected, 1e-7, 1e-9)
