"""What to tell the user whose tracked value was about to leave, going by who asked for it."""

import dis
import os
import sys
from collections.abc import Iterator
from types import FrameType

WAYS_OUT = (
    "Keep computing with xp functions, or say what you mean: ag.stop_gradient(x) makes it a "
    "constant, x.item() reads a number, and ag.custom_vjp gives foreign code a derivative."
)
INTO_RAW = (
    "A NumPy array cannot hold a tracked value x. Create the target with xp.zeros(shape), "
    "np.zeros(shape, like=x) or np.zeros_like(x), or convert it with xp.asarray(raw)."
)
FROM_LIST = (
    "Instead of np.array([a, b]) or np.asarray(a), write xp.asarray([a, b]), np.stack([a, b]) or "
    "np.array([a, b], like=a); a list given to a NumPy function needs the same. Instead of a NumPy "
    "array's method, such as raw.dot(a), call the function: np.dot(raw, a)."
)

_OUTSIDE_ARRAY_API = (
    "Either that function leaves the array API, or its other arguments made it choose NumPy; pass "
    "those as Arrays too. "
)
#: By the start of a module's name: parts of SciPy that no setting makes differentiable.
_REPLACEMENTS = {
    "scipy.sparse._": "For a product with a sparse matrix, write xp.sparse_matmul(a, x). ",
    **dict.fromkeys(
        ("scipy.linalg._basic", "scipy.linalg._decomp", "scipy.linalg._matfuncs"),
        "Use xp.linalg, which also has SciPy's solve_triangular, cho_solve and expm. ",
    ),
    **dict.fromkeys(
        ("scipy.stats._distn_infrastructure", "scipy.stats._new_distributions"),
        "SciPy's distribution objects compute in NumPy. Write the density with scipy.special. ",
    ),
}
_STORES = {dis.opmap[name] for name in ("STORE_SUBSCR", "STORE_SLICE") if name in dis.opmap}
_LIBRARIES = {"scipy": "SciPy", "sklearn": "scikit-learn", "array_api_extra": "array-api-extra"}
_PASSED_THROUGH = {"numpy", "joblib", "array_api_compat", "contextlib", "functools"}


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _outside_frames() -> Iterator[FrameType]:
    """The stack from the innermost frame that is not arraygrad's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _package(frame) == "arraygrad":
        frame = frame.f_back
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_called_by_library() -> bool:
    """Whether the direct caller is a library, which cannot mean to drop a derivative."""
    caller = next(_outside_frames(), None)
    return caller is not None and _package(caller) in _LIBRARIES


def library_entry() -> FrameType | None:
    """The frame of the library function that the user called, if the request comes from one."""
    entry = None
    for frame in _outside_frames():
        package = _package(frame)
        if package in _LIBRARIES:
            name = frame.f_code.co_qualname
            if entry is None or "<" not in name:  # Decorators' wrappers are local functions.
                entry = frame
        elif package not in _PASSED_THROUGH:
            break
    return entry


def _about_library(entry: FrameType) -> str:
    package, function = _package(entry), entry.f_code.co_qualname
    text = f"It was asked for inside {_LIBRARIES[package]}'s {function}. "
    for prefix, replacement in _REPLACEMENTS.items():
        if str(entry.f_globals.get("__name__")).startswith(prefix):
            return text + replacement
    settings = ""
    switch = getattr(sys.modules.get("scipy._lib._array_api"), "SCIPY_ARRAY_API", None)
    if package != "array_api_extra" and not (
        os.environ.get("SCIPY_ARRAY_API") if switch is None else switch
    ):
        settings += (
            "Set the environment variable SCIPY_ARRAY_API=1 before SciPy is first imported. "
        )
    if package == "sklearn" and not sys.modules["sklearn"].get_config()["array_api_dispatch"]:
        settings += "Call sklearn.set_config(array_api_dispatch=True). "
    return text + (settings or _OUTSIDE_ARRAY_API)


def for_caller(otherwise: str = "") -> str:
    """Advice that fits the code that is running now, or `otherwise`, and then the ways out."""
    entry = library_entry()
    if entry is not None:
        return _about_library(entry) + WAYS_OUT
    caller = next(_outside_frames(), None)
    if caller is not None and caller.f_code.co_code[caller.f_lasti] in _STORES:
        otherwise = f"It happened in an assignment such as raw[i] = x. {INTO_RAW}"
    return f"{otherwise} {WAYS_OUT}".lstrip()
