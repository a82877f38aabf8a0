"""A loop of a `Program`, until its one caller has moved to `run_loop`."""

from collections.abc import Callable
from typing import Any

from arraygrad._transforms.loops.control import run_loop


def Loop(body: Any, constants: int, carries: int, length: int) -> Callable[..., Any]:
    end = constants + carries
    return lambda *v: run_loop(body.graph, v[:constants], v[constants:end], v[end:], length=length)
