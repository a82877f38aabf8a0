"""Fast Fourier transforms as passes of Stockham's algorithm, which run inside kernels.

The transformed axis is two axes meanwhile. A pass divides the first, of what remains to be done, by
its radix and multiplies the second by it. The results arrive in order, and no pass shuffles bits.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._compiler.fusion.complex_formulas import Pair, multiply
from arraygrad._compiler.fusion.terms import Term
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import ARRAY_FUNCTION
from arraygrad._core.value import DType, Shape, Shaped, Spec
from arraygrad._devices import keys
from arraygrad._graph.graph import Node
from arraygrad._graph.passes import Builder

_PRIMES = (13, 11, 7, 5, 3, 2)
_MAX_RADIX = 16
#: A transform keeps a table of about its own length.
_MAX_LENGTH = 1 << 22
#: With fewer elements NumPy takes microseconds, and compiling would not be repaid.
_LEAST_SIZE = 1024


def _radices(length: int) -> list[int] | None:
    """As few as can be, and about equal. None if `length` has a large prime factor."""
    factors = []
    for prime in _PRIMES:
        while length % prime == 0:
            factors.append(prime)
            length //= prime
    if length > 1:
        return None
    for count in range(1, len(factors)):
        radices = [1] * count
        for factor in factors:
            radices[radices.index(min(radices))] *= factor
        if max(radices) <= _MAX_RADIX:
            return sorted(radices, reverse=True)
    return factors


def roots_of_unity(steps: Any, count: int) -> Any:
    """``exp(-2j * pi * steps / count)``, from angles that are reduced exactly."""
    quarters, rest = np.divmod(8 * steps + count, 2 * count)
    return (
        np.exp(-0.25j * np.pi * (rest - count) / count) * np.array([1, -1j, -1, 1j])[quarters % 4]
    )


def _turned(z: Pair, step: int, count: int) -> Pair:
    if 4 * step % count == 0:
        for _ in range(4 * step // count % 4):
            z = Pair(z.imag, -z.real)
        return z
    root = complex(roots_of_unity(step, count))
    return Pair(z.real * root.real - z.imag * root.imag, z.real * root.imag + z.imag * root.real)


def _plus(a: Pair, b: Pair) -> Pair:
    return Pair(a.real + b.real, a.imag + b.imag)


def _minus(a: Pair, b: Pair) -> Pair:
    return Pair(a.real - b.real, a.imag - b.imag)


def _of_odd_length(z: Sequence[Pair]) -> list[Pair]:
    """Opposite elements share their cosines and sines."""
    count, half = len(z), range(1, len(z) // 2 + 1)
    sums, gaps = [_plus(z[j], z[-j]) for j in half], [_minus(z[j], z[-j]) for j in half]
    results = [functools.reduce(_plus, sums, z[0])] * count
    for k in half:
        roots = roots_of_unity(k * np.array(half), count).tolist()
        even = [Pair(x * w.real, y * w.real) for (x, y), w in zip(sums, roots)]
        odd = [Pair(y * -w.imag, x * w.imag) for (x, y), w in zip(gaps, roots)]
        first, second = functools.reduce(_plus, even, z[0]), functools.reduce(_plus, odd)
        results[k], results[-k] = _plus(first, second), _minus(first, second)
    return results


def short_transform(z: Sequence[Pair]) -> list[Pair]:
    count = len(z)
    if count == 2:
        return [_plus(*z), _minus(*z)]
    prime = next(prime for prime in reversed(_PRIMES) if count % prime == 0)
    if prime == count:
        return _of_odd_length(z)
    inner = [short_transform(z[j::prime]) for j in range(prime)]
    outer = [
        short_transform([_turned(inner[j][k], j * k, count) for j in range(prime)])
        for k in range(count // prime)
    ]
    return [column[j] for j in range(prime) for column in outer]


def _infer(real: Shaped, *rest: Shaped, axis: int, radix: int) -> tuple[Spec, Spec]:
    remaining, done = real.shape[axis : axis + 2]
    shape = (*real.shape[:axis], remaining // radix, done * radix, *real.shape[axis + 2 :])
    return Spec(shape, real.dtype), Spec(shape, real.dtype)


#: One pass over real and imaginary parts. Any but the last also gets those of its twiddle factors.
butterflies = Primitive(
    "butterflies", NotImplemented, infer=_infer, multiple=True, traits=ARRAY_FUNCTION
)


def _lengths(node: Node) -> list[int]:
    if node.name == "fft":
        return [node.shape[axis] for axis in node.params["axes"]]
    return [(node if node.name == "irfft" else node.operands[0]).shape[node.params["axis"]]]


def can_transform(node: Node) -> bool:
    if node.name not in ("fft", "rfft", "irfft") or node.size < _LEAST_SIZE:
        return False
    return all(length <= _MAX_LENGTH and _radices(length) for length in _lengths(node))


class Transforms:
    def __init__(self, build: Builder) -> None:
        self._build = build
        self._twiddles: dict[tuple[int, int, DType], list[Node]] = {}

    def _twiddle(self, radix: int, remaining: int, dtype: DType) -> list[Node]:
        key = radix, remaining, dtype
        if key not in self._twiddles:
            roots = roots_of_unity(np.outer(range(radix), np.arange(remaining)), radix * remaining)
            parts = roots.real.astype(dtype), roots.imag.astype(dtype)
            self._twiddles[key] = list(map(self._build.literal, parts))
        return self._twiddles[key]

    def _along(self, parts: Sequence[Node], axis: int) -> list[Node]:
        build, shape = self._build, parts[0].shape
        remaining, split = shape[axis], (*shape[: axis + 1], 1, *shape[axis + 1 :])
        parts = [build.make("reshape", part, shape=split) for part in parts]
        for radix in _radices(remaining) or ():
            remaining //= radix
            twiddle = self._twiddle(radix, remaining, parts[0].dtype) if remaining > 1 else []
            parts = build.make_all("butterflies", *parts, *twiddle, axis=axis, radix=radix)
        return [build.make("reshape", part, shape=shape) for part in parts]

    def _cut(self, x: Node, axis: int, part: slice) -> Node:
        return self._build.make("index", x, key=keys.along(x.shape, axis, part))

    def _joined(self, first: Node, second: Node, axis: int) -> Node:
        bounds = 0, first.shape[axis], first.shape[axis] + second.shape[axis]
        return self._build.make("concat", first, second, axis=axis, bounds=bounds)

    def _untangled(self, parts: Sequence[Node], axis: int, inverse: bool) -> list[Node]:
        """Twice half a real spectrum, from that of even samples plus 1j times odd ones; or back."""
        build, (count, *trailing) = self._build, parts[0].shape[axis:]
        roots = roots_of_unity(np.arange(count), 2 * count - 2) * -1j
        roots = (roots.conj() if inverse else roots).reshape(-1, *(1,) * len(trailing))
        factors = [build.literal(x.astype(parts[0].dtype)) for x in (roots.real, roots.imag)]
        flipped = [self._cut(part, axis, slice(None, None, -1)) for part in parts]
        z, other, factor = (
            Pair(*(Term(build.make, x) for x in xs)) for xs in (parts, flipped, factors)
        )
        other = Pair(other.real, -other.imag)
        return [term.value for term in _plus(_plus(z, other), multiply(factor, _minus(z, other)))]

    def _from_real(self, x: Node, axis: int) -> tuple[Sequence[Node], float]:
        """With the factor that is still to be applied."""
        length = x.shape[axis]
        if length % 2 or length == 2:
            parts = self._along([x, self._build.full(x.shape, 0, x.dtype, x.device)], axis)
            return [self._cut(part, axis, slice(length // 2 + 1)) for part in parts], 1
        parts = self._along([self._cut(x, axis, slice(k, None, 2)) for k in (0, 1)], axis)
        periodic = [self._joined(part, self._cut(part, axis, slice(1)), axis) for part in parts]
        return self._untangled(periodic, axis, False), 0.5

    def _to_real(self, real: Node, imag: Node, axis: int, shape: Shape) -> Node:
        build, length, count = self._build, shape[axis], real.shape[axis]
        # The imaginary parts of bins that are their own mirror images are ignored.
        paired = (np.arange(count) * 2 % length > 0).reshape(-1, *(1,) * (len(shape) - axis - 1))
        imag = build.make("where", build.literal(paired), imag, 0.0)
        if length % 2 or length == 2:
            mirrored = slice(length - count, 0, -1)
            pairs = (imag, build.make("negative", imag)), (real, real)
            parts = [self._joined(x, self._cut(other, axis, mirrored), axis) for x, other in pairs]
            return self._along(parts, axis)[1]
        parts = [self._cut(x, axis, slice(-1)) for x in self._untangled([real, imag], axis, True)]
        samples = build.make("stack", *self._along(parts[::-1], axis)[::-1], axis=axis + 1)
        return build.make("reshape", samples, shape=shape)

    def of(self, node: Node, real: Node, imag: Node) -> list[Node]:
        """The parts of a node that `can_transform`, given those of its operand."""
        parts: Sequence[Node] = real, imag
        inverse, factor = node.params.get("inverse", node.name == "irfft"), 1.0
        if node.name == "rfft":
            parts, factor = self._from_real(real, node.params["axis"])
        elif node.name == "irfft":
            parts = [self._to_real(real, imag, node.params["axis"], node.shape)]
        else:
            order = -1 if inverse else 1  # With its parts exchanged, a transform is its inverse.
            for axis in sorted(node.params["axes"], reverse=not inverse):
                parts = self._along(parts[::order], axis)[::order]
        count, norm = math.prod(_lengths(node)), node.params["norm"]
        factor /= count**0.5 if norm == "ortho" else count if inverse != (norm == "forward") else 1
        return [self._build.make("multiply", part, factor) for part in parts]
