"""C++ text for the operations of a loop body, with NumPy's meaning and without any header."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._compiler.fusion.expressions import BOOL, FUNCTIONS, constant_bytes
from arraygrad._compiler.fusion.ir import Instruction
from arraygrad._core.value import DType
from arraygrad._ops.reductions import identity_of

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "and": "&", "or": "|", "xor": "^",
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=",
}  # fmt: skip
_FROM_C = {
    **{name: name for name in FUNCTIONS | {"sqrt", "floor", "ceil", "trunc", "copysign"}},
    "abs": "fabs",
    "round": "rint",
}

_FLOAT_HELPERS = {
    "sech2": "const {t} e = exp{f}(-2 * fabs{f}(x)); return 4 * e / ((1 + e) * (1 + e));",
    "logistic": "const {t} e = exp{f}(-fabs{f}(x)); return (x < 0 ? e : 1) / (1 + e);",
}
#: What a kernel may mention, and is then given.
_DEFINITIONS = {
    "Pack": "template <class T, int N> struct __align__(sizeof(T) * N) Pack { T at[N]; };",
    "across_threads": """\
__shared__ double exchange[THREADS];

// Joins the values of the threads whose indices differ only in the bits of MASK, in a fixed order,
// for the one that has none of those bits. Every thread of the block has to call it.
template <int MASK, class T, class Join>
__device__ __forceinline__ T across_threads(T x, Join join) {
#pragma unroll
  for (int bit = 16; bit; bit >>= 1)
    if (MASK & bit) x = join(x, (T)__shfl_xor_sync(0xffffffffu, x, bit));
  if (MASK >= 32) {
    T* slot = (T*)exchange + threadIdx.x;
    *slot = x;
    __syncthreads();
    if (!(threadIdx.x & MASK)) {
#pragma unroll
      for (int warp = 32; warp < THREADS; warp += 32)
        if (!(warp & ~MASK)) x = join(x, slot[warp]);
    }
    __syncthreads();
  }
  return x;
}""",
    **{
        name + f: f"__device__ __forceinline__ {t} {name}{f}({t} x) {{ {body.format(t=t, f=f)} }}"
        for name, body in _FLOAT_HELPERS.items()
        for t, f in (("float", "f"), ("double", ""))
    },
}


def definitions_for(text: str) -> list[str]:
    words = set(re.findall(r"\w+", text))
    return [definition for name, definition in _DEFINITIONS.items() if name in words]


def c_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    if dtype == BOOL:
        return "bool"
    sign = "unsigned " if dtype.kind == "u" else "signed " if dtype.itemsize == 1 else ""
    return sign + _INTEGERS[dtype.itemsize]


def literal(data: bytes, dtype: DType) -> str:
    value: Any = np.frombuffer(data, dtype)[0]
    if dtype == BOOL:
        return "true" if value else "false"
    bits = int.from_bytes(data, "little")
    if dtype.kind != "f":
        return f"({c_type(dtype)}){int(value) if abs(int(value)) < 2**31 else f'{bits:#x}ull'}"
    single = dtype.itemsize == 4
    if np.isfinite(value) and not 0 < abs(value) < np.finfo(dtype).tiny:
        return f"{float(value):.9e}f" if single else repr(float(value))
    if single:
        return f"__int_as_float((int){bits:#x}u)"
    return f"__longlong_as_double((long long){bits:#x}ull)"


def identity(reduce: Instruction) -> str:
    start = identity_of(reduce.detail[1], reduce.dtype)
    return literal(constant_bytes(start, reduce.dtype), reduce.dtype)


def _cast(x: str, source: DType, dtype: DType) -> str:
    if dtype == BOOL:
        return f"{x} != 0"
    # A GPU saturates where NumPy's small integers wrap around.
    through = "(long long)" if source.kind == "f" and dtype.kind != "f" and dtype != "u8" else ""
    return f"({c_type(dtype)}){through}{x}"


def _wrapping(op: str, dtype: DType, args: Sequence[str]) -> str:
    """Signed overflow is undefined in C++, so integers are computed without a sign."""
    wide = "(unsigned long long)" if dtype.itemsize == 8 else "(unsigned)"
    if op == "negative":
        return f"({c_type(dtype)})(0 - {wide}{args[0]})"
    return f"({c_type(dtype)})({wide}{args[0]} {_INFIX[op]} {wide}{args[1]})"


def operation(op: str, dtype: DType, args: Sequence[str], source: DType | None = None) -> str:
    """An expression of `dtype`. `args` are names or elements, of which the first has `source`."""
    x, source = args[0], dtype if source is None else source
    if op == "cast":
        return _cast(x, source, dtype)
    if op == "where":
        return f"{x} ? {args[1]} : {args[2]}"
    if op in ("maximum", "minimum"):
        wins = f"{x} {'>' if op == 'maximum' else '<'} {args[1]}"
        return f"{wins}{f' || {x} != {x}' if dtype.kind == 'f' else ''} ? {x} : {args[1]}"
    if op == "signbit":
        return f"{'__float_as_int' if source.itemsize == 4 else '__double_as_longlong'}({x}) < 0"
    if op == "not":
        return f"!{x}" if dtype == BOOL else f"({c_type(dtype)})~{x}"
    if dtype.kind == "f":
        if op in _FROM_C:
            return f"{_FROM_C[op]}{'f' if dtype.itemsize == 4 else ''}({', '.join(args)})"
        if op == "negative":
            return f"-{x}"
    elif op == "abs":
        return f"{x} < 0 ? {_wrapping('negative', dtype, args)} : {x}" if dtype.kind == "i" else x
    elif op in ("add", "subtract", "multiply", "negative") and dtype != BOOL:
        return _wrapping(op, dtype, args)
    return f"{x} {_INFIX[op]} {args[1]}"


def computation(body: Sequence[Instruction], position: int) -> str:
    """The expression of an instruction that needs neither memory nor counters."""
    step = body[position]
    if step.op == "constant":
        return literal(step.detail, step.dtype)
    args = [f"v{arg}" for arg in step.args]
    return operation(step.op, step.dtype, args, body[step.args[0]].dtype)
