"""From a box to its taps. RoIAlign is separable, so each axis has its own.

Along an axis, a bin has groups of (input, weight) entries. Its value is the maximum over all pairs
of a row group and a column group of the weighted sum. The mode only decides what a group is:

    avg     one group, with all the bin's samples merged
    max     one for each sample; a sample outside the map is an empty group, and so 0
    ONNX's  one for each tap of each sample
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...simd.isa import convert
from ...simd.kinds import F32, F64, I32, I64, Kind
from ...simd.language import inline, native, op
from ...simd.ops import at, ceil, clamp, floor, select
from ...simd.records import Address, Int32s, read
from ...simd.system import stack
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


class Taps(NamedTuple):
    """Bin p has the groups bins[p]..bins[p + 1], and group g the entries groups[g]..groups[g + 1]."""

    bins: Int32s
    groups: Int32s
    inputs: Int32s
    weights: Any


def table_bytes(pooling: Pooling) -> int:
    """Room for a box: two words for its level and image, then the taps of both axes."""
    return 16 + 2 * 20 * pooling.capacity


@op
def taps_at(pooling: Pooling, table: Any, axis: Any, kind: Kind) -> Taps:
    start, capacity = table + 16 + axis * 20 * pooling.capacity, pooling.capacity
    return Taps(*(at(start + 4 * capacity * index, of) for index, of in enumerate((I32, I32, I32, kind))))


@op
def narrowed(value: Any, wanted: Any) -> Any:
    """Rounding after each operation repeats float32 arithmetic exactly."""
    return select(wanted, convert(convert(value, F32), F64), value)


@inline
def field(pooling: Pooling, boxes: int, row: int, index: int) -> Any:
    number = read_number(boxes + row * pooling.box_stride + index * pooling.field_stride, pooling.code)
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


@inline
def add_entry(taps: Taps, mode: int, group: int, index: int, weight: float) -> int:
    """Add to the open group, which ends at groups[group + 1]. Returns the group that is open afterwards."""
    end = taps.groups[group + 1]
    if mode != ONNX_MAXIMUM:
        for entry in range(max(end - 2, taps.groups[group]), end):  # samples ascend, so only these can match
            if taps.inputs[entry] == index:
                taps.weights[entry] += weight
                return group
        if weight == 0:  # 0 * NaN is NaN
            return group
    taps.inputs[end], taps.weights[end], taps.groups[group + 1] = index, weight, end + 1
    return next_group(taps, group) if mode == ONNX_MAXIMUM else group


@inline
def next_group(taps: Taps, group: int) -> int:
    taps.groups[group + 2] = taps.groups[group + 1]
    return group + 1


@inline
def add_bin(pooling: Pooling, taps: Taps, group: int, size: int, start: float, length: float, samples: int) -> int:
    """Add the groups of the bin that covers `length` from `start`. Only samples near the map cost time."""
    mode, exact, opened = pooling.mode, pooling.in_float32 == 2, group
    share, first, last = 1 / float(max(samples, 1)) if mode == AVERAGE else 1.0, 0, samples
    if samples > 8 and length > 0:
        first = int(clamp((-1 - start) / length * samples - 2, 0, samples))
        last = int(clamp((size - start) / length * samples + 2, 0, samples))
    missed = first + samples - last
    for turn in range(first, last):
        sample = turn if length >= 0 else samples - 1 - turn
        place = narrowed(start + narrowed(narrowed((sample + 0.5) * length, exact) / samples, exact), exact)
        if pooling.slides or -1 <= place <= size:
            place = clamp(place, 0, size - 1)
            group = add_entry(taps, mode, group, int(place), (1 - (place - int(place))) * share)
            group = add_entry(taps, mode, group, min(int(place) + 1, size - 1), (place - int(place)) * share)
            group = next_group(taps, group) if mode == MAXIMUM else group
        else:
            missed += 1
    if pooling.slides and missed > 0:  # these all read the last input
        group = add_entry(taps, mode, group, size - 1, share * missed if mode == AVERAGE else 1.0)
    return next_group(taps, group) if missed > 0 or group == opened else group


@inline
def fill_axis(pooling: Pooling, taps: Taps, bins: int, size: int, low: float, high: float, scale: float) -> None:
    single, exact, shift = pooling.in_float32 > 0, pooling.in_float32 == 2, 0.5 * pooling.aligned
    least = -MAX_COORDINATE * 4 if pooling.aligned else 1.0
    scale_32 = narrowed(scale, single)
    start_32 = narrowed(narrowed(narrowed(low, single) * scale_32, single) - shift, single)
    end_32 = narrowed(narrowed(narrowed(high, single) * scale_32, single) - shift, single)
    length_32 = narrowed(max(narrowed(end_32 - start_32, single), least) / bins, single)
    origin, length = (start_32, length_32) if exact else (low * scale - shift, max((high - low) * scale, least) / bins)
    samples = pooling.ratio if pooling.ratio else max(ceil(length_32), 0)
    group = taps.groups[0] = taps.groups[1] = 0
    for index in range(bins):
        start = narrowed(origin + narrowed(index * length, exact), exact)
        count = samples
        taps.bins[index] = group
        if pooling.slides:
            start = clamp(start, 0, size)
            end = clamp(narrowed(origin + narrowed((index + 1) * length, exact), exact), 0, size)
            count = samples if start < end else 0
        group = add_bin(pooling, taps, group, size, start, length, count)
    taps.bins[bins] = group


@native
def box_reader(kind: Kind) -> Callable[..., None]:
    def fill_table(args: int, boxes: int, row: int, table: int) -> None:
        pooling, box, chosen = read(Pooling, args), stack(F64, 5), 0
        for index in range(5):
            box[index] = field(pooling, boxes, row, index)
        single = pooling.in_float32 > 0
        area = narrowed(narrowed(box[3] - box[1], single) * narrowed(box[4] - box[2], single), single)
        for index in range(1, pooling.level_count):
            chosen = index if area >= read(Level, pooling.levels, index).least_area else chosen
        level = read(Level, pooling.levels, chosen)
        at(table, I64)[0], at(table, I64)[1] = chosen, int(box[0])
        for axis in range(2):
            bins, size = (pooling.columns, level.width) if axis else (pooling.rows, level.height)
            fill_axis(
                pooling, taps_at(pooling, table, axis, kind), bins, size, box[2 - axis], box[4 - axis], level.scale
            )

    return fill_table
