"""Puts the functions of runtime.cpp in the place of CUDA's runtime and driver."""

import ctypes
import re

from tests.cupy_on_cpu import compiling

GPUS = 2
#: They must live as long as CuPy may call them.
_callbacks = []

_OF_SAME_NAME = """
    getDevice setDevice hostAlloc memcpy memcpyAsync memset memsetAsync moduleLoadData
    moduleGetFunction launchKernel streamSynchronize streamIsCapturing streamBeginCapture
    streamEndCapture graphInstantiate graphLaunch
"""
#: For each function of runtime.cpp, the functions of CuPy's that it replaces.
_NATIVE = {
    "nothing": "_ensure_context _deviceEnsurePeerAccess deviceEnablePeerAccess eventDestroy "
    "eventRecord streamDestroy streamWaitEvent moduleUnload funcSetAttribute graphUpload",
    "success": "eventQuery streamQuery",
    "waited": "deviceSynchronize eventSynchronize",
    "handle": "eventCreate eventCreateWithFlags streamCreate streamCreateWithFlags "
    "streamCreateWithPriority",
    "sim_free": "free freeHost",
    "sim_malloc": "malloc mallocManaged",
    "sim_memcpyPeer": "memcpyPeer memcpyPeerAsync",
    "sim_graphDestroy": "graphDestroy graphExecDestroy",
    **{f"sim_{name}": name for name in _OF_SAME_NAME.split()},
}
#: The values of cudaDeviceAttr that CuPy reads, as an H100 has them.
_ATTRIBUTES = {1: 1024, 5: 2**31 - 1, 6: 65535, 7: 65535, 8: 49152, 10: 32, 16: 132, 75: 9}


def _c_type(text):
    if "PyObject" in text or "__pyx_obj" in text:
        return ctypes.py_object
    return ctypes.c_ssize_t if re.search(r"\*|intptr_t|size_t", text) else ctypes.c_int


def _replace(module, name, function):
    """Cython modules call each other through capsules, which they read when they are imported."""
    capsule = module.__pyx_capi__[name]
    result, parameters = re.search(r'"(.*?)\((.*)\)"', repr(capsule)).groups()
    parameters = re.sub(r"void|(, )?int __pyx_skip_dispatch.*", "", parameters)
    kind = ctypes.PYFUNCTYPE(_c_type(result), *map(_c_type, filter(None, parameters.split(","))))
    function = (
        kind((function, compiling.runtime())) if isinstance(function, str) else kind(function)
    )
    _callbacks.append(function)
    ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), function)
    setattr(module, name, function)


def replace():
    from cupy_backends.cuda.api import driver, runtime

    def attributes(address):
        owner = compiling.runtime().owner_of(ctypes.c_ssize_t(address))
        return runtime.PointerAttributes(max(owner, 0), address, address, 2 * (owner >= 0))

    functions = {name: symbol for symbol, names in _NATIVE.items() for name in names.split()}
    functions.update(
        getDeviceCount=lambda: GPUS,
        deviceCanAccessPeer=lambda device, peer: 0,
        deviceGetAttribute=lambda attribute, device: _ATTRIBUTES.get(attribute, 0),
        getDeviceProperties=lambda device: {"name": b"no GPU", "major": 9, "warpSize": 32},
        memGetInfo=lambda: (2**32, 2**32),
        pointerGetAttributes=attributes,
        pointerGetMemoryType=lambda address: attributes(address).type,
        **dict.fromkeys(("driverGetVersion", "runtimeGetVersion"), lambda: 13000),
    )
    for name, function in functions.items():
        _replace(runtime if name in runtime.__pyx_capi__ else driver, name, function)
