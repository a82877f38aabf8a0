"""``cupy.RawKernel``, on the simulated GPU. It checks what a real launch takes on trust."""

import re
from types import SimpleNamespace

import numpy as np

from tests.compiler.cuda import simulator
from tests.compiler.cuda.fake_cupy.array import ndarray
from tests.compiler.cuda.fake_cupy.runtime import machine

_C_TYPES = {
    "bool": "?", "signed char": "i1", "short": "i2", "int": "i4", "long long": "i8",
    "unsigned char": "u1", "unsigned short": "u2", "unsigned int": "u4",
    "unsigned long long": "u8", "float": "f4", "double": "f8",
}  # fmt: skip
_MAX_PARAMETER_BYTES = 4096
_MAX_BATCH = 32

#: The kernels that were made and not compiled yet. One run of the compiler serves several.
_waiting = []


def _as_cupy_passes(argument):
    kinds = {bool: np.bool_, int: np.int64, float: np.float64}
    return kinds[type(argument)](argument) if type(argument) in kinds else argument


class RawKernel:
    def __init__(self, code, name, options=(), backend="nvrtc"):
        if (type(code), type(name), type(options)) != (str, str, tuple):
            raise TypeError("RawKernel takes a str, a str and a tuple")
        self.code, self.name, self.options = code, name, options
        self._compiled = None
        _waiting.append(self)

    def _compile(self):
        head = rf'extern "C" __global__ void (?:__launch_bounds__\(\w+\)\s+)?{self.name}\((.*?)\)'
        signature = re.search(head, self.code, re.DOTALL)
        if signature is None:
            raise RuntimeError("CUDA_ERROR_NOT_FOUND: named symbol not found")
        self._parameters = [
            re.fullmatch(r"(const )?([\w ]+?)(\*)?(?: __restrict__)? \w+", text.strip()).groups()
            for text in signature[1].split(",")
        ]
        bound = re.search(r"THREADS = (\d+)", self.code)
        self._most_threads = int(bound[1]) if bound else 1024
        if self._compiled is None:
            batch = list(dict.fromkeys([self, *_waiting[-_MAX_BATCH:]]))
            _waiting[:] = [kernel for kernel in _waiting if kernel not in batch]
            compiled = simulator.compile_kernels([(kernel.code, kernel.name) for kernel in batch])
            for kernel, runnable in zip(batch, compiled):
                kernel._compiled = runnable

    def _pointer(self, argument, dtype, where):
        """The address, the memory that the kernel may reach from it, and its GPU."""
        if isinstance(argument, SimpleNamespace):  # An array's `data`, which has no type or end.
            return argument.ptr, (argument.mem.ptr, argument.mem.size), argument.device_id
        if not isinstance(argument, ndarray) or argument.dtype != dtype:
            raise TypeError(f"{where} points to {dtype}, but got {argument!r:.60}")
        if not argument.flags.c_contiguous:
            raise ValueError(f"{where} is a strided view, and a launch ignores strides")
        return argument.data.ptr, (argument.data.ptr, argument.nbytes), argument._device

    def __call__(self, grid, block, args, *, shared_mem=0):
        if type(grid) is not tuple or type(block) is not tuple:
            raise TypeError("grid and block must be tuples")
        if not hasattr(self, "_parameters") or self._compiled is None:
            self._compile()
        ((blocks,), (threads,)) = grid, block
        if not 0 < blocks < 2**31:
            raise ValueError(f"a grid of {blocks} blocks; CuPy would turn an empty one into 1")
        if not 0 < threads <= self._most_threads or threads % 32:
            raise ValueError(f"a block of {threads} threads")
        if len(args) != len(self._parameters) or 8 * len(args) > _MAX_PARAMETER_BYTES:
            raise TypeError(f"{len(args)} arguments for {len(self._parameters)} parameters")
        values, regions, devices = [], [], []
        for position, (argument, (const, kind, star)) in enumerate(zip(args, self._parameters)):
            dtype, where = np.dtype(_C_TYPES[kind]), f"parameter {position} of {self.name}"
            if star:
                address, region, device = self._pointer(argument, dtype, where)
                values.append(np.uint64(address))
                regions.append((*region, not const))
                devices.append(device)
            else:
                values.append(value := _as_cupy_passes(argument))
                if not isinstance(value, np.generic) or value.dtype != dtype:
                    raise TypeError(f"{where} is a {dtype}, but got {type(value).__name__}")
        machine.launch(*devices)
        self._compiled(blocks, threads, values, regions)
