"""Which numbers the two passes compute in, and in which order they run.

All of it follows from dtype, method and the whole image's geometry. That is what makes the
result independent of instruction set, channels, layout, window and thread count.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ...runtime.plan import remembered
from ...simd.kinds import F16, F32, F64, I16, I32, U8, Kind, Static, kind_of
from .axes import PILLOWS, OpenCvPair
from .info import Recipe
from .weights import CONSTANT, Axis, Table, table_of

MID_BITS = 6  # int16 between the passes: 255 << 6 leaves room for a filter to overshoot by 100%
PAIR_MID_BITS = 7  # two taps never overshoot
PAIR_BITS = 14
PILLOW_BITS = 22
# Any error below 1 before the last rounding keeps the result within 1 of the exactly rounded one.
ERROR_BUDGET = 0.9


@dataclass(frozen=True, eq=False)
class Form(Static):
    """What one pass is compiled for. Integer sums treat int8 as uint8, offset by 128.

    Rounding: "even"; "up", which adds a half and shifts; "down", which only shifts (OpenCV);
    "rescale", which is "even" followed by a zero point. `split` weights have 22 bits, in two int16.
    """

    src: Kind
    sums: Kind
    dst: Kind
    rounding: str
    split: bool = False

    @property
    def lanes(self) -> int:
        """Elements in one step of a pass across lines."""
        return 16 if self.sums is F64 else 32


form = cache(Form)


class Pass(NamedTuple):
    """A form with its run-time numbers. Integer weights are scaled by 2**bits, and sums shifted by `shift`."""

    form: Form
    bits: int = 0
    shift: int = 0
    constant: float = 0  # the border's, in the units of the pass's input
    as_peer: bool = False  # round each weight by itself, although flat images may then not stay flat
    gain: float = 1
    zero_point: int = 0
    out_zero_point: int = 0


class Arithmetic(NamedTuple):
    vertical_first: bool
    first: Pass
    second: Pass
    pairs: bool = False  # both axes have two taps at most, which have passes of their own


def fixed_weights(weights: np.ndarray, bits: int, as_peer: bool) -> np.ndarray:
    """Whole numbers for weights * 2**bits.

    Rounding the running sum makes them add up exactly, and makes neighbours' errors cancel.
    """
    scaled = weights * float(1 << bits)
    if as_peer:
        return np.trunc(scaled + np.copysign(0.5, scaled))
    sums = np.rint(scaled.cumsum(1))
    sums[:, 1:] -= sums[:, :-1].copy()
    return sums


class _Profile(NamedTuple):
    """What the choices here need to know of a table."""

    taps: int
    inputs: int  # how many are read
    bits: int  # the most for which the weights fit int16
    gain: float  # the largest sum of magnitudes
    nbytes: int = 0


@remembered
def _profile(axis: Axis) -> _Profile:
    table = table_of(axis)
    magnitudes = np.abs(table.weights)
    peak, bits = float(magnitudes.max()), 0
    while bits < PILLOW_BITS and int(0.5 + peak * (2 << bits)) < 1 << 15:  # as torch counts them
        bits += 1
    gain = float((magnitudes.sum(1) + np.abs(table.outside)).max())
    return _Profile(table.taps, min(axis.n, axis.m * table.taps), bits, gain)


def _weight_error(table: Table, bits: int) -> float:
    """The most that rounding the weights can move a sum of inputs between 0 and 1."""
    if table.taps << 10 <= 1 << bits:  # small enough not to need measuring
        return (table.taps + 1) / 2 / (1 << bits)
    errors = fixed_weights(table.weights, bits, False) / (1 << bits) - table.weights
    return float((np.abs(errors).sum(1) + np.abs(errors.sum(1))).max() / 2)


def _is_vertical_first(y: Axis, x: Axis, down: _Profile, across: _Profile) -> bool:
    """Whichever order takes fewer steps. A horizontal pass pays for its shuffles on top of its taps."""
    horizontal_row = x.m * (across.taps + 2) + 2 * across.inputs
    vertical_column = y.m * (down.taps + 1)
    columns = x.n if across.taps <= 2 else across.inputs  # two taps are read in place
    return vertical_column * columns + horizontal_row * y.m <= horizontal_row * down.inputs + vertical_column * x.m


def _in_integers(recipe: Recipe, axes: tuple[Axis, Axis], one: _Profile, two: _Profile) -> tuple[Pass, Pass] | None:
    """Passes in fixed point, unless they could overflow or break the error budget."""
    kind = kind_of(recipe.dtype)
    constant = recipe.constant - kind.min
    # One bit below int16's limit on the way: a rounded running sum can add 1 to the largest weight.
    bits, second_bits = _safe_bits(one, 21), _safe_bits(two, 16)
    error = 255 * two.gain * _weight_error(table_of(axes[0]), bits) + two.gain / (2 << MID_BITS)
    error += 255 * one.gain * _weight_error(table_of(axes[1]), second_bits)
    # The second sum reaches 255 * (1 + gain) / 2 << 22, which must stay below 2**31.
    if error > ERROR_BUDGET or one.gain * two.gain > 3:
        return None
    return (
        Pass(form(kind, I32, I16, "up"), bits, bits - MID_BITS, constant),
        Pass(form(I16, I32, kind, "even"), second_bits, second_bits + MID_BITS, constant * (1 << MID_BITS)),
    )


def _safe_bits(profile: _Profile, most: int) -> int:
    return min(profile.bits - 1 if profile.bits > 14 else profile.bits, most)


def _in_floats(recipe: Recipe, taps: int) -> tuple[Pass, Pass]:
    kind = kind_of(recipe.dtype)
    # Each tap adds up to half a unit in the last place of the running sum, which overshoots a little.
    drift = (taps + 4) * 1.25 * 2.0**-24
    allowed = {F16: 1e-4, F32: 1e-5, F64: 0}.get(kind)
    if allowed is None:
        allowed = ERROR_BUDGET / (recipe.gain * (1 << kind.bits))
    sums = F32 if drift <= allowed and (kind.size > 1 or recipe.rescales) else F64
    last = form(sums, sums, kind, "rescale" if recipe.rescales else "even")
    return (
        Pass(form(kind, sums, sums, "even"), constant=recipe.constant),
        Pass(last, 0, 0, recipe.constant, False, recipe.gain, recipe.zero_point, recipe.out_zero_point),
    )


def _like_pillow(recipe: Recipe, y: Axis, x: Axis) -> Arithmetic:
    vertical_first = recipe.like == "pillow" and y.n > y.m and y.n - y.m > 2 * (x.n - x.m)
    both = Pass(form(U8, I32, U8, "up", True), PILLOW_BITS, PILLOW_BITS, recipe.constant, True)
    return Arithmetic(vertical_first, both, both)


def arithmetic_for(recipe: Recipe, y: Axis, x: Axis) -> Arithmetic:
    down, across = _profile(y), _profile(x)
    kind = kind_of(recipe.dtype)
    is_8_bit = kind.size == 1 and not recipe.rescales
    if is_8_bit and kind is U8 and recipe.like in PILLOWS:
        return _like_pillow(recipe, y, x)
    if is_8_bit and kind is U8 and recipe.like == "torch" and recipe.method != "area":
        first, second = (Pass(form(U8, I32, U8, "up"), p.bits, p.bits, recipe.constant, True) for p in (across, down))
        return Arithmetic(False, first, second)
    pairs = max(down.taps, across.taps) <= 2 and max(down.gain, across.gain) < 1 + 1e-6
    if is_8_bit and pairs and recipe.border != CONSTANT:
        as_opencv = kind is U8 and isinstance(y, OpenCvPair)
        first = Pass(form(kind, I32, I16, "down" if as_opencv else "up"), PAIR_BITS, PAIR_BITS - PAIR_MID_BITS)
        return Arithmetic(False, first, Pass(form(I16, I16, kind, "down" if as_opencv else "even")), True)
    vertical_first = _is_vertical_first(y, x, down, across)
    order = 1 if vertical_first else -1
    passes = _in_integers(recipe, (y, x)[::order], *(down, across)[::order]) if is_8_bit else None
    return Arithmetic(vertical_first, *(passes or _in_floats(recipe, down.taps + across.taps)))
