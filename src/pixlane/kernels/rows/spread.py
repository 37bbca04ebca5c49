"""From a table with values for each pixel to one with entries for each step of a loop along the row.

Steps that start on the same channel differ only in their first pixel, so one small `Cycle` serves rows of any width:

    row        R G B R G B R G B R G B
    steps      0 0 0 0 1 1 1 1 2 2 2 2
    cycle      0 0 0 1    for a step that starts on R: the pixel of each lane, counted from the first
               0 0 1 1    on G
               0 1 1 1    on B

As in `overlapping`, the last step overlaps the one before. If the row is short of a step, its last value repeats.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned_table
from ...simd.kinds import F64, I16, I32, I64, Kind
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import at, minimum, select
from ...simd.records import Address, Block, Int64s, invoke, read
from ...simd.values import Vec, joined
from .lookup import ZERO

NO_COLUMN = -1  # it gives the offset ZERO
_AT_ONCE = 4  # entries; every step has a multiple


class Cycle(NamedTuple):
    """With `offsets`, the values are int32 columns, and an entry is the float64 column * stride + offset."""

    lanes: int  # elements in a step
    channels: int
    entries: int  # for a step
    pitch: int  # from the entries of one first channel to those of the next
    sources: Int64s  # of each entry: its value, counted from the first pixel's first
    offsets: Address = 0
    stride: int = 0


def lanes_by_first_channel(lanes: int, channels: int) -> Any:
    """[first channel, lane] of the pixels and of the channels."""
    return np.divmod(np.arange(channels)[:, None] + np.arange(lanes), channels)


@op
def as_offsets(columns: Vec, cycle: Cycle, entry: Any) -> Any:
    offsets = columns.to(F64) * cycle.stride + (at(cycle.offsets, F64) + entry).load(_AT_ONCE)
    return select(columns == NO_COLUMN, ZERO, offsets)


def _spreading(kind: Kind, finish: Callable[..., Vec] = lambda values, *_: values) -> Callable[..., None]:
    @op
    def write_some(cycle: Cycle, entry: Any, values: Any, first: Any, last: Any, table: Any) -> Any:
        indices = [minimum(first + cycle.sources[entry + k], last) for k in range(_AT_ONCE)]
        entries = finish(joined([(at(values, kind) + index).load(1) for index in indices]), cycle, entry)
        at(table, entries.kind).store(entries)
        return table + _AT_ONCE * entries.kind.size

    @inline
    def write(cycle: Cycle, values: int, pixels: int, slots: int, table: int) -> None:
        for element in overlapping(max(pixels * cycle.channels, cycle.lanes), cycle.lanes):
            first, start = element // cycle.channels * slots, element % cycle.channels * cycle.pitch
            for entry in range(start, start + cycle.entries, _AT_ONCE):
                table = write_some(cycle, entry, values, first, pixels * slots - 1, table)

    return write


@native
def spreader() -> Callable[..., None]:
    columns, shorts, words, longs = _spreading(I32, as_offsets), *map(_spreading, (I16, I32, I64))

    def entry(address: int, values: int, pixels: int, slots: int, itemsize: int, table: int) -> None:
        cycle = read(Cycle, address)
        if cycle.offsets:
            columns(cycle, values, pixels, slots, table)
        elif itemsize == 2:
            shorts(cycle, values, pixels, slots, table)
        elif itemsize == 4:
            words(cycle, values, pixels, slots, table)
        else:
            longs(cycle, values, pixels, slots, table)

    return entry


def spread(values: np.ndarray, cycle: Block) -> np.ndarray:
    """[step, entry], end to end, for dense values [pixel, ...] of 2, 4 or 8 bytes."""
    pixels, (lanes, channels, entries, _, _, offsets, _) = len(values), cycle.records[0]
    count = -(-pixels * channels // lanes) * entries
    table = np.empty(count) if isinstance(offsets, np.ndarray) else aligned_table(count, values.dtype)
    invoke(spreader(), cycle, values, pixels, values.size // pixels, values.itemsize, table)
    return table
