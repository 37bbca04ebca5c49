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
from ...simd.ops import at, ceil, clamp, floor, rounded_down, select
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


@inline
def add_entry(taps: Taps, end: int, index: int, weight: float) -> int:
    """Returns where the entries then end. None has weight 0, since 0 * NaN is NaN. Branches would be mispredicted."""
    taps.inputs[end], taps.weights[end] = index, weight
    return end + (int(weight != 0) & 1)


@inline
def add_pair(taps: Taps, end: int, index: int, weight: float, next_weight: float) -> int:
    return add_entry(taps, add_entry(taps, end, index, weight), index + 1, next_weight)


@inline
def close_group(taps: Taps, group: int, end: int) -> int:
    taps.groups[group + 1] = end
    return group + 1


@inline
def near_samples(size: int, start: float, length: float, samples: int) -> tuple[int, int]:
    """The first and the end of those of a bin's samples that may lie on the map. Only they cost time."""
    if samples <= 8 or length <= 0:
        return 0, samples
    first, end = (-1 - start) / length * samples - 2, (size - start) / length * samples + 2
    return int(clamp(first, 0, samples)), int(clamp(end, 0, samples))


@inline
def place_of(pooling: Pooling, start: float, length: float, samples: int, turn: int) -> Any:
    """Where a bin's sample lies. They are counted in ascending order."""
    offset = (turn if length >= 0 else samples - 1 - turn) + 0.5
    if pooling.in_float32 == 2:
        return narrowed(start + narrowed(narrowed(offset * length, True) / samples, True), True)
    return start + offset * length / samples


@inline
def add_average(pooling: Pooling, taps: Taps, group: int, size: int, start: float, length: float, samples: int) -> int:
    """Add the group of the bin that covers `length` from `start`. Returns the number of groups."""
    first, last = near_samples(size, start, length, samples)
    share, missed, end = 1 / float(samples), first + samples - last, taps.groups[group]
    # The two inputs that later samples can still add weight to. With an integer `index`, LLVM would branch on it.
    index, here, beyond = 0.0, 0.0, 0.0
    for turn in range(first, last + int(pooling.slides != 0 and missed > 0)):
        # Under Compute Library's rule, all the samples that were skipped read the last input.
        place, weight = (
            (place_of(pooling, start, length, samples, turn), share) if turn < last else (float(size), share * missed)
        )
        if pooling.slides or -1 <= place <= size:
            place = clamp(place, 0, size - 1)
            whole = rounded_down(place)
            moved, fraction = whole - index, place - whole
            end = add_pair(taps, end, int(index), select(moved > 0, here, 0), select(moved > 1, beyond, 0))
            stays = max(1 - moved, 0)
            here = stays * here + select(moved == 1, beyond, 0) + (1 - fraction) * weight
            index, beyond = whole, stays * beyond + fraction * weight
    return close_group(taps, group, add_pair(taps, end, int(index), here, beyond))


@inline
def add_sample(taps: Taps, mode: int, group: int, size: int, place: float) -> int:
    end, index, fraction = taps.groups[group], int(place), place - int(place)
    if mode != ONNX_MAXIMUM:
        return close_group(taps, group, add_pair(taps, end, index, 1 - fraction, fraction))
    add_entry(taps, end, index, 1 - fraction)  # ONNX's maximum counts taps without weight too
    add_entry(taps, end + 1, min(index + 1, size - 1), fraction)
    return close_group(taps, close_group(taps, group, end + 1), end + 2)


@inline
def add_maximum(pooling: Pooling, taps: Taps, group: int, size: int, start: float, length: float, samples: int) -> int:
    """As `add_average`, for the bin's groups."""
    first, last = near_samples(size, start, length, samples)
    missed, opened = first + samples - last, group
    for turn in range(first, last):
        place = place_of(pooling, start, length, samples, turn)
        if pooling.slides or -1 <= place <= size:
            group = add_sample(taps, pooling.mode, group, size, clamp(place, 0, size - 1))
        else:
            missed += 1
    if pooling.slides and missed > 0:  # these all read the last input
        return add_sample(taps, pooling.mode, group, size, size - 1.0)
    return close_group(taps, group, taps.groups[group]) if missed > 0 or group == opened else group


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
    group = taps.groups[0] = 0
    for index in range(bins):
        start = narrowed(origin + narrowed(index * length, exact), exact)
        count = samples
        taps.bins[index] = group
        if pooling.slides:
            start = clamp(start, 0, size)
            end = clamp(narrowed(origin + narrowed((index + 1) * length, exact), exact), 0, size)
            count = samples if start < end else 0
        if pooling.mode == AVERAGE and count > 1:  # a single sample is its own maximum, which is quicker to set up
            group = add_average(pooling, taps, group, size, start, length, count)
        else:
            group = add_maximum(pooling, taps, group, size, start, length, count)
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
