"""The last stages of Preprocess for 8-bit codes whose channels share one table. They need no floats."""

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
from ..rows.pick import copy_stage, pick_stage
from ..rows.stage import Row, Stage, row_stage
from .ending import Normalization

MOST_MOVED = 16 << 10  # bytes in a row; the lookups grow with it, and are kept for many widths


class _Translation(NamedTuple):
    table: Bytes
    width: int


def _can_translate(table: np.ndarray) -> bool:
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


def byte_stages(
    how: Normalization, pixels: int, source_channels: int, plane_stride: int | None
) -> tuple[Stage, ...] | None:
    """What `ending_stage` does, if the table suits."""
    stages, channels = [], len(how.order)
    moves = plane_stride is not None or how.order != tuple(range(source_channels))
    if how.dtype.itemsize > 1 or (moves and channels * pixels > MOST_MOVED):
        return None
    table, *others = how.table().T.copy()
    if not (all(np.array_equal(table, other) for other in others) and _can_translate(table)):
        return None
    if moves:
        columns = np.arange(pixels)[:, None] * source_channels + how.order
        source = Row.dense(pixels * source_channels, 1, 1)
        stages.append(pick_stage(source, np.ravel(columns if plane_stride is None else columns.T)))
    if how.dtype != np.uint8 or np.any(table != np.arange(256)):
        width = max(pixels * channels, VECTOR)
        stages.append(Stage(translate().address, Block(_Translation(table, width)), width, width))
    if plane_stride is not None:  # each plane's row goes as one deep pixel
        planes = Row.dense(channels, pixels, 1)
        stages.append(copy_stage(planes, None, planes._replace(pixel_stride=plane_stride))._replace(writes=pixels))
    return tuple(stages)
