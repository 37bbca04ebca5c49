"""Which of the eight micro-kernels for the horizontal pass suits a row."""

from math import inf
from typing import NamedTuple

from ...runtime.kernel import MicroKernel
from ...simd.isa import BYTE_RUN, HAS_PICKS, HAS_WIDE_WINDOWS
from ...simd.kinds import F32, F64, I16, I32, U8
from ...simd.ops import BLOCK
from ...simd.target import VECTOR
from ..rows.lookup import LONGEST_ROW, MOST_REACH, PART, WINDOW
from .arithmetic import Pass
from .dots import dots_stage
from .neighbours import neighbours_stage
from .pairs import pairs_stage
from .pixels import pixels_stage
from .runs import runs_stage
from .stretches import has_room_to_retreat, stretches_stage
from .tiles import transposed_stage
from .weights import Table
from .windows import windows_stage

MOST_RUNS = 5 if BYTE_RUN == 4 else 6  # beyond these, transposing is as quick
FARTHEST_PAIRS = 48  # bytes between outputs of 16-bit elements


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
        least_channels = 4 if job.how.form.src.is_float else 3  # for integers, one shuffle both picks and widens
        pays = ratio > 1.5 or (VECTOR == 32 and job.channels >= least_channels)
        return _has_steps(job) and pays and (2 * job.channels * ratio > FARTHEST_PAIRS or not has_pairs(job))
    return _has_steps(job) and not _has_close_pairs(job)


def _has_runs(job: RowJob) -> bool:
    """Transposing is quicker once the taps of a vector lie in more than two windows."""
    form, table = job.how.form, job.table
    is_short, is_a_peers = form.split and form.sums is I16, form.src is form.dst is U8 and BYTE_RUN == 4
    if not (is_short or is_a_peers) or not _can_look_up(job):
        return False
    reach = (table.taps - BYTE_RUN) * job.channels
    span = PART // BYTE_RUN * job.pixels / len(table.first) + BYTE_RUN * job.channels + reach * HAS_WIDE_WINDOWS
    is_close = span <= 2 * WINDOW or job.channels % (PART // BYTE_RUN) == 0  # or else all are of one pixel
    return reach <= MOST_REACH and (table.taps <= 4 or (is_close and table.taps <= MOST_RUNS * BYTE_RUN))


def _has_dots(job: RowJob) -> bool:
    """RGB leaves a quarter of the lanes empty, which split weights cannot afford."""
    form, outputs = job.how.form, len(job.table.first)
    if not (VECTOR == 32 and form.src is form.dst is U8 and form.sums is I32) or job.how.constant:
        return False
    least_ratio = {3: inf if form.split else 6, 4: 4}.get(job.channels, inf)
    return 2 <= outputs <= job.pixels / least_ratio and job.table.taps > 4


HORIZONTAL_PASSES = (
    MicroKernel("stretches", has_stretches, lambda job: stretches_stage(*job)),
    MicroKernel("windows", has_windows, lambda job: windows_stage(*job)),
    MicroKernel("neighbours", has_neighbours, lambda job: neighbours_stage(*job)),
    MicroKernel("pixels", has_whole_pixels, lambda job: pixels_stage(*job)),
    MicroKernel("pairs", has_pairs, lambda job: pairs_stage(*job)),
    MicroKernel("runs", _has_runs, lambda job: runs_stage(*job)),
    MicroKernel("dots", _has_dots, lambda job: dots_stage(*job)),
    MicroKernel("transposed", lambda job: True, lambda job: transposed_stage(*job)),
)
