"""From options and the arrays' geometry to the plan that resizes them."""

from typing import Any

import numpy as np

from ...runtime.caches import Remembered
from ...runtime.checks import as_layout, as_nchw, as_size
from ...runtime.plan import Plan, Spec, output
from ...runtime.tracing import traceable
from ..rows.copy import copy_step
from ..rows.pick import MANY_PLANES, are_dense
from ..rows.planar import travel_together
from ..rows.stage import Row
from .halves import axes_for, halves_for
from .info import Recipe, recipe_for
from .pipeline import Pipe, scratch_for, shared_step
from .planes import plan_planes
from .traits import Axis
from .ways import Ends, Span
from .weights import Sampling

DEEP = 32  # channels; fewer are quicker looked up for each plane than transposed after an enlargement


def _pays_to_turn(y: Span, x: Span) -> bool:
    """A source whose columns are dense can be resized as it lies. It is then the result that must be transposed."""
    down, across = y[0], x[0]
    if down.traits.is_opencvs:  # it treats the edges of its two axes differently
        return False
    outputs = down.m * across.m
    return down.n > 1 and 2 * outputs < down.inputs * across.inputs and 5 * outputs < down.n * across.n


def _keeps_all(span: Span) -> bool:
    """Whether each output is the input at its own place in the array."""
    axis, start, stop, origin = span
    return axis.picks and np.array_equal(axis.table.first[start:stop], np.arange(origin, origin + stop - start))


def plan_spans(src: Any, dst: Any, recipe: Recipe, layout: str, y: Span, x: Span) -> Plan:
    """Plan checked arguments. `dst` holds just the outputs of the two spans."""
    result, row, size = Spec(dst.shape, dst.strides, dst.dtype), layout.index("H"), dst.dtype.itemsize
    (batch, channels, height, width), src_width = as_nchw(dst.shape, layout, 1), src.shape[row + 1]
    src_n, src_c, src_h, src_w = as_nchw(src.strides, layout, 0)
    dst_n, dst_c, dst_h, dst_w = as_nchw(dst.strides, layout, 0)
    if not batch * channels:
        return Plan([], result)
    if src.shape == dst.shape and not recipe.rescales and are_dense(src, dst) and _keeps_all(y) and _keeps_all(x):
        return Plan((copy_step(dst),), result, name="nearest")
    rows = Row(width, channels, size, src_w, src_c), Row(width, channels, size, dst_w, dst_c)
    is_together = channels > 1 and travel_together(*rows, DEEP)
    planes, depth = (1, channels) if is_together else (channels, 1)
    if batch * planes >= MANY_PLANES and (plan := plan_planes(src, dst, recipe, row, y, x)):
        return plan
    if is_turned := 0 < abs(src_h) < abs(src_w) and _pays_to_turn(y, x):
        y, x, height, width, src_width = x, y, width, height, src.shape[row]
        src_h, src_w, dst_h, dst_w = src_w, src_h, dst_w, dst_h
    source = Row(src_width, depth, size, src_w, src_c if is_together else 0)
    target = Row(width, depth, size, dst_w, dst_c if is_together else 0)
    across, down, nanoseconds = halves_for(recipe, y, x, Ends(source, target), is_turned)
    offset = across.offset + down.start * src_h
    pipe = Pipe(0, offset, src_h, across.block, down.block, 0, dst_h, height, across.route.block)
    step = shared_step(pipe, batch, planes, (src_n, src_c, dst_n, dst_c), nanoseconds)
    return Plan((step,), result, scratch_for(across.route, down.vertical), name=across.name)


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
