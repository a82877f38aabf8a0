"""Grouping the columns or rows of a pattern, so that one pass gives all those of a group."""

from typing import Any, NamedTuple

import numpy as np

#: About how many passes it costs to have the second mode as well.
_BOTH_MODES = 3


def _greedy(lines: Any, crossing: Any, count: int) -> Any:
    """A colour for each of `count` lines, which differs among those that one line crosses.

    Entries are on `lines` and on `crossing` lines. A line without entries gets -1.
    """
    colours = np.full(count, -1)
    if not len(lines):
        return colours
    bounds = np.cumsum(np.bincount(lines, minlength=count)).tolist()
    crossed = np.ascontiguousarray(crossing[np.argsort(lines, kind="stable")]).data
    taken = [0] * (int(crossing.max()) + 1)  # For each crossing line, a bit for each colour on it.
    for line, (start, stop) in enumerate(zip([0, *bounds], bounds)):
        if start < stop:
            others, forbidden = crossed[start:stop].tolist(), 0
            for other in others:
                forbidden |= taken[other]
            lowest_free = ~forbidden & (forbidden + 1)
            for other in others:
                taken[other] |= lowest_free
            colours[line] = lowest_free.bit_length() - 1
    return colours


def _longest_by_columns(rows: Any, columns: Any, has_pullback: bool, prefers_rows: bool) -> int:
    """Rows with more entries than this had better be found by reverse mode."""
    lengths = np.bincount(rows, minlength=1)
    longest = int(lengths.max())
    if not has_pullback:
        return longest
    of_entries = lengths[rows]

    def passes(limit: int) -> int:
        forward = int(lengths[lengths <= limit].max(initial=0))
        reverse = int(np.bincount(columns[of_entries > limit], minlength=1).max())
        # The mode that was not recorded is the transpose of the one that was.
        return forward + reverse + _BOTH_MODES * bool(forward if prefers_rows else reverse)

    return min([longest, *(1 << k for k in range(longest.bit_length())), 0], key=passes)


class Colouring(NamedTuple):
    #: The colour of each column in forward mode and of each row in reverse mode, or -1.
    columns: Any
    rows: Any
    #: For each entry, where it is in the images of the columns' colours followed by the rows'.
    positions: Any


def coloured(
    rows: Any, columns: Any, shape: tuple[int, int], *, has_pullback: bool, prefers_rows: bool
) -> Colouring:
    """The colouring for entries at `rows` and `columns`. Long rows go by rows, as in an arrow."""
    height, width = shape
    limit = _longest_by_columns(rows, columns, has_pullback, prefers_rows)
    by_rows = np.bincount(rows, minlength=height)[rows] > limit
    of_columns = _greedy(columns[~by_rows], rows[~by_rows], width)
    of_rows = _greedy(rows[by_rows], columns[by_rows], height)
    offset = (of_columns.max(initial=-1) + 1) * height
    positions = np.where(
        by_rows, offset + of_rows[rows] * width + columns, of_columns[columns] * height + rows
    )
    return Colouring(of_columns, of_rows, positions)
