"""Peaks. SciPy finds where they and their bases are; the heights and widths differentiate."""

from typing import Any

import numpy as np

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._array.handle import read
from arraygrad._core.value import stop_gradient, to_host
from arraygrad._follow import unseen
from arraygrad._scipy._calls import Function, floats


def _on_numbers(original: Any, *args: Any, **kwargs: Any) -> Any:
    def numbers(x: Array) -> Any:
        return unseen.as_numpy(x, to_host(stop_gradient(read(x)), "looking for peaks"))

    return original(*unseen.mapped(numbers, list(args)), **unseen.mapped(numbers, kwargs))


def _prominences(x: Array, peaks: Any, left: Any, right: Any) -> Array:
    return x[peaks] - xp.maximum(x[left], x[right])


def _widths(x: Array, level: Array, left: Any, right: Any) -> tuple[Array, ...]:
    """The widths at `level`, that level, and the crossings, which are near `left` and `right`."""

    def crossing(outer: Any, inwards: int) -> Array:
        outer = outer.astype(np.intp)
        rise = x[np.clip(outer + inwards, 0, len(x) - 1)] - x[outer]
        is_between = x[outer] < level
        share = (level - x[outer]) / xp.where(is_between, rise, 1.0)
        return outer + inwards * xp.where(is_between, share, 0.0)

    first, last = crossing(np.floor(left), 1), crossing(np.ceil(right), -1)
    return last - first, level, first, last


def _peak_prominences(original: Any) -> Function:
    def call(x: Any, peaks: Any, wlen: Any = None) -> Any:
        _, left, right = _on_numbers(original, x, peaks, wlen)
        return _prominences(floats(x)[0], np.asarray(peaks, np.intp), left, right), left, right

    return call


def _peak_widths(original: Any) -> Function:
    def call(
        x: Any, peaks: Any, rel_height: Any = 0.5, prominence_data: Any = None, wlen: Any = None
    ) -> Any:
        from scipy.signal import peak_prominences

        *_, left, right = _on_numbers(original, x, peaks, rel_height, prominence_data, wlen)
        prominences = (prominence_data or _peak_prominences(peak_prominences)(x, peaks, wlen))[0]
        (x,) = floats(x)
        return _widths(x, x[np.asarray(peaks, np.intp)] - prominences * rel_height, left, right)

    return call


def _find_peaks(original: Any) -> Function:
    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        peaks, found = _on_numbers(original, x, *args, **kwargs)
        (x,) = floats(x)
        ours = {"peak_heights": x[peaks]}
        ours["left_thresholds"], ours["right_thresholds"] = (
            x[peaks] - x[peaks + k] for k in (-1, 1)
        )
        if "prominences" in found:
            ours["prominences"] = _prominences(x, peaks, found["left_bases"], found["right_bases"])
        if "widths" in found:
            share = args[6] if len(args) > 6 else kwargs.get("rel_height", 0.5)
            level = x[peaks] - ours["prominences"] * share
            widths = _widths(x, level, found["left_ips"], found["right_ips"])
            ours.update(zip(("widths", "width_heights", "left_ips", "right_ips"), widths))
        return peaks, {name: ours.get(name, value) for name, value in found.items()}

    return call


RULES: dict[str, Any] = {
    "find_peaks": _find_peaks,
    "peak_prominences": _peak_prominences,
    "peak_widths": _peak_widths,
}
