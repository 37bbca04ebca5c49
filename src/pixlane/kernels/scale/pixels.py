"""The horizontal pass for pixels that fill a vector: each output pixel is a weighted sum of input pixels."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...simd.kinds import F64, I16, I32
from ...simd.language import inline, native
from ...simd.loops import overlapping
from ...simd.records import Address, Block, read
from ...simd.system import call
from ...simd.target import REGISTER_BYTES, VECTOR
from ..rows.stage import GROUP, Stage, grouped_stage, row_stage, scatter
from .arithmetic import Form, Pass
from .blend import blend
from .sums import Taps, is_plain, summing, taps_for
from .weights import Table


class _Pixels(NamedTuple):
    taps: Address
    channels: int
    outputs: int


@native
def blend_pixels(form: Form, lanes: int) -> Callable[..., None]:
    weighted_sum, size = summing(form, lanes), form.src.size

    @inline
    def blend_pixel(taps: Taps, plain: int, channels: int, x: int, sources: Any, targets: Any) -> None:
        pixel = taps.first[x] * channels
        for channel in overlapping(channels, lanes):
            values = weighted_sum(taps, plain, x, sources, (pixel + channel) * size, channels * size)
            scatter(targets, x * channels + channel, values)

    @inline
    def sweep(sources: Any, targets: Any, plan: _Pixels, _: int) -> None:
        taps = read(Taps, plan.taps)
        for x in range(plan.outputs):
            if is_plain(form, taps, x, 2):
                blend_pixel(taps, 2, plan.channels, x, sources, targets)
            else:
                blend_pixel(taps, 0, plan.channels, x, sources, targets)

    return grouped_stage(_Pixels, sweep)


def pixel_lanes(form: Form, channels: int) -> int:
    room = REGISTER_BYTES // (GROUP * form.sum_size)
    lanes = max(VECTOR // form.sums.size, 8) if form.sums.is_float else max(min(VECTOR, room), 16)
    while lanes > channels:
        lanes //= 2
    return lanes


class _Lines(NamedTuple):
    function: int
    taps: Address
    outputs: int
    src_step: int
    dst_step: int
    width: int


@native
def blend_as_lines() -> Callable[..., None]:
    """The vertical pass's function, on the pixels of one row at a time. What spills over is overwritten next."""

    @inline
    def one_row(source: int, target: int, plan: _Lines) -> None:
        call(plan.function, plan.taps, 0, plan.outputs, source, plan.src_step, target, plan.dst_step, plan.width)

    return row_stage(_Lines, one_row)


def _is_rare(form: Form) -> bool:
    """Only very strong reductions need these sums, which does not earn them variants of their own."""
    if form.sums is F64:
        return form.src is not form.dst
    return form.in_blocks or (form.src is I16 and form.sums is I32)


def lines_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    form, outputs = how.form, len(table.first)
    width, steps = max(channels, form.lanes), (channels * form.src.size, channels * form.dst.size)
    plan = _Lines(blend(form).address, Block(taps_for(table, how)), outputs, *steps, width)
    reads, writes = (pixels - 1) * channels + width, (outputs - 1) * channels + width
    return Stage(blend_as_lines().address, Block(plan), reads * form.src.size, writes * form.dst.size)


def pixels_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    form, outputs = how.form, len(table.first)
    if _is_rare(form):
        return lines_stage(table, how, pixels, channels)
    lanes = pixel_lanes(form, channels)
    args = Block(_Pixels(Block(taps_for(table, how)), channels, outputs))
    reads, writes = pixels * channels * form.src.size, outputs * channels * form.dst.size
    return Stage(blend_pixels(form, lanes).address, args, reads, writes)
