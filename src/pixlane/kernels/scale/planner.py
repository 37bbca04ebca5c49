"""From a recipe and the arrays' geometry to the pipeline that resizes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...runtime.checks import as_layout, as_size, check_output
from ...runtime.kernel import choose
from ...runtime.plan import Plan, Spec, dense, remembered
from ...simd.records import Block
from ..rows.pick import copy_stage, pick_stage
from ..rows.stage import Row, Stage
from .arithmetic import Pass, arithmetic_for
from .axes import OpenCvPair
from .blend import blend, taps_for
from .horizontal import HORIZONTAL_PASSES, RowJob
from .info import Recipe, recipe_for
from .pairs import pairs_across, row_pairs_for
from .pipeline import Chain, Scratch, Source, Vertical, pipeline_step
from .weights import Axis, table_of


class Span(NamedTuple):
    """Outputs start..stop of an axis, from an array whose index 0 is the axis's input `origin`."""

    axis: Axis
    start: int
    stop: int
    origin: int = 0


class _Across(NamedTuple):
    """The horizontal half of a chain. It reads `row`, which starts at source column `start`."""

    start: int
    row: Row
    columns: np.ndarray | None  # if it needs only these of the row
    stage: Stage
    load: Stage | None
    nbytes: int


class _Down(NamedTuple):
    start: int
    vertical: Block
    rows: int
    nbytes: int


@remembered
def _horizontal(span: Span, how: Pass, pairs: bool, source: Row) -> _Across:
    table, inputs = table_of(span.axis).part(span.start, span.stop)
    row, columns = Row(len(inputs), *source[1:]), None
    job = RowJob(table, how, row.pixels, row.channels, pairs)
    chosen = choose(HORIZONTAL_PASSES, job)
    if table.taps > 2 or chosen.name == "transposed":
        if 2 * len(table.first) * table.taps < row.pixels:  # most columns have no weight
            table, columns = table.without_gaps()
            job = RowJob(table, how, len(columns), row.channels, pairs)
    stage = chosen.function(job)
    load = None if columns is None and row.is_dense else pick_stage(row, columns)
    return _Across(inputs.start, row, columns, stage, load, stage.nbytes + (2 * load.nbytes if load else 0))


@remembered
def _vertical(span: Span, how: Pass, pairs: bool, is_held: bool) -> _Down:
    table, inputs = table_of(span.axis).part(span.start, span.stop)
    rows = np.empty(0, np.int64)
    if is_held:
        table, rows = table.without_gaps()
    if pairs:
        as_opencv = how.form.rounding == "down" and isinstance(span.axis, OpenCvPair)
        function, args = pairs_across(how.form), row_pairs_for(table, (span.axis, span.start) if as_opencv else None)  # type: ignore[arg-type]
    else:
        function, args = blend(how.form), taps_for(table, how)
    vertical = Block(Vertical(function.address, args, table.first, table.taps, rows))
    return _Down(inputs.start, vertical, min(len(inputs), len(table.first) * table.taps), vertical.nbytes)


@remembered
def _picked_columns(span: Span, source: Row) -> Stage:
    columns = table_of(span.axis).first[span.start : span.stop] - span.origin
    is_whole = len(columns) == source.pixels and np.array_equal(columns, np.arange(source.pixels))
    return pick_stage(source, None if is_whole else columns)


@remembered
def _picked_rows(span: Span) -> Block:
    return Block(Vertical(0, 0, 0, 1, table_of(span.axis).first[span.start : span.stop].astype(np.int64) - span.origin))


def is_copy(recipe: Recipe, y: Axis, x: Axis) -> bool:
    """Whether every output is simply one of the inputs."""
    return not recipe.rescales and hasattr(y, "indices") and hasattr(x, "indices")


