"""Plans for quantize, dequantize, requantize and quantize_dynamic."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.checks import as_dtype, as_integer, one_of
from ...runtime.kernel import MicroKernel, choose
from ...runtime.plan import Plan, Spec, output, parts_for
from ...runtime.pool import Step
from ...runtime.tracing import traceable
from ...simd.kinds import Kind, kind_of
from ...simd.records import Address, Block
from ...simd.target import VECTOR
from ..min_max.planner import min_max_steps
from ..min_max.scan import SCRATCH as MIN_MAX_SCRATCH
from ..rows.pick import PAGE, copy_stage, pick_stage
from ..rows.planar import is_deep_planar
from ..rows.stage import GROUP, Row
from ..rows.walk import Dim, count_items, merged, number_code
from .convert import CHUNK, FAR_CHUNK, LANES, LONG_CHUNK, SCRATCH, Job, Pick, conversion, converter
from .parameters import BAD_SCALE, Codes, Fixed, Given, fixed_parameters, given_parameters, parameters_from_range

ENDLESS = 1 << 60  # the width where no chunk is cut short
FAR_BYTES = 16 << 20  # of a dense run and its result
TILE_WIDTH = 64  # elements along the result's rows
SHORT_MIRROR = 256  # elements; shorter mirrored rows are picked several at a time
SHORT_LINE = 256  # elements; a chunk takes many such lines
FLOATS = ("float16", "float32", "float64")
CODES = ("uint8", "int8", "uint16", "int16")
LIKES = (None, "onnx", "onnxruntime", "acl", "torch")
NAMES = ("scale", "zero_point")
PAIRS_NAMES = tuple(f"{pair}'s {name}" for pair in ("quantization", "out_quantization") for name in NAMES)

# Chosen by the dtypes of the source and the result.
CONVERSIONS = (
    MicroKernel("quantize", lambda dtypes: dtypes[0] in FLOATS and dtypes[1] in CODES, converter),
    MicroKernel("requantize", lambda dtypes: dtypes[0] in CODES and dtypes[1] in CODES, converter),
    MicroKernel("dequantize", lambda dtypes: dtypes[0] in CODES and dtypes[1] in FLOATS, converter),
)


class _Walk(NamedTuple):
    """The axes, and the fields of `Job` that follow them."""

    dims: list[Dim]
    width: int
    chunk: int
    pick: Address
    put: Address
    src_stride: int
    dst_stride: int
    run: int


def _along_one_axis(dims: list[Dim], run: int, channels: int, sizes: tuple[int, int]) -> _Walk:
    """`run` elements in a row share a channel."""
    inner, *outer = dims
    long_chunk = FAR_CHUNK if inner.size * sum(sizes) > FAR_BYTES else LONG_CHUNK
    most, period = long_chunk if not run and (inner.src, inner.dst) == sizes else CHUNK, run * channels
    chunk = min(inner.size, most // period * period if 0 < period <= most else most)
    inner = inner._replace(chunk=chunk, other=int(run > 0))
    dims = [inner, *outer]
    if period > most:  # the chunks that share their channels follow each other, so that those are spread once
        periods, inner = Dim(inner.size // period, period * inner.src, period * inner.dst), inner._replace(size=period)
        dims = [periods, *outer, inner]
    return _Walk(dims, inner.size, chunk, 0, 0, inner.src, inner.dst, run)


def _picked(pixel: Dim, line: Dim, outer: list[Dim], src_size: int) -> _Walk:
    """A stage makes each chunk of the line dense. In the result, each of its pixels follows the one before."""
    if outer and outer[0].dst == line.size * line.dst and line.size * pixel.size < SHORT_LINE:
        return _picked_by_lines(pixel, line, outer[0], outer[1:], src_size)
    # The stage takes GROUP rows in the time of one, so a chunk is that many pieces. The last chunk may overlap.
    pieces = GROUP if line.size * pixel.size * src_size >= 16 * VECTOR and line.size >= 2 * GROUP else 1
    most = min(CHUNK // pixel.size, line.size) // pieces
    pixels = -(-line.size // (pieces * -(-line.size // (pieces * most))))
    row, run = Row(pixels, pixel.size, src_size, line.src, pixel.src), 1 if pixel.other else pixel.size * line.other
    return _in_pieces(row, pieces, pixels, line, outer, run, pixel.dst)


def _picked_by_lines(pixel: Dim, line: Dim, lines: Dim, outer: list[Dim], src_size: int) -> _Walk:
    """As `_picked`, where a line is so short that a chunk takes many."""
    row, width = Row(line.size, pixel.size, src_size, line.src, pixel.src), line.size * pixel.size
    run = 1 if pixel.other else pixel.size if line.other else width * lines.other
    pieces = -(-lines.size // -(-lines.size // (CHUNK // width)))
    return _in_pieces(row, pieces, 1, lines, outer, run, pixel.dst)


def _in_pieces(row: Row, pieces: int, length: int, along: Dim, outer: list[Dim], run: int, dst_stride: int) -> _Walk:
    """A chunk is so many pieces like `row`, each of which covers `length` places along an axis."""
    pick = Pick(*pick_stage(row, None)[:2], np.arange(pieces), pieces, length * along.src, row.size)
    width, count, changes_scales = row.pixels * row.channels, pieces * length, along.other > 0
    along = along._replace(other=width // length * (run > 0), chunk=count, last=along.size - count)
    # The order of the source keeps its cache lines in use, and that of the channels their spread scales.
    dims = sorted([along, *outer], key=lambda dim: (changes_scales and dim is along, abs(dim.src) * dim.chunk))
    return _Walk(dims, ENDLESS, pieces * width, Block(pick), 0, 0, dst_stride, run)


def _in_tiles(dims: list[Dim], src_size: int, dst_size: int) -> _Walk | None:
    """If the source is dense along another axis than the result, a chunk is a tile that is transposed."""
    inner, *outer = dims
    line = next((dim for dim in outer if dim.src == src_size), None)
    if not line or inner.dst != dst_size:
        return None
    width = inner.size if inner.other else min(inner.size, TILE_WIDTH)
    tile = Row(min(line.size, CHUNK // width), width, src_size, src_size, inner.src)
    if not is_deep_planar(tile):
        return None
    rows, piece = np.arange(tile.pixels), Row.dense(width, 1, dst_size)
    pick = Pick(*pick_stage(tile, None)[:2], rows, 1, 0, 0)
    put = Pick(*copy_stage(piece, None, piece)[:2], rows, tile.pixels, piece.size, line.dst)
    run = 1 if inner.other else width * line.other
    outer.remove(line)
    inner = inner._replace(other=0, chunk=width, last=inner.size - width)
    line = line._replace(other=width * (run > 0), chunk=tile.pixels, last=line.size - tile.pixels)
    dims = [inner, line, *outer] if run else [line, inner, *outer]  # as in `_picked`
    return _Walk(dims, ENDLESS, tile.pixels * width, Block(pick), Block(put), 0, 0, run)


def _least_alone(row: Dim, rows: Dim, src_size: int) -> int:
    """The elements from which a row repays an item of its own. Shorter ones are picked several at a time."""
    if row.src == -src_size and abs(rows.src) < PAGE:
        return SHORT_MIRROR
    return max(192 // max(src_size, 2), LANES) if row.src == src_size and not rows.other else LANES


def _walk(src: Any, dst: Any, axis: int | None, channels: int) -> _Walk:
    src_size, dst_size = src.dtype.itemsize, dst.dtype.itemsize
    dims = [
        Dim(*dim, int(index == axis)) for index, dim in enumerate(zip(src.shape, src.strides, dst.strides, strict=True))
    ]
    dims = merged(sorted(dims, key=lambda dim: abs(dim.dst))) or [Dim(1, src_size, dst_size)]
    # A short innermost axis joins the next if it can, although the channel then changes along the way.
    whole, run, inner = merged(dim._replace(other=0) for dim in dims), 0, dims[0]
    is_mirrored = inner.src == -src_size
    if dims[1:] and dims[1].dst == inner.size * inner.dst and whole[0].size < _least_alone(inner, dims[1], src_size):
        return _picked(inner, dims[1], dims[2:], src_size)
    if is_mirrored and inner.size >= LANES:
        return _picked(Dim(1, 0, inner.dst), inner, dims[1:], src_size)
    if inner.src != src_size and (tiled := _in_tiles(dims, src_size, dst_size)):
        return tiled
    if inner.other or (axis is not None and inner.size < 2 * LANES and whole[0].size > inner.size):
        run, dims = 1 if inner.other else inner.size, whole
    if not run and inner.size < 8:  # one item for each few elements would be mostly overhead
        longest = max((dim for dim in dims if not dim.other), key=lambda dim: dim.size, default=inner)
        dims.insert(0, dims.pop(dims.index(longest)))
    return _along_one_axis(dims, run, channels, (src_size, dst_size))


def _conversion_steps(
    src: Any, dst: Any, axis: int | None, out_operand: int, by_reciprocal: bool = False
) -> list[Step]:
    if not math.prod(src.shape):
        return []
    channels = 1 if axis is None else src.shape[axis]
    walk = _walk(src, dst, axis, channels)
    job = Job(Block(*walk.dims), len(walk.dims), *walk[1:], channels, out_operand)
    items = count_items(walk.dims)
    function = converter(conversion(kind_of(src.dtype), kind_of(dst.dtype), by_reciprocal))
    nanoseconds = (0.04 if walk.pick else 0.02) * math.prod(src.shape) * (src.dtype.itemsize + dst.dtype.itemsize)
    return [Step(function.address, Block(job), items, parts_for(items, nanoseconds))]


def _parameter_stride(name: str, values: Any, axis: int | None, channels: int) -> int:
    if not number_code(values.dtype):
        raise TypeError(f"{name} has dtype {values.dtype}; it must be a real number or an array of them")
    if values.shape in ((), (1,)):
        return 0
    if axis is None:
        raise ValueError(f"{name} has shape {values.shape}; without axis it must be a single number")
    if values.shape != (channels,):
        raise ValueError(f"{name} has shape {values.shape}; for axis {axis} it must have shape ({channels},)")
    return int(values.strides[0])


def _bad_value(names: Sequence[str], pair: Sequence[Any], codes: Kind, fault: int) -> Exception:
    name, values = (names[0], pair[0]) if fault & 3 == BAD_SCALE else (names[1], pair[1])
    name, value = (f"{name}[{fault >> 2}]", values[fault >> 2]) if values.size > 1 else (name, values.item())
    rule = "finite and positive in float32" if fault & 3 == BAD_SCALE else f"an integer from {codes.min} to {codes.max}"
    return ValueError(f"{name} is {value}; it must be {rule}")


def _bad_parameter(codes: Kind, fault: int, _: Any, scale: Any, zero_point: Any, __: Any) -> Exception:
    return _bad_value(NAMES, (scale, zero_point), codes, fault)


def _given_step(
    pair: Sequence[Any], strides: Sequence[int], codes: Kind, channels: int, place: int = 0, operand: int = 0
) -> Step:
    scales, zero_points = (number_code(values.dtype) for values in pair)
    given = Given(channels, scales, strides[0], zero_points, strides[1], codes.min, codes.max, place)
    return Step(given_parameters().address, Block(given), 1, 1, operand)


def plan_conversion(
    src: Any,
    scale: Any,
    zero_point: Any,
    out: Any,
    dtype: np.dtype[Any],
    axis: Any,
    like: Any,
    source: tuple[float, int] | None = None,
) -> Plan:
    """Plan for checked dtypes. The scale and the zero point are those of the integers, or the result's if both are."""
    one_of("like", like, LIKES)
    rank = len(src.shape)
    axis = None if axis is None else as_integer("axis", axis, -rank, rank - 1) % rank
    channels = 1 if axis is None else src.shape[axis]
    strides = [_parameter_stride(*named, axis, channels) for named in zip(NAMES, (scale, zero_point), strict=True)]
    if not any(strides):
        axis, channels = None, min(channels, 1)
    out = output("out", out, src.shape, dtype)
    codes = kind_of(src.dtype if dtype.kind == "f" else dtype)
    steps = [_given_step((scale, zero_point), strides, codes, channels)]
    if source:
        steps.append(Step(fixed_parameters().address, Block(Fixed(*source, channels)), 1, 1))
    steps += _conversion_steps(src, out, axis, 3, like == "torch")
    name = choose(CONVERSIONS, (src.dtype, dtype)).name
    return Plan(
        steps, Spec(out.shape, out.strides, dtype), SCRATCH, 8 * channels + 8, partial(_bad_parameter, codes), name
    )


