"""The last stage of Preprocess for 8-bit codes whose channels stay in place and share one table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import HAS_BYTE_TABLES, translated
from ...simd.kinds import U8
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import at, load, load_constant, store
from ...simd.records import Block, Bytes
from ...simd.target import VECTOR
from ...simd.values import Vec
from ..rows.stage import Stage, row_stage


class _Translation(NamedTuple):
    table: Bytes
    width: int


def can_translate(table: np.ndarray) -> bool:
    """Every CPU can do a table that only adds a number, as int8 with a scale of 1 / 255 does."""
    return HAS_BYTE_TABLES or bool(np.all(np.diff(table.view(np.uint8)) == 1))


@op
def codes_of(pixels: Vec, table: Vec) -> Any:
    return translated(pixels, table) if HAS_BYTE_TABLES else pixels + table.lane(0)


@native
def translate() -> Callable[..., None]:
    @inline
    def one_row(source: int, target: int, plan: _Translation) -> None:
        table = load_constant(plan.table, 256)
        for x in overlapping(plan.width, VECTOR):
            pixels = load(at(source + x, U8), VECTOR)
            store(at(target + x, U8), codes_of(pixels, table))

    return row_stage(_Translation, one_row)


def translating_stage(table: np.ndarray, size: int) -> Stage:
    """For rows of `size` bytes. The table must pass `can_translate`."""
    width = max(size, VECTOR)
    return Stage(translate().address, Block(_Translation(table.copy(), width)), width, width)
