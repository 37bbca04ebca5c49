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
from ...runtime.kernel import MicroKernel, choose
from ...runtime.plan import Plan, Spec, aligned, output, parts_for
from ...runtime.pool import Step
from ...simd.kinds import kind_of, unsigned
from ...simd.language import Variant
from ...simd.ops import BLOCK
from ...simd.records import Block
from ...simd.target import REGISTER_BYTES, VECTOR
from ..rows.transpose import transposer
from ..rows.walk import number_code
from .boxes import AVERAGE, BAD_INDEX, MAX_COORDINATE, MAXIMUM, ONNX_MAXIMUM, Level, Pooling, box_checker, box_reader
from .channels import Slab, plan_channels, pool_channels, slab_copier
from .order import Sorting, box_sorter
from .planes import RUN, plan_planar, pool_planes
from .pooling import Form, Job, form_for

DTYPES = ("float16", "float32", "float64", "uint8", "int8")
LIKES = (None, "torchvision", "onnx", "acl")
LEAST_SLAB, SLAB_BYTES = 32, 16 << 20  # channels; and a size that the last-level cache may hold
SLAB_RUN = 1024  # pixels to read from a plane at a time, so that the hardware prefetches them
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


class RoiAlignSelector(NamedTuple):
    """What decides the micro-kernel of a RoIAlign."""

    channels: int
    channels_last: bool  # in memory
    boxes: int = 1
    pixels: int = 1  # in all the maps of all the images
    has_long_rows: bool = True  # of at least a vector of adjacent elements
    samples: int = 196  # about the most in a box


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
    capacity = 2 * samples + 2 * bins + 8 if takes_maximum else min(2 * samples, 2 * side + 8 * bins) + 8 & -2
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


class _Work(NamedTuple):
    form: Form
    pooling: Pooling
    job: Job
    boxes: range
    width: int  # of the widest map

    @property
    def levels(self) -> Sequence[Level]:
        return self.pooling.levels.records  # type: ignore[no-any-return]

    def step(self, function: Variant, layout: Any, first: int = 0) -> Step:
        nanoseconds = len(self.boxes) * (500 + 0.7 * self.job.channels * self.pooling.rows * self.pooling.columns)
        job, count = Block(self.job._replace(scratch=Block(layout))), len(self.boxes)
        return Step(function.address, job, count, parts_for(count, nanoseconds), first=first)

    def sorting(self) -> tuple[Step, int]:
        """The step that puts the boxes in order, and the workspace that this takes."""
        job = Sorting(self.job.pooling, self.boxes.start, self.boxes.stop)
        return Step(box_sorter().address, Block(job), 1, 1), aligned(8 * len(self.boxes))


