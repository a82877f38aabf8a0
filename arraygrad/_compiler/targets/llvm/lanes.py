"""One vector of the innermost loop: which of its lanes are active, and their loads and stores."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from arraygrad._compiler.fusion.expressions import BOOL
from arraygrad._compiler.fusion.ir import Instruction
from arraygrad._compiler.fusion.layout import Reference
from arraygrad._compiler.targets.llvm import blocks, indexed, memory
from arraygrad._compiler.targets.llvm.operations import Register, Writer, constant
from arraygrad._ops.reductions import identity_of

_LANE = np.dtype(np.int32)


def interleaved(body: Sequence[Instruction], width: int) -> dict[int, tuple[int, ...]]:
    """For a load or store, those that together with it cover a stretch of memory without gaps.

    The components of an ``(n, 3)`` array are such a set: one wide access serves all of them.
    Where lanes are further apart, a set is a block of neighbours, no longer than a vector.
    """
    found: dict[tuple[str, Reference], int] = {
        (step.op, step.place): k for k, step in enumerate(body) if step.op in ("load", "store")
    }
    sets: dict[int, tuple[int, ...]] = {}
    for (op, place), k in sorted(found.items()):
        stride = place.strides[-1] if place.strides else 0
        if k not in sets and 1 < stride <= memory.SHORT_STRIDE and not place.guards:
            keys = [(op, place._replace(offset=place.offset + n)) for n in range(stride)]
            if all(key in found for key in keys):
                members = tuple(found[key] for key in keys)
                sets.update(dict.fromkeys(members, members))
        elif k not in sets and stride > memory.SHORT_STRIDE and not place.guards:
            keys = [
                (op, place._replace(offset=place.offset + n)) for n in range(min(width, stride))
            ]
            run = list(itertools.takewhile(found.__contains__, keys))
            if len(run) > 1:
                members = tuple(found[key] for key in run[: 1 << len(run).bit_length() - 1])
                sets.update(dict.fromkeys(members, members))
    return sets


class Lanes:
    """The iterations from `counter` on that come before `end`; each is a number or a variable.

    With `end` None, all lanes are active, and every bound treats them as it does iteration `like`.
    Instructions go by their position in `body`, and `addresses` are theirs at iteration 0.
    """

    def __init__(
        self,
        out: Writer,
        body: Sequence[Instruction],
        addresses: Mapping[int, str],
        sets: Mapping[int, tuple[int, ...]],
        width: int,
        counter: int | str,
        end: int | str | None,
        like: int,
    ) -> None:
        self._out, self._body, self._addresses, self._width = out, body, addresses, width
        self._counter, self._like, self._is_plain = counter, like, end is None
        self._sets, self._end = sets, end
        self._scatters: list[indexed.Scatter] = []
        #: The members of interleaved sets that are loaded already, or still to be stored.
        self._waiting: dict[int, Register] = {}
        self._masks: dict[int | str, Register] = {}
        self._none, self._all = constant(0, BOOL, width), constant(1, BOOL, width)
        mask = self._all if end is None else self._before(end)
        #: None where all lanes are active.
        self.mask = None if mask == self._all else mask

    def _before(self, bound: int | str) -> Register:
        """The lanes whose iteration comes before `bound`."""
        out, width = self._out, self._width
        if isinstance(self._counter, int):
            return self.between(0, int(bound))
        if bound not in self._masks:
            count = out.clamped(out.value(f"sub i64 {bound}, {self._counter}"), 0, width)
            limit = out.from_scalar(out.value(f"trunc i64 {count} to i32"), _LANE)
            lanes = Register(f"<{', '.join(f'i32 {lane}' for lane in range(width))}>", _LANE, width)
            self._masks[bound] = out.operation("less", BOOL, [lanes, out.splat(limit, width)])
        return self._masks[bound]

    def between(self, low: int, high: int) -> Register:
        if self._is_plain:
            return self._all if low <= self._like < high else self._none
        if not isinstance(self._counter, int):
            return self._out.operation("xor", BOOL, [self._before(low), self._before(high)])
        flags = [int(low <= self._counter + lane < high) for lane in range(self._width)]
        if len(set(flags)) == 1:
            return self._all if flags[0] else self._none
        return Register(f"<{', '.join(f'i1 {flag}' for flag in flags)}>", BOOL, self._width)

    def _address(self, k: int, offset: Register | None = None) -> tuple[str, int]:
        """Of the first lane, and the stride. `offset` is one that all lanes share."""
        step = self._body[k]
        stride = step.place.strides[-1]
        count = self._out.value(f"mul i64 {self._counter}, {stride}")
        address = memory.advance(self._out, self._addresses[k], step.dtype, count)
        return indexed.moved(self._out, address, step.dtype, offset) if offset else address, stride

    def load(self, k: int, offset: Register | None = None) -> Register:
        """A gather has an `offset`, of one lane if all share it."""
        step, mask = self._body[k], self.mask
        if (members := self._sets.get(k)) is not None:
            if k not in self._waiting and step.place.strides[-1] > memory.SHORT_STRIDE:
                addresses = self._lane_addresses(members[0])
                vectors = blocks.load(self._out, addresses, step.dtype, len(members))
                self._waiting.update(zip(members, vectors))
            elif k not in self._waiting:
                count = len(members)
                address, lanes = self._address(members[0])[0], count * self._width
                wide = memory.load(self._out, address, step.dtype, lanes, 1, self._wide_mask(count))
                for n, member in enumerate(members):
                    self._waiting[member] = self._out.shuffle(wide, range(n, lanes, count))
            return self._waiting[k]
        for loop, low, high in step.place.guards:
            if loop == len(step.place.strides) - 1:
                inside = self.between(low, high)
                if inside == self._none:
                    return constant(0, step.dtype, self._width)
                if inside != self._all:
                    mask = (
                        inside if mask is None else self._out.operation("and", BOOL, [mask, inside])
                    )
        if offset and offset.width > 1:
            address, stride = self._address(k)
            offsets = indexed.with_stride(self._out, offset, stride)
            return indexed.gather(self._out, address, step.dtype, offsets, mask)
        address, stride = self._address(k, offset)
        return memory.load(self._out, address, step.dtype, self._width, stride, mask)

    def _active_count(self) -> int | str:
        if self.mask is None:
            return self._width
        left = self._out.value(f"sub i64 {self._end}, {self._counter}")
        return self._out.clamped(left, 1, self._width)

    def _lane_addresses(self, k: int) -> list[str]:
        """Inactive lanes read what the first one does, and write to the stack."""
        out, step = self._out, self._body[k]
        first, stride = self._address(k)
        addresses = [memory.advance(out, first, step.dtype, n * stride) for n in range(self._width)]
        if self.mask is not None:
            count = self._active_count()
            spare = out.variable(f"[{self._width} x i64]") if step.writes else first
            for lane in range(1, self._width):
                active = out.value(f"icmp slt i64 {lane}, {count}")
                addresses[lane] = out.value(
                    f"select i1 {active}, ptr {addresses[lane]}, ptr {spare}"
                )
        return addresses

    def _wide_mask(self, count: int) -> Register | None:
        lanes = [lane // count for lane in range(count * self._width)]
        return self.mask and self._out.shuffle(self.mask, lanes)

    def store(self, k: int, x: Register, streaming: int | None = None) -> None:
        """With `streaming`, the alignment of its rows, a whole vector goes past the caches."""
        out, width = self._out, self._width
        if (members := self._sets.get(k)) is None:
            address, stride = self._address(k)
            if streaming and self.mask is None:
                alignment = min(streaming, width * x.dtype.itemsize)
                out.do(f"store {x}, ptr {address}, align {alignment}, !nontemporal !{{i32 1}}")
                return
            memory.store(out, address, x, stride, self.mask)
            return
        self._waiting[k] = x
        if k == max(members) and self._body[k].place.strides[-1] > memory.SHORT_STRIDE:
            blocks.store(out, self._lane_addresses(members[0]), [self._waiting[n] for n in members])
        elif k == max(members):
            parts = [self._waiting[member] for member in (members * 2)[:4]]
            low, high = (
                out.shuffle(a, range(2 * width), b.text) for a, b in (parts[:2], parts[2:])
            )
            lanes = [n * width + lane for lane in range(width) for n in range(len(members))]
            wide = out.shuffle(low, lanes, high.text)
            memory.store(out, self._address(members[0])[0], wide, 1, self._wide_mask(len(members)))

    def scatter(self, k: int, x: Register, offset: Register) -> None:
        """Those whose lanes may meet wait for `finish`."""
        out, (place, combine) = self._out, self._body[k].detail
        if offset.width == 1 and place.strides[-1]:
            if combine is not None:
                x = out.operation(combine, x.dtype, [self.load(k, offset), x])
            address, stride = self._address(k, offset)
            memory.store(out, address, x, stride, self.mask)
            return
        address, stride = self._address(k)
        offsets = indexed.with_stride(out, out.splat(offset, self._width), stride)
        self._scatters.append(indexed.Scatter(address, x, offsets, combine))

    def finish(self) -> None:
        if self._scatters:
            indexed.scatter_lanes(self._out, self._scatters, self._active_count())

    def merge(self, k: int, x: Register, *, in_memory: bool) -> None:
        """Combine `x` into the destination of a reduction, lane by lane."""
        combine = self._body[k].detail[1]
        so_far = (
            self.load(k) if in_memory else constant(identity_of(combine, x.dtype), x.dtype, x.width)
        )
        self.store(k, self._out.operation(combine, x.dtype, [x, so_far]))
