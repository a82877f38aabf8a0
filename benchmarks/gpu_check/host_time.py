"""The host's share of work on CuPy, with kernels skipped.

    python -m benchmarks.gpu_check.host_time

It needs no GPU, and so leaves out the driver's own time, which CuPy and arraygrad pay alike.
"""

import functools
import time

import arraygrad as ag
from benchmarks.workloads import WORKLOADS
from tests import cupy_on_cpu
from tests.compiler.cuda.properties import workload_inputs

OPERATIONS = {
    "a * b": lambda xp, a, b: a * b,
    "2 * a": lambda xp, a, b: 2 * a,
    "a / b": lambda xp, a, b: a / b,
    "sin(a)": lambda xp, a, b: xp.sin(a),
    "sum(a)": lambda xp, a, b: xp.sum(a),
    "a[1:] + b[1:]": lambda xp, a, b: a[1:] + b[1:],
}


def microseconds(call, repeats=200):
    """The best of several rounds."""
    call(), call(), call()
    best = float("inf")
    with cupy_on_cpu.kernels_skipped():
        for _ in range(7):
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            best = min(best, time.perf_counter() - start)
    return 1e6 * best / repeats


def eager(cupy, operation):
    """CuPy's own time, that on Arrays, and that on tracked Arrays."""
    xp, raw = ag.namespace(cupy), (cupy.ones(1000), cupy.ones(1000))
    times = [microseconds(functools.partial(operation, cupy, *raw))]
    times.append(microseconds(functools.partial(operation, xp, *map(xp.asarray, raw))))
    tracked = [xp.asarray(x, requires_grad=True) + 0 for x in raw]
    return [*times, microseconds(functools.partial(operation, xp, *tracked))]


def compiled(cupy, name):
    loss, xp = WORKLOADS[name].loss, ag.namespace(cupy)
    step = ag.jit(ag.value_and_grad(lambda *arrays: loss(xp, *arrays)), strict=True)
    call = functools.partial(step, *map(cupy.asarray, workload_inputs(name)))
    elapsed = microseconds(call, 50)
    with cupy_on_cpu.counting() as counts:
        call()
    return elapsed, counts


def launch(cupy):
    """One launch of a kernel through CuPy, with the array for its result."""
    source = 'extern "C" __global__ void k(const double* x, double* y) {}'
    kernel, x = cupy.RawKernel(source, "k"), cupy.ones(1000)
    return microseconds(lambda: kernel((1,), (32,), (x, cupy.empty(1000))))


def main():
    cupy_on_cpu.install()
    import cupy

    print(f"{'us per operation':18}{'CuPy':>8}{'Array':>8}{'tracked':>8}")
    for name, operation in OPERATIONS.items():
        print(f"{name:18}" + "".join(f"{t:8.1f}" for t in eager(cupy, operation)))
    each = launch(cupy)
    print(f"\nA launch takes {each:.1f} us.")
    print(f"{'compiled':18}{'us':>8}{'beyond':>8}{'launches':>9}{'graphs':>8}{'waits':>8}")
    for name in "rosenbrock", "lse", "heat", "nbody", "norm_gelu", "lorenz":
        elapsed, counts = compiled(cupy, name)
        beyond = elapsed - each * (counts.launches + counts.graph_launches)
        numbers = f"{counts.launches:9}{counts.graph_launches:8}{counts.waits:8}"
        print(f"{name:18}{elapsed:8.1f}{beyond:8.1f}{numbers}")


if __name__ == "__main__":
    main()
