"""``cupy.RawKernel``, with checks of what a real launch takes on trust."""

import ctypes
import re
import sys

import cupy
import numpy as np

from tests.cupy_on_cpu import compiling

_C_TYPES = {
    "bool": "?", "signed char": "i1", "short": "i2", "int": "i4", "long long": "i8",
    "unsigned char": "u1", "unsigned short": "u2", "unsigned int": "u4",
    "unsigned long long": "u8", "float": "f4", "double": "f8",
}  # fmt: skip
_AS_CUPY_PASSES = {bool: np.bool_, int: np.int64, float: np.float64}
_MAX_PARAMETER_BYTES = 4096
_PARAMETER = re.compile(r"(const )?([\w ]+?) ?(\*)?(?: __restrict__)? ?\b\w+")
_is_skipping = ctypes.c_long.in_dll(compiling.runtime(), "skip_kernels")


def _region(argument, dtype, where):
    """The start and the length of the memory that a kernel may reach from a pointer."""
    if isinstance(argument, cupy.cuda.MemoryPointer):  # It has no type and no end.
        memory, region = argument, (argument.mem.ptr, argument.mem.size)
    elif not isinstance(argument, cupy.ndarray) or argument.dtype != dtype:
        raise TypeError(f"{where} points to {dtype}, but got {argument!r:.60}")
    elif not argument.flags.c_contiguous:
        raise ValueError(f"{where} is a strided view, and a launch ignores strides")
    else:
        memory, region = argument.data, (argument.data.ptr, argument.nbytes)
    if memory.device_id != cupy.cuda.runtime.getDevice():
        raise ValueError(f"{where} is on GPU {memory.device_id}, which is not the current device")
    return region


class RawKernel(cupy.RawKernel):
    """Kernels that CuPy itself makes, and those that need headers, are not checked."""

    def __init__(self, code, name, *args, **options):
        super().__init__(code, name, *args, **options)
        self._parameters = None
        if "#include" in code or sys._getframe(1).f_globals["__name__"].startswith("cupy"):
            return
        head = rf"__global__\s+void\s+(?:__launch_bounds__\(\w+\)\s+)?{name}\((.*?)\)"
        declarations = re.search(head, code, re.DOTALL)[1].split(",")
        self._parameters = [_PARAMETER.fullmatch(text.strip()).groups() for text in declarations]
        bound = re.search(r"THREADS = (\d+)", code)
        self._most_threads = int(bound[1]) if bound else 1024
        compiling.expect_checked(code, name)

    def __call__(self, grid, block, args, **options):
        if self._parameters is not None and not _is_skipping.value:
            regions = np.array(self._regions(grid, block, args), np.uint64)
            self.compile()
            address = ctypes.c_void_p(regions.ctypes.data)
            compiling.runtime().announce_regions(address, len(regions))
        super().__call__(grid, block, args, **options)

    def _regions(self, grid, block, args):
        if type(grid) is not tuple or type(block) is not tuple:
            raise TypeError("grid and block must be tuples")
        if not all(grid):
            raise ValueError("a grid of 0 blocks, which CuPy would turn into 1")
        if not 0 < np.prod(block) <= self._most_threads:
            raise ValueError(f"a block of {block} threads")
        if len(args) != len(self._parameters) or 8 * len(args) > _MAX_PARAMETER_BYTES:
            raise TypeError(f"{len(args)} arguments for {len(self._parameters)} parameters")
        regions = []
        for position, (argument, (const, kind, star)) in enumerate(zip(args, self._parameters)):
            dtype, where = np.dtype(_C_TYPES[kind]), f"parameter {position} of {self.name}"
            if star:
                regions.append((*_region(argument, dtype, where), not const))
            elif _AS_CUPY_PASSES.get(type(argument), type(argument)) != dtype.type:
                if not isinstance(argument, np.generic) or argument.dtype != dtype:
                    raise TypeError(f"{where} is a {dtype}, but got {type(argument).__name__}")
        return regions
