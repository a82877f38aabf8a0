"""A routine as a ``torch.autograd.Function``, whose derivatives are such functions again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from arraygrad._devices.base import Device
from arraygrad._devices.registry import backend_named
from arraygrad._devices.torch_backend import refusing_derivatives
from arraygrad._transforms.boundary import Function
from arraygrad._transforms.bridges.hosting import Site, returned
from arraygrad._transforms.bridges.routines import Call, Derivative, Routine, mapped, recorded
from arraygrad._transforms.flat import picked, present, replaced

_BACKEND = backend_named("torch")


def _is_floating(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _adopted(result: Any, home: Device) -> Any:
    """As `returned`, for a result whose memory nothing else refers to."""
    if type(result) is np.ndarray and home._native.type == "cpu" and result.dtype.kind in "fc":
        if result.flags.writeable and result.flags.forc and result.dtype.isnative:
            return torch.from_numpy(result)
    return returned(result, home)


class _Step:
    """One application of a routine."""

    def __init__(self, routine: Routine, site: Site, tensors: Sequence[Any]) -> None:
        self.routine, self.site = routine, site
        self._is_grad_enabled = torch.is_grad_enabled()
        self.wanted = [
            k for k, t in enumerate(tensors) if t.requires_grad and self._is_grad_enabled
        ]
        self.pullback: Routine | None = None
        #: Results that depend on tensors which require grad, but which are no arguments.
        self.strays: list[Any] = []
        #: The floating results, each with PyTorch's count of writes to it.
        self._results: list[tuple[Any, int]] = []

    def run(self, tensors: Sequence[Any]) -> list[Any]:
        devices = [_BACKEND.device_of(tensor) for tensor in tensors]
        home = next((d for d in devices if not _BACKEND.is_on_host(d)), _BACKEND.device("cpu"))
        given = [tensor.detach() for tensor in tensors]
        with torch.set_grad_enabled(self._is_grad_enabled):  # So that the back end sees strays.
            if self.wanted:
                found, self.pullback = self.site.run(
                    lambda *arrays: recorded(self.routine, arrays, self.wanted), given, self.wanted
                )
            else:
                found = self.site.run(self.routine, given)
        results = [(_adopted if self.wanted else returned)(result, home) for result in found]
        self.strays = [result for result in results if result.requires_grad]
        if not torch.is_inference_mode_enabled():
            self._results = [(r.detach(), r._version) for r in results if _is_floating(r)]
        return [result.detach() for result in results]

    def derivative(
        self, tensors: Sequence[Any], wanted: Sequence[int]
    ) -> tuple[Derivative, list[Any]]:
        """That derivative, and the tensors that its routines take first."""
        is_intact = all(result._version == version for result, version in self._results)
        earlier = [result for result, _ in self._results if is_intact]
        return Derivative(self.routine, len(tensors), wanted, len(earlier)), [*tensors, *earlier]


class ArraygradFunction(torch.autograd.Function):
    @staticmethod
    def forward(step: _Step, *tensors: Any) -> tuple[Any, ...]:
        return tuple(step.run(tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.step, *tensors = inputs
        ctx.floating = [k for k, result in enumerate(output) if _is_floating(result)]
        ctx.count = len(output)
        ctx.mark_non_differentiable(*(result for result in output if not _is_floating(result)))
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        step, tensors = ctx.step, ctx.saved_tensors  # PyTorch raises if one was written to.
        wanted = [k for k, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed]
        seeds = picked(cotangents, ctx.floating)
        if step.pullback is not None and wanted == step.wanted and not torch.is_grad_enabled():
            found = _applied(step.pullback, step.site, seeds)
        else:
            derivative, fixed = step.derivative(tensors, wanted)
            found = _applied(derivative.pull, step.site, [*fixed, *seeds])
        found = [g.to(tensor.device) for g, tensor in zip(found, picked(tensors, wanted))]
        return None, *replaced([None] * len(tensors), wanted, found)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        wanted = [k for k in present(tangents) if _is_floating(ctx.saved_tensors[k])]
        derivative, fixed = ctx.step.derivative(ctx.saved_tensors, wanted)
        found = _applied(derivative.push, ctx.step.site, [*fixed, *picked(tangents, wanted)])
        return tuple(replaced([None] * ctx.count, ctx.floating, found))

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], step: _Step, *tensors: Any) -> tuple[Any, ...]:
        return tuple(_applied(mapped(step.routine, axes[1:]), step.site, tensors)), 0


def _applied(routine: Routine, site: Site, tensors: Sequence[Any]) -> list[Any]:
    step = _Step(routine, site, tensors)
    results = list(ArraygradFunction.apply(step, *tensors))
    for k, result in enumerate(results) if step.strays else ():
        if _is_floating(result):
            results[k] = result + refusing_derivatives(torch.zeros_like(result), step.strays)
    return results


def call_at(site: Site, f: Function, args: Any, kwargs: Any, *, layer: bool) -> Any:
    call = Call(f, args, kwargs, torch.is_tensor, layer=layer)
    return call.result(_applied(call, site, call.take_arrays()))


def call_in_graph(f: Function, args: Any, kwargs: Any) -> Any:
    return call_at(Site(), f, args, kwargs, layer=False)
