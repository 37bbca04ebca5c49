"""Runs the AVX-512 form of every kernel on an AVX2 CPU. Import it before pixlane, with WIDENED_ISA set.

Plans, tables and lane orders are AVX-512's own. Only the last step differs: each 64-byte instruction
becomes two of 32 bytes, which is exact since they work within blocks, and the others are spelled out.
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
    target.TARGET, isa=ISA, vector_bytes=64, **{"window_bytes": 64, "byte_run": 4} if ISA == "avx512vbmi" else {}
)
target.VECTOR, target.REGISTER_BYTES = 64, 64 * 32

from pixlane.simd import isa, values  # noqa: E402
from pixlane.simd.kinds import I8, I16, I32, I64, U8  # noqa: E402

_x86, _call_ir = isa._x86, isa.call_ir


def _permute(kind, indices, *tables):
    emit, lanes = values.builder(), 64 // kind.size
    table, result = values.joined([values.Vec(each, kind, lanes) for each in tables]), indices
    for lane in map(values.ir.IntType(32), range(lanes)):
        index = emit.and_(emit.extract_element(indices, lane), values.ir_type(kind)(table.lanes - 1))
        result = emit.insert_element(result, emit.extract_element(table.ir, index), lane)
    return result


def _add_four_products(sums, pixels, weights):
    products = values.Vec(pixels, U8, 64).to(I32) * values.Vec(weights, I8, 64).to(I32)
    return sum((products[k::4] for k in range(4)), values.Vec(sums, I32, 16)).ir


SPELLED_OUT = {
    "llvm.x86.avx512.permvar.qi.512": lambda table, indices: _permute(U8, indices, table),
    "llvm.x86.avx512.vpermi2var.qi.512": lambda low, indices, high: _permute(U8, indices, low, high),
    "llvm.x86.avx512.vpermi2var.hi.512": lambda low, indices, high: _permute(I16, indices, low, high),
    "llvm.x86.avx512.vpermi2var.d.512": lambda low, indices, high: _permute(I32, indices, low, high),
    "llvm.x86.avx512.vpermi2var.q.512": lambda low, indices, high: _permute(I64, indices, low, high),
    "llvm.x86.avx512.vpdpbusd.512": _add_four_products,
}


def _call_or_spell_out(name, returns, *operands):
    return SPELLED_OUT[name](*operands) if name in SPELLED_OUT else _call_ir(name, returns, *operands)


isa._x86 = lambda name, kind, a, b, most=32: _x86(name, kind, a, b, min(most, 32))
isa.call_ir = _call_or_spell_out
