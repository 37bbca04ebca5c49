"""From options and the arrays' geometry to the plan that resizes them."""

from typing import Any

from ...runtime.caches import Remembered
from ...runtime.checks import as_layout, as_nchw, as_size
from ...runtime.plan import Plan, Spec, output
from ...runtime.tracing import traceable
from ..rows.copy import copy_step
from ..rows.pick import MANY_PLANES, are_dense
from ..rows.planar import travel_together
from ..rows.stage import Row
from ..rows.walk import Dim, merged
from .arithmetic import only_picks
from .halves import axes_for, halves_for
from .info import Recipe, recipe_for
from .pipeline import MAX_BLOCK, Pipe, scratch_for, shared_step
from .planes import plan_planes
from .traits import Axis
from .turning import Side, course_for, keeps
from .ways import Span
from .weights import Sampling

DEEP = 32  # channels; fewer are quicker looked up for each plane than transposed after an enlargement
MOST_STACKED = 1 << 20  # rows; each takes a place in a table


def _stacked(recipe: Recipe, src: Any, dst: Any, row: int, y: Span, x: Span) -> tuple[Spec, Spec, Span] | None:
    """Low planes that keep their height, as one plane of all their rows. The loops take up to 32 rows at a time."""
    if not keeps(y) or dst.shape[row] >= MAX_BLOCK:
        return None
    rows = merged(Dim(dst.shape[index], src.strides[index], dst.strides[index]) for index in range(row, -1, -1))
    if len(rows) != 1 or not dst.shape[row] < (count := rows[0].size) <= MOST_STACKED:
        return None
    stack, _ = axes_for(recipe, (count, x[0].n), (count, x[0].m))
    source, result = (
        Spec((count, *array.shape[row + 1 :]), (pitch, *array.strides[row + 1 :]), array.dtype)
        for array, pitch in ((src, rows[0].src), (dst, rows[0].dst))
    )
    return (source, result, (stack, 0, count, 0)) if stack.keeps else None


def _rows(src: Any, dst: Any, layout: str, name: str, together: bool) -> tuple[Row, Row]:
    """Along the axis of this name. Their pixels hold all the channels if those go `together`, and else one."""
    axis, depth = layout.index(name), layout.index("C") if together else None

    def row(array: Any) -> Row:
        channels, stride = (1, 0) if depth is None else (dst.shape[depth], array.strides[depth])
        return Row(array.shape[axis], channels, dst.dtype.itemsize, array.strides[axis], stride)

    return row(src), row(dst)


def _plan_pipe(src: Any, dst: Any, recipe: Recipe, layout: str, y: Span, x: Span, together: bool, result: Spec) -> Plan:
    batch, channels, _, _ = as_nchw(dst.shape, layout, 1)
    (src_n, src_c, _, _), (dst_n, dst_c, _, _) = as_nchw(src.strides, layout, 0), as_nchw(dst.strides, layout, 0)
    sides = Side(y, *_rows(src, dst, layout, "H", together)), Side(x, *_rows(src, dst, layout, "W", together))
    planes = 1 if together else channels
    (y, source, target), x, ends, is_turned = course_for(*sides, batch * planes)
    across, down, nanoseconds = halves_for(recipe, y, x, ends, is_turned)
    rows = across.offset + down.start * source.pixel_stride, source.pixel_stride
    pipe = Pipe(0, *rows, across.block, down.block, 0, target.pixel_stride, target.pixels, across.route.block)
    step = shared_step(pipe, batch, planes, (src_n, src_c, dst_n, dst_c), nanoseconds)
    return Plan((step,), result, scratch_for(across.route, down.vertical), name=across.name)


def plan_spans(src: Any, dst: Any, recipe: Recipe, layout: str, y: Span, x: Span) -> Plan:
    """Plan checked arguments. `dst` holds just the outputs of the two spans."""
    result, row = Spec(dst.shape, dst.strides, dst.dtype), layout.index("H")
    batch, channels, _, _ = as_nchw(dst.shape, layout, 1)
    if not batch * channels:
        return Plan([], result)
    if only_picks(recipe, y[0], x[0]) and keeps(y) and keeps(x) and src.shape == dst.shape and are_dense(src, dst):
        return Plan((copy_step(dst),), result, name="nearest")
    is_together = channels > 1 and travel_together(*_rows(src, dst, layout, "W", True), DEEP)
    if batch * (1 if is_together else channels) >= MANY_PLANES and (plan := plan_planes(src, dst, recipe, row, y, x)):
        return plan
    if row and not (is_together and "C" in layout[:row]) and (stacked := _stacked(recipe, src, dst, row, y, x)):
        (src, dst, y), layout = stacked, layout[row:]
    return _plan_pipe(src, dst, recipe, layout, y, x, is_together, result)


@Remembered
def _axis_of(kind: type, sampling: Sampling, is_graded: bool) -> Axis:
    """The type is part of the key, since tuples of different types can be equal."""
    return Axis(sampling, is_graded)


def plan_samplings(src: Any, dst: Any, recipe: Recipe, layout: str, down: Sampling, across: Sampling) -> Plan:
    """Plan checked arguments whose taps lie where `resize` has no option to put them."""
    y, x = (_axis_of(type(sampling), sampling, recipe.is_fixed) for sampling in (down, across))
    return plan_spans(src, dst, recipe, layout, (y, 0, y.m, 0), (x, 0, x.m, 0))


def resized_shape(shape: tuple[int, ...], layout: str, size: tuple[int, int]) -> tuple[int, ...]:
    row = layout.index("H")
    return shape[:row] + size + shape[row + 2 :]


@traceable(size_options=1)
def plan_resize(src: Any, out: Any, size: Any, layout: Any, *options: Any) -> Plan:
    """The planner of `resize`. The other options are those of `make_recipe`."""
    recipe, size, layout = recipe_for(src.dtype, *options), as_size("size", size), as_layout(layout, src.shape)
    row = layout.index("H")
    out = output("out", out, resized_shape(src.shape, layout, size), src.dtype)
    y, x = axes_for(recipe, src.shape[row : row + 2], size)
    return plan_spans(src, out, recipe, layout, (y, 0, y.m, 0), (x, 0, x.m, 0))
