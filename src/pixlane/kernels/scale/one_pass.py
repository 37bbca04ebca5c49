"""Whether a resize with few taps is quicker with both passes at once, and by which of the six loops for that."""

from typing import NamedTuple

from ...simd.kinds import F32
from ...simd.target import VECTOR
from ..rows.lookup import SHORTEST_ROW
from .arithmetic import Form, Pass
from .corners import looked_up_corners
from .halving import can_halve, halving
from .horizontal import (
    RowJob,
    has_growing_pairs,
    has_neighbours,
    has_pairs,
    has_stretches,
    has_whole_pixels,
    has_windows,
)
from .neighbours import neighbour_corners, neighbour_steps
from .pairs import plan_pairs
from .pipeline import Line
from .pixel_corners import pixel_columns, pixel_corners
from .pixels import pixel_lanes
from .stretches import stretch_corners, stretch_steps
from .traits import LOOKED_UP_READS, STEPPED_READS
from .windows import window_corners, window_steps


class Passes(NamedTuple):
    """The horizontal pass, and the little that it must know of the vertical one, so that many images share it."""

    across: Pass
    vertical_first: bool
    down: Form
    square: int  # one of `Recipe.squares`
    reads: float  # source rows for each output row, rounded up to 1, one of the two limits, or 2
    halves: bool  # both axes do

    @property
    def forms(self) -> tuple[Form, Form]:
        """Of the first and the second pass."""
        return (self.down, self.across.form) if self.vertical_first else (self.across.form, self.down)


def _by_steps(job: RowJob, passes: Passes, by_windows: bool) -> Line | None:
    form, pixels, channels, outputs = job.how.form, job.pixels, job.channels, len(job.table.first)
    taps, pixel_bytes = passes.square, channels * form.src.size
    shares_rows = taps > 2 or passes.reads <= (STEPPED_READS if channels < 4 else 1)
    wastes_picks = by_windows and VECTOR < 64 and job.table.taps <= 2 < taps  # they are slow there
    if (shares_rows and not passes.vertical_first) or wastes_picks:
        return None
    if by_windows and pixels * pixel_bytes >= VECTOR:
        steps = window_steps(*job, taps, pixels * channels)
        return Line(window_corners(form, taps, passes.vertical_first).address, steps, 0, outputs * pixel_bytes)
    if by_windows or pixels < taps or (passes.vertical_first and pixels < (3 if taps > 2 else 1) * outputs):
        return None
    steps, writes = neighbour_steps(*job, taps, pixels * channels, passes.vertical_first)
    return Line(neighbour_corners(form, channels, taps, passes.vertical_first).address, steps, 0, writes)


def _by_stretches(job: RowJob, passes: Passes) -> Line | None:
    if passes.square > 2 or not passes.vertical_first:
        return None
    steps, writes = stretch_steps(*job, 2, job.pixels * job.channels), len(job.table.first) * job.channels * F32.size
    return Line(stretch_corners(passes.down).address, steps, 0, writes)


def _by_corners(job: RowJob, passes: Passes) -> Line | None:
    """It repeats the horizontal pass for a row that two outputs share, which only deep, wide floats can afford."""
    form, channels, outputs, (first, second) = job.how.form, job.channels, len(job.table.first), passes.forms
    pixel_bytes, is_whole = channels * first.src.size, has_whole_pixels(job)
    is_deep = is_whole and first.src.size > 2 and pixel_bytes >= 64
    if passes.reads <= (1 if is_whole else LOOKED_UP_READS) and not is_deep:
        return None
    if is_whole and form.sums.is_float and first.src.size > 1:
        lanes = pixel_lanes(form, channels)
        columns = pixel_columns(job.table, first, channels)
        return Line(pixel_corners(first, lanes, passes.vertical_first).address, columns, 0, outputs * pixel_bytes)
    if is_whole or job.pixels * pixel_bytes < SHORTEST_ROW or not has_pairs(job) or has_neighbours(job):
        return None
    columns, _, width = plan_pairs(*job)
    return Line(looked_up_corners(first, second, passes.vertical_first).address, columns, 0, width * second.dst.size)


def in_one_pass(job: RowJob, passes: Passes) -> Line | None:
    """For dense rows."""
    if passes.halves and job.channels <= 4 and can_halve(form := passes.forms[1]):
        function, outputs = halving(form, job.channels, passes.vertical_first), len(job.table.first)
        return Line(function.address, outputs, 0, outputs * job.channels * form.dst.size)
    if not passes.square or has_growing_pairs(job):
        return None
    if has_stretches(job):
        return _by_stretches(job, passes)
    if passes.across.form is passes.down and ((by_windows := has_windows(job)) or has_neighbours(job)):
        return _by_steps(job, passes, by_windows)
    return _by_corners(job, passes) if passes.square == 2 else None
