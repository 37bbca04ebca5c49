"""Steps that put scales and zero points into the workspace: from arrays, from the plan, or from a range."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from ...simd.isa import convert, round_to_int
from ...simd.kinds import F32, I32, I64
from ...simd.language import native
from ...simd.ops import at, cast, clamp, floor, splat
from ...simd.records import read
from ..rows.walk import read_number

BAD_SCALE, BAD_ZERO_POINT = 1, 2  # a fault is 4 * the pair's place + one of these


class Given(NamedTuple):
    """Operands 1 and 2 are the scales and the zero points. A stride of 0 repeats one value."""

    channels: int
    scale_code: int
    scale_stride: int
    zero_code: int
    zero_stride: int
    low: int
    high: int
    place: int = 0  # of the first channel's pair in the workspace


@native
def given_parameters() -> Callable[..., int]:
    def task(args: int, operands: int, _: int, __: int, ___: int, workspace: int) -> int:
        given, arrays = read(Given, args), at(operands, I64)
        for channel in range(given.channels):
            scale = convert(read_number(arrays[1] + channel * given.scale_stride, given.scale_code), F32)
            zero_point = read_number(arrays[2] + channel * given.zero_stride, given.zero_code)
            place: int = given.place + channel
            if not 0 < scale < inf:
                return 4 * place + BAD_SCALE
            if not given.low <= zero_point <= given.high or zero_point != floor(zero_point):
                return 4 * place + BAD_ZERO_POINT
            at(workspace, F32)[2 * place] = scale
            at(workspace, I32)[2 * place + 1] = int(zero_point)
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
