"""Compiling LLVM text for a processor. Importing this module imports llvmlite."""

from __future__ import annotations

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from arraygrad._compiler.targets.llvm.emitter import NAME, Routine, emit

_MAX_CACHED = 2048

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
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)


@functools.cache
def host() -> Processor:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the name implies the main ones.
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def module_text(routines: Iterable[Routine], processor: Processor) -> str:
    """One module, in which the routines are called ``stage0``, ``stage1`` and so on."""
    items: dict[str, None] = {}
    for position, routine in enumerate(routines):
        function, needs = emit(routine, processor.vector_bytes)
        items[function.replace(NAME, f"@stage{position}")] = None
        items.update(dict.fromkeys(needs))
    return "\n".join(items)


def optimized(text: str, processor: Processor, context: Any) -> Any:
    """The parsed module. The emitter has vectorised and hoisted, so a few cheap passes suffice."""
    machine = processor.target_machine()
    module = llvm.parse_assembly(text, context)
    module.triple = processor.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_new_gvn_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


class Library:
    """Machine code, which lives as long as this object."""

    def __init__(self, text: str, processor: Processor) -> None:
        self._context = llvm.create_context()
        module = optimized(text, processor, self._context)
        self._engine = llvm.create_mcjit_compiler(module, processor.target_machine())
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)

    def __del__(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.close()  # Its module has to go before the context.


class MachineCode(NamedTuple):
    address: int
    library: Library


_functions: OrderedDict[tuple[Routine, Processor], MachineCode] = OrderedDict()
_lock = threading.RLock()

if hasattr(os, "register_at_fork"):  # A child must not inherit a compilation that is half done.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def compile_routines(routines: Sequence[Routine], processor: Processor) -> list[MachineCode]:
    """The machine code of distinct routines. Recently used ones are not compiled again."""
    with _lock:
        found = [_functions.get((routine, processor)) for routine in routines]
        missing = [routine for routine, function in zip(routines, found) if function is None]
        new: Iterator[MachineCode] = iter(())
        if missing:
            library = Library(module_text(missing, processor), processor)
            new = (MachineCode(library.address(f"stage{k}"), library) for k in range(len(missing)))
        functions = [function or next(new) for function in found]
        for routine, function in zip(routines, functions):
            _functions[routine, processor] = function
            _functions.move_to_end((routine, processor))
        while len(_functions) > _MAX_CACHED:
            _functions.popitem(last=False)
        return functions
