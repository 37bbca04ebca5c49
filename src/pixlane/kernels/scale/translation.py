"""The last stage of Preprocess for 8-bit codes whose channels stay in place and share one table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...simd.isa import translated
from ...simd.kinds import U8
from ...simd.language import inline, native
from ...simd.loops import overlapping
from ...simd.ops import at, load, load_constant, store
from ...simd.records import Block, Bytes
from ...simd.target import VECTOR
from ..rows.stage import Stage, row_stage


class _Translation(NamedTuple):
    table: Bytes
    width: int


@native
def translate() -> Callable[..., None]:
    @inline
    def one_row(source: int, target: int, plan: _Translation) -> None:
        table = load_constant(plan.table, 256)
        for x in overlapping(plan.width, VECTOR):
            store(at(target + x, U8), translated(load(at(source + x, U8), VECTOR), table))

    return row_stage(_Translation, one_row)


def translating_stage(table: np.ndarray, size: int) -> Stage:
    """For rows of `size` bytes. It needs HAS_BYTE_TABLES."""
    width = max(size, VECTOR)
    return Stage(translate().address, Block(_Translation(table.copy(), width)), width, width)
