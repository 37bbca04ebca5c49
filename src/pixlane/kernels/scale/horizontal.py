"""The horizontal pass as a stage, in whichever of eight ways suits the row."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from ...runtime.kernel import MicroKernel
from ...runtime.plan import aligned
from ...simd.isa import BYTE_RUN, HAS_PICKS, HAS_WIDE_WINDOWS
from ...simd.kinds import F32, F64, I16, I32, I64, U8, unsigned
from ...simd.language import native
from ...simd.loops import overlapping
from ...simd.ops import BLOCK, at
from ...simd.records import Address, Block, read
from ...simd.system import call, stack
from ...simd.target import VECTOR
from ..rows.lookup import LONGEST_ROW, MOST_REACH, PART, WINDOW
from ..rows.stage import Stage
from ..rows.transpose import FROM_TILE, SPAN, TO_TILE, transposer
from .arithmetic import Pass
from .blend import blend
from .dots import dots_stage
from .neighbours import neighbours_stage
from .pairs import pairs_stage
from .pixels import pixels_stage
from .runs import runs_stage
from .stretches import has_room_to_retreat, stretches_stage
from .sums import Taps, taps_for
from .weights import Table
from .windows import windows_stage

MAX_ROWS = 32
MOST_RUNS = 5 if BYTE_RUN == 4 else 3  # beyond these, transposing is as quick
FARTHEST_PAIRS = 48  # bytes between outputs of 16-bit elements
TILE_BYTES = 16 << 10  # the tile and the rows that feed it should share the L1 cache


class _Tiling(NamedTuple):
    function: int
    taps: Address
    outputs: int
    channels: int
    src_itemsize: int
    dst_itemsize: int
    src_transposer: int
    dst_transposer: int
    height: int  # rows in a tile
    chunk: int  # output pixels in a tile
    width: int  # elements that can be read in a source row
    second_tile: int


@native
def blend_transposed() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, tile: int
    ) -> None:
        plan, sources, targets = read(_Tiling, args), stack(I64, MAX_ROWS), stack(I64, MAX_ROWS)
        for row in range(plan.height):  # past `count`, the last row is simply done again
            sources[row] = src + at(rows, I64)[min(row, count - 1)] * src_pitch
            targets[row] = dst + min(row, count - 1) * dst_pitch
        taps, channels, result = read(Taps, plan.taps), plan.channels, tile + plan.second_tile
        line, column_bytes = channels * plan.height, plan.height * plan.src_itemsize
        for x in overlapping(plan.outputs, plan.chunk):
            inputs = (taps.first[x + plan.chunk - 1] + taps.length - taps.first[x]) * channels
            inputs = max(inputs, BLOCK // plan.src_itemsize)
            start = min(taps.first[x] * channels, plan.width - inputs)
            call(plan.src_transposer, TO_TILE, sources, plan.height, start, inputs, tile)
            origin, step = tile - start * column_bytes, channels * column_bytes
            call(plan.function, plan.taps, x, x + plan.chunk, origin, step, result, line * plan.dst_itemsize, line)
            outputs = max(plan.chunk * channels, SPAN // plan.dst_itemsize)
            call(plan.dst_transposer, FROM_TILE, targets, plan.height, x * channels, outputs, result)

    return stage


class RowJob(NamedTuple):
    """What the horizontal pass has to do. `pixels` counts the source row."""

    table: Table
    how: Pass
    pixels: int
    channels: int


def has_whole_pixels(job: RowJob) -> bool:
    """Whether a pixel fills enough of a vector. A few float channels only pay with a few taps."""
    form, table = job.how.form, job.table
    if not form.sums.is_float or job.channels >= 8:
        return job.channels >= (8 if form.sums.is_float else 32)
    return job.channels > 4 and table.taps <= 4 and form.src.size >= 4 and not _has_close_pairs(job)


def _can_look_up(job: RowJob) -> bool:
    """Lookups have no bias for each output, and their tables grow with the row."""
    has_constant = job.how.constant and job.table.outside.any()
    return not has_constant and job.table.weights.size * job.channels * job.how.form.src.size <= 2 * LONGEST_ROW


def has_pairs(job: RowJob) -> bool:
    """Pairs add no bias at all. They are not compiled for the float64 sums that stand in for a narrower type's."""
    form = job.how.form
    if job.table.taps > 2 or job.how.offset or not _can_look_up(job):
        return False
    if form.sums is F32:
        return form.src.size > 1 and form.rounding == "even"
    return form.src is form.dst is F64 or (form.split and form.sums is I16)


def has_growing_pairs(job: RowJob) -> bool:
    """For float32 RGB on AVX2, where one lookup fills all the lanes and plain loads leave many empty."""
    is_rgb = VECTOR == 32 and job.how.form.src is F32 and job.channels == 3
    return is_rgb and job.pixels < 0.75 * len(job.table.first) and has_pairs(job)


def _has_close_pairs(job: RowJob) -> bool:
    """Whether lookups find several pixels in one window."""
    size = job.how.form.src.size
    is_roomy = WINDOW >= 16 * size or job.channels * size == 4
    return (is_roomy and job.pixels < 3 * len(job.table.first) and has_pairs(job)) or has_growing_pairs(job)


