"""Whether a resize with few taps is quicker with both passes at once, and by which of the three loops for that."""

from typing import NamedTuple

from ..rows.lookup import WINDOW
from .arithmetic import Form, Pass
from .corners import looked_up_corners
from .horizontal import RowJob, has_pairs, has_whole_pixels
from .pairs import plan_pairs
from .pipeline import Line
from .pixel_corners import pixel_columns, pixel_corners
from .pixels import pixel_lanes
from .windows import best_window, suits_windows, window_corners, window_steps

# Up to this many source rows for each output row, two passes of lookups beat one. It depends on what a lookup costs.
LOOKED_UP_READS = 1 if WINDOW >= 64 else 1.5


class Passes(NamedTuple):
    """The horizontal pass, and the little that it must know of the vertical one, so that many images share it."""

    across: Pass
    vertical_first: bool
    down: Form
    square: int  # one of `Recipe.squares`
    reads: float  # source rows for each output row, rounded up to 1, LOOKED_UP_READS or 2


def _by_windows(job: RowJob, passes: Passes) -> Line | None:
    kind, taps, outputs = job.how.form.src, passes.square, len(job.table.first)
    pixel_bytes, shares_rows = job.channels * kind.size, taps > 2 or passes.reads <= 1
    if not suits_windows(job.table, job.how, job.channels) or not (kind is passes.down.src is passes.down.dst):
        return None
    if shares_rows and not passes.vertical_first:
        return None
    window = best_window(job.table, job.pixels, pixel_bytes)
    if window[1] < (4 if taps == 2 and job.channels >= 3 else 1):  # `pixel_corners` beats steps of few pixels
        return None
    steps = window_steps(job.table, kind, taps, job.pixels, job.channels, window)
    return Line(window_corners(kind, taps, passes.vertical_first).address, steps, 0, outputs * pixel_bytes)


def _by_corners(job: RowJob, passes: Passes) -> Line | None:
    """It repeats the horizontal pass for a row that two outputs share, which only deep pixels can afford."""
    form, channels, outputs = job.how.form, job.channels, len(job.table.first)
    first, second = (passes.down, form) if passes.vertical_first else (form, passes.down)
    pixel_bytes, has_neighbours = channels * first.src.size, passes.vertical_first and channels in (3, 4)
    is_whole = has_whole_pixels(job) or (has_neighbours and first.src.size == 4)
    if passes.reads <= (1 if is_whole else LOOKED_UP_READS) and not (is_whole and channels >= 8):
        return None
    if is_whole and form.sums.is_float and first.src.size > 1:
        lanes = pixel_lanes(form, channels)
        columns = pixel_columns(job.table, first, lanes, job.pixels, channels)
        return Line(pixel_corners(first, lanes, passes.vertical_first).address, columns, 0, outputs * pixel_bytes)
    if is_whole or job.pixels * pixel_bytes < WINDOW or not has_pairs(job):
        return None
    columns, _, width = plan_pairs(*job)
    return Line(looked_up_corners(first, second, passes.vertical_first).address, columns, 0, width * second.dst.size)


def in_one_pass(job: RowJob, passes: Passes) -> Line | None:
    """For dense rows."""
    line = _by_windows(job, passes) if passes.square else None
    return line or (_by_corners(job, passes) if passes.square == 2 else None)
