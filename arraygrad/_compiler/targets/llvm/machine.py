"""Compiling LLVM text for a processor. Importing this module imports llvmlite.

llvmlite has a lock of its own, which a child must not inherit taken, so calls of it hold `no_fork`.
"""

from __future__ import annotations

import collections
import ctypes
import dataclasses
import functools
import os
import re
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from arraygrad._compiler.no_machine_code import NoMachineCodeError
from arraygrad._compiler.targets.llvm import disk_cache
from arraygrad._compiler.targets.llvm.emitter import NAME, Routine, emit
from arraygrad._core.forking import no_fork

try:
    import llvmlite
    import llvmlite.binding as llvm
except (ImportError, OSError) as error:
    raise NoMachineCodeError(f"llvmlite does not load ({error})") from error

#: So many of the latest routines are kept even if no program uses them any more.
_MAX_RECENT = 256
#: The emitter has vectorised and hoisted, so a few cheap ones suffice. On nested branches new_gvn
#: can abort the process.
_PASSES = ("always_inliner", "global_dead_code_eliminate", "sroa", "new_gvn", "simplify_cfg")
_GENERATOR_OPTIONS = {"opt": 2, "jit": True}
#: LLVM does not report a symbol that it cannot find. It then fills in no address, nor this one.
_WITNESS = """
declare ptr @malloc(i64)
@linked = global ptr @malloc
"""

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        # Narrower registers are used in pairs, which hides latency.
        return 64 if "+avx512f" in features else 32

    def target_machine(self) -> Any:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, **_GENERATOR_OPTIONS)


@functools.cache
def host() -> Processor:
    with no_fork:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them everywhere; the name implies the main ones.
            features = ""
        if os.environ.get("ARRAYGRAD_DISABLE_AVX512") and "+avx512f" in features:
            return Processor(llvm.get_process_triple(), "skylake", "+avx2,+fma")
        return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


#: A machine that has generated code holds large tables, so one generates all of it.
_generator = functools.cache(Processor.target_machine)


def module_text(routines: Iterable[Routine], processor: Processor) -> str:
    """One module, in which the routines are called ``stage0``, ``stage1`` and so on."""
    items: dict[str, None] = {}
    for position, routine in enumerate(routines):
        function, needs = emit(routine, processor.vector_bytes)
        items[function.replace(NAME, f"@stage{position}")] = None
        items.update(dict.fromkeys(needs))
    return "\n".join(items)


@functools.cache
def _passes() -> Any:
    passes = llvm.create_new_module_pass_manager()  # llvmlite never frees one.
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    return passes


def optimized(text: str, processor: Processor, context: Any, is_nest: bool = False) -> Any:
    """The parsed module. A nest of loops and branches gets LLVM's own pipeline."""
    machine = _generator(processor)
    module = llvm.parse_assembly(text, context)
    module.triple = processor.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_interleaving = tuning.loop_vectorization = False
    builder = llvm.create_pass_builder(machine, tuning)
    (builder.getModulePassManager() if is_nest else _passes()).run(module, builder)
    return module


def _object_code(text: str, processor: Processor, is_nest: bool) -> bytes:
    settings = llvmlite.__version__, llvm.llvm_version_info, processor, _PASSES, _GENERATOR_OPTIONS
    entry = disk_cache.Entry(f"{settings} {is_nest}\n{text}")
    if (code := entry.read()) is None:
        with (
            llvm.create_context() as context,
            optimized(text, processor, context, is_nest) as module,
        ):
            code = _generator(processor).emit_object(module)
        entry.write(code)
    return code


def _close(engine: Any) -> None:
    with no_fork:
        engine.close()


def check_execution() -> None:
    try:
        with no_fork:
            llvm.check_jit_execution()
    except OSError as error:
        raise NoMachineCodeError("the system lets no memory be made executable") from error


class Library:
    """Machine code, which lives as long as this object. The caller holds `no_fork`."""

    def __init__(self, text: str, processor: Processor, *, is_nest: bool = False) -> None:
        check_execution()
        text += _WITNESS
        code = _object_code(text, processor, is_nest)
        called = re.findall(r"declare [^@]*@(\w+)\(", text)  # Not LLVM's own.
        empty = llvm.parse_assembly(f'target triple = "{processor.triple}"')
        self._engine = llvm.create_mcjit_compiler(empty, processor.target_machine())
        # Threads may still be inside this code while the interpreter shuts down.
        weakref.finalize(self, _close, self._engine).atexit = False
        for name in called:  # Windows exports some, such as hypotf, only with an underscore.
            if not llvm.address_of_symbol(name) and (found := llvm.address_of_symbol(f"_{name}")):
                llvm.add_symbol(name, found)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        if not ctypes.c_void_p.from_address(self._engine.get_global_value_address("linked")):
            missing = ", ".join(name for name in called if not llvm.address_of_symbol(name))
            raise NoMachineCodeError(f"the C library lacks {missing or 'a function that it needs'}")

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)


@dataclasses.dataclass(frozen=True)
class MachineCode:
    address: int
    library: Library


_in_use: weakref.WeakValueDictionary[tuple[Routine, Processor], MachineCode]
_in_use = weakref.WeakValueDictionary()
_recent: collections.deque[MachineCode] = collections.deque(maxlen=_MAX_RECENT)


def compile_routines(routines: Sequence[Routine], processor: Processor) -> list[MachineCode]:
    """The machine code of distinct routines. Those in use, or used lately, are not made again."""
    with no_fork:
        found = [_in_use.get((routine, processor)) for routine in routines]
        missing = [routine for routine, function in zip(routines, found) if function is None]
        new: Iterator[MachineCode] = iter(())
        if missing:
            library = Library(module_text(missing, processor), processor)
            new = (MachineCode(library.address(f"stage{k}"), library) for k in range(len(missing)))
        functions = [function or next(new) for function in found]
        for routine, function in zip(routines, functions):
            _in_use[routine, processor] = function
        _recent.extend(functions)
        return functions
