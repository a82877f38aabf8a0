"""What a primitive declares about itself, so that no other layer has to know it by name."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from arraygrad._core.value import DType
from arraygrad._devices.forms import Form as Form


class Linearity(Enum):
    """How the result depends on the operands, where no list of positions can say it."""

    #: Linear in all operands together, however many there are.
    ALL = auto()
    #: As `ALL`, and a Python scalar among them is a constant term.
    SUM = auto()
    #: The same at zero as at any finite number, as ``isnan`` is.
    GUARD = auto()
    #: Whatever its sub-graph is.
    OF_BODY = auto()
    #: It has derivative rules of its own, which are taken at their word.
    OF_RULES = auto()
    #: It runs code that nothing can look into.
    OPAQUE = auto()


class LinearIn:
    """Linear in the operands of any one group together, while all others are held fixed."""

    def __init__(self, *groups: Collection[int]) -> None:
        self.groups = tuple(map(frozenset, groups))


NONLINEAR = LinearIn()
IN_FIRST = LinearIn({0})
BILINEAR = LinearIn({0}, {1})


class Memory(Enum):
    """Whose memory the result is."""

    OWN = auto()
    #: It may be that of the first operand.
    VIEW = auto()
    #: Its own, but the standard lets a library return the operand, which must then be copied.
    MAY_ALIAS = auto()
    #: That of the first operand, if the call has ``inplace=True``.
    WRITES = auto()
    #: In a graph, the results are the leading operands themselves.
    PASSES_THROUGH = auto()


class Effect(Enum):
    NONE = auto()
    #: It raises for some values.
    REPORTS = auto()
    #: It changes state or has fresh results, so that no call may be dropped or merged.
    IMPURE = auto()


class ScalarExpression(Protocol):
    """One element inside a kernel."""

    @property
    def dtype(self) -> DType: ...
    @property
    def value(self) -> Any:
        """The number, for a constant; else None."""


class ScalarBuilder(Protocol):
    """Makes scalar expressions. `arraygrad._compiler.fusion.expressions` lists the operations."""

    def __call__(self, op: str, *args: Any) -> ScalarExpression: ...
    def constant(self, value: Any, dtype: DType) -> ScalarExpression: ...


class Expansion(NamedTuple):
    """A primitive inside a kernel, on the CPU and on CUDA alike."""

    #: A scalar operation, or ``(builder, *operands) -> expression``. For a reduction, the
    #: operation that combines its elements.
    scalar: str | Callable[..., ScalarExpression]
    #: Roughly how many additions it is worth.
    cost: int
    #: Whether it holds for integers and booleans too.
    integers: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Traits:
    """No field has a default. A family states all of them, and a member how it differs."""

    linear: LinearIn | Linearity
    memory: Memory
    form: Form
    effect: Effect
    #: None if kernels cannot compute it.
    expansion: Expansion | None
    #: The position of its first index array, if it raises for an index out of range.
    checks_indices_from: int | None
    #: Whether it only moves numbers, so that it cannot make a NaN.
    moves_data: bool
    #: Whether a kernel gives the very bits that NumPy does, and is worth calling for it alone.
    rounds_exactly: bool
    #: Whether every library takes booleans for it. NumPy also does arithmetic on them.
    takes_booleans: bool
    #: Whether it runs code that is not ours, which may keep or change its operands.
    foreign: bool

    def but(self, **changes: Any) -> Traits:
        return dataclasses.replace(self, **changes)


#: A pure function of whole arrays, of which nothing more is known.
ARRAY_FUNCTION = Traits(
    linear=NONLINEAR,
    memory=Memory.OWN,
    form=Form.OTHER,
    effect=Effect.NONE,
    expansion=None,
    checks_indices_from=None,
    moves_data=False,
    rounds_exactly=False,
    takes_booleans=False,
    foreign=False,
)
MATRIX_FUNCTION = ARRAY_FUNCTION.but(form=Form.MATRICES)
LINEAR_MAP = ARRAY_FUNCTION.but(linear=IN_FIRST)
MOVE = LINEAR_MAP.but(moves_data=True)
REINDEXING = LINEAR_MAP.but(memory=Memory.VIEW, form=Form.REINDEX)
