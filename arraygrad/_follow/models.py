"""Python's builtins that compute with their items, written out so that they can be followed."""

from collections.abc import Callable, Iterable
from typing import Any


def total(items: Iterable[Any], start: Any) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Iterable[Any], start: Any) -> Any:
    for item in items:
        start = start * item
    return start


def extreme(items: list[Any], key: Callable[[Any], Any] | None, is_largest: bool) -> Any:
    best = items[0]
    record = best if key is None else key(best)
    for item in items[1:]:
        score = item if key is None else key(item)
        if score > record if is_largest else score < record:
            best, record = item, score
    return best
