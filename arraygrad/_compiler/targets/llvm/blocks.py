"""LLVM text for moving a few neighbouring elements of each lane at once, and transposing them.

The entries of a stack of matrices lie so. A gather or a scatter for each would be much slower.
"""

from collections.abc import Sequence

from arraygrad._compiler.targets.llvm import memory
from arraygrad._compiler.targets.llvm.operations import Register, Writer
from arraygrad._core.value import DType


def load(out: Writer, addresses: Sequence[str], dtype: DType, count: int) -> list[Register]:
    """A vector for each of `count` neighbours, a power of 2, given an address for each lane."""
    width = len(addresses)
    vectors = [memory.load(out, address, dtype, count) for address in addresses]
    while len(vectors) > count:
        pairs = zip(vectors[::2], vectors[1::2])
        vectors = [out.shuffle(a, range(2 * a.width), b.text) for a, b in pairs]
    for _ in range(count.bit_length() - 1):
        vectors = [
            out.shuffle(a, range(parity, 2 * width, 2), b.text)
            for parity in (0, 1)
            for a, b in zip(vectors[::2], vectors[1::2])
        ]
    return vectors


def store(out: Writer, addresses: Sequence[str], vectors: Sequence[Register]) -> None:
    width, count = len(addresses), len(vectors)
    zipped = [lane + side for lane in range(width) for side in (0, width)]
    for _ in range(count.bit_length() - 1):
        vectors = [
            out.shuffle(a, half, b.text)
            for a, b in zip(vectors[: count // 2], vectors[count // 2 :])
            for half in (zipped[:width], zipped[width:])
        ]
    for lane, address in enumerate(addresses):
        which, start = divmod(lane * count, width)
        memory.store(out, address, out.shuffle(vectors[which], range(start, start + count)))
