"""Dask, whose arrays are lazy. Tasks run the primitives' NumPy functions on blocks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import array_api_compat.dask.array as compat
import dask.array as da
import numpy as np

from arraygrad._devices.base import Backend, Device, patched
from arraygrad._devices.dask import indexing as dask_indexing
from arraygrad._devices.dask import linalg as dask_linalg
from arraygrad._devices.dask import passes as dask_passes
from arraygrad._devices.dask import reductions as dask_reductions
from arraygrad._devices.dask import shapes as dask_shapes
from arraygrad._devices.dask.blocks import (
    BlockCall,
    is_known,
    on_blocks,
    rechunked,
    shape_of,
    summed,
    trailing,
    with_leading_axis,
)
from arraygrad._devices.dask.passes import derive
from arraygrad._devices.forms import Form
from arraygrad._devices.lengths import has_unknown, needs_lengths

if TYPE_CHECKING:
    from arraygrad._core.primitive import Primitive

#: Joined arrays up to this size become one chunk, so that a small matrix can be factorised.
_SMALL_BYTES = 2**20


def _permute(call: BlockCall, x: Any) -> Any:
    return on_blocks(call, [(x, range(x.ndim))], call.params["axes"], x.dtype)


def _join(call: BlockCall, *arrays: Any) -> Any:
    join = da.stack if call.primitive.name == "stack" else da.concatenate
    if has_unknown(shape_of(arrays[0])):  # Blocks have to meet, so that tasks check their lengths.
        axis = call.params["axis"]
        labels: list[Hashable] = list(range(arrays[0].ndim))
        if join is da.stack:
            own: dict[Hashable, Any] = {"new": len(arrays)}
            operands = [(array, labels) for array in arrays]
            return on_blocks(
                call, operands, [*labels[:axis], "new", *labels[axis:]], arrays[0].dtype, own
            )
        operands = [
            (array.rechunk({axis: -1}), [*labels[:axis], f"own {k}", *labels[axis + 1 :]])
            for k, array in enumerate(arrays)
        ]
        own = {axis: call.params["bounds"][-1]}
        return on_blocks(call, operands, labels, arrays[0].dtype, own)
    return join(arrays, call.params["axis"])


def _search(call: BlockCall, table: Any, queries: Any) -> Any:
    """The places in each chunk of the table add up to that in the whole."""
    labels = ["table", *range(queries.ndim)]
    operands = [(table, ["table"]), (queries, labels[1:])]
    function = functools.partial(with_leading_axis, call)
    return summed(on_blocks(function, operands, labels, np.intp, {"table": 1}), [0])


def _report(call: BlockCall, x: Any, flags: Any) -> Any:
    return on_blocks(call, [trailing(x), (flags.any(), [])], range(-x.ndim, 0), x.dtype)


def _nonzero(call: BlockCall, x: Any) -> Any:
    if not all(map(is_known, x.chunks)):
        raise needs_lengths("nonzero")
    return da.nonzero(x) if x.size else (da.zeros(0, dtype=np.intp),) * x.ndim


def _distinct(call: BlockCall, x: Any) -> Any:
    parts = on_blocks(call, [(x, [0])], [0], x.dtype, {0: (math.nan,) * x.npartitions})
    return da.blockwise(
        call, "j", parts, "i", new_axes={"j": math.nan}, concatenate=True, meta=x._meta
    )


#: By the name of a primitive that has a builder of its own, or else by its form.
_BUILDERS: dict[Form | str, Callable[..., Any]] = {
    Form.REDUCTION: dask_reductions.reduce,
    Form.JOIN: _join,
    Form.UPDATE: dask_indexing.write_slice,
    "max": dask_reductions.extremum,
    "min": dask_reductions.extremum,
    "compress": dask_indexing.compress,
    "decompress": dask_indexing.decompress,
    "distinct": _distinct,
    "euclidean_norm": dask_reductions.norm,
    "gather": dask_indexing.gather,
    "index": dask_indexing.index,
    "matmul": dask_linalg.matmul,
    "nonzero": _nonzero,
    "permute": _permute,
    "report": _report,
    "scatter": dask_indexing.scatter,
    "scatter_add": dask_indexing.scatter_add,
    "searchsorted": _search,
}


class DaskBackend(Backend):
    mutable = False
    lazy = True
    target = "dask"

    def __init__(self) -> None:
        super().__init__(patched(compat, from_dlpack=np.from_dlpack), "dask")
        self._device = self.device("cpu")

    def run(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        name, form = primitive.name, primitive.traits.form
        if name == "copy":
            return self.copy(operands[0])
        if (
            name in ("astype", "reshape")
            and (host := self._host_operand(operands[0], params)) is not None
        ):
            return self.from_host(primitive.numpy(host, **params), device)
        if form in (Form.ELEMENTWISE, Form.CAST):
            return self._elementwise(primitive, operands, params)
        arrays = [x if isinstance(x, da.Array) else self.from_host(x, device) for x in operands]
        if form in (Form.FILL, Form.REINDEX) and "shape" in params:
            return getattr(dask_shapes, name)(*arrays, **params)
        if name == "nonzero" and (host := self.contents(arrays[0])) is not None:
            return [self.from_host(indices, device) for indices in np.nonzero(host)]
        call = BlockCall(primitive, params)
        if form is Form.SELECTION:
            return derive(functools.partial(_BUILDERS[name], call), *arrays)
        specs = primitive.infer(*map(self._spec, arrays), **call.params)
        if all(x.npartitions == 1 and not math.isnan(x.size) for x in arrays) and (
            form is not Form.JOIN or sum(x.nbytes for x in arrays) <= _SMALL_BYTES
        ):
            return derive(lambda *arrays: dask_linalg.per_matrix(call, arrays, specs, 0), *arrays)
        if builder := _BUILDERS.get(name) or _BUILDERS.get(form):
            return derive(functools.partial(builder, call), *arrays)
        if form is Form.MATRICES:
            return derive(functools.partial(dask_linalg.on_matrices, call, specs), *arrays)
        if form in (Form.LINES, Form.RUNNING):
            return derive(functools.partial(self._on_lines, call, specs), *arrays)
        return derive(lambda *arrays: Backend.run(self, primitive, device, arrays, params), *arrays)

    def _host_operand(self, x: Any, params: dict[str, Any]) -> Any:
        """The NumPy array that `x` was made from, unless the result is to have several chunks."""
        chunks = getattr(params.get("shape"), "chunks", ())
        return None if any(len(sizes) > 1 for sizes in chunks) else self.contents(x)

    def _spec(self, x: Any) -> Any:
        """What the shape inference of a primitive reads."""
        shape = shape_of(x) if isinstance(x, da.Array) else np.shape(x)
        sizes = {"shape": shape, "ndim": len(shape), "size": math.prod(shape)}
        return SimpleNamespace(**sizes, dtype=x.dtype, device=self._device)

    def _elementwise(self, primitive: Any, operands: Sequence[Any], params: dict[str, Any]) -> Any:
        dtype = params.get("dtype") if primitive.name == "astype" else None
        if dtype is None:
            dtype = primitive.signature(tuple(x.dtype for x in operands))[-1]
        constants = {
            k: x for k, x in enumerate(operands) if not (isinstance(x, da.Array) or x.ndim)
        }
        arrays = [
            x if isinstance(x, da.Array) else self.from_host(x, self._device)
            for k, x in enumerate(operands)
            if k not in constants
        ]
        return dask_shapes.compactly(BlockCall(primitive, params, constants), arrays, dtype)

    def _on_lines(self, call: BlockCall, spec: Any, *arrays: Any) -> Any:
        name, x = call.primitive.name, arrays[0]
        axes = call.params.get("axes", (call.params.get("axis", 0),))
        labels = range(x.ndim)
        if all(array.numblocks[axis] == 1 for array in arrays for axis in axes):
            kept = [axis for axis in labels if spec.ndim == x.ndim or axis not in axes]
            own = {axes[0]: spec.shape[axes[0]]} if name in ("rfft", "irfft") else None
            return on_blocks(call, [(array, labels) for array in arrays], kept, spec.dtype, own)
        if not all(is_known(x.chunks[axis]) for axis in axes):
            raise needs_lengths(name)
        if call.primitive.traits.form is Form.LINES:
            raise NotImplementedError(
                f"Dask has no {name} along an axis that is split into chunks, and arraygrad does "
                f"not gather them. Rechunk the input so that axis {axes[0]} is one chunk, or "
                "compute it with x.to_device('cpu'), which is differentiable."
            )
        filled = [rechunked(a, [tuple(filter(None, c)) or (0,) for c in a.chunks]) for a in arrays]
        return Backend.run(self, call.primitive, self._device, filled, call.params)

    def shape_of(self, raw: Any) -> tuple[Any, ...]:
        return shape_of(raw)

    def numpy_dtype(self, native: Any) -> np.dtype[Any]:
        if native.kind not in "biufc":
            raise TypeError(f"arrays of dtype {native} are not supported; convert them to numbers")
        return native

    def native_dtype(self, dtype: np.dtype[Any]) -> Any:
        return dtype

    def offers(self, dtype: np.dtype[Any], device: Device) -> bool:
        return True

    def device_name(self, native: Any) -> str:
        return "dask"

    def device_of(self, raw: Any) -> Device:
        if type(getattr(raw, "_meta", None)) not in (np.ndarray, raw.dtype.type):
            raise TypeError(
                f"arraygrad takes Dask arrays whose chunks are NumPy arrays, not {raw!r}. Convert "
                "them with to_dask_array() or map_blocks; fill in masked entries."
            )
        return self._device

    def default_device(self) -> Device:
        return self._device

    def devices(self) -> tuple[Device, ...]:
        return (self._device,)

    def from_host(self, array: Any, device: Device) -> Any:
        host = self.staged(array, device)
        host.flags.writeable = False
        raw = da.from_array(host, chunks="auto" if host.size else -1)
        if raw.npartitions == 1:
            raw._arraygrad_contents = raw.name, host
        return raw

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        known = self.contents(raw)
        return np.array(raw.compute() if known is None else known)

    def contents(self, raw: Any) -> np.ndarray[Any, Any] | None:
        name, host = getattr(raw, "_arraygrad_contents", (None, None))
        return host if host is not None and name == raw.name else None

    def move(self, raw: Any, device: Device) -> Any:
        return self.copy(raw)

    def copy(self, raw: Any) -> Any:
        return dask_passes.copy(raw)

    def memory_key(self, raw: Any) -> Hashable:
        return raw.name
