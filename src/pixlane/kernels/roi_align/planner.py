"""Plans for RoIAlign, on one feature map or on a pyramid."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.checks import (
    as_array,
    as_dtype,
    as_flag,
    as_integer,
    as_layout,
    as_nchw,
    as_positive,
    as_size,
    one_of,
    quantization_change,
    shown,
)
from ...runtime.kernel import choose
from ...runtime.plan import Plan, Spec, output
from ...runtime.pool import Step
from ...runtime.tracing import traceable
from ...simd.kinds import kind_of
from ...simd.ops import BLOCK
from ...simd.records import Block
from ..rows.walk import number_code
from .boxes import AVERAGE, BAD_INDEX, MAX_COORDINATE, MAXIMUM, ONNX_MAXIMUM, Level, Pooling, box_checker
from .planes import INTERLEAVED
from .poolers import POOLERS, RoiAlignSelector, Work, packing_of, slabs_apart
from .pooling import Job, form_for
from .taps import box_reader

DTYPES = ("float16", "float32", "float64", "uint8", "int8")
LIKES = (None, "torchvision", "onnx", "acl")
MAX_BINS, MAX_RATIO, MAX_LEVELS, MAX_SCALE = 4096, 1024, 16, 1e9


class Options(NamedTuple):
    """`roi_align`'s arguments, unchecked. There is a scale for each map."""

    size: Any
    scales: Any
    sampling_ratio: Any = 0
    aligned: Any = None
    mode: Any = "avg"
    layout: Any = None
    quantization: Any = None
    out_quantization: Any = None
    like: Any = None
    canonical: Any = (224, 4)  # in a pyramid, boxes of this side go to this level
    box_scale: float = 1


def _least_areas(scales: Sequence[float], canonical: Any) -> list[float]:
    """Level k takes the boxes for which floor(level + log2(sqrt(area) / side) + 1e-6) is k."""
    side = as_positive("canonical_scale", canonical[0])
    level = as_integer("canonical_level", canonical[1], -64, 64)
    first, last = int(-math.log2(scales[0])), int(-math.log2(scales[-1]))
    return [
        side * side * 4.0 ** (k - level - 1e-6) if k <= last else math.inf for k in range(first, first + len(scales))
    ]


def check_maps(maps: Sequence[Any], layout: Any) -> str:
    if not 0 < len(maps) <= MAX_LEVELS:
        raise ValueError(f"features has {len(maps)} maps; it must have from 1 to {MAX_LEVELS}")
    as_dtype("src's dtype", maps[0].dtype, DTYPES)
    found = as_layout(layout, maps[0].shape)
    for index, other in enumerate(maps[1:], 1):
        as_layout(found, other.shape, f"features[{index}]")
        if other.dtype != maps[0].dtype or as_nchw(other.shape, found, 1)[:2] != as_nchw(maps[0].shape, found, 1)[:2]:
            raise ValueError(
                f"features[{index}] is {other.dtype} {other.shape}; it must have the dtype, batch and channels "
                f"of features[0], {maps[0].dtype} {maps[0].shape}"
            )
    return found


def pooled_layout(layout: str) -> str:
    """The result has an axis of boxes in place of the batch."""
    return "N" + layout.removeprefix("N")


def pooled_shape(rois: Any, src: Any, layout: str, size: Any) -> tuple[int, ...]:
    if len(rois.shape) != 2 or rois.shape[1] != 5:
        raise ValueError(
            f"rois has shape {rois.shape}; it must be (K, 5), or a list of one (k, 4) array for each image"
        )
    if not number_code(rois.dtype):
        raise TypeError(f"rois has dtype {rois.dtype}; it must be a real number of up to 64 bits")
    sides = dict(
        zip("HW", as_size("size", size, MAX_BINS), strict=True), N=rois.shape[0], C=as_nchw(src.shape, layout, 1)[1]
    )
    return tuple(sides[axis] for axis in pooled_layout(layout))


def describe_pooling(rois: Any, maps: Sequence[Any], layout: str, options: Options) -> Pooling:
    like, rows, columns = one_of("like", options.like, LIKES), *as_size("size", options.size, MAX_BINS)
    is_aligned = like in (None, "onnx") if options.aligned is None else as_flag("aligned", options.aligned)
    takes_maximum = one_of("mode", options.mode, ("avg", "max")) == "max"
    mode = AVERAGE if not takes_maximum else ONNX_MAXIMUM if like == "onnx" else MAXIMUM
    ratio = max(as_integer("sampling_ratio", options.sampling_ratio, -1, MAX_RATIO), 0)  # torchvision's default is -1
    if not isinstance(options.scales, tuple) or len(options.scales) != len(maps):
        raise ValueError(f"spatial_scales is {shown(options.scales)}; it must have one for each of {len(maps)} maps")
    scales = [as_positive("spatial_scale", scale) for scale in options.scales]
    if not 1 / MAX_SCALE <= min(scales) <= max(scales) <= MAX_SCALE:
        raise ValueError(
            f"spatial_scale is {shown(options.scales)}; it must be from {1 / MAX_SCALE:g} to {MAX_SCALE:g}"
        )
    if scales != sorted(scales, reverse=True):
        raise ValueError(f"spatial_scales is {scales}; the finest map must come first")
    in_float32 = 0 if maps[0].dtype == np.float64 else 2 if like else 1
    areas = _least_areas(scales, options.canonical)
    levels = [
        Level(*as_nchw(src.shape, layout, 1)[2:], *as_nchw(src.strides, layout, 0), scale, area)
        for src, scale, area in zip(maps, scales, areas, strict=True)
    ]
    # An automatic ratio puts samples over half an input apart, unless a bin has just one. Compute Library's
    # rule can make one bin slide over all the others. A few more samples are tried at each end of a bin.
    bins, side = max(rows, columns), max(max(level.height, level.width) for level in levels)
    samples = bins * ratio if ratio else 4 * side + 16 * bins + 32
    capacity = 2 * samples + 2 * bins + 8 if takes_maximum else min(2 * samples, 2 * side + 8 * bins) + 8
    boxes = number_code(rois.dtype), rois.strides[0], rois.strides[1], options.box_scale
    rules = rows, columns, ratio, is_aligned, like == "acl", mode, in_float32
    return Pooling(Block(*levels), len(levels), as_nchw(maps[0].shape, layout, 1)[0], *boxes, *rules, capacity)


