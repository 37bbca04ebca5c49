"""The plan for a batch: the resize pipeline with another first and last stage, and then the borders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..kernels.fill_border.steps import border_step, shifted
from ..kernels.rows.stage import GROUP, Row, Stage
from ..kernels.scale.ending import Normalization, ending_stage, least_pixels
from ..kernels.scale.halves import axes_for, halves_for
from ..kernels.scale.info import Recipe
from ..kernels.scale.pipeline import MAX_BLOCK, Pipe, row_pitch, scratch_for, separate_step, shared_step
from ..kernels.scale.translation import byte_stages
from ..kernels.scale.ways import Ends
from ..kernels.scale.yuv import LANES, Chroma, Colours, yuv_stage
from ..runtime.caches import Remembered
from ..runtime.checks import as_layout, as_nchw
from ..runtime.plan import Plan, Spec, aligned, output
from ..runtime.pool import Step
from ..runtime.tracing import traceable
from ..simd.records import Block
from .fits import Fit, Size
from .geometry import Geometry
from .sources import PLANES, YUV_SOURCES, Image, as_image, as_images

SMALL_BYTES = 12 << 10  # of a picture that may pass through the L1 cache whole
LARGE_BYTES = 32 << 20  # more than most last-level caches hold


@dataclass(frozen=True, eq=False)
class Settings:
    """A Preprocess's arguments, checked. `normalization` is for a source in the model's own channel order."""

    fit: Fit
    recipe: Recipe
    normalization: Normalization
    order: str
    layout: str
    fill: np.ndarray  # as the result holds it
    colours: Colours | None

    def shape(self, count: int, frame: tuple[int, int]) -> tuple[int, ...]:
        channels = len(self.normalization.order)
        return (count, channels, *frame) if self.layout == "NCHW" else (count, *frame, channels)


@lru_cache(256)  # stages are told apart by identity, and images that share these share their halves
def _ending(
    settings: Settings, source: str, pixels: int, stride: int, channel_stride: int, is_large: bool
) -> tuple[tuple[Stage, ...], Row]:
    """The stages after resized pixels in the order of `source`, and the rows that they write."""
    how, size = settings.normalization, settings.normalization.dtype.itemsize
    how = how._replace(
        order=tuple(0 if source == "gray" else source.index(colour) for colour in settings.order[: len(how.order)])
    )
    channels = 1 if source == "gray" else 3
    target = Row(pixels, len(how.order), size, stride, channel_stride)
    is_planar = stride == size and pixels >= least_pixels(how.dtype) and target.channels > 1
    job = how, pixels, channels, channel_stride if is_planar else None
    stages = None if is_large and is_planar else byte_stages(*job)  # only `ending_stage` writes past the cache
    if stages is None:
        stages = (ending_stage(*job, is_large),)
    return stages, Row.dense(pixels, 1, size) if is_planar else target


class _Placement(NamedTuple):
    """What does not depend on the source's size, and so is shared by many images."""

    resized: Size
    rows: tuple[int, int]  # the start and the stop in the resized image, as are the columns
    columns: tuple[int, int]
    ending: tuple[Stage, ...]
    target: Row
    offset: int  # of the image in the result
    pitch: int
    border: Step | None
    nbytes: int


@Remembered
def _placement(settings: Settings, source: str, result: Spec, resized: Size, is_large: bool) -> _Placement:
    """`result` holds the images that are placed alike. `is_large` is said of the whole batch."""
    _, channel_stride, pitch, stride = as_nchw(result.strides, settings.layout, 0)
    frame = as_nchw(result.shape, settings.layout, 1)[2:]
    shown, (rows, columns) = Geometry(resized, resized, settings.fit.offset(resized, frame), frame).overlap()
    order = "rgb" if source in YUV_SOURCES else source
    ending, target = _ending(settings, order, columns.stop - columns.start, stride, channel_stride, is_large)
    widths = (rows.start, frame[0] - rows.stop), (columns.start, frame[1] - columns.stop)
    axes = settings.layout.index("H"), settings.layout.index("C")
    border = border_step(None, result, *axes, widths, "constant", settings.fill) if any(map(sum, widths)) else None
    corner, size = rows.start * pitch + columns.start * stride, border.args.nbytes if border else 0
    top, left = shown[0].start, shown[1].start
    return _Placement(resized, (top, shown[0].stop), (left, shown[1].stop), ending, target, corner, pitch, border, size)


