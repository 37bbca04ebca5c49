"""The last stage of Preprocess for 8-bit codes whose channels stay in place and share one table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...simd.isa import translated
from ...simd.kinds import I64, U8
from ...simd.language import native
from ...simd.loops import overlapping
from ...simd.ops import at, load, store
from ...simd.records import Block, Bytes, read
from ...simd.target import VECTOR
from ..rows.stage import Stage


class _Translation(NamedTuple):
    table: Bytes
    width: int


@native
def translate() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan = read(_Translation, args)
        table = load(plan.table, 256)
        for row in range(count):
            source, target = at(src + at(rows, I64)[row] * src_pitch, U8), at(dst + row * dst_pitch, U8)
            for x in overlapping(plan.width, VECTOR):
                store(target + x, translated(load(source + x, VECTOR), table))

    return stage


def translating_stage(table: np.ndarray, size: int) -> Stage:
    """For rows of `size` bytes. It needs HAS_BYTE_TABLES."""
    width = max(size, VECTOR)
    return Stage(translate().address, Block(_Translation(table.copy(), width)), width, width)
