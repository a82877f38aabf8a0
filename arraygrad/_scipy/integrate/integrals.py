"""The integral over a line, as a function of values. Its derivatives are integrals too."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Slopes, Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops import reductions, trigonometric
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast, optional_total
from arraygrad._ops.guarded import scale
from arraygrad._ops.logic import isfinite
from arraygrad._ops.shapes import reshaped, to_device
from arraygrad._scipy.integrate.jumps import refuse_moving_jumps
from arraygrad._transforms.flat import filled, likes, picked, present, replaced
from arraygrad._transforms.solving.attached import Derivative, Values, attach, pulled
from arraygrad._transforms.solving.host import host_arrays
from arraygrad._transforms.solving.paths import Derived, Piecewise
from arraygrad._transforms.solving.roots import packed, unpacked

#: Up to this many components, each is left to QUADPACK, which copes better with singularities.
_FEW = 8
_SPLIT = "Split the integral there, so that the place becomes a limit."
#: How many places are looked at for jumps, besides those that the integration visits.
_SAMPLES = 200


class Quadrature(NamedTuple):
    """What the user asked of the integration."""

    epsabs: float
    epsrel: float
    limit: int = 50
    weight: str | None = None


class Integral(Derivative):
    """Of ``integrand(t, *params)``. Its arguments are ``a, b, extra, *params``.

    `extra` has the points to split at, or the weight's parameters. The last `seeds` parameters are
    tangents or cotangents, in which the integrand is linear; `source` has it without them.
    """

    def __init__(
        self,
        name: str,
        integrand: Piecewise,
        how: Quadrature,
        seeds: int = 0,
        source: tuple[Piecewise, Sequence[int]] | None = None,
    ) -> None:
        self.name, self._integrand, self._how = name, integrand, how
        self._seeds, self._source = seeds, source
        self._derived: dict[Any, Integral] = {}

    def _failure(self) -> NotDifferentiableError:
        return NotDifferentiableError(
            f"the integral for the derivative of {self.name} did not converge. Raise the limit on "
            "subdivisions, or remove a singularity that moves by a change of variable."
        )

    def _integrated(
        self, function: Any, count: int, a: Any, b: Any, extra: Any, unit: float
    ) -> Any:
        how = self._how
        options: dict[str, Any] = {
            "epsabs": max(how.epsabs * unit, 1e-300),
            "epsrel": max(how.epsrel, 1e-13),
        }
        if how.weight is not None:
            options |= {
                "weight": how.weight,
                "wvar": extra.tolist() if extra.size > 1 else extra.item(),
            }
        elif inner := [point for point in extra.ravel().tolist() if min(a, b) < point < max(a, b)]:
            options["points"] = inner
        if count > _FEW and how.weight is None:
            total, error, info = integrate.quad_vec(function, a, b, full_output=True, **options)
            errors, is_done = [error], [info.success]
        else:
            limit, function = max(4 * how.limit, 200), functools.cache(function)
            found = [
                integrate.quad(lambda t, k=k: function(t)[k], a, b, (), 1, limit=limit, **options)
                for k in range(count)
            ]
            total, errors = np.array([each[:2] for each in found]).reshape(-1, 2).T
            is_done = [len(each) == 3 for each in found]
        # Rounding may keep it from the tolerance, which does no harm.
        allowed = max(
            10 * options["epsabs"], max(10 * how.epsrel, 1e-8) * np.abs(total).max(initial=0)
        )
        if not all(done or error <= allowed for done, error in zip(is_done, errors)):
            raise self._failure()
        return total

    def _on_host(self, like: Any, a: Any, b: Any, extra: Any, *params: Any) -> list[Any]:
        seeds = params[len(params) - self._seeds :]
        unit = max((np.abs(seed).max(initial=0) for seed in seeds), default=1.0)
        if a == b or not unit or not np.isfinite(unit):
            return [np.full(spec.shape, 0 * unit, spec.dtype) for spec in like]
        numeric, visited = self._integrand.numeric(params), []
        count = packed([np.zeros(spec.shape, spec.dtype) for spec in like]).size

        def function(t: float) -> Any:
            visited.append(t)
            parts = numeric(np.float64(t))
            return (
                np.ravel(parts[0])
                if len(parts) == 1 and like[0].dtype.kind == "f"
                else packed(parts)
            )

        with np.errstate(all="ignore"):
            total = self._integrated(function, count, a, b, extra, unit)
        if self._source is not None:
            low, high = np.clip([min(a, b), max(a, b)], min(visited), max(visited))
            times = np.unique(
                np.r_[visited[:: len(visited) // 500 + 1], np.linspace(low, high, _SAMPLES)]
            )
            refuse_moving_jumps(
                self.name, self._source[0], params[: -self._seeds], self._source[1],
                lambda t: [np.float64(t)], times, _SPLIT,
            )  # fmt: skip
        return unpacked(total, [spec._replace(device=CPU) for spec in like])

    def value(self, like: Values, *args: Value) -> list[Value]:
        """The integral, whose parts are like those of `like`."""
        specs = likes(like)
        found = host_arrays(self.name, functools.partial(self._on_host, specs), args, specs)
        return attach(self, [to_device(x, spec.device) for x, spec in zip(found, specs)], args)

    def _of(self, key: Any, function: Any, seeds: int, moving: Sequence[int]) -> Integral:
        if key not in self._derived:
            integrand = Derived(function, 1, branches=self._integrand.branches)
            source = self._integrand, [1 + k for k in moving]
            self._derived[key] = Integral(self.name, integrand, self._how, seeds, source)
        return self._derived[key]

    def _at_end(self, end: Value, other: Value, args: Values, out: Values) -> list[Value]:
        """The integrand with its weight at a limit. At infinity it is zero."""
        weight, is_finite = self._how.weight, isfinite(end)
        if weight is not None and weight.startswith("alg"):
            raise self._no_rule("its limits")
        t = where(is_finite, end, where(isfinite(other), other, 0.0))
        parts = [
            reshaped(cast(f, o.dtype), o.shape) for f, o in zip(self._integrand(t, *args[3:]), out)
        ]
        if weight is not None:
            parameter = reshaped(args[2], ())
            factor = (
                1 / (t - parameter)
                if weight == "cauchy"
                else getattr(trigonometric, weight)(parameter * t)
            )
            parts = [part * cast(factor, part.dtype) for part in parts]
        return [where(is_finite, part, 0.0) for part in parts]

    def _no_rule(self, what: str) -> NotDifferentiableError:
        return NotDifferentiableError(
            f"{self.name} with weight={self._how.weight!r} has no derivative in {what}. Make the "
            "weight part of the integrand."
        )

    def _slope_in_frequency(self, args: Values, out: Values) -> list[Value]:
        weight = self._how.weight
        if weight not in ("cos", "sin"):
            raise self._no_rule("wvar")

        def function(t: Value, *params: Value) -> list[Value]:
            factor = -t if weight == "cos" else t
            return [part * cast(factor, part.dtype) for part in self._integrand(t, *params)]

        integrand = Derived(function, 1, branches=self._integrand.branches)
        how = self._how._replace(weight="sin" if weight == "cos" else "cos")
        return Integral(self.name, integrand, how, self._seeds).value(out, *args)

    def _slopes(self, position: int, args: Values, out: Values) -> list[Value] | None:
        """In one of the first three arguments."""
        if position == 2:
            return None if self._how.weight is None else self._slope_in_frequency(args, out)
        parts = self._at_end(args[position], args[1 - position], args, out)
        return parts if position else [-part for part in parts]

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        count, moving, like = len(args) - 3, present(tangents[3:]), likes(out)
        terms: list[Slopes] = [[None] * len(out)]

        def function(t: Value, *rest: Value) -> list[Value]:
            directions = replaced([None] * count, moving, rest[count:])
            found = push_forward(lambda *p: self._integrand(t, *p), rest[:count], directions)[1]
            return [cast(slope, spec.dtype) for slope, spec in zip(filled(found, like), like)]

        if moving:
            derived = self._of(("push", *moving), function, len(moving), moving)
            terms.append(derived.value(out, *args, *picked(tangents[3:], moving)))
        for position, tangent in enumerate(tangents[:3]):
            if tangent is not None and (slopes := self._slopes(position, args, out)):
                terms.append([scale(cast(reshaped(tangent, ()), s.dtype), s) for s in slopes])
        return list(map(optional_total, zip(*terms)))

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        count, moving, given = len(args) - 3, [k - 3 for k in wanted if k > 2], present(g)
        found: list[Value | None] = [None] * len(args)
        like = likes(out)

        def function(t: Value, *rest: Value) -> list[Value]:
            def parts(*params: Value) -> list[Value]:
                results = self._integrand(t, *params)
                return [reshaped(cast(r, spec.dtype), spec.shape) for r, spec in zip(results, like)]

            seeds = replaced([None] * len(like), given, rest[count:])
            cotangents = picked(pulled(parts, rest[:count], seeds, moving), moving)
            return filled(cotangents, likes(picked(rest, moving)))

        if moving:
            derived = self._of(("pull", tuple(moving), *given), function, len(given), moving)
            totals = derived.value(picked(args[3:], moving), *args, *picked(g, given))
            found = replaced(found, [3 + k for k in moving], totals)
        for position in (k for k in wanted if k < 3):
            if slopes := self._slopes(position, args, out):
                terms = (scale(seed, slope) for seed, slope in zip(g, slopes) if seed is not None)
                sums = (reductions.whole(reductions.sum, t) for t in terms)
                total = optional_total([cast(each, args[position].dtype) for each in sums])
                found[position] = None if total is None else reshaped(total, args[position].shape)
        return found
