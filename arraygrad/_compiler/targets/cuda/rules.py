"""Eager mode's elementwise backward rules, each as one kernel in place of a launch per step.

A rule is traced once for each set of dtypes. Sizes, strides and most numbers are arguments of its
kernel, so new shapes and constants compile nothing.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arraygrad._compiler.fusion.expressions import DTYPES
from arraygrad._compiler.fusion.ir import Kernel
from arraygrad._compiler.fusion.planning import fuse
from arraygrad._compiler.targets.cuda.mapping import (
    INT_LIMIT,
    MAX_GRID,
    MAX_LANES,
    THREADS,
    ceil_divide,
)
from arraygrad._compiler.targets.cuda.operations import c_type, computation
from arraygrad._compiler.targets.cuda.runtime import VECTOR_BYTES, on_gpu, raw_kernel
from arraygrad._compiler.targets.cuda.source import Lines, Source, kernel_source
from arraygrad._core.mode import current_trace, observers
from arraygrad._core.value import Buffer, DType, Shape, Value
from arraygrad._devices.base import Device
from arraygrad._errors import JitFallbackError
from arraygrad._graph.graph import INPUT, Node
from arraygrad._graph.passes import simplify
from arraygrad._graph.tracing import trace_values

#: Long enough for a loop; the traced body does not depend on it.
_EXAMPLE_SHAPE = (1024,)

# How a kernel reads an operand.
_NUMBER, _UNIFORM, _PACKED, _STRIDED = range(4)


class _Fixed(NamedTuple):
    """A number that is part of the traced rule. The text keeps 1 from 1.0 and 0.0 from -0.0."""

    value: Any
    text: str


class _Formula(NamedTuple):
    """The device function ``rule``, and the dtypes of its parameters and its result."""

    text: str
    dtypes: tuple[DType, ...]
    result: DType


@functools.lru_cache(maxsize=1024)
def _formula(
    rule: Callable[..., Value], operands: tuple[DType | _Fixed, ...], device: Device
) -> _Formula | None:
    """None for a rule with steps that do not fuse, such as those on complex numbers."""
    dtypes = tuple(operand for operand in operands if not isinstance(operand, _Fixed))

    def traced(*values: Value) -> list[Value]:
        remaining = iter(values)
        return [rule(*(o.value if isinstance(o, _Fixed) else next(remaining) for o in operands))]

    examples = [Node(INPUT, (), {}, _EXAMPLE_SHAPE, dtype, device) for dtype in dtypes]
    try:
        plan = fuse(simplify(trace_values(traced, examples)))
    except JitFallbackError:  # It chooses its work from values.
        return None
    kernel, (output,) = plan.steps[0], plan.outputs
    if len(plan.steps) > 1 or not isinstance(kernel, Kernel) or len(kernel.stages) > 1:
        return None
    if not {*plan.inputs, output}.issuperset(kernel.buffers()):
        return None
    body, out = kernel.stages[0].body, Lines()
    parameters = ", ".join(f"{c_type(dtype)} x{k}" for k, dtype in enumerate(dtypes))
    with out.block(f"__device__ __forceinline__ {c_type(output.dtype)} rule({parameters})"):
        for k, step in enumerate(body):
            if step.op == "store":
                result = f"v{step.args[0]}"
            else:
                is_load = step.op == "load"
                text = (
                    f"x{plan.inputs.index(step.place.buffer)}" if is_load else computation(body, k)
                )
                out.append(f"const {c_type(step.dtype)} v{k} = {text};")
        out.append(f"return {result};")
    return _Formula("\n".join(out), dtypes, output.dtype)


def _lanes(formula: _Formula, kinds: Sequence[int]) -> int:
    widest = max(dtype.itemsize for dtype in (*formula.dtypes, formula.result))
    return 1 if _STRIDED in kinds else min(VECTOR_BYTES // widest, MAX_LANES)


@functools.lru_cache(maxsize=1024)
def _source(formula: _Formula, kinds: tuple[int, ...], axes: int, index: str) -> Source:
    """Its arguments are the result and its size, the lengths of all `axes` but the first, and
    each operand, followed by its strides if it has any."""
    lanes, result = _lanes(formula, kinds), c_type(formula.result)
    parameters = [f"{result}* __restrict__ out", f"const {index} size"]
    parameters += [f"const {index} n{axis}" for axis in range(1, axes)]
    elements = []
    for k, (kind, dtype) in enumerate(zip(kinds, formula.dtypes)):
        parameters.append(
            f"const {c_type(dtype)}{'' if kind == _NUMBER else '* __restrict__'} x{k}"
        )
        if kind == _STRIDED:
            parameters += [f"const {index} s{k}_{axis}" for axis in range(axes)]
        strided = " + ".join(f"i{axis} * s{k}_{axis}" for axis in range(axes))
        elements.append([f"x{k}", f"*x{k}", f"x{k}[i]", f"x{k}[{strided}]"][kind])
    out = Lines()
    out.append(f"const {index} thread = ({index})blockIdx.x * THREADS + ({index})threadIdx.x;")
    out.append(f"const {index} threads = ({index})gridDim.x * THREADS;")
    first = "thread"
    if lanes > 1:
        with out.block(f"for ({index} i = thread; i < size / {lanes}; i += threads)"):
            vectors = list(elements)
            for k, (kind, dtype) in enumerate(zip(kinds, formula.dtypes)):
                if kind == _PACKED:
                    pack = f"const Pack<{c_type(dtype)}, {lanes}>"
                    out.append(f"{pack} w{k} = (({pack}*)x{k})[i];")
                    vectors[k] = f"w{k}.at[e]"
            out.append(f"Pack<{result}, {lanes}> w;")
            with out.each_lane(lanes):
                out.append(f"w.at[e] = rule({', '.join(vectors)});")
            out.append(f"((Pack<{result}, {lanes}>*)out)[i] = w;")
        first = f"size - size % {lanes} + thread"
    with out.block(f"for ({index} i = {first}; i < size; i += threads)"):
        if axes:
            out.append(f"{index} i0 = i;")
        for axis in reversed(range(1, axes)):
            out += [f"const {index} i{axis} = i0 % n{axis};", f"i0 /= n{axis};"]
        out.append(f"out[i] = rule({', '.join(elements)});")
    return kernel_source(parameters, out, THREADS, [formula.text])


def _strides(raw: Any, shape: Shape) -> list[int]:
    """The strides in elements of `raw`, broadcast to `shape`."""
    own = [stride // raw.itemsize * (size > 1) for size, stride in zip(raw.shape, raw.strides)]
    return [0] * (len(shape) - len(own)) + own


def _merged(shape: Shape, strides: Sequence[list[int]]) -> list[int]:
    """The lengths of as few axes as describe all of `strides`, which are cut down to match."""
    lengths = list(shape)
    for axis in reversed(range(len(shape))):
        runs_on = axis + 1 < len(lengths) and all(
            each[axis] == each[axis + 1] * lengths[axis + 1] for each in strides
        )
        if runs_on:
            lengths[axis + 1] *= lengths[axis]
        if runs_on or lengths[axis] == 1:
            for each in (lengths, *strides):
                del each[axis]
    return lengths


def _launch(formula: _Formula, operands: Sequence[Any], shape: Shape) -> Any:
    import cupy

    size = math.prod(shape)
    kinds, strides = [], {}
    for k, raw in enumerate(operands):
        if isinstance(raw, np.generic):
            kinds.append(_NUMBER)
        elif raw.size == size and raw.flags.c_contiguous and not raw.data.ptr % VECTOR_BYTES:
            kinds.append(_PACKED)
        elif any(own := _strides(raw, shape)):
            kinds.append(_STRIDED)
            strides[k] = own
        else:
            kinds.append(_UNIFORM)
    lengths = _merged(shape, list(strides.values())) if strides else []
    reaches = (sum(abs(s) * n for s, n in zip(own, lengths)) for own in strides.values())
    small = max([size, *reaches]) + MAX_GRID * THREADS < INT_LIMIT
    integer = np.int32 if small else np.int64
    out = cupy.empty(shape, formula.result)
    arguments = [out, integer(size), *map(integer, lengths[1:])]
    for k, (kind, raw) in enumerate(zip(kinds, operands)):
        # A view goes as its bare address, since the kernel is told the strides.
        arguments.append(raw if kind in (_NUMBER, _PACKED) else raw.data)
        arguments += map(integer, strides.get(k, ()))
    source = _source(formula, tuple(kinds), len(lengths), "int" if small else "long long")
    blocks = min(ceil_divide(size, THREADS * _lanes(formula, kinds)), MAX_GRID)
    raw_kernel(source)((blocks,), (THREADS,), tuple(arguments))
    return out


def _shapes_the_rule(number: Any) -> bool:
    """Whether a rule may take a short cut for this number, as for the exponents 0, 2 and 1/2."""
    return type(number) is bool or (abs(number) <= 16 and not 2 * number % 1)


def run_rule(rule: Callable[..., Value], g: Value, *saved: Value) -> Value:
    """``rule(g, *saved)``, for an elementwise primitive on CuPy."""
    if type(g) is not Buffer or not g.size or observers or current_trace() is not None:
        return rule(g, *saved)
    device = g.device
    described: list[DType | _Fixed] = []
    operands = []
    for value in (g, *saved):
        if type(value) in (bool, int, float):
            if _shapes_the_rule(value):
                described.append(_Fixed(value, repr(value)))
                continue
            value = g.dtype.type(value)
        if (
            not (type(value) is Buffer or isinstance(value, np.generic))
            or value.dtype not in DTYPES
        ):
            return rule(g, *saved)
        described.append(value.dtype)
        operands.append(value.raw if type(value) is Buffer else value)
    formula = _formula(rule, tuple(described), device)
    if formula is None:
        return rule(g, *saved)
    with on_gpu(device):
        return Buffer(_launch(formula, operands, g.shape), device)
