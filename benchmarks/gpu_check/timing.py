"""Timing the value and gradient of a workload on the GPU. Each call waits for its result."""

import functools
import statistics
import time

import numpy as np

import arraygrad as ag
from benchmarks.libraries import LIBRARIES
from benchmarks.measure import Measurement
from benchmarks.workloads import WORKLOADS
from tests.compiler.cuda.properties import workload_inputs

PEERS = ("jax.jit", "PyTorch", "torch.compile")
#: The doubles that are copied to measure the bandwidth: far more than any cache holds.
COPIED = 1 << 26
#: The other workloads are bound by dispatch, and keep their inputs.
_SHAPES = {
    "rosenbrock": [(COPIED,)],
    "lse": [(COPIED,)],
    "heat": [(2048, 2048), (2048, 2048)],
    "nbody": [(4096, 3), (4096,)],
    "norm_gelu": [(16384, 2048), (2048,)],
    "mixture": [(2, 25, 16), (100_000, 16)],
    "mlp": [(784, 2048), (2048, 10), (16384, 784), (16384, 10)],
}
_SAMPLES = 4096


def inputs_of(name, rehearsal):
    if rehearsal:
        return workload_inputs(name)
    numbers = np.random.default_rng(0)
    usual = WORKLOADS[name].inputs(numbers)
    if name not in _SHAPES:
        return usual
    return [
        numbers.random(shape, x.dtype) * (x.max() - x.min()) + x.min()
        for x, shape in zip(usual, _SHAPES[name], strict=True)
    ]


def _waiting(call, wait):
    def finished():
        results = call()
        wait()
        return results

    return finished


def _arraygrad(loss, inputs):
    import cupy

    f = ag.jit(ag.value_and_grad(functools.partial(loss, ag.namespace(cupy))), strict=True)
    call = functools.partial(f, *map(cupy.asarray, inputs))
    return _waiting(call, cupy.cuda.runtime.deviceSynchronize), lambda x: x.get()


def _entry(library, loss, inputs, rehearsal):
    """The call and how to bring a result to the host; None for a build without GPU support."""
    if library == "arraygrad":
        return _arraygrad(loss, inputs)
    prepare = LIBRARIES[library][1]
    if library == "jax.jit":
        import jax

        works = rehearsal or jax.default_backend() == "gpu"
        return (prepare(loss, inputs), np.asarray) if works else None
    import torch

    if not (rehearsal or torch.cuda.is_available()):
        return None
    torch.compiler.reset()  # All workloads enter through one function, whose cache is bounded.
    torch.cuda.empty_cache()
    place, wait = ("cpu", torch.cpu) if rehearsal else ("cuda", torch.cuda)
    return _waiting(
        prepare(loss, inputs, device=place), wait.synchronize
    ), lambda x: x.cpu().numpy()


def _times(call, seconds):
    """The first and the median call in milliseconds, and the result."""
    times, deadline = [], None
    while len(times) < 4 or time.perf_counter() < deadline:
        start = time.perf_counter()
        results = call()
        times.append(1e3 * (time.perf_counter() - start))
        deadline = deadline or time.perf_counter() + seconds
    return times[0], statistics.median(times[1:]), results


def measure(library, name, seconds, rehearsal):
    """A `Measurement` with a sample of the gradient, or a text; and the least bytes to move."""
    inputs = inputs_of(name, rehearsal)
    traffic = inputs[0].nbytes + sum(x.nbytes for x in inputs)
    entry = _entry(library, WORKLOADS[name].loss, inputs, rehearsal)
    if entry is None:
        return "no GPU build", traffic
    call, download = entry
    first, median, (value, gradient) = _times(call, seconds)
    sample = download(gradient).ravel()[:: inputs[0].size // _SAMPLES + 1].copy()
    return Measurement(median, first, np.nan, download(value), sample), traffic


def copy_bandwidth(seconds, rehearsal):
    """The bytes read and written in a millisecond by a plain copy."""
    import cupy

    x = cupy.ones(1 << 16 if rehearsal else COPIED)
    return 2 * x.nbytes / _times(_waiting(x.copy, cupy.cuda.runtime.deviceSynchronize), seconds)[1]
