"""Runs the AVX-512 form of every kernel on an AVX2 CPU. Import it before pixlane, with WIDENED_ISA set.

Plans, tables and lane orders are AVX-512's own. Only the last step differs: each 64-byte instruction
becomes two of 32 bytes, which is exact since they work within blocks, and vpermb is spelled out.
"""

import dataclasses
import importlib.util
import os
import sys
from pathlib import Path

ISA = os.environ["WIDENED_ISA"]

_file = Path(importlib.util.find_spec("pixlane").origin).with_name("simd") / "target.py"
_spec = importlib.util.spec_from_file_location("pixlane.simd.target", _file)
target = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(target)
target.TARGET = dataclasses.replace(
    target.TARGET, isa=ISA, vector_bytes=64, window_bytes=64 if ISA == "avx512vbmi" else 16
)
target.VECTOR, target.REGISTER_BYTES = 64, 64 * 32

from pixlane.simd import isa, values  # noqa: E402

_x86, _call_ir = isa._x86, isa.call_ir


def _permute_bytes(name, returns, *operands):
    if "permvar" not in name:
        return _call_ir(name, returns, *operands)
    (table, indices), emit = operands, values.builder()
    result = table
    for lane in map(values.ir.IntType(32), range(64)):
        index = emit.and_(emit.extract_element(indices, lane), values.ir.IntType(8)(63))
        result = emit.insert_element(result, emit.extract_element(table, index), lane)
    return result


isa._x86 = lambda name, kind, a, b, most=32: _x86(name, kind, a, b, min(most, 32))
isa.call_ir = _permute_bytes
