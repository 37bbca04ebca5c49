"""LLVM IR to machine code for the target."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock

from .frontend import entry_point
from .loader import target_machine


def _optimised(body: Callable[..., Any], symbol: str, machine: Any) -> Any:
    with global_compiler_lock:
        module = entry_point(body, symbol)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # Kernels spell out their vectors and their unrolling. More of either only costs compile time.
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def object_code(body: Callable[..., Any], symbol: str) -> bytes:
    machine = target_machine()
    return bytes(machine.emit_object(_optimised(body, symbol, machine)))


def assembly(body: Callable[..., Any]) -> str:
    machine = target_machine()
    return str(machine.emit_assembly(_optimised(body, "entry", machine)))
