"""Compiling CUDA source with g++. That is the main cost, so kernels share what they can."""

import ctypes
import functools
import hashlib
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np

_HERE = Path(__file__).parent
_CACHE = Path(os.environ.get("CUPY_ON_CPU_CACHE", "~/.cache/cupy_on_cpu")).expanduser()
_ALWAYS = ("-std=c++17", "-fPIC", "-w", "-pipe", "-fno-asynchronous-unwind-tables")
_KERNEL = ("-O0", "-ffp-contract=off", "-fwhole-program", "-fno-exceptions", "-fno-gnu-unique")
#: A kernel finds libm and libstdc++ through the runtime, which is loaded first.
_LINKING = ("-shared", "-nostdlib", *["-fuse-ld=gold"] * bool(shutil.which("ld.gold")))
_CHECKED = (
    "-fno-builtin",
    "-fsanitize=kernel-address",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-globals=1",
    "--param=asan-stack=0",
)
_MOST_VARIABLES = 4096
_MOST_IN_BATCH = 32
_one_at_a_time = threading.Lock()


class KernelFault(AssertionError):
    """What would be a crash, a hang or a race on a GPU."""


def _text(name):
    return (_HERE / name).read_text()


def _built(suffix, text, *flags):
    """The file that g++ makes of `text`, kept on disk beside its source."""
    path = _CACHE / (hashlib.sha256(repr((text, flags)).encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        language = "c++-header" if suffix == ".gch" else "c++"
        partial.write_text(text)
        source = partial.replace(path.with_suffix(""))
        command = ["g++", *_ALWAYS, "-x", language, source, *flags, "-o", partial]
        done = subprocess.run(command, text=True, capture_output=True)
        if done.returncode:
            raise KernelFault(f"g++ refused a kernel:\n{done.stderr[:4000]}")
        partial.replace(path)
    return path


@functools.cache
def runtime():
    # Fortified longjmp refuses to change stacks.
    flags = "-O1", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-Wl,--no-as-needed", "-lm"
    path = _built(".so", _text("threads.cpp") + _text("runtime.cpp"), "-shared", *flags)
    library = ctypes.PyDLL(path, ctypes.RTLD_GLOBAL)
    ctypes.py_object.in_dll(library, "compile_hook").value = _kernel_address
    ctypes.py_object.in_dll(library, "kernel_fault").value = KernelFault
    return library


class _Kernel(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("entry", "ranks", "shared")),
        *((name, ctypes.c_int) for name in ("shared_count", "has_barriers", "has_atomics")),
    )


def _kernel(entry, source, ranks=(), shared=()):
    ranks = np.array([*ranks, *[0] * (source.count(",") + 1)], np.int32)
    shared = np.asarray(shared, np.uint64)
    kernel = _Kernel(
        ctypes.cast(entry, ctypes.c_void_p),
        ranks.ctypes.data,
        shared.ctypes.data,
        len(shared),
        bool(re.search(r"__sync|_sync\b", source)),
        "atomic" in source,
    )
    kernel.arrays = ranks, shared
    return kernel


def _with_entry(source, name, entry):
    source = re.sub(r"extern\s+__shared__([^;]*)\[\s*\]", r"__shared__\1[49152]", source)
    head = f'extern "C" [[gnu::externally_visible]] void {entry}(void** a, const int* r, int* s)'
    return f"{source}\n{head} {{ sim_call({name}, a, r, s); }}\n"


# CuPy's own kernels, and others that need headers

_OPERAND = re.compile(r"CArray<([^,]+), (\d+), [01], [01]> (_raw_\w+)|CIndexer<(\d+), [01]> (\w+)")
_NUMBER = re.compile(r"const ([\w <>]+) (in\d+)")
_READ = "const {0}_type {0}(_raw_{0}[_ind.get()]);"


def _for_any_layout(source, name):
    """An elementwise or reduction kernel without the layouts of its operands, and their ranks.

    CuPy prints a kernel for each number of axes, each contiguity and each operand that is a number.
    """
    found = re.search(rf"void {re.escape(name)}\((.*)\) {{", source)
    if found is None or "CIndexer" not in found[1]:
        return source, name, ()
    before, body = source[: found.start()], source[found.end() :]
    simple = r"_raw_\w+\[_\w*ind\.get\(\)\]|_\w*ind\.(size|set)\("
    if re.search(r"\b(_raw_\w|_(in_|out_)?ind\b)", re.sub(simple, "", before + body)):
        return source, name, ()
    parameters, ranks, inputs = [], [], []
    for parameter in re.split(r", (?!\d)", found[1]):
        operand, number = _OPERAND.search(parameter), _NUMBER.fullmatch(parameter)
        if number and f" {number[2]}_type;" in before and "_ind.set(i);" in body:
            parameter, rank = f"AnyArray<{number[1]}> _raw_{number[2]}", -1
            inputs.append(number[2])
        elif operand and operand[1]:
            parameter, rank = f"AnyArray<{operand[1]}> {operand[3]}", int(operand[2])
            if (read := _READ.format(operand[3].removeprefix("_raw_"))) in body:
                body = body.replace(read, "")
                inputs.append(operand[3].removeprefix("_raw_"))
        elif operand:
            parameter, rank = f"AnyIndexer {operand[5]}", int(operand[4])
        else:
            rank = 0
        parameters.append(parameter)
        ranks.append(rank)
    body = body.replace("_ind.set(i);", "_ind.set(i);" + "".join(map(_READ.format, inputs)), 1)
    body = re.sub(r"\n\s*\n", "\n", body)
    return f"{before}void kernel({', '.join(parameters)}) {{{body}", "kernel", ranks


@functools.cache
def _prelude(includes, flags):
    """A precompiled header: CUDA's built-ins, then the headers that open CuPy's kernels."""
    text = _text("builtins.h") + _text("for_cupy.h") + includes
    return _built(".gch", text, *flags).with_suffix("")


@functools.cache
def _entry(source, name, options):
    includes = re.match(r"(#include <cupy/[\w.]+>\n){0,4}", source).group()
    flags = (*_KERNEL, "-fpermissive", "-fwrapv", *options)
    text = _with_entry(source[len(includes) :], name, "entry")
    path = _built(".so", text, *flags, *_LINKING, "-include", _prelude(includes, flags), "-lgcc")
    return ctypes.CDLL(path).entry


# Checked kernels. One run of the compiler serves all that have been made and not yet launched.

_waiting = {}
_checked = {}


def expect_checked(source, name):
    if (source, name) not in _checked:
        _waiting[source, name] = None


def _compile_checked(first):
    batch = list(dict.fromkeys([first, *list(_waiting)[-_MOST_IN_BATCH:]]))
    parts = [_text("builtins.h")]
    for k, (source, name) in enumerate(batch):
        del _waiting[source, name]
        unit = f"#define {name} kernel{k}\nnamespace unit{k} {{\n{source}\n}}\n#undef {name}"
        parts.append(_with_entry(unit, f"unit{k}::kernel{k}", f"entry{k}"))
    try:
        library = ctypes.CDLL(_built(".so", "".join(parts), *_KERNEL, *_CHECKED, *_LINKING))
    except KernelFault:
        _waiting.update(dict.fromkeys(batch))
        raise
    shared = np.zeros((_MOST_VARIABLES, 3), np.uint64)
    count = runtime().take_shared_memory(ctypes.c_void_p(shared.ctypes.data), len(shared))
    shared = shared[:count].copy()
    for k, (source, name) in enumerate(batch):
        _checked[source, name] = _kernel(library[f"entry{k}"], source, shared=shared)


@functools.cache
def _compiled(module, name):
    source, *options = module.decode().split("\0")
    if (source, name) in _waiting:
        _compile_checked((source, name))
    if (source, name) in _checked:
        return _checked[source, name]
    general, name, ranks = _for_any_layout(source, name)
    return _kernel(_entry(general, name, tuple(options)), source, ranks)


def _kernel_address(module, name):
    with _one_at_a_time:
        return ctypes.addressof(_compiled(module, name))


def compile_module(source, options=(), *, name_expressions=None, **_):
    """In place of CuPy's call of NVRTC. The module is its source and options."""
    from cupy.cuda.function import Module

    module = Module()
    module.load("\0".join([source, *(o for o in options if o[:2] in ("-I", "-D"))]).encode())
    module._set_mapping({name: name for name in name_expressions or ()})
    return module
