"""The simulated GPU catches the faults that it is there for."""

import numpy as np
import pytest

from tests.compiler.cuda.tools import compile_with_nvrtc
from tests.cupy_on_cpu import KernelFault, counting

SHARED = "__shared__ float s[64]; s[t] = x[t];"
FAULTS = {
    "out[t] = x[t + 1];": "load out of bounds",
    "out[t - 1] = x[t];": "store out of bounds",
    "((float*)x)[t] = 0;": "store out of bounds",
    SHARED + "__syncthreads(); out[t] = s[t + 1];": "load out of bounds",
    "if (t == 0) *(Four*)out = *(const Four*)(x + 1);": "misaligned",
    SHARED + "out[t] = s[63 - t];": "race",
    SHARED + "out[t] = t ? s[0] : 0;": "race",
    "__shared__ float s[64]; out[t] = s[t];": "race",
    "out[0] = x[t];": "race",
    "if (t < 32) __syncthreads();": "block diverged",
    "if (t % 2) out[t] = __shfl_xor_sync(~0u, x[t], 1);": "warp diverged",
}


def kernel(cupy, body):
    source = f"""
        struct __align__(16) Four {{ float at[4]; }};
        extern "C" __global__ void k(const float* x, float* out, const int n) {{
          const int t = threadIdx.x;
          {body}
        }}"""
    return cupy.RawKernel(source, "k")


def arguments(cupy):
    return cupy.arange(64, dtype=np.float32), cupy.zeros(64, np.float32), np.int32(64)


def test_faults_in_kernels_are_caught_and_leave_no_trace(cupy):
    kernels = {body: kernel(cupy, body) for body in FAULTS}
    sound = kernel(
        cupy, SHARED + "__syncthreads(); out[t] = __shfl_xor_sync(~0u, s[n - 1 - t], 1);"
    )
    for body, message in FAULTS.items():
        with pytest.raises(KernelFault, match=message):
            kernels[body]((1,), (64,), arguments(cupy))
        sound((1,), (64,), given := arguments(cupy))
        assert given[1].tolist() == [63 - (t ^ 1) for t in range(64)]


def test_faults_in_launches_are_caught(cupy):
    copy, (x, out, n) = kernel(cupy, "out[t] = x[t];"), arguments(cupy)
    with cupy.cuda.Device(1):
        elsewhere = cupy.zeros(64, np.float32)
    for grid, given, message in [
        ((0,), (x, out, n), "grid of 0"),
        (1, (x, out, n), "tuples"),
        ((1,), (x, out), "2 arguments for 3"),
        ((1,), (x, out, 64), "is a int32"),
        ((1,), (x, out, cupy.asarray(n)), "is a int32"),
        ((1,), (x.astype(np.float64), out, n), "points to float32"),
        ((1,), (x.get(), out, n), "points to float32"),
        ((1,), (x[::-1], out, n), "strided view"),
        ((1,), (elsewhere, out, n), "current device"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            copy(grid, (64,), given)


def test_nvrtc_refuses_what_needs_a_header():
    with pytest.raises(AssertionError, match="INFINITY"):
        compile_with_nvrtc('extern "C" __global__ void k(float* x) { *x = INFINITY; }', "sm_80")


def test_a_graph_does_its_work_when_it_is_launched(cupy):
    copy, (x, out, n) = kernel(cupy, "out[t] = x[t];"), arguments(cupy)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        copy((1,), (64,), (x, out, n))
        out *= 2
        with pytest.raises(NotImplementedError, match="during stream capture"):
            cupy.sort(x)
        with pytest.raises(RuntimeError, match="is capturing"):
            x.get()
        graph = stream.end_capture()
    assert not out.any()
    x += 1
    with counting() as counts:
        graph.launch()
    assert (counts.graph_launches, counts.launches) == (1, 0)
    assert out.tolist() == [2 * t + 2 for t in range(64)]
