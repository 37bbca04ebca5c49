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
from ...simd.ops import at, ceil, clamp, rounded_down, select, splat
from ...simd.records import Int32s, read
from ...simd.system import stack
from ...simd.values import Vec, counted, joined
from .boxes import AVERAGE, MAX_COORDINATE, ONNX_MAXIMUM, Level, Pooling, field

LANES = 4  # bins whose averages are worked out side by side
FEW_SAMPLES = 8  # a bin with more goes alone, and skips those that lie far off the map
_HELD, _HELD_WEIGHTS = FEW_SAMPLES * LANES, 2 * FEW_SAMPLES * LANES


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


@op
def first_lane(values: Vec) -> Vec:
    return values.lane(0)


@op
def edges_of(origin: Vec, length: Vec, first: Any, in_float32: Any) -> Any:
    """Where the bins from `first` on start."""
    return narrowed(origin + narrowed((counted(F64, LANES) + first) * length, in_float32), in_float32)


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
    if samples <= FEW_SAMPLES or length <= 0:
        return 0, samples
    first, end = (-1 - start) / length * samples - 2, (size - start) / length * samples + 2
    return int(clamp(first, 0, samples)), int(clamp(end, 0, samples))


@inline
def place_of(pooling: Pooling, start: Any, length: float, samples: int, turn: int) -> Any:
    """Where a bin's sample lies. They are counted in ascending order."""
    offset = (turn if length >= 0 else samples - 1 - turn) + 0.5
    if pooling.in_float32 == 2:
        return narrowed(start + narrowed(narrowed(offset * length, True) / samples, True), True)
    return start + offset * length / samples


class _Bins(NamedTuple):
    """Those that go side by side. The vectors' other lanes are not used."""

    first: int
    taken: int
    starts: Any
    is_empty: Any
    length: float
    samples: int


class _Pair(NamedTuple):
    """For each bin, an input and the weights of it and the next. Later samples can add to these two only."""

    low: Any
    here: Any
    beyond: Any


class _Held(NamedTuple):
    """Pairs that are complete, as [pair, lane]. They wait here, since a bin's entries must follow each other."""

    lows: Int32s
    weights: Any  # [pair, which, lane]


@op
def after_sample(pair: _Pair, place: Vec, weight: Vec) -> tuple[_Pair, _Pair]:
    """What a sample leaves behind of the pair, and the pair at its own place."""
    whole = rounded_down(place)
    moved, fraction = whole - pair.low, place - whole
    left = _Pair(pair.low, select(moved > 0, pair.here, 0), select(moved > 1, pair.beyond, 0))
    here = select(moved == 0, pair.here, select(moved == 1, pair.beyond, 0)) + (1 - fraction) * weight
    return left, _Pair(whole, here, select(moved == 0, pair.beyond, 0) + fraction * weight)


@op
def hold(held: _Held, slot: Any, pair: _Pair) -> None:
    (held.lows + slot * LANES).store(pair.low.to(I32))
    (held.weights + 2 * slot * LANES).store(joined(pair[1:]))


@inline
def add_held(taps: Taps, end: int, held: _Held, count: int, lane: int) -> int:
    for slot in range(count):
        weights = held.weights + (2 * slot * LANES + lane)
        end = add_pair(taps, end, held.lows[slot * LANES + lane], weights[0], weights[LANES])
    return end


@inline
def add_averages(pooling: Pooling, taps: Taps, size: int, bins: _Bins) -> None:
    first, last = near_samples(size, first_lane(bins.starts), bins.length, bins.samples)
    share, missed = select(bins.is_empty, 0, 1 / float(bins.samples)), first + bins.samples - last
    held, zero = _Held(stack(I32, _HELD), stack(F64, _HELD_WEIGHTS)), splat(0, F64, LANES)
    pair, count, end = _Pair(zero, zero, zero), 0, taps.groups[bins.first]
    for turn in range(first, last + int(pooling.slides != 0 and missed > 0)):
        if turn < last:
            place = place_of(pooling, bins.starts, bins.length, bins.samples, turn)
            weight = share if pooling.slides else select((place >= -1) & (place <= size), share, 0)
        else:  # under Compute Library's rule, all the samples that were skipped read the last input
            place, weight = zero + size, share * missed
        left, pair = after_sample(pair, clamp(place, 0, size - 1), weight)
        hold(held, count, left)
        count += int(turn > first)  # the first sample leaves nothing behind
        if count == FEW_SAMPLES:  # so the bin is alone
            end, count = add_held(taps, end, held, count, 0), 0
    hold(held, count, pair)
    for lane in range(bins.taken):
        end = add_held(taps, end, held, count + 1, lane)
        taps.bins[bins.first + lane + 1] = close_group(taps, bins.first + lane, end)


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
    """Add the groups of the bin that covers `length` from `start`. Returns the number of groups."""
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
def fill_bins(pooling: Pooling, taps: Taps, bins: int, size: int, origin: float, length: float, samples: int) -> None:
    exact, together = pooling.in_float32 == 2, LANES if pooling.mode == AVERAGE and samples <= FEW_SAMPLES else 1
    taps.bins[0] = taps.groups[0] = 0
    for index in range(0, bins, together):
        starts, is_empty = edges_of(origin, length, index, exact), splat(0, F64, LANES) > 0
        if pooling.slides:
            starts = clamp(starts, 0, size)
            is_empty = starts >= clamp(edges_of(origin, length, index + 1, exact), 0, size)
        if pooling.mode == AVERAGE:
            taken = min(together, bins - index)
            add_averages(pooling, taps, size, _Bins(index, taken, starts, is_empty, length, samples))
        else:
            start, count = first_lane(starts), 0 if first_lane(is_empty) else samples
            taps.bins[index + 1] = add_maximum(pooling, taps, taps.bins[index], size, start, length, count)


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
    usual = samples if pooling.mode == AVERAGE and not pooling.slides else 0  # as a constant, it halves the time
    if usual == 1:
        fill_bins(pooling, taps, bins, size, origin, length, 1)
    elif usual == 2:
        fill_bins(pooling, taps, bins, size, origin, length, 2)
    else:
        fill_bins(pooling, taps, bins, size, origin, length, samples)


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
