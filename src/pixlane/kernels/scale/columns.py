"""Ops for the compiled planners. A table is [output, tap], and they take a vector of outputs at a time."""

from typing import Any

from ...simd.kinds import F32, F64, I32
from ...simd.language import op
from ...simd.ops import minimum
from ...simd.values import Ptr, Vec, counted, joined

LANES = 8


@op
def as_float32(value: Vec) -> Vec:
    """Rounded to float32. One operation on two of these, rounded again, gives what float32 arithmetic does."""
    return value.to(F32).to(F64)


@op
def rows_from(first: Any, count: Any) -> Any:
    """Past `count`, the last output is simply done again."""
    return tuple(minimum(first + lane, count - 1) for lane in range(LANES))


@op
def numbers_from(first: Any, count: Any) -> Vec:
    """`rows_from` as a vector of floats."""
    return minimum(counted(F64, LANES) + first, count - 1)  # type: ignore[no-any-return]


@op
def column_of(start: Ptr, rows: Any, pitch: Any) -> Vec:
    return joined([(start + row * pitch).load(1) for row in rows])


@op
def store_column(start: Ptr, rows: Any, pitch: Any, values: Vec) -> None:
    for lane, row in enumerate(rows):
        (start + row * pitch).store(values.lane(lane))


@op
def add_at(start: Ptr, rows: Any, pitch: Any, taps: Vec, values: Vec) -> None:
    """Add each lane to its own tap of its row. A row that repeats gets it once."""
    indices = taps.to(I32)
    places = [row * pitch + indices.lane(lane) for lane, row in enumerate(rows)]
    store_column(start, places, 1, column_of(start, places, 1) + values)