def _pipe(
    recipe: Recipe, plane: Any, operand: int, place: _Placement, ends: Ends, result: int, pitch: int, scratch: int = 0
) -> tuple[Pipe, int, float]:
    """A plane's pipe, with its scratch from `scratch` on. Also where that ends, and its duration."""
    y, x = axes_for(recipe, plane.shape[:2], place.resized)
    (top, bottom), (left, right), src_pitch = place.rows, place.columns, plane.strides[0]
    across, down, nanoseconds = halves_for(recipe, (y, top, bottom, 0), (x, left, right, 0), ends)
    offset, route = across.offset + down.start * src_pitch, across.route
    pipe = Pipe(operand, offset, src_pitch, across.block, down.block, result, pitch, bottom - top, route.block, scratch)
    return pipe, scratch + aligned(scratch_for(route, down.vertical)), nanoseconds


def _row_of(plane: Any) -> Row:
    shape, strides = plane.shape, plane.strides
    return Row(shape[1], shape[2], 1, strides[1], strides[2]) if len(shape) == 3 else Row(shape[1], 1, 1, strides[1], 0)


def _yuv_pipe(
    settings: Settings, image: Image, operand: int, place: _Placement, result: int
) -> tuple[Pipe, int, float]:
    (source, (luma, *planes)), recipe, pixels = image, settings.recipe, place.target.pixels
    assert settings.colours
    if recipe.like == "opencv":
        width = luma.shape[1]
        chroma = tuple(Chroma(index, 0, plane.strides[0]) for index, plane in enumerate(planes, 1))
        decode = yuv_stage(source, settings.colours, chroma, width + width % 2, is_subsampled=True)
        ends = Ends(Row.dense(width, 3, 1), place.target, decode, place.ending)
        return _pipe(recipe, luma, operand, place, ends, result, place.pitch)

    helpers, pitch, scratch, total = [], row_pitch(2 * max(pixels, LANES)), 0, 0.0
    for index, plane in enumerate(planes, operand + 1):
        ends = Ends(_row_of(plane), Row.dense(max(pixels, LANES), _row_of(plane).channels, 1))
        after_rows = scratch + MAX_BLOCK * pitch
        helper, scratch, duration = _pipe(recipe, plane, index, place, ends, scratch, pitch, after_rows)
        helpers.append(helper)
        total += duration
    # The stage sees the luma pipe's scratch, which comes after the chroma rows.
    chroma = tuple(Chroma(0, helper.result - scratch, pitch) for helper in helpers)
    convert = yuv_stage(source, settings.colours, chroma, pixels, is_subsampled=False)
    ends = Ends(_row_of(luma), place.target, None, (convert, *place.ending))
    pipe, scratch, duration = _pipe(recipe, luma, operand, place, ends, result, place.pitch, scratch)
    block = min(each.block for each in (pipe, *helpers))
    return pipe._replace(block=block, helpers=Block(*helpers), helper_count=len(helpers)), scratch, total + duration


def _is_large(result: Spec) -> bool:
    return math.prod(result.shape) * result.dtype.itemsize > LARGE_BYTES


def _image_pipe(
    settings: Settings, image: Image, operand: int, place: _Placement, result: int
) -> tuple[Pipe, int, float]:
    first, *chroma = image[1]
    if chroma:
        return _yuv_pipe(settings, image, operand, place, result)
    ends = Ends(_row_of(first), place.target, None, place.ending)
    return _pipe(settings.recipe, first, operand, place, ends, result, place.pitch)


def _result(settings: Settings, out: Any, count: int, frame: Size) -> Spec:
    out = output("out", out, settings.shape(count, frame), settings.normalization.dtype)
    return Spec(out.shape, out.strides, out.dtype)


def _folded(array: Any, row: int) -> Any:
    """The same pixels in GROUP rows, or None. The rows, which are axis `row`, must follow each other."""
    shape, strides = [*array.shape], [*array.strides]
    if shape[row] % GROUP or strides[row] != shape[row + 1] * strides[row + 1]:
        return None
    each = shape[row] // GROUP
    shape[row : row + 2], strides[row] = (GROUP, each * shape[row + 1]), each * strides[row]
    return Spec(tuple(shape), tuple(strides), array.dtype)


