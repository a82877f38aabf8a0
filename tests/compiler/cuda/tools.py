"""NVRTC without CuPy or a GPU, and what happens where a tool is missing."""

import ctypes
import functools
import importlib.util
import os
import pathlib

import pytest

from arraygrad._compiler.targets.cuda.runtime import OPTIONS

ARCHITECTURES = ("sm_80", "sm_90")


def missing(what):
    """Skips the test, except in CI, which has installed the tools."""
    required = os.environ.get("ARRAYGRAD_REQUIRE_CUDA_TOOLS") == "1"
    (pytest.fail if required else pytest.skip)(f"needs {what}")


@functools.cache
def _nvrtc():
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else ()
    found = sorted(p for f in folders for p in pathlib.Path(f).glob("*/lib/libnvrtc.so.*"))
    if not found:
        missing("NVRTC: pip install nvidia-cuda-nvrtc")
    for builtins in found[-1].parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(builtins, ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(found[-1])


def _read(program, what):
    size = ctypes.c_size_t()
    getattr(_nvrtc(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    content = ctypes.create_string_buffer(size.value)
    getattr(_nvrtc(), f"nvrtcGet{what}")(program, content)
    return content.raw.rstrip(b"\0")


def compile_with_nvrtc(text, architecture):
    """Compiles to machine code with the options of a launch through CuPy; returns the PTX."""
    nvrtc, program = _nvrtc(), ctypes.c_void_p()
    options = [o.encode() for o in (*OPTIONS, "-ftz=true", "--std=c++11", f"-arch={architecture}")]
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), None, 0, None, None)
    try:
        array = (ctypes.c_char_p * len(options))(*options)
        if nvrtc.nvrtcCompileProgram(program, len(options), array):
            raise AssertionError(
                f"NVRTC refused a kernel:\n{_read(program, 'ProgramLog').decode()}"
            )
        assert _read(program, "CUBIN").startswith(b"\x7fELF")
        return _read(program, "PTX").decode()
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def compile_all_with_nvrtc(texts):
    """For every architecture, in one run each, with the sources in separate namespaces."""
    units = (f"namespace unit{k} {{\n{text}\n}}" for k, text in enumerate(dict.fromkeys(texts)))
    text = "\n".join(units)
    for architecture in ARCHITECTURES:
        compile_with_nvrtc(text, architecture)