@traceable()
def plan_quantize(src: Any, scale: Any, zero_point: Any, out: Any, dtype: Any, axis: Any, like: Any) -> Plan:
    as_dtype("src's dtype", src.dtype, FLOATS)
    return plan_conversion(src, scale, zero_point, out, as_dtype("dtype", dtype, CODES), axis, like)


@traceable()
def plan_dequantize(src: Any, scale: Any, zero_point: Any, out: Any, dtype: Any, axis: Any) -> Plan:
    as_dtype("src's dtype", src.dtype, CODES)
    return plan_conversion(src, scale, zero_point, out, as_dtype("dtype", dtype, FLOATS), axis, None)


@traceable()
def plan_requantize(src: Any, *rest: Any) -> Plan:
    """The planner for the arrays (src, its scale and zero point, the result's, out) and the option dtype."""
    *parameters, out, dtype = rest
    as_dtype("src's dtype", src.dtype, CODES)
    out = output("out", out, src.shape, src.dtype if dtype is None else as_dtype("dtype", dtype, CODES))
    for name, values in zip(PAIRS_NAMES, parameters, strict=True):
        if values.shape or not number_code(values.dtype):
            raise TypeError(f"{name} is {values.dtype} {values.shape}; it must be a real number")
    kinds = kind_of(src.dtype), kind_of(out.dtype)
    steps = [_given_step(parameters[2 * side :][:2], (0, 0), kinds[side], 1, 1 - side, 2 * side) for side in (0, 1)]

    def explain(fault: int, _: Any, *arrays: Any) -> Exception:
        side = 1 - (fault >> 2)  # the source's pair comes second in the workspace
        return _bad_value(PAIRS_NAMES[2 * side :], arrays[2 * side :], kinds[side], fault)

    steps += _conversion_steps(src, out, None, 5)
    return Plan(steps, Spec(out.shape, out.strides, out.dtype), SCRATCH, 16, explain)


def _infinite_source(*_: Any) -> Exception:
    return ValueError("src holds a value that is infinite in float32; a scale needs a finite range")


@traceable()
def plan_quantize_dynamic(src: Any, found: Any, out: Any, dtype: Any) -> Plan:
    """`found` is a float32 pair, which receives the scale and the zero point."""
    as_dtype("src's dtype", src.dtype, FLOATS)
    codes = kind_of(as_dtype("dtype", dtype, CODES))
    out = output("out", out, src.shape, codes.dtype)
    steps = min_max_steps(src, found, range(len(src.shape)), skip_nan=True)
    steps.append(Step(parameters_from_range().address, Block(Codes(codes.min, codes.max)), 1, 1))
    steps += _conversion_steps(src, out, None, 2)
    return Plan(steps, Spec(out.shape, out.strides, out.dtype), max(SCRATCH, MIN_MAX_SCRATCH), 8, _infinite_source)