def bad_box(images: int, fault: int, rois: Any, *_: Any) -> Exception:
    row = fault >> 2
    if fault & 3 == BAD_INDEX:
        return ValueError(
            f"rois row {row} has batch index {rois[row, 0]}; it must be a whole number below {images} and not negative"
        )
    return ValueError(
        f"rois row {row} has the box {rois[row, 1:].tolist()}; it must be finite and within {MAX_COORDINATE:g}"
    )


def plan_pooling(rois: Any, maps: Sequence[Any], out: Any, options: Options, chosen_boxes: range | None = None) -> Plan:
    layout, dtype = check_maps(maps, options.layout), maps[0].dtype
    out = output("out", out, pooled_shape(rois, maps[0], layout, options.size), dtype)
    pooling = describe_pooling(rois, maps, layout, options)
    form = form_for(kind_of(dtype), options.mode == "max")
    quantization = quantization_change(dtype, options.quantization, options.out_quantization)
    boxes, channels = out.shape[0], int(as_nchw(out.shape, pooled_layout(layout), 1)[1])
    levels = pooling.levels.records
    strides, size = as_nchw(out.strides, pooled_layout(layout), 0), dtype.itemsize
    job = Job(Block(pooling), box_reader(form.sums).address, channels, *strides, *quantization)
    first_box, count = (0, boxes) if chosen_boxes is None else (chosen_boxes.start, len(chosen_boxes))
    largest = max(level.height * level.width for level in levels)
    work = Work(form, pooling, job, first_box, count, max(level.width for level in levels))
    selector = RoiAlignSelector(
        channels,
        all(level.channel_stride == size for level in levels),
        count,
        work.pixels,
        all(level.stride == size and level.width * size >= BLOCK for level in levels),
        pooling.rows * pooling.columns * pooling.ratio**2 or max(pooling.rows * pooling.columns, largest // 4),
        packing_of(levels, channels, size) == INTERLEAVED,
    )
    chosen = choose(POOLERS, selector)
    steps, scratch, workspace = chosen.function(work) if boxes and channels else ([], 0, 0)
    check, result = Step(box_checker().address, job.pooling, boxes, 1), Spec(out.shape, out.strides, dtype)
    explain = partial(bad_box, pooling.images)

    def apart(threads: int) -> Plan | None:
        found = slabs_apart(work, result, threads)
        return found and Plan([check, *found.steps], result, found.header.scratch, 0, explain)

    return Plan(
        [check, *steps], result, scratch, workspace, explain, chosen.name, apart if chosen.name == "slabs" else None
    )


@traceable()
def plan_roi_align(rois: Any, *rest: Any) -> Plan:
    """The planner for the arrays (rois, *maps, out) and the fields of `Options`."""
    *maps, out = rest[: -len(Options._fields)]
    return plan_pooling(rois, maps, out, Options(*rest[-len(Options._fields) :]))


def as_rois(rois: Any, src: Any, layout: Any) -> Any:
    """A list of one (k, 4) array for each image as (K, 5) rows. Anything else passes through."""
    if not isinstance(rois, list | tuple):
        return as_array("rois", rois)
    parts = [as_array("rois", part) for part in rois]
    if parts and all(part.shape == (5,) for part in parts):
        return np.array(parts)
    shape = as_array("src", src).shape
    images = as_nchw(shape, as_layout(layout, shape), 1)[0]
    if parts and len(parts) != images:
        raise ValueError(f"rois is a list of {len(parts)}; it must have one (k, 4) array for each of {images} images")
    for index, part in enumerate(parts):
        if part.size and (part.ndim != 2 or part.shape[1] != 4 or part.dtype.kind not in "iuf"):
            raise ValueError(f"rois[{index}] is {part.dtype} {part.shape}; it must be real numbers of shape (k, 4)")
    boxes = np.concatenate([np.empty((0, 4)), *(part.reshape(-1, 4) for part in parts)])
    return np.column_stack([np.arange(len(parts)).repeat([part.size // 4 for part in parts]), boxes])