def _in_long_rows(settings: Settings, image: Image, size: Size, result: Spec) -> tuple[Image, Size, Spec]:
    """A small picture that fills its frame as it is need not keep its rows, which would be mostly overhead."""
    (source, (plane, *chroma)), row = image, settings.layout.index("H")
    if not chroma and size == plane.shape[:2] == result.shape[row : row + 2] and math.prod(plane.shape) <= SMALL_BYTES:
        pixels, target = _folded(plane, 0), _folded(result, row)
        if pixels and target:
            return (source, (pixels,)), (GROUP, pixels.shape[1]), target
    return image, size, result


def _plan_alike(settings: Settings, image: Image, count: int, out: Any, stride: int | None = None) -> Plan:
    """One pipe for `count` images like this one. They lie `stride` apart, or else have arrays of their own."""
    source, planes = image
    size = settings.fit.resized(planes[0].shape[:2])
    result = _result(settings, out, count, settings.fit.frame([size]))
    image, size, written = _in_long_rows(settings, image, size, result)
    place = _placement(settings, source, written, size, _is_large(result))
    pipe, scratch, nanoseconds = _image_pipe(settings, image, 0, place, place.offset)
    arrays = count * len(planes) if stride is None else 1
    step = shared_step(pipe, count, 1, (stride or 0, 0, result.strides[0], 0), nanoseconds, arrays)
    return Plan([step, Step(*place.border)._replace(operand=arrays)] if place.border else [step], result, scratch)


def _kind_of(image: Image) -> tuple[Any, ...]:
    source, planes = image
    return source, *[(plane.shape, plane.strides) for plane in planes]


def _plan_apart(settings: Settings, images: Sequence[Image], out: Any) -> Plan:
    """A pipe for each image."""
    sizes, frame = settings.fit.sizes([planes[0].shape[:2] for _, planes in images])
    result = _result(settings, out, len(images), frame)
    if not images:
        return Plan([], result)
    one, batch_stride = Spec((1, *result.shape[1:]), (0, *result.strides[1:]), result.dtype), result.strides[0]
    places, is_large = dict[tuple[str, Size], _Placement](), _is_large(result)
    pipes, borders, operand, scratch, nanoseconds = [], [], 0, 0, 0.0
    for index, image in enumerate(images):
        source, planes = image
        if not (place := places.get(key := (source, sizes[index]))):
            place = places[key] = _placement(settings, source, one, sizes[index], is_large)
        pipe, end, duration = _image_pipe(settings, image, operand, place, index * batch_stride + place.offset)
        pipes.append(pipe)
        if place.border:
            borders.append(shifted(place.border, index * batch_stride))
        operand, scratch, nanoseconds = operand + len(planes), max(scratch, end), nanoseconds + duration
    steps = separate_step(pipes, operand, nanoseconds), *[step._replace(operand=operand) for step in borders]
    return Plan(steps, result, scratch)


def _plan_batch(settings: Settings, images: Sequence[Image], out: Any) -> Plan:
    kinds = map(_kind_of, images)
    if (first := next(kinds, None)) and all(kind == first for kind in kinds):
        return _plan_alike(settings, images[0], len(images), out)
    return _plan_apart(settings, images, out)


def plan_images(*arguments: Any) -> Plan:
    """The planner for the arrays (*planes of checked images, out) and the options (settings, each image's source)."""
    *planes, out, settings, sources = arguments
    in_turn = iter(planes)
    return _plan_batch(settings, [(source, tuple(islice(in_turn, PLANES[source]))) for source in sources], out)


def plan_list(*arguments: Any) -> Plan:
    """The planner for the arrays (*unchecked images, out) and the options (settings, source), which is not YUV."""
    *images, out, settings, source = arguments
    return _plan_batch(settings, as_images(images, source), out)


def plan_stack(stack: Any, out: Any, settings: Settings, source: str) -> Plan:
    """The planner for an (N, H, W, C) array that holds at least one image."""
    as_image("images", stack[0], source)
    return _plan_alike(settings, (source, (stack[0],)), len(stack), out, stack.strides[0])


@traceable()
def plan_image(*arguments: Any) -> Plan:
    """The planner for the arrays (*planes, out) and the options (settings, source)."""
    *planes, out, settings, source = arguments
    as_layout(None, planes[0].shape, "images")
    return _plan_alike(settings, (source, tuple(planes)), 1, out)
