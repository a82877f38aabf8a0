"""Refusals that a library caught and kept quiet about, on the imperative tape.

A transform raises such an error again when it returns. The imperative tape never returns, so the
error waits at the leaves that the refused value came from, for the next backward pass.
"""

from collections.abc import Iterator

from arraygrad._autograd.imperative import Leaf
from arraygrad._autograd.tape import TapeNode
from arraygrad._core.value import Value
from arraygrad._errors import is_library_file


def _leaves(start: TapeNode) -> Iterator[Leaf]:
    seen, waiting = {start}, [start]
    while waiting:
        node = waiting.pop()
        if type(node) is Leaf:
            yield node
        sources = {edge[0] for edge in node.edges or ()} - seen
        seen |= sources
        waiting += sources


class _Pending:
    """A hook that raises the first of its errors that did not reach the user's code."""

    def __init__(self) -> None:
        self.errors: list[Exception] = []

    def __call__(self, cotangent: Value) -> Value:
        errors, self.errors = self.errors, []
        for error in errors:
            caught = error.__traceback__  # It starts at the frame that caught the error.
            if caught is not None and is_library_file(caught.tb_frame.f_code.co_filename):
                for other in errors:  # Other leaves hold them too, and once is enough.
                    other.__traceback__ = None
                raise type(error)(f"A library swallowed this error earlier: {error}")
        return cotangent


def raise_at_backward(node: TapeNode, error: Exception) -> None:
    for leaf in _leaves(node):
        leaf.hooks = leaf.hooks or {}
        pending = leaf.hooks.setdefault(_Pending, _Pending())
        assert type(pending) is _Pending
        pending.errors.append(error)
