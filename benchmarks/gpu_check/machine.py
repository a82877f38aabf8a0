"""The GPU that the workers use, or the simulation of one."""

import contextlib
import os

import arraygrad as ag
from tests import cupy_on_cpu

_MAX_WORKERS = 12
#: A worker's CUDA context and its arrays.
_WORKER_BYTES = 3 << 30


@contextlib.contextmanager
def setting(rehearsal):
    """What a worker runs in."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # As in the other libraries.
    if rehearsal:
        os.environ.update(TORCHDYNAMO_DISABLE="1", JAX_PLATFORMS="cpu")
        cupy_on_cpu.install()
    yield


def describe_gpu(rehearsal):
    """A title, and how many workers fit; a text if there is no GPU."""
    try:
        ag.device("cuda:0")
    except (ag.DeviceError, ImportError) as error:
        return str(error)
    import cupy

    gpu = cupy.cuda.runtime.getDeviceProperties(0)
    title = f"arraygrad {ag.__version__}, CuPy {cupy.__version__}, {gpu['name'].decode()}"
    fitting = max(cupy.cuda.runtime.memGetInfo()[0] // _WORKER_BYTES, 1)
    return title, min(os.cpu_count() or 1, fitting, 1 if rehearsal else _MAX_WORKERS)
