"""From options and the arrays' geometry to the plan that resizes them."""

from functools import lru_cache
from typing import Any

import numpy as np

from ...runtime.checks import as_layout, as_nchw, as_size
from ...runtime.plan import Plan, Spec, output, remembered
from ..rows.copy import copy_step
from ..rows.pick import MANY_PLANES, are_dense
from ..rows.planar import travel_together
from ..rows.stage import Row
from .arithmetic import Axis
from .axes import OpenCvPair
from .halves import axes_for, halves_for
from .info import Recipe, recipe_for
from .pipeline import Pipe, scratch_for, shared_step
from .planes import plan_planes
from .ways import Ends, Span
from .weights import Sampling

DEEP = 32  # channels; fewer are quicker looked up for each plane than transposed after an enlargement


@lru_cache(256)
def _destination(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any, layout: str, src_w: int, src_c: int
) -> tuple[Any, ...]:
    """Its Spec, its row, and the number and the stride of its images, of their planes and of their rows."""
    batch, channels, height, width = as_nchw(shape, layout, 1)
    dst_n, dst_c, dst_h, dst_w = as_nchw(strides, layout, 0)
    row = Row(width, channels, dtype.itemsize, dst_w, dst_c)
    if channels < 2 or not travel_together(row._replace(pixel_stride=src_w, channel_stride=src_c), row, DEEP):
        row = row._replace(channels=1, channel_stride=0)
    return Spec(shape, strides, dtype), row, batch, dst_n, channels // row.channels, dst_c, height, dst_h


def _pays_to_turn(y: Span, x: Span) -> bool:
    """A source whose columns are dense can be resized as it lies. It is then the result that must be transposed."""
    down, across = y[0], x[0]
    if isinstance(down.sampling, OpenCvPair):  # it treats the edges of its two axes differently
        return False
    return down.n > 1 and 2 * down.m * across.m < down.inputs * across.inputs


def _keeps_all(span: Span) -> bool:
    """Whether each output is the input at its own place in the array."""
    axis, start, stop, origin = span
    return axis.picks and np.array_equal(axis.table.first[start:stop], np.arange(origin, origin + stop - start))


def plan_spans(src: Any, dst: Any, recipe: Recipe, layout: str, y: Span, x: Span) -> Plan:
    """Plan checked arguments. `dst` holds just the outputs of the two spans."""
    row, (src_n, src_c, src_h, src_w) = layout.index("H"), as_nchw(src.strides, layout, 0)
    is_dense = src_c == src.dtype.itemsize  # other strides do not matter there, and would change with the size
    geometry = _destination(dst.shape, dst.strides, dst.dtype, layout, src_w * is_dense, src_c * is_dense)
    result, target, batch, dst_n, planes, dst_c, height, dst_h = geometry
    if not batch * planes:
        return Plan([], result)
    if src.shape == dst.shape and not recipe.rescales and are_dense(src, dst) and _keeps_all(y) and _keeps_all(x):
        return Plan((copy_step(dst),), result, name="nearest")
    if batch * planes >= MANY_PLANES and (plan := plan_planes(src, dst, recipe, row, y, x)):
        return plan
    width, is_turned = src.shape[row + 1], 0 < abs(src_h) < abs(src_w) and _pays_to_turn(y, x)
    if is_turned:
        y, x, src_h, src_w, width = x, y, src_w, src_h, src.shape[row]
        target, height, dst_h = target._replace(pixels=height, pixel_stride=dst_h), target.pixels, target.pixel_stride
    source = Row(width, target.channels, target.itemsize, src_w, src_c if target.channels > 1 else 0)
    across, down, nanoseconds = halves_for(recipe, y, x, Ends(source, target), is_turned)
    offset = across.offset + down.start * src_h
    pipe = Pipe(0, offset, src_h, across.block, down.block, 0, dst_h, height, across.route.block)
    step = shared_step(pipe, batch, planes, (src_n, src_c, dst_n, dst_c), nanoseconds)
    return Plan((step,), result, scratch_for(across.route, down.vertical), name=across.name)


@remembered
def _axis_of(kind: type, sampling: Sampling) -> Axis:
    """The type is part of the key, since tuples of different types can be equal."""
    return Axis(sampling)


def plan_samplings(src: Any, dst: Any, recipe: Recipe, layout: str, down: Sampling, across: Sampling) -> Plan:
    """Plan checked arguments whose taps lie where `resize` has no option to put them."""
    y, x = _axis_of(type(down), down), _axis_of(type(across), across)
    return plan_spans(src, dst, recipe, layout, (y, 0, y.m, 0), (x, 0, x.m, 0))


def resized_shape(shape: tuple[int, ...], layout: str, size: tuple[int, int]) -> tuple[int, ...]:
    row = layout.index("H")
    return shape[:row] + size + shape[row + 2 :]


def plan_resize(src: Any, out: Any, size: Any, layout: Any, *options: Any) -> Plan:
    """The planner of `resize`. The options are those of `make_recipe`."""
    shape, dtype = src.shape, src.dtype
    recipe, size, layout = recipe_for(dtype, *options), as_size("size", size), as_layout(layout, shape)
    row = layout.index("H")
    out = output("out", out, resized_shape(shape, layout, size), dtype)
    y, x = axes_for(recipe, shape[row : row + 2], size)
    return plan_spans(src, out, recipe, layout, (y, 0, y.m, 0), (x, 0, x.m, 0))
