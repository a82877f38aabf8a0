"""The kinds of operation that back ends and targets tell apart."""

from enum import Enum, auto


class Form(Enum):
    """The pattern of access, by which each target chooses how to lower a primitive."""

    ELEMENTWISE = auto()
    CAST = auto()
    #: One number everywhere.
    FILL = auto()
    #: The operand, at indices that are an affine function of the result's.
    REINDEX = auto()
    #: The first operand with a slice changed by the second.
    UPDATE = auto()
    JOIN = auto()
    REDUCTION = auto()
    #: It needs whole lines along its axes at once.
    LINES = auto()
    #: It runs along lines, and can take them in pieces.
    RUNNING = auto()
    #: It acts on the matrices in the last two axes.
    MATRICES = auto()
    #: The shape of its result depends on values.
    SELECTION = auto()
    #: It runs its sub-graph, once or repeatedly.
    BODY = auto()
    #: None of these. The back end runs it.
    OTHER = auto()
