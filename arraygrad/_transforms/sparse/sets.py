"""Sets of input elements, each named by a number, so that moving data only moves numbers.

0 is the empty set, 1 to n are the inputs themselves, and any other is a union of earlier sets.
"""

import heapq
from typing import Any, TypeAlias

import numpy as np

#: An integer array with the number of a set for each element.
Sets: TypeAlias = np.ndarray[Any, Any]
#: How often an entry may be reached on average before a pattern is given up unfinished.
_REPEATS = 4


class TooDense(Exception):
    """A pattern has more entries than the limit."""


def spans(starts: Any, counts: Any) -> Any:
    """``concatenate([arange(start, start + count) for start, count in zip(starts, counts)])``."""
    ends = np.cumsum(counts)
    return np.repeat(starts - ends + counts, counts) + np.arange(ends[-1] if len(ends) else 0)


def _distinct(keys: Any) -> Any:
    keys = np.sort(keys, kind="stable")  # They come in sorted runs, which this merges.
    return keys[np.concatenate([[True], keys[1:] != keys[:-1]])] if len(keys) > 1 else keys


class Unions:
    """All unions so far. Each operation adds one block of them."""

    def __init__(self, inputs: int) -> None:
        #: The first number of each block, and last the next free one. The inputs are block 0.
        self._starts = [1, inputs + 1]
        #: For each later block, where the members of each union begin, and all those members.
        self._blocks: list[tuple[Any, Any]] = []

    def of_groups(self, groups: Any, members: Sets, size: int) -> Sets:
        """For each of `size` groups, the union of the `members` that are in it."""
        is_kept = members != 0
        groups, members = groups[is_kept], members[is_kept]
        counts = np.bincount(groups, minlength=size)
        result = np.zeros(size, np.int64)
        result[groups] = members
        is_new = np.zeros(size, bool)
        is_new[groups[result[groups] != members]] = True
        if count := int(np.count_nonzero(is_new)):
            is_kept = is_new[groups]
            order = np.argsort(groups[is_kept], kind="stable")
            bounds = np.concatenate([[0], np.cumsum(counts[is_new])])
            self._blocks.append((bounds, members[is_kept][order]))
            result[is_new] = np.arange(self._starts[-1], self._starts[-1] + count)
            self._starts.append(self._starts[-1] + count)
        return result

    def along(self, sets: Sets, axes: tuple[int, ...]) -> Sets:
        """The unions along `axes`, which are kept with length 1."""
        shape = tuple(1 if k in axes else size for k, size in enumerate(sets.shape))
        groups = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        flat = self.of_groups(
            np.broadcast_to(groups, sets.shape).ravel(), sets.ravel(), groups.size
        )
        return flat.reshape(shape)

    def of(self, *parts: Sets) -> Sets:
        """The union for each element, with broadcasting."""
        if len(parts) == 1:
            return parts[0]
        stacked = np.stack(np.broadcast_arrays(*parts), axis=-1)
        return self.along(stacked, (stacked.ndim - 1,))[..., 0]

    def pairs(self, sets: Sets, limit: int) -> tuple[Any, Any]:
        """The positions in the vector `sets` and the inputs that they hold, sorted by the latter.

        Only the unions that `sets` needs are worked out. More than `limit` pairs raise `TooDense`.
        """
        height, starts = max(len(sets), 1), np.array(self._starts)
        # A key is ``set * height + position``.
        pending: dict[int, list[Any]] = {0: [np.zeros(0, np.int64)]}
        heap = [0]

        def hand_on(keys: Any) -> None:
            keys = _distinct(keys)
            blocks = np.searchsorted(starts, keys // height, side="right") - 1
            cuts = [0, *(np.flatnonzero(blocks[1:] != blocks[:-1]) + 1).tolist(), len(keys)]
            for start, stop in zip(cuts, cuts[1:] if len(keys) else ()):
                if (block := int(blocks[start])) not in pending:
                    heapq.heappush(heap, -block)
                pending.setdefault(block, []).append(keys[start:stop])

        positions = np.flatnonzero(sets)
        hand_on(sets[positions] * height + positions)
        while True:
            block = -heapq.heappop(heap)
            numbers, positions = np.divmod(_distinct(np.concatenate(pending.pop(block))), height)
            if not block:
                if len(numbers) > limit:
                    raise TooDense
                return positions, numbers - 1
            bounds, members = self._blocks[block - 1]
            local = numbers - starts[block]
            counts = bounds[local + 1] - bounds[local]
            if counts.sum() > _REPEATS * limit + len(members):
                raise TooDense
            hand_on(members[spans(bounds[local], counts)] * height + np.repeat(positions, counts))
