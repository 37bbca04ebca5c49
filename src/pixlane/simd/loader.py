"""Puts compiled entry points into the process. A warm cache needs LLVM's linker but not Numba."""

# Fork hooks run last registered first. Numba logs, so ours must wait for a compile before logging's takes its lock.
import logging  # noqa: F401
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from . import cache as disk
from .target import TARGET

_lock = threading.RLock()
_addresses: dict[str, int] = {}


def _lock_for_fork() -> None:
    """A child forked in the middle of a compile would inherit locks that nobody will release."""
    _lock.acquire()
    if numba_locks := sys.modules.get("numba.core.compiler_lock"):
        _held_over_fork.append(numba_locks.global_compiler_lock)
        numba_locks.global_compiler_lock.acquire()


def _unlock_after_fork() -> None:
    while _held_over_fork:
        _held_over_fork.pop().release()
    _lock.release()


_held_over_fork: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock_for_fork, after_in_parent=_unlock_after_fork, after_in_child=_unlock_after_fork)


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(TARGET.triple).create_target_machine(
        cpu=TARGET.cpu,
        features=TARGET.features,
        opt=2,
        reloc="static" if TARGET.is_x86 else "default",  # as in Numba's own JIT
        jit=True,
    )


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.close = lambda: None  # pool threads may still be running this code at interpreter exit
    return engine


def load(name: str, body: Callable[..., Any]) -> int:
    """The address of `body`'s machine code. `name` must tell it from every other variant."""
    with _lock:
        if name not in _addresses:
            key = disk.key_of(name)
            symbol = f"pixlane_{body.__name__}_{key}"
            code = disk.read(key)
            if code is None:
                from .backend import object_code

                code = object_code(body, symbol)
                disk.write(key, code)
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[name] = _engine().get_function_address(symbol)
        return _addresses[name]