def _has_steps(job: RowJob) -> bool:
    """Their tables take up to five vectors for each output."""
    form, table = job.how.form, job.table
    is_small = table.taps <= 4 >= job.channels and len(table.first) * BLOCK <= LONGEST_ROW
    return is_small and (form.src is form.dst is F64 or (form.sums is F32 and form.src.size > 1))


def has_windows(job: RowJob) -> bool:
    """A window must hold the taps of clearly more outputs than `neighbours` takes in a step."""
    form, table = job.how.form, job.table
    if not (HAS_PICKS and _has_steps(job) and form.src is form.dst) or job.how.constant:
        return False
    most_bytes, most_ratio = (BLOCK, 3) if VECTOR == 64 else (4, 3 if table.taps <= 2 else 0.5)
    return job.channels * form.src.size <= most_bytes and job.pixels <= most_ratio * len(table.first)


def has_stretches(job: RowJob) -> bool:
    """They pay where other ways shuffle or leave lanes empty, as long as a step fills over half of its own."""
    form, table, channels = job.how.form, job.table, job.channels
    if not (VECTOR == 32 and form.src is form.sums is form.dst is F32 and table.taps <= 4):
        return False
    ratio, is_small = job.pixels / len(table.first), len(table.first) * channels * F32.size <= LONGEST_ROW
    pays = ratio <= 4 if 5 <= channels <= 7 else (channels == 3 or 8 <= channels <= 12) and 0.4 <= ratio <= 1.72
    return pays and is_small and not has_growing_pairs(job) and has_room_to_retreat(table, job.pixels)


def has_neighbours(job: RowJob) -> bool:
    """Elements that must widen pay only where outputs share few taps, and beat pairs only where they lie far apart."""
    if job.how.form.src.size == 2:
        ratio = job.pixels / len(job.table.first)
        return _has_steps(job) and ratio > 1.5 and (2 * job.channels * ratio > FARTHEST_PAIRS or not has_pairs(job))
    return _has_steps(job) and not _has_close_pairs(job)


def _has_runs(job: RowJob) -> bool:
    """Transposing is quicker once the taps of a vector lie in more than two windows."""
    form, table = job.how.form, job.table
    is_short, is_a_peers = form.split and form.sums is I16, form.src is form.dst is U8 and BYTE_RUN == 4
    if not (is_short or is_a_peers) or not _can_look_up(job):
        return False
    reach = (table.taps - BYTE_RUN) * job.channels
    span = PART // BYTE_RUN * job.pixels / len(table.first) + BYTE_RUN * job.channels + reach * HAS_WIDE_WINDOWS
    return reach <= MOST_REACH and (table.taps <= 4 or (span <= 2 * WINDOW and table.taps <= MOST_RUNS * BYTE_RUN))


def _has_dots(job: RowJob) -> bool:
    """RGB leaves a quarter of the lanes empty, which split weights cannot afford."""
    form, outputs = job.how.form, len(job.table.first)
    if not (VECTOR == 32 and form.src is form.dst is U8 and form.sums is I32) or job.how.constant:
        return False
    least_ratio = {3: inf if form.split else 6, 4: 4}.get(job.channels, inf)
    return 2 <= outputs <= job.pixels / least_ratio and job.table.taps > 4


def transposed_stage(job: RowJob) -> Stage:
    form, first, channels = job.how.form, job.table.first, job.channels
    src_size, dst_size, outputs = form.src.size, form.dst.size, len(first)
    height = MAX_ROWS if src_size == 1 or channels * 16 % form.lanes else 16
    step = job.pixels / outputs
    chunk = TILE_BYTES / (height * channels * max(step * src_size, dst_size))
    # Neighbouring chunks both transpose the taps between them, which should stay a small share.
    chunk = max(chunk, 4 * job.table.taps / step, SPAN / (channels * dst_size), 1)
    chunk = -(-outputs // max(1, outputs // -int(-chunk // 1)))
    starts = *range(0, outputs - chunk, chunk), outputs - chunk
    widest = max([first.item(x + chunk - 1) - first.item(x) for x in starts]) + job.table.taps
    reads = max(job.pixels * channels * src_size, BLOCK)
    writes = max(outputs * channels * dst_size, SPAN)
    second_tile = aligned(max(widest * channels * src_size, BLOCK) * height)
    transposers = transposer(unsigned(src_size)).address, transposer(unsigned(dst_size)).address
    taps = Block(taps_for(job.table, job.how))
    elements, tiles = (channels, src_size, dst_size), (*transposers, height, chunk)
    plan = _Tiling(blend(form).address, taps, outputs, *elements, *tiles, reads // src_size, second_tile)
    scratch = second_tile + max(chunk * channels * dst_size, SPAN) * height
    return Stage(blend_transposed().address, Block(plan), reads, writes, height, scratch)


HORIZONTAL_PASSES = (
    MicroKernel("stretches", has_stretches, lambda job: stretches_stage(*job)),
    MicroKernel("windows", has_windows, lambda job: windows_stage(*job)),
    MicroKernel("neighbours", has_neighbours, lambda job: neighbours_stage(*job)),
    MicroKernel("pixels", has_whole_pixels, lambda job: pixels_stage(*job)),
    MicroKernel("pairs", has_pairs, lambda job: pairs_stage(*job)),
    MicroKernel("runs", _has_runs, lambda job: runs_stage(*job)),
    MicroKernel("dots", _has_dots, lambda job: dots_stage(*job)),
    MicroKernel("transposed", lambda job: True, transposed_stage),
)
