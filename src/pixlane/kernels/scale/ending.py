"""The last stage of Preprocess: rows of 8-bit pixels to normalized values, in the model's order and layout."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.caches import Remembered
from ...simd.isa import HAS_PARTIAL_STORES, convert, look_up, multiply_add, store_first
from ...simd.kinds import F32, I32, I64, U8, Kind, kind_of
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import at, load_constant, prefetch, select, stream
from ...simd.records import Block, Bytes, Float32s, Int64s, read
from ...simd.target import TARGET, VECTOR
from ...simd.values import Vec, counted, joined
from ..quantization.convert import as_codes
from ..rows.lookup import PART, WINDOW, WINDOWS
from ..rows.stage import Stage

LEVELS = np.arange(256, dtype=np.float32)[:, None]
_WHOLE, _FIRST_BYTES, _STREAMED = range(3)  # ways to store a vector
_TERMS = 3  # vectors of constants for each vector of outputs
_HIGH_255TH = float(np.float32(1 / 255))
STORE_AHEAD = 4096  # bytes; enough for a large batch to keep the memory busy while the other stages run


class Normalization(NamedTuple):
    """For each output channel: the source channel, and the mean and std. All are float32 values."""

    order: tuple[int, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: np.dtype[Any]
    quantization: tuple[float, int] | None
    is_exact: bool  # floats must have the very bits of the formula in float32

    def table(self) -> np.ndarray:
        """The definition, as [pixel value, channel]."""
        with np.errstate(over="ignore"):
            values: np.ndarray = (LEVELS / 255 - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
            if self.quantization:
                scale, zero_point = self.quantization
                values = (np.rint(values / np.float32(scale)) + zero_point).clip(*_limits(self.dtype))
            return values.astype(self.dtype)


def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _quick_terms(how: Normalization) -> np.ndarray | None:
    """pixel * high + (pixel * low + offset), if that is as good as the definition. Codes must all be equal."""
    scale, zero_point = how.quantization or (1, 0)
    gain = 1 / (255 * np.array(how.std) * scale)
    offset = zero_point - np.divide(how.mean, how.std) / scale
    if max(np.abs(gain).max() * 255, np.abs(offset).max()) > 2**20:
        return None
    terms = np.array([gain, gain - np.float32(gain), offset], np.float32)
    values = (LEVELS * np.float64(terms[0]) + np.float32(LEVELS * np.float64(terms[1]) + terms[2])).astype(np.float32)
    if how.quantization:  # a margin, so that it does not matter whether the CPU fuses
        codes = [np.rint(values + np.abs(values) * sign * 2**-20).clip(*_limits(how.dtype)) for sign in (-1, 1)]
        return terms if np.all(np.equal(codes, how.table())) else None
    if not TARGET.has_fma:  # rounding twice would leave white just short of 1
        return None
    with np.errstate(over="ignore"):
        return terms if not how.is_exact or np.array_equal(values.astype(how.dtype), how.table()) else None


class _Ending(NamedTuple):
    """A step takes as many pixels as fill a vector of the result, and makes one such vector for each channel."""

    starts: Int64s  # these two are the lookups that widen the step's pixels to int32
    patterns: Bytes
    terms: Float32s  # [vector, term, lane]
    pixels: int
    pixel_bytes: int
    dst_pixel_bytes: int
    dst_vector_bytes: int  # from a step's vector to its next
    scale: float
    zero_point: int
    streams: int


def _divided(values: Any, divisor: Any, reciprocal: Any) -> Any:
    """With a correctly rounded reciprocal, one fused correction gives the correctly rounded quotient."""
    quotient = values * reciprocal
    exact = multiply_add(multiply_add(quotient, -divisor, values), reciprocal, quotient)
    return exact if TARGET.has_fma else values / divisor


def _finished(kind: Kind, channels: int, is_planar: bool, is_quick: bool, plan: _Ending, src: Any) -> Any:
    lookups, lanes, results = 4 // kind.size, VECTOR // kind.size, []
    for vector in range(channels):
        # Planes take the same pixels, and so share their loads.
        starts = plan.starts + (0 if is_planar else vector * lookups * WINDOWS)
        patterns = plan.patterns + vector * lookups * VECTOR
        picked = [look_up(src, starts + k * WINDOWS, patterns + k * VECTOR, 0, 0) for k in range(lookups)]
        pixels = joined(picked).view(I32).to(F32)
        a, b, c = (load_constant(plan.terms + (vector * _TERMS + term) * lanes, lanes) for term in range(_TERMS))
        if is_quick:
            values = multiply_add(pixels, a, multiply_add(pixels, b, c))
            result = convert(values, kind)
        else:
            fractions = (
                multiply_add(pixels, _HIGH_255TH, pixels * (1 / 255 - _HIGH_255TH)) if TARGET.has_fma else pixels / 255
            )
            values = _divided(fractions - a, b, c)
            result = convert(values, kind) if kind.is_float else as_codes(values / plan.scale, plan.zero_point, kind)
        results.append(result)
    return tuple(results)


@op
def write_step(plan: _Ending, dst: Any, vectors: tuple[Vec, ...], how: int, size: Any) -> None:
    for index, vector in enumerate(vectors):
        target = at(dst + index * plan.dst_vector_bytes, vector.kind)
        if how == _WHOLE:
            target.store(vector)
            prefetch(target.address + STORE_AHEAD)
        elif how == _FIRST_BYTES:
            store_first(at(target, U8), vector.view(U8), size)
        else:
            stream(target, vector)


@op
def spliced(before: tuple[Vec, ...], after: tuple[Vec, ...], size: Any) -> Any:
    """The first `size` bytes of each vector from `before`, and the rest from `after`."""
    is_before = counted(U8, VECTOR) < size
    return tuple(select(is_before, a.view(U8), b.view(U8)).view(a.kind) for a, b in zip(before, after, strict=True))


@native
def ending(kind: Kind, channels: int, is_planar: bool, is_quick: bool) -> Callable[..., None]:
    lanes, size = VECTOR // kind.size, kind.size
    finished = op(partial(_finished, kind, channels, is_planar, is_quick))

    @inline
    def write_rows(plan: _Ending, src: int, src_pitch: int, rows: Any, count: int, dst: int, dst_pitch: int) -> None:
        for row in range(count):
            source, target = src + rows[row] * src_pitch, dst + row * dst_pitch
            for x in overlapping(plan.pixels, lanes):
                vectors = finished(plan, source + x * plan.pixel_bytes)
                write_step(plan, target + x * plan.dst_pixel_bytes, vectors, _WHOLE, 0)

    @inline
    def stream_rows(plan: _Ending, src: int, src_pitch: int, rows: Any, count: int, dst: int, _: int) -> None:
        """Rows that follow each other in their planes go as one run of cache lines, with only its ends partial."""
        x = (-dst & 63) // size
        vectors = finished(plan, src + rows[0] * src_pitch)
        write_step(plan, dst, vectors, _FIRST_BYTES, x * size)
        for row in range(count):
            source, target = src + rows[row] * src_pitch, dst + row * plan.pixels * size
            while x < plan.pixels:
                vectors, left = finished(plan, source + x * plan.pixel_bytes), plan.pixels - x
                if left < lanes and row == count - 1:
                    write_step(plan, target + x * size, vectors, _FIRST_BYTES, left * size)
                    return
                if left < lanes:  # the step before the next row's start reads the end of this one
                    following = src + rows[row + 1] * src_pitch - left * plan.pixel_bytes
                    vectors = spliced(vectors, finished(plan, following), left * size)
                write_step(plan, target + x * size, vectors, _STREAMED, 0)
                x += lanes
            x -= plan.pixels

    large_rows = stream_rows if HAS_PARTIAL_STORES else write_rows

    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan = read(_Ending, args)
        if plan.streams and dst % size == 0 and dst_pitch == plan.pixels * size:
            large_rows(plan, src, src_pitch, at(rows, I64), count, dst, dst_pitch)
        else:
            write_rows(plan, src, src_pitch, at(rows, I64), count, dst, dst_pitch)

    return stage


def least_pixels(dtype: np.dtype[Any]) -> int:
    return VECTOR // dtype.itemsize


class _Tables(NamedTuple):
    starts: np.ndarray
    patterns: np.ndarray
    terms: np.ndarray
    is_quick: bool
    nbytes: int = 4096


@Remembered
def _step_tables(how: Normalization, source_channels: int, is_planar: bool) -> _Tables:
    lanes, channels, quick = least_pixels(how.dtype), len(how.order), _quick_terms(how)
    elements = np.arange(channels * lanes)
    channel, pixel = np.divmod(elements, lanes) if is_planar else np.divmod(elements, channels)[::-1]
    offsets = (pixel * source_channels + np.take(how.order, channel)).reshape(-1, PART // 4)
    starts = offsets.min(1) // source_channels * source_channels
    patterns = (offsets - starts[:, None] | 0x80808000).astype("<u4")  # the other three bytes are zero
    std = np.array(how.std, np.float32)
    terms = np.array([how.mean, std, 1 / std], np.float32) if quick is None else quick
    spread = np.ascontiguousarray(terms[:, channel].reshape(_TERMS, channels, lanes).transpose(1, 0, 2))
    return _Tables(starts, patterns, spread, quick is not None)


def ending_stage(
    how: Normalization, pixels: int, source_channels: int, plane_stride: int | None, is_large: bool
) -> Stage:
    """It writes planes that lie `plane_stride` apart, or interleaved pixels if that is None.

    A result that `is_large` would not stay in the cache, so its planes are written past it where that is possible.
    """
    starts, patterns, terms, is_quick, _ = _step_tables(how, source_channels, plane_stride is not None)
    channels, pixels = len(how.order), max(pixels, least_pixels(how.dtype))
    pixel_bytes, vector_bytes = (
        (how.dtype.itemsize * channels, VECTOR) if plane_stride is None else (how.dtype.itemsize, plane_stride)
    )
    streams = is_large and plane_stride is not None and plane_stride % 64 == 0
    scale, zero_point = how.quantization or (1, 0)
    geometry = pixels, source_channels, pixel_bytes, vector_bytes
    plan = _Ending(starts, patterns, terms, *geometry, scale, zero_point, streams)
    reads = (pixels + least_pixels(how.dtype)) * source_channels + WINDOW  # a streamed step can start at the last pixel
    function = ending(kind_of(how.dtype), channels, plane_stride is not None, is_quick)
    return Stage(function.address, Block(plan), reads, pixels * pixel_bytes)
