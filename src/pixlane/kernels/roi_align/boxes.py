"""The boxes and the maps as compiled code sees them, and the check of the boxes' values."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...simd.kinds import I64
from ...simd.language import inline, native
from ...simd.ops import at, floor
from ...simd.records import Address, read
from ..rows.walk import read_number

AVERAGE, MAXIMUM, ONNX_MAXIMUM = range(3)
BAD_INDEX, BAD_BOX = 1, 2  # a fault is 4 * row + one of these
MAX_COORDINATE = 1e15  # sample counts stay exact in float64


class Level(NamedTuple):
    """One feature map. Operand 0 is the boxes, so level i is operand i + 1."""

    height: int
    width: int
    batch_stride: int
    channel_stride: int
    pitch: int
    stride: int
    scale: float
    least_area: float  # of the boxes that come here, unless a later level takes them
    in_workspace: int = -1  # the offset of a copy that stands in for the operand


class Pooling(NamedTuple):
    levels: Address
    level_count: int
    images: int
    code: int  # of the boxes' dtype
    box_stride: int
    field_stride: int
    box_scale: float
    rows: int  # of bins
    columns: int
    ratio: int
    aligned: int
    slides: int  # Compute Library's edge rule
    mode: int
    in_float32: int  # 1: sample counts are found in float32; 2: positions too
    capacity: int  # entries for one axis


@inline
def field(pooling: Pooling, boxes: int, row: int, index: int) -> Any:
    number = read_number(boxes + row * pooling.box_stride + index * pooling.field_stride, pooling.code, 0)
    return number * pooling.box_scale if index else number


@native
def box_checker() -> Callable[..., int]:
    def task(args: int, operands: int, begin: int, end: int, _: int, __: int) -> int:
        pooling, boxes = read(Pooling, args), at(operands, I64)[0]
        limit = MAX_COORDINATE / max(read(Level, pooling.levels).scale, 1)
        for row in range(begin, end):
            for index in range(5):
                value = field(pooling, boxes, row, index)
                if index == 0 and not (0 <= value < pooling.images and value == floor(value)):
                    return 4 * row + BAD_INDEX
                if index > 0 and not abs(value) <= limit:
                    return 4 * row + BAD_BOX
        return 0

    return task
