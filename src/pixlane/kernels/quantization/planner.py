"""Plans for quantize, dequantize, requantize and quantize_dynamic."""

import math
from functools import partial
from typing import Any

import numpy as np

from ...runtime.checks import as_dtype, as_integer, as_quantization, one_of
from ...runtime.kernel import MicroKernel, choose
from ...runtime.plan import Plan, Spec, output, parts_for
from ...runtime.pool import Step
from ...simd.kinds import Kind, kind_of
from ...simd.records import Block
from ..min_max.planner import min_max_steps
from ..min_max.scan import SCRATCH as MIN_MAX_SCRATCH
from ..rows.walk import Dim, count_items, merged, number_code
from .convert import CHUNK, LANES, LONG_CHUNK, SCRATCH, Job, conversion, converter
from .parameters import BAD_SCALE, Codes, Fixed, Given, fixed_parameters, given_parameters, parameters_from_range

FLOATS = ("float16", "float32", "float64")
CODES = ("uint8", "int8", "uint16", "int16")
LIKES = (None, "onnx", "onnxruntime", "acl", "torch")

# Chosen by the dtypes of the source and the result.
CONVERSIONS = (
    MicroKernel("quantize", lambda dtypes: dtypes[0] in FLOATS and dtypes[1] in CODES, converter),
    MicroKernel("requantize", lambda dtypes: dtypes[0] in CODES and dtypes[1] in CODES, converter),
    MicroKernel("dequantize", lambda dtypes: dtypes[0] in CODES and dtypes[1] in FLOATS, converter),
)


