"""Steps that put scales and zero points into the workspace: from arrays, from the plan, or from a range."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

from ...simd.isa import convert, round_to_int
from ...simd.kinds import F32, F64, I32, I64
from ...simd.language import native, op
from ...simd.ops import all_lanes, at, cast, clamp, rounded_down, select, splat, switched
from ...simd.records import read
from ...simd.values import Ptr, joined
from ..rows.walk import read_number

BAD_SCALE, BAD_ZERO_POINT = 1, 2  # a fault is 4 * the pair's place + one of these
MANY = 8  # pairs in a step; weights that are quantized in groups have one for each few dozen elements


class Given(NamedTuple):
    """Operands 1 and 2 are the scales and the zero points. A stride of 0 repeats one value."""

    channels: int
    scale_code: int
    scale_stride: int
    zero_code: int
    zero_stride: int
    low: int
    high: int
    place: int  # of the first channel's pair in the workspace
    are_dense: int  # both arrays, unless they repeat one value


@op
def _numbers(array: Any, code: Any, stride: Any, channel: Any, lanes: int) -> Any:
    """Several lanes need an array that is dense, or repeats one value."""
    address = array + channel * stride
    counts = {0: 0, 1: lanes}
    return switched((stride != 0).to(I64), counts, lambda count: splat(read_number(address, code, count), F64, lanes))


@op
def take_pairs(given: Given, arrays: Ptr, channel: Any, workspace: Any, lanes: int) -> Any:
    """Returns 0, or what is wrong with one of them."""
    scale = convert(_numbers(arrays[1], given.scale_code, given.scale_stride, channel, lanes), F32)
    zero_point = _numbers(arrays[2], given.zero_code, given.zero_stride, channel, lanes)
    in_range = clamp(zero_point, given.low, given.high)
    pairs = joined([scale.view(I32), in_range.to(I32)])
    at(workspace + 8 * (given.place + channel), I32).store(pairs[[k // 2 + k % 2 * lanes for k in range(2 * lanes)]])
    fault = select(all_lanes(rounded_down(in_range) == zero_point), 0, BAD_ZERO_POINT)
    return select(all_lanes((scale > 0) & (scale < inf)), fault, BAD_SCALE)


@native
def given_parameters() -> Callable[..., int]:
    def task(args: int, operands: int, _: int, __: int, ___: int, workspace: int) -> int:
        given, arrays, done = read(Given, args), at(operands, I64), 0
        while done + MANY <= given.channels * given.are_dense and not take_pairs(given, arrays, done, workspace, MANY):
            done += MANY
        for channel in range(done, given.channels):
            place: int = given.place + channel
            fault: int = take_pairs(given, arrays, channel, workspace, 1)
            if fault:
                return 4 * place + fault
        return 0

    return task


class Fixed(NamedTuple):
    scale: float
    zero_point: int
    place: int


@native
def fixed_parameters() -> Callable[..., None]:
    def task(args: int, operands: int, _: int, __: int, ___: int, workspace: int) -> None:
        scale, zero_point, place = read(Fixed, args)
        at(workspace, F32)[2 * place], at(workspace, I32)[2 * place + 1] = scale, zero_point

    return task


class Codes(NamedTuple):
    low: int
    high: int


@native
def parameters_from_range() -> Callable[..., int]:
    def task(args: int, operands: int, _: int, __: int, ___: int, workspace: int) -> int:
        """ONNX's DynamicQuantizeLinear. Operand 1 holds the extremes, and then the scale and the zero point."""
        codes, found = read(Codes, args), at(at(operands, I64)[1], F32)
        low, high = min(found[0], 0), max(found[1], 0)  # NaN, for no numbers at all, gives 0
        scale = (high - low) / (codes.high - codes.low)
        if scale == inf:  # the extremes may still be finite
            scale = high / (codes.high - codes.low) - low / (codes.high - codes.low)
        if scale == inf:
            return BAD_SCALE
        if scale == 0:
            scale = splat(1, F32, 0)
        zero_point = cast(round_to_int(clamp(codes.low - low / scale, codes.low, codes.high)), I64)
        at(workspace, F32)[0] = scale
        at(workspace, I32)[1] = zero_point
        found[0] = scale
        found[1] = zero_point
        return 0

    return task