def _channels_step(work: _Work, first: int = 0, is_slab: bool = False) -> tuple[Step, int]:
    """With its scratch."""
    form = work.form
    lanes = min(1 << work.job.channels.bit_length() - 1, REGISTER_BYTES // 2 // form.sums.size, 64 if is_slab else 128)
    # Turning costs two loads, which only eight registers of a cache line each repay.
    turns = not is_slab and form.kind is form.sums and VECTOR == 64 and lanes * form.kind.size >= 8 * VECTOR
    gathers = any(level.channel_stride != form.kind.size for level in work.levels)
    lanes, turns = (min(lanes, 8), False) if gathers else (lanes, turns)
    layout, scratch = plan_channels(form, work.pooling, work.job, len(work.boxes))
    return work.step(pool_channels(form, lanes, turns, gathers), layout._replace(first=first)), scratch


def _by_channels(work: _Work) -> tuple[list[Step], int, int]:
    """The steps, their scratch and their workspace."""
    (sort, workspace), (pool, scratch) = work.sorting(), _channels_step(work)
    return [sort, pool], scratch, workspace


def copies_of(pooling: Pooling, channels: int, size: int, start: int = 0) -> tuple[list[Level], int]:
    """The levels as dense copies of some channels, with those last, from offset `start` on. Also where they end."""
    copies, end = [], start
    for level in pooling.levels.records:
        pitch = level.width * channels * size
        copies.append(
            level._replace(
                batch_stride=level.height * pitch,
                channel_stride=size,
                pitch=pitch,
                stride=channels * size,
                in_workspace=end,
            )
        )
        end += pooling.images * level.height * pitch
    return copies, end


def _by_slabs(work: _Work) -> tuple[list[Step], int, int]:
    """Some channels at a time are copied to lie together, and pooled from there."""
    size, images, channels = work.form.kind.size, work.pooling.images, work.job.channels
    pixels = images * sum(level.height * level.width for level in work.levels)
    count = next((n for n in (128, 64) if n <= channels and n * pixels * size <= SLAB_BYTES), LEAST_SLAB)
    transpose = transposer(unsigned(size))
    sort, start = work.sorting()
    (copies, workspace), steps = copies_of(work.pooling, count, size, start), [sort]
    pooling = work.pooling._replace(levels=Block(*copies))
    on_copy = work._replace(pooling=pooling, job=work.job._replace(pooling=Block(pooling), channels=count))
    for first in (min(start, channels - count) for start in range(0, channels, count)):
        for operand, (level, copy) in enumerate(zip(work.levels, copies, strict=True), 1):
            together = -(-SLAB_RUN // level.width) if level.pitch == level.width * size else 1
            slab = Slab(Block(level), Block(copy), operand, first, count, together, transpose.address)
            rows = images * level.height
            steps.append(Step(slab_copier().address, Block(slab), rows, parts_for(rows, 0.1 * rows * copy.pitch)))
        pool, scratch = _channels_step(on_copy, first, is_slab=True)
        steps.append(pool)
    return steps, max(scratch, 8 * count), workspace


def _by_planes(work: _Work) -> tuple[list[Step], int, int]:
    group = 8 if work.job.channels >= 8 else min(work.job.channels, 3)
    is_dense = all(level.stride == work.form.kind.size and level.width >= RUN for level in work.levels)
    layout, scratch = plan_planar(work.form, work.pooling, group, work.width)
    return [work.step(pool_planes(work.form, group, is_dense), layout, work.boxes.start)], scratch, 0


def _repays_a_copy(data: RoiAlignSelector) -> bool:
    """A box pools about as much faster from a copy as it takes to copy 200 pixels."""
    return data.channels >= LEAST_SLAB and data.has_long_rows and 200 * data.boxes > data.pixels


def _is_sparse(data: RoiAlignSelector) -> bool:
    """Whether it is quickest to load each sample's channels one by one. That costs as much as copying 8 pixels."""
    return data.samples <= 16 and (8 * data.boxes * data.samples < data.pixels or not _repays_a_copy(data))


POOLERS = (
    MicroKernel("channels", lambda data: (data.channels_last and data.channels >= 4) or _is_sparse(data), _by_channels),
    MicroKernel("slabs", _repays_a_copy, _by_slabs),
    MicroKernel("planes", lambda data: True, _by_planes),
)


def plan_pooling(rois: Any, maps: Sequence[Any], out: Any, options: Options, chosen_boxes: range | None = None) -> Plan:
    layout, dtype = check_maps(maps, options.layout), maps[0].dtype
    out = output("out", out, pooled_shape(rois, maps[0], layout, options.size), dtype)
    pooling = describe_pooling(rois, maps, layout, options)
    form = form_for(kind_of(dtype), options.mode == "max")
    quantization = quantization_change(dtype, options.quantization, options.out_quantization)
    (boxes, channels, *_), levels = as_nchw(out.shape, pooled_layout(layout), 1), pooling.levels.records
    strides, size = as_nchw(out.strides, pooled_layout(layout), 0), dtype.itemsize
    job = Job(Block(pooling), box_reader(form.sums).address, channels, *strides, *quantization)
    chosen_boxes = range(boxes) if chosen_boxes is None else chosen_boxes
    largest = max(level.height * level.width for level in levels)
    selector = RoiAlignSelector(
        channels,
        all(level.channel_stride == size for level in levels),
        len(chosen_boxes),
        pooling.images * sum(level.height * level.width for level in levels),
        all(level.stride == size and level.width * size >= BLOCK for level in levels),
        pooling.rows * pooling.columns * pooling.ratio**2 or max(pooling.rows * pooling.columns, largest // 4),
    )
    chosen = choose(POOLERS, selector)
    work = _Work(form, pooling, job, chosen_boxes, max(level.width for level in levels))
    steps, scratch, workspace = chosen.function(work) if boxes and channels else ([], 0, 0)
    steps = [Step(box_checker().address, job.pooling, boxes, 1), *steps]
    return Plan(
        steps, Spec(out.shape, out.strides, dtype), scratch, workspace, partial(bad_box, pooling.images), chosen.name
    )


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
