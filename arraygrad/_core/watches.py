"""The seam through which low layers reach the watch of a running derivative transform."""

import _random
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from arraygrad._concurrency import PerThread

#: A file and a line of the code that called arraygrad.
Site: TypeAlias = tuple[Any, ...]
#: Where a rule has picked one of several tangents, which is no tie that moves or stays.
FREE_CHOICE: Site = "a decomposition", 0

#: An `arraygrad._autograd.thresholds.Watch`, or None outside the transforms that have one.
innermost_watch: PerThread[Any] = PerThread("innermost_watch", None)
current_watch = innermost_watch.get


def running_watches() -> Iterator[Any]:
    """From the innermost out."""
    watch = current_watch()
    while watch is not None:
        yield watch
        watch = watch.outer


def bookmark(generator: Any) -> Callable[[], None]:
    """A function that puts a random generator back into its present state."""
    if hasattr(generator, "bit_generator"):
        bits, state = generator.bit_generator, generator.bit_generator.state
        return lambda: setattr(bits, "state", state)
    if isinstance(generator, _random.Random):  # It may not be initialised yet.
        state, spare = _random.Random.getstate(generator), getattr(generator, "gauss_next", None)

        def rewind() -> None:
            _random.Random.setstate(generator, state)
            generator.gauss_next = spare  # type: ignore[attr-defined]

        return rewind
    state = generator.get_state(legacy=False)
    return lambda: generator.set_state(state)


def note_generator(generator: Any) -> None:
    """`generator` is about to draw. A second run of the function has to get the same numbers."""
    for watch in running_watches():
        if id(generator) not in watch.generators:
            watch.generators[id(generator)] = generator, bookmark(generator)