def _conversion_steps(
    src: Any,
    dst: Any,
    axis: int | None,
    out_operand: int,
    by_reciprocal: bool = False,
    source: tuple[float, int] = (1, 0),
) -> list[Step]:
    if not math.prod(src.shape):
        return []
    src_size, dst_size = src.dtype.itemsize, dst.dtype.itemsize
    dims = [
        Dim(*dim, int(index == axis)) for index, dim in enumerate(zip(src.shape, src.strides, dst.strides, strict=True))
    ]
    dims = merged(sorted(dims, key=lambda dim: abs(dim.dst))) or [Dim(1, src_size, dst_size)]
    # A short innermost axis joins the next if it can, although the channel then changes along the way.
    whole = merged(dim._replace(other=0) for dim in dims)
    run = 0
    channels = 1 if axis is None else src.shape[axis]
    if dims[0].other or (axis is not None and dims[0].size < 2 * LANES and whole[0].size > dims[0].size):
        run, dims = 1 if dims[0].other else dims[0].size, whole
    if not run and dims[0].size < 8:  # one item for each few elements would be mostly overhead
        longest = max((dim for dim in dims if not dim.other), key=lambda dim: dim.size, default=dims[0])
        dims.insert(0, dims.pop(dims.index(longest)))
    (inner, *outer), period = dims, run * channels
    most = LONG_CHUNK if not run and (inner.src, inner.dst) == (src_size, dst_size) else CHUNK
    chunk = min(inner.size, most // period * period if 0 < period <= most else most)
    inner = inner._replace(chunk=chunk, other=int(run > 0))
    if period > most:  # the chunks that share their channels follow each other, so that those are spread once
        periods, inner = Dim(inner.size // period, period * inner.src, period * inner.dst), inner._replace(size=period)
        dims = [periods, *outer, inner]
    else:
        dims = [inner, *outer]
    job = Job(Block(*dims), len(dims), inner.size, chunk, inner.src, inner.dst, run, channels, out_operand, *source)
    function = converter(conversion(kind_of(src.dtype), kind_of(dst.dtype), by_reciprocal))
    items = count_items(dims)
    return [
        Step(function.address, Block(job), items, parts_for(items, 0.02 * math.prod(src.shape) * (src_size + dst_size)))
    ]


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


def _bad_parameter(codes: Kind, fault: int, _: Any, scale: Any, zero_point: Any, __: Any) -> Exception:
    name, values = ("scale", scale) if fault & 3 == BAD_SCALE else ("zero_point", zero_point)
    name, value = (f"{name}[{fault >> 2}]", values[fault >> 2]) if values.size > 1 else (name, values.item())
    rule = "finite and positive in float32" if fault & 3 == BAD_SCALE else f"an integer from {codes.min} to {codes.max}"
    return ValueError(f"{name} is {value}; it must be {rule}")


def plan_conversion(
    src: Any,
    scale: Any,
    zero_point: Any,
    out: Any,
    dtype: np.dtype[Any],
    axis: Any,
    like: Any,
    source: tuple[float, int] = (1, 0),
) -> Plan:
    """Plan for checked dtypes. The scale and the zero point are those of the integers, or the result's if both are."""
    one_of("like", like, LIKES)
    rank = len(src.shape)
    axis = None if axis is None else as_integer("axis", axis, -rank, rank - 1) % rank
    channels = 1 if axis is None else src.shape[axis]
    strides = [_parameter_stride(*named, axis, channels) for named in (("scale", scale), ("zero_point", zero_point))]
    if not any(strides):
        axis, channels = None, min(channels, 1)
    out = output("out", out, src.shape, dtype)
    codes = kind_of(src.dtype if dtype.kind == "f" else dtype)
    given = Given(
        channels, number_code(scale.dtype), strides[0], number_code(zero_point.dtype), strides[1], codes.min, codes.max
    )
    steps = [Step(given_parameters().address, Block(given), 1, 1)]
    steps += _conversion_steps(src, out, axis, 3, like == "torch", source)
    name = choose(CONVERSIONS, (src.dtype, dtype)).name
    return Plan(steps, Spec(out.shape, out.strides, dtype), SCRATCH, 8 * channels, partial(_bad_parameter, codes), name)


def plan_quantize(src: Any, scale: Any, zero_point: Any, out: Any, dtype: Any, axis: Any, like: Any) -> Plan:
    as_dtype("src's dtype", src.dtype, FLOATS)
    return plan_conversion(src, scale, zero_point, out, as_dtype("dtype", dtype, CODES), axis, like)


def plan_dequantize(src: Any, scale: Any, zero_point: Any, out: Any, dtype: Any, axis: Any) -> Plan:
    as_dtype("src's dtype", src.dtype, CODES)
    return plan_conversion(src, scale, zero_point, out, as_dtype("dtype", dtype, FLOATS), axis, None)


def plan_requantize(src: Any, out: Any, dtype: Any, quantization: Any, out_quantization: Any) -> Plan:
    as_dtype("src's dtype", src.dtype, CODES)
    out = output("out", out, src.shape, src.dtype if dtype is None else as_dtype("dtype", dtype, CODES))
    source = as_quantization("quantization", quantization, src.dtype)
    target = Block(Fixed(*as_quantization("out_quantization", out_quantization, out.dtype)))
    steps = [Step(fixed_parameters().address, target, 1, 1), *_conversion_steps(src, out, None, 1, source=source)]
    return Plan(steps, Spec(out.shape, out.strides, out.dtype), SCRATCH, 8)


def _infinite_source(*_: Any) -> Exception:
    return ValueError("src holds a value that is infinite in float32; a scale needs a finite range")


def plan_quantize_dynamic(src: Any, found: Any, out: Any, dtype: Any) -> Plan:
    """`found` is a float32 pair, which receives the scale and the zero point."""
    as_dtype("src's dtype", src.dtype, FLOATS)
    codes = kind_of(as_dtype("dtype", dtype, CODES))
    out = output("out", out, src.shape, codes.dtype)
    steps = min_max_steps(src, found, range(len(src.shape)), skip_nan=True)
    steps.append(Step(parameters_from_range().address, Block(Codes(codes.min, codes.max)), 1, 1))
    steps += _conversion_steps(src, out, None, 2)
    return Plan(steps, Spec(out.shape, out.strides, out.dtype), max(SCRATCH, MIN_MAX_SCRATCH), 8, _infinite_source)
