"""Both passes at once, for floats that shrink a little, on CPUs that can pick from two registers and store part of one.

A step weighs a window of the two source rows as it lies, and only then picks both taps of some whole pixels:

    window     R G B R G B R G B R G B . .
    left taps  R G B       R G B
    right taps       R G B       R G B
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned_table
from ...simd.isa import from_two, store_first
from ...simd.kinds import U8, unsigned
from ...simd.language import inline, native, op
from ...simd.ops import at, load_constant
from ...simd.records import Address, Block, Int64s
from ...simd.target import VECTOR
from .arithmetic import Form
from .corners import Weights, column_taps, corners_entry
from .pairs import two_taps
from .weights import Table

ROWS = 4  # that share a step's tables
LEAST_OUTPUTS = 4  # pixels in a step


class _Steps(NamedTuple):
    starts: Int64s  # of the windows, in bytes, as are the sizes
    indices: Address  # [step, tap, lane], as are the weights
    weights: Address
    step_size: int
    row_size: int


@op
def weigh_window(form: Form, sources: Any, targets: Any, plan: _Steps, down: Any, step: Any, x: Any, size: Any) -> None:
    kind, lanes, start = form.src, VECTOR // form.src.size, load_constant(plan.starts + step, 0)
    indices, across = (
        [load_constant(at(table, of) + (2 * step + tap) * lanes, lanes) for tap in (0, 1)]
        for table, of in ((plan.indices, unsigned(kind.size)), (plan.weights, kind))
    )
    windows = [at(source + start, kind).load(2 * lanes) for source in sources]
    for row, target in enumerate(targets):
        line = two_taps(windows[row::ROWS], down[row::ROWS])
        store_first(at(target + x, U8), two_taps([from_two(line, each) for each in indices], across).view(U8), size)


@native
def window_corners(form: Form) -> Callable[..., None]:
    @inline
    def sweep(sources: Any, targets: Any, plan: _Steps, down: Weights) -> None:
        step = 0
        for x in range(0, plan.row_size, plan.step_size):
            weigh_window(form, sources, targets, plan, down.weights, step, x, min(plan.step_size, plan.row_size - x))
            step += 1

    return corners_entry(form, _Steps, sweep, ROWS, False)


def _outputs_in_step(first: np.ndarray, pixel_bytes: int) -> int:
    """The most that fit a vector and whose taps fit a window, wherever they start."""
    count = min(VECTOR // pixel_bytes, len(first))
    while count and ((first[count - 1 :] - first[: len(first) - count + 1]).max() + 2) * pixel_bytes > 2 * VECTOR:
        count -= 1
    return count


def window_steps(table: Table, form: Form, pixels: int, channels: int) -> Block | None:
    """The columns for a dense row of `pixels`, unless another way is quicker."""
    count = _outputs_in_step(table.first, channels * form.src.size)
    if count < LEAST_OUTPUTS or pixels * channels * form.src.size < 2 * VECTOR:
        return None
    size, outputs, lanes = form.src.size, len(table.first), VECTOR // form.src.size
    inputs, weights = column_taps(table, form)
    pixel, channel = np.divmod(np.arange(lanes), channels)
    chosen = np.minimum(np.arange(0, outputs, count)[:, None] + pixel, outputs - 1)[:, None], [[0], [1]]
    starts = np.minimum(table.first[::count].astype(np.int64) * channels, pixels * channels - 2 * lanes)
    indices = aligned_table(len(starts) * 2 * lanes, unsigned(size).dtype)
    indices[...] = (inputs[chosen] * channels + channel - starts[:, None, None]).ravel()
    spread = aligned_table(len(indices), weights.dtype)
    spread[...] = weights[chosen].ravel()
    return Block(_Steps(starts * size, indices, spread, count * channels * size, outputs * channels * size))
