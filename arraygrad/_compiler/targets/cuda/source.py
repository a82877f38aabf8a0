"""Laying out the text of a kernel."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from arraygrad._compiler.targets.cuda.operations import definitions_for


class Lines(list[str]):
    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        self.append(f"{head} {{".lstrip())
        start = len(self)
        yield
        self[start:] = [line if line[0] == "#" else f"  {line}" for line in self[start:]]
        self.append("}")

    def when(self, conditions: Iterable[str]) -> Any:
        return self.block(f"if ({test})" if (test := " && ".join(conditions)) else "")

    def each_lane(self, lanes: int) -> Any:
        """A block in which `e` is the lane."""
        self.append("#pragma unroll")
        return self.block(f"for (int e = 0; e < {lanes}; ++e)")


class Source(NamedTuple):
    """A translation unit for NVRTC with one kernel, and the size of that kernel's blocks."""

    name: str
    text: str
    threads: int


def kernel_source(
    parameters: Sequence[str], body: Sequence[str], threads: int, functions: Sequence[str] = ()
) -> Source:
    lines = Lines()
    with lines.block(f"({', '.join(parameters)})"):
        lines += body
    kernel = "\n".join(lines)
    content = "".join([str(threads), "\n", *functions, kernel])
    name = f"fused_{zlib.crc32(content.encode()):08x}"
    parts = [
        f"constexpr int THREADS = {threads};",
        *definitions_for(content),
        *functions,
        f'extern "C" __global__ void __launch_bounds__(THREADS)\n{name}{kernel}\n',
    ]
    return Source(name, "\n\n".join(parts), threads)
