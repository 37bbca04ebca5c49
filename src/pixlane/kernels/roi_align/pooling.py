"""What the two forms of RoIAlign share.

Both forms add up rows first and columns second, in the same order, so they give the same bytes.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ...simd.isa import convert
from ...simd.kinds import F32, F64, I64, Kind, Static
from ...simd.language import inline, op
from ...simd.ops import at, maximum, select
from ...simd.records import Address, read
from ...simd.values import Vec, as_value
from ..quantization.convert import as_codes
from .boxes import Level, Pooling
from .taps import Taps


@dataclass(frozen=True, eq=False)
class Form(Static):
    kind: Kind
    takes_maximum: bool

    @property
    def sums(self) -> Kind:
        return F64 if self.kind is F64 else F32


form_for = cache(Form)


class Job(NamedTuple):
    """An item is a box. The result is the last operand."""

    pooling: Address
    read_box: int
    channels: int
    box_stride: int  # of the result, as are the next three
    channel_stride: int
    pitch: int
    stride: int
    gain: float
    zero_point: int
    out_zero_point: int
    scratch: Address = 0  # its layout, which each form has its own record for


@op
def real(form: Form, job: Job, values: Vec) -> Any:
    """Loaded values as sums. What lies outside the map counts as a real 0, so the zero point goes first."""
    converted = convert(values, form.sums)
    return converted if form.kind.is_float else converted - job.zero_point


@op
def stored(form: Form, job: Job, sums: Vec) -> Any:
    if form.kind.is_float:
        return convert(sums, form.kind)
    return as_codes(sums * job.gain, job.out_zero_point, form.kind)


@op
def larger(form: Form, best: Vec, value: Vec, is_first: Any) -> Any:
    """NaN wins. An average has only a first."""
    if not form.takes_maximum:
        return value
    return select(is_first, value, select(value != value, value, maximum(value, best)))


@op
def groups_of(form: Form, taps: Taps, index: Any) -> Any:
    return (taps.bins[index], taps.bins[index + 1]) if form.takes_maximum else (as_value(index), index + 1)


@op
def map_of(pooling: Pooling, operands: Any, table: Any, workspace: Any) -> Any:
    """The level that a box's table names, and the address of its image."""
    index, image = at(table, I64)[0], at(table, I64)[1]
    level = read(Level, pooling.levels, index)
    start = select(level.in_workspace < 0, at(operands, I64)[1 + index], workspace + level.in_workspace)
    return level, start + image * level.batch_stride


@inline
def find_runs(across: Taps, bins: int, width: int, shift: int, runs: Any, slots: Any) -> None:
    """List the runs of 2**shift columns that have weight, and renumber the entries to count only their columns.

    runs[0] is their number, and each one's first column follows.
    """
    entries, low, high, runs[0] = across.groups[across.bins[bins]], width, 0, 0
    for entry in range(entries):
        low, high = min(low, across.inputs[entry]), max(high, across.inputs[entry])
    for run in range((high - low >> shift) + 1):
        slots[run] = 0
    for entry in range(entries):
        run = across.inputs[entry] - low >> shift
        if not slots[run]:
            runs[0] = slots[run] = runs[0] + 1
            runs[slots[run]] = max(min(low + (run << shift), width - (1 << shift)), 0)
        across.inputs[entry] += (slots[run] - 1 << shift) - runs[slots[run]]
