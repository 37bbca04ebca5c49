"""The horizontal pass as a stage, in whichever of three ways suits the row."""

from collections.abc import Callable
from typing import NamedTuple

from ...runtime.kernel import MicroKernel
from ...runtime.plan import aligned
from ...simd.kinds import F32, F64, I64, unsigned
from ...simd.language import native
from ...simd.ops import BLOCK, at
from ...simd.records import Address, Block, read
from ...simd.system import call, stack
from ..rows.stage import Stage
from ..rows.transpose import SPAN, from_tile, to_tile
from .arithmetic import Pass
from .blend import Taps, blend, taps_for
from .pairs import fixed_pairs, pairs_stage
from .weights import Table

MAX_ROWS = 32
TILE_BYTES = 12 << 10  # the tile and the rows that feed it should share the L1 cache


class _Blending(NamedTuple):
    function: int
    taps: Address
    outputs: int
    channels: int
    src_itemsize: int
    dst_itemsize: int
    # The rest is for transposed rows.
    to_tile: int = 0
    from_tile: int = 0
    height: int = 0  # rows in a tile
    chunk: int = 0  # output pixels in a tile
    width: int = 0  # elements that can be read in a source row
    second_tile: int = 0


@native
def blend_pixels() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan, row = read(_Blending, args), 0
        src_step, dst_step = plan.channels * plan.src_itemsize, plan.channels * plan.dst_itemsize
        while row < count:
            source, target = src + at(rows, I64)[row] * src_pitch, dst + row * dst_pitch
            call(plan.function, plan.taps, 0, plan.outputs, source, src_step, target, dst_step, plan.channels)
            row += 1

    return stage


@native
def blend_transposed() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, tile: int
    ) -> None:
        plan, sources, targets, row = read(_Blending, args), stack(I64, MAX_ROWS), stack(I64, MAX_ROWS), 0
        while row < plan.height:  # past `count`, the last row is simply done again
            sources[row] = src + at(rows, I64)[min(row, count - 1)] * src_pitch
            targets[row], row = dst + min(row, count - 1) * dst_pitch, row + 1
        taps, channels, result = read(Taps, plan.taps), plan.channels, tile + plan.second_tile
        line, column_bytes = channels * plan.height, plan.height * plan.src_itemsize
        x = 0
        while x < plan.outputs:
            x = min(x, plan.outputs - plan.chunk)
            inputs = (taps.first[x + plan.chunk - 1] + taps.count - taps.first[x]) * channels
            inputs = max(inputs, BLOCK // plan.src_itemsize)
            start = min(taps.first[x] * channels, plan.width - inputs)
            call(plan.to_tile, sources, plan.height, start, inputs, tile)
            origin, end = tile - start * column_bytes, x + plan.chunk
            call(plan.function, plan.taps, x, end, origin, channels * column_bytes, result, line * plan.dst_itemsize, line)
            outputs = max(plan.chunk * channels, SPAN // plan.dst_itemsize)
            call(plan.from_tile, targets, plan.height, x * channels, outputs, result)
            x = end

    return stage


class RowJob(NamedTuple):
    """What the horizontal pass has to do. `pixels` counts the source row."""

    table: Table
    how: Pass
    pixels: int
    channels: int
    pairs: bool

    def blending(self) -> _Blending:
        form = self.how.form
        taps = taps_for(self.table, self.how, fixed_pairs(self.table, self.how) if self.pairs else None)
        return _Blending(blend(form).address, taps, len(self.table.first), self.channels, form.src.size, form.dst.size)


def _has_deep_pixels(job: RowJob) -> bool:
    return job.channels >= job.how.form.lanes


def _deep_stage(job: RowJob) -> Stage:
    plan = job.blending()
    reads, writes = job.pixels * job.channels * plan.src_itemsize, plan.outputs * job.channels * plan.dst_itemsize
    return Stage("channels", blend_pixels().address, Block(plan), reads, writes, block=1)


def _has_pairs(job: RowJob) -> bool:
    form = job.how.form
    if not form.sums.is_float:
        return job.pairs
    plain = form.rounding == "even" and not job.table.outside.any()
    usual = form.src.size > 1 if form.sums is F32 else form.src is F64 and form.dst is F64
    return job.table.taps <= 2 and plain and usual


def _transposed_stage(job: RowJob) -> Stage:
    form, first, channels, plan = job.how.form, job.table.first, job.channels, job.blending()
    src_size, dst_size, outputs = form.src.size, form.dst.size, plan.outputs
    height = MAX_ROWS if src_size == 1 or channels * 16 < form.lanes else 16
    step = job.pixels / outputs
    chunk = TILE_BYTES / (height * channels * max(step * src_size, dst_size))
    # Neighbouring chunks both transpose the taps between them, which should stay a small share.
    chunk = max(chunk, 4 * job.table.taps / step, SPAN / (channels * dst_size), 1)
    chunk = -(-outputs // max(1, outputs // -int(-chunk // 1)))
    widest = int((first[chunk - 1 :] - first[: outputs - chunk + 1]).max()) + job.table.taps
    reads, writes = max(job.pixels * channels * src_size, BLOCK), max(outputs * channels * dst_size, SPAN)
    second_tile = aligned(max(widest * channels * src_size, BLOCK) * height)
    transposers = to_tile(unsigned(src_size)).address, from_tile(unsigned(dst_size)).address
    plan = _Blending(*plan[:6], *transposers, height, chunk, reads // src_size, second_tile)
    scratch = second_tile + max(chunk * channels * dst_size, SPAN) * height
    return Stage("transposed", blend_transposed().address, Block(plan), reads, writes, height, scratch)


HORIZONTAL_PASSES = (
    MicroKernel("channels", _has_deep_pixels, _deep_stage),
    MicroKernel("pairs", _has_pairs, lambda job: pairs_stage(*job[:4])),
    MicroKernel("transposed", lambda job: True, _transposed_stage),
)
