"""The plan for one image: the resize pipeline with another first and last stage, and then the border."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..kernels.fill_border.planner import border_step
from ..kernels.rows.stage import Row, Stage
from ..kernels.scale.ending import Normalization, ending_stage, least_pixels
from ..kernels.scale.halves import Ends, Span, axes_for, halves_for
from ..kernels.scale.info import Recipe
from ..kernels.scale.pipeline import MAX_BLOCK, Pipe, pipeline_step, row_pitch, scratch_for
from ..kernels.scale.yuv import LANES, Chroma, Colours, yuv_stage
from ..runtime.checks import as_layout, as_nchw
from ..runtime.plan import Plan, Spec, aligned, output, remembered
from ..runtime.pool import Step
from .fits import Fit
from .geometry import Geometry
from .sources import YUV_SOURCES

_NOWHERE = Chroma(0, 0, 0)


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


@lru_cache(256)
def _ending(
    settings: Settings, source: str, pixels: int, stride: int, channel_stride: int
) -> tuple[tuple[Stage, ...], Row]:
    """The stages after resized pixels in the order of `source`, and the rows that they write."""
    how, size = settings.normalization, settings.normalization.dtype.itemsize
    how = how._replace(
        order=tuple(0 if source == "gray" else source.index(colour) for colour in settings.order[: len(how.order)])
    )
    channels = 1 if source == "gray" else 3
    target = Row(pixels, len(how.order), size, stride, channel_stride)
    if stride == size and pixels >= least_pixels(how.dtype) and target.channels > 1:
        return (ending_stage(how, pixels, channels, channel_stride),), Row.dense(pixels, 1, size)
    if how.order == tuple(range(channels)) and how.dtype == np.uint8 and np.all(how.table().T == np.arange(256)):
        return (), target
    return (ending_stage(how, pixels, channels, None),), target


class _Placement(NamedTuple):
    """What does not depend on the source's size, and so is shared by many images."""

    resized: tuple[int, int]
    rows: slice  # of the resized image, as are the columns
    columns: slice
    ending: tuple[Stage, ...]
    target: Row
    offset: int  # of the image in the result
    pitch: int
    border: tuple[Step, ...]
    nbytes: int


@remembered
def _placement(settings: Settings, source: str, result: Spec, resized: Any, offset: Any, frame: Any) -> _Placement:
    _, channel_stride, pitch, stride = as_nchw(result.strides, settings.layout, 0)
    shown, (rows, columns) = Geometry(resized, resized, offset, frame).overlap()
    order = "rgb" if source in YUV_SOURCES else source
    ending, target = _ending(settings, order, columns.stop - columns.start, stride, channel_stride)
    widths = (rows.start, frame[0] - rows.stop), (columns.start, frame[1] - columns.stop)
    axes = settings.layout.index("H"), settings.layout.index("C")
    border = (border_step(None, result, *axes, widths, "constant", settings.fill),) if any(map(sum, widths)) else ()
    corner, size = rows.start * pitch + columns.start * stride, sum(step.args.nbytes for step in border)
    return _Placement(resized, *shown, ending, target, corner, pitch, border, size)


def _pipe(
    settings: Settings, plane: Any, operand: int, place: _Placement, ends: Ends, scratch: int, result: Chroma
) -> tuple[Pipe, int, int, float]:
    """A plane's pipe, with its scratch from `scratch` on. Also where that ends, its block, and its duration."""
    y, x = axes_for(settings.recipe, plane.shape[:2], place.resized)
    spans: tuple[Span, Span] = (
        (y, place.rows.start, place.rows.stop, 0),
        (x, place.columns.start, place.columns.stop, 0),
    )
    across, down, nanoseconds = halves_for(settings.recipe, *spans, ends)
    pitch = plane.strides[0]
    offset = across.offset + down.start * pitch
    pipe = Pipe(operand, offset, pitch, 0, 0, across.block, down.block, scratch, *result[1:])
    return pipe, scratch + aligned(scratch_for(across.route, down.vertical)), across.route.block, nanoseconds


def _row_of(plane: Any) -> Row:
    channels, channel_stride = (plane.shape[2], plane.strides[2]) if len(plane.shape) == 3 else (1, 0)
    return Row(plane.shape[1], channels, 1, plane.strides[1], channel_stride)


def _pipes(settings: Settings, source: str, planes: Any, place: _Placement) -> list[tuple[Pipe, int, int, float]]:
    pipes, scratch, pixels = [], 0, place.target.pixels
    ends = Ends(_row_of(planes[0]), place.target, None, place.ending)
    if settings.colours and source in YUV_SOURCES and settings.recipe.like == "opencv":
        width = planes[0].shape[1]
        chroma = [Chroma(index, 0, planes[index].strides[0]) for index in range(1, len(planes))]
        decode = yuv_stage(source, settings.colours, chroma, width + width % 2, is_subsampled=True)
        ends = ends._replace(source=Row.dense(width, 3, 1), decode=decode)
    elif settings.colours and source in YUV_SOURCES:
        chroma, pitch = [], row_pitch(2 * max(pixels, LANES))
        for index, plane in enumerate(planes[1:], 1):
            chroma.append(Chroma(0, scratch, pitch))
            side = Ends(_row_of(plane), Row.dense(max(pixels, LANES), _row_of(plane).channels, 1))
            pipes.append(_pipe(settings, plane, index, place, side, scratch + MAX_BLOCK * pitch, chroma[-1]))
            scratch = pipes[-1][1]
        # The stage sees the luma pipe's scratch, which comes after the chroma rows.
        chroma = [plane._replace(offset=plane.offset - scratch) for plane in chroma]
        ends = ends._replace(
            ending=(yuv_stage(source, settings.colours, chroma, pixels, is_subsampled=False), *ends.ending)
        )
    return [*pipes, _pipe(settings, planes[0], 0, place, ends, scratch, _NOWHERE)]


def plan_image(*arguments: Any) -> Plan:
    """plan_image(*planes, out, settings, source, geometry): `out` is a batch of one, and None is a lone geometry."""
    *planes, out, settings, source, geometry = arguments
    as_layout(None, planes[0].shape, "images")
    geometry = geometry or settings.fit.geometries([planes[0].shape[:2]])[0]
    out = output("out", out, settings.shape(1, geometry.frame), settings.normalization.dtype)
    result = Spec(out.shape, out.strides, out.dtype)
    place = _placement(settings, source, result, geometry.resized, geometry.offset, geometry.frame)
    pipes, ends, blocks, durations = zip(*_pipes(settings, source, planes, place), strict=True)
    target = len(planes), place.offset, place.pitch, 0, 0
    shape = 1, 1, place.rows.stop - place.rows.start
    step = pipeline_step(pipes, target, shape, min(blocks), sum(durations))
    return Plan([step, *[border._replace(operand=len(planes)) for border in place.border]], result, ends[-1])