def resize_chain(recipe: Recipe, y: Span, x: Span, source: Source, row: Row, decode: Stage | None = None) -> Chain:
    """The chain that turns `source`, whose rows look like `row`, into dense resized rows.

    `decode` makes those rows out of the source's, if they are in another format.
    """
    height, width = y.stop - y.start, (x.stop - x.start) * row.channels
    before = [decode] if decode else []
    if is_copy(recipe, y.axis, x.axis):
        stages = [*before, _picked_columns(x, row)]
        return Chain(source, [], _picked_rows(y), (0, 0, 0), stages, 0.08 * height * width * row.itemsize)
    vertical_first, first, second, pairs = arithmetic_for(recipe, y.axis, x.axis)
    along, across = (second, first) if vertical_first else (first, second)
    start, row, columns, stage, load, _ = _horizontal(x, along, pairs, row)
    elements = (row.pixels if columns is None else len(columns)) * row.channels if vertical_first else width
    lanes = max(elements, across.form.lanes)
    line = lanes, lanes * across.form.src.size, lanes * across.form.dst.size
    if load is None and row.size < (line[1] if vertical_first else stage.reads):
        load = pick_stage(row, None)
    offset = (start - x.origin) * row.pixel_stride
    if decode and offset:
        load, offset = pick_stage(Row(start + row.pixels, *row[1:]), start + (np.arange(row.pixels) if columns is None else columns)), 0
    before += [load] * bool(load) + [stage] * (not vertical_first)  # type: ignore[list-item]
    down = _vertical(y, across, pairs, bool(before))
    source = Source(source.operand, source.offset + offset + (down.start - y.origin) * source.pitch, *source[2:])
    taps, size = down.vertical.records[0][3], first.form.dst.size
    work = height * elements * (taps + 2) + (height if vertical_first else down.rows) * (row.pixels * row.channels + 5 * width)
    return Chain(source, before, down.vertical, line, [stage] * vertical_first, 0.008 * size * work)


def storing(chain: Chain, target: Row) -> Chain:
    """The chain, with a last stage if it cannot write rows like `target` by itself."""
    writes = chain.after[-1].writes if chain.after else chain.line[2]
    if writes > target.size or not target.is_dense:
        chain.after.append(_store(target))
    return chain


@remembered
def _store(target: Row) -> Stage:
    return copy_stage(Row.dense(*target[:3]), None, target)


def as_nchw(values: Sequence[int], layout: str, absent: int) -> Sequence[int]:
    """A shape or strides in the order N, C, H, W."""
    return [values[axis] if axis >= 0 else absent for axis in _NCHW_AXES[layout]]


_NCHW_AXES = {layout: [layout.find(axis) for axis in "NCHW"] for layout in ("HW", "HWC", "CHW", "NHWC", "NCHW")}


def chain_name(chain: Chain) -> str:
    down = ["vertical"] * bool(chain.line[0])
    return "+".join([stage.name for stage in chain.before] + down + [stage.name for stage in chain.after])


def plan_spans(src: Any, dst: Any, recipe: Recipe, layout: str, y: Span, x: Span) -> Plan:
    """Plan checked arguments. `dst` holds just the outputs of the two spans."""
    result = Spec(dst.shape, dst.strides, dst.dtype)
    batch, channels, _, columns = as_nchw(src.shape, layout, 1)
    if not batch * channels:
        return Plan([], result)
    src_n, src_c, src_h, src_w = as_nchw(src.strides, layout, 0)
    dst_n, dst_c, dst_h, dst_w = as_nchw(dst.strides, layout, 0)
    # Channels travel together if they lie together in the result, whatever the layout calls them.
    together = channels if abs(dst_c) < abs(dst_w) or (dst_c == dst_w and layout[-1] == "C") else 1
    itemsize = recipe.dtype.itemsize
    source, row = Source(0, 0, src_h, src_n, src_c), Row(columns, together, itemsize, src_w, src_c * (together > 1))
    chain = resize_chain(recipe, y, x, source, row)
    chain = storing(chain, Row(x.stop - x.start, together, itemsize, dst_w, dst_c))
    scratch, shape = Scratch([chain], y.stop - y.start), (batch, channels // together, y.stop - y.start)
    step = pipeline_step([chain], Source(1, 0, dst_h, dst_n, dst_c), shape, scratch)
    return Plan([step], result, scratch.size, name=chain_name(chain))


def resized_shape(shape: tuple[int, ...], layout: str, size: tuple[int, int]) -> tuple[int, ...]:
    row = layout.index("H")
    return shape[:row] + size + shape[row + 2 :]


def plan_resize(src: Any, out: Any, size: Any, layout: Any, *options: Any) -> Plan:
    """The planner of `resize`. The options are those of `make_recipe`."""
    recipe, size, layout = recipe_for(src.dtype, *options), as_size("size", size), as_layout(layout, src.shape)
    shape, row = resized_shape(src.shape, layout, size), layout.index("H")
    if out is None:
        out = dense(shape, src.dtype)
    check_output("out", out, shape, src.dtype)
    y, x = recipe.axes(src.shape[row : row + 2], size)
    return plan_spans(src, out, recipe, layout, Span(y, 0, y.m), Span(x, 0, x.m))
