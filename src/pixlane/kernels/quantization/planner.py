"""Plans for quantize, dequantize, requantize and quantize_dynamic."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...runtime.checks import as_dtype, as_integer, one_of
from ...runtime.kernel import MicroKernel, choose
from ...runtime.plan import Plan, Spec, output, parts_for
from ...runtime.pool import Step
from ...runtime.tracing import traceable
from ...simd.kinds import Kind, kind_of
from ...simd.records import Block
from ..min_max.planner import min_max_steps
from ..min_max.scan import SCRATCH as MIN_MAX_SCRATCH
from ..rows.walk import count_items, number_code
from .convert import PAIRS_BYTES, SCRATCH, Job, conversion, converter
from .parameters import BAD_SCALE, Codes, Fixed, Given, fixed_parameters, given_parameters, parameters_from_range
from .walks import walk_for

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


def _conversion_steps(
    src: Any, dst: Any, axis: int | None, out_operand: int, by_reciprocal: bool = False
) -> list[Step]:
    if not math.prod(src.shape):
        return []
    channels = 1 if axis is None else src.shape[axis]
    walk = walk_for(src, dst, axis, channels)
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
    are_dense = all(stride in (0, values.dtype.itemsize) for values, stride in zip(pair, strides, strict=True))
    given = Given(channels, scales, strides[0], zero_points, strides[1], codes.min, codes.max, place, are_dense)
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
    result, workspace = Spec(out.shape, out.strides, dtype), 8 * channels + PAIRS_BYTES
    return Plan(steps, result, SCRATCH, workspace, partial(_bad_parameter, codes), name)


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
