"""NumPy's and Python's generators. jit can keep their draws only if those follow from a seed."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from arraygrad._core.watches import bookmark
from arraygrad._follow.places import Place
from arraygrad._follow.reads import Reads
from arraygrad._follow.rehearsal import GENERATORS, is_generator

#: The generator behind the functions of ``np.random``.
GLOBAL: Any = np.random.random_sample.__self__  # type: ignore[attr-defined]
_SEED_NAMES = ("seed", "entropy", "key", "bit_generator")


class _State(Place):
    """The state of a generator, as the function that puts it back."""

    def get(self, owner: Any) -> Callable[[], None]:
        return bookmark(owner)

    def put(self, owner: Any, value: Callable[[], None]) -> None:
        value()


_STATE = _State("the state of a generator", False)


def refuse_draw(name: str, reads: Reads) -> NoReturn:
    reads.refuse(f"it draws random numbers outside xp.random, with {name}")


def _is_source(x: Any) -> bool:
    """A generator, its bits or its seed sequence."""
    return any(str(kind.__module__).startswith(GENERATORS) for kind in type(x).__mro__)


def require_seeded(name: str, given: Iterable[Any], reads: Reads) -> None:
    """Refuse a generator from outside, unless the traced function has seeded it."""
    for x in given:
        if _is_source(x) and reads.is_known(x) and not reads.stores.is_stored(x, _STATE):
            refuse_draw(name, reads)


def note_call(
    callee: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any], reads: Reads
) -> None:
    """For a callable of `GENERATORS`.

    To seed a generator from outside is a store, so each call leaves it as its last draw did.
    """
    owner, short = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    if owner is None and args and _is_source(args[0]) and hasattr(type(args[0]), short):
        owner, args = args[0], args[1:]  # Cython's methods come unbound.
    if short.endswith("_bit_generator"):
        refuse_draw(name, reads)
    if isinstance(callee, type) or short in ("default_rng", "seed", "__init__"):
        if all(seed is None for seed in (*args[:1], *map(kwargs.get, _SEED_NAMES))):
            refuse_draw(name, reads)
        # An inner trace may be taken back without the outer one hearing of it.
        if short == "seed" and is_generator(owner) and reads.is_outermost:
            reads.storing(owner, _STATE)
    require_seeded(name, [owner], reads)


@contextmanager
def refusing_global_draws(name: str, reads: Reads) -> Iterator[None]:
    """Compiled code may draw from NumPy's global generator without being given it."""
    before = GLOBAL.get_state(legacy=False)
    yield
    is_unused = pickle.dumps(before) == pickle.dumps(GLOBAL.get_state(legacy=False))
    if not is_unused and not reads.stores.is_stored(GLOBAL, _STATE):
        GLOBAL.set_state(before)
        refuse_draw(name, reads)
