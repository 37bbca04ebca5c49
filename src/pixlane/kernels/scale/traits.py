"""An axis with its table, and its traits: the little that choosing a resize's passes needs to know of it."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..rows.lookup import WINDOW
from .filters import CUBIC, Filtered
from .fixed import SPLIT_BYTES, WORDS, Encoding, Profile, encoded, profile_of
from .points import OpenCvPair
from .weights import CONSTANT, Picks, Sampling, Table

SECOND_BITS = 16  # int32 sums of a second pass: 8 bits of pixel, 6 of its fraction and 1 of overshoot leave this
LEAST_SHORT_BITS = 12  # for sums in int16, whose typical error this keeps near 0.01
MEASURED_ERROR = 0.0005  # a bound beyond this could rule out integers that would do
# Up to so many source rows for each output row, two passes beat one. It depends on what a shuffle costs.
LOOKED_UP_READS, STEPPED_READS = (1, 1) if WINDOW >= 64 else (1.5, 4 / 3)
READS = 1, STEPPED_READS, LOOKED_UP_READS, 2


@dataclass(frozen=True, eq=False)
class Grade:
    """An axis's weights in fixed point. Errors are for inputs in 0..1."""

    taps: int
    gain: float
    is_below_one: bool  # every weight
    short: Encoding | None
    long: Encoding
    torch_bits: int
    long_error: float
    second_error: float  # of `long`, cut to the bits that a second pass allows


def error_bound(taps: int, bits: int) -> float:
    """The true error is about a third of it."""
    return (taps + 1) / (2 << bits)


@lru_cache(1024)
def _grade(taps: int, profile: Profile, *measured: float) -> Grade:
    gain, is_below_one, bits, torch_bits, high, low = profile
    short = Encoding(SPLIT_BYTES, high + low, low, 0, -1) if high + low >= LEAST_SHORT_BITS else None
    errors = measured or (error_bound(taps, bits), error_bound(taps, min(bits, SECOND_BITS)))
    return Grade(taps, gain / 32, bool(is_below_one), short, Encoding(WORDS, bits), torch_bits, *errors)


def _error(table: Table, bits: int) -> float:
    bound = error_bound(table.taps, bits)
    return bound if bound < MEASURED_ERROR else encoded(table, Encoding(WORDS, bits))[1]


def _profile(sampling: Sampling, table: Table) -> Profile:
    """Torch's largest weight may be the last input's, as it is before the cubic's tap beyond the edge is added."""
    profile = profile_of(table)
    if type(sampling) is not Filtered or sampling.shape != CUBIC or sampling.normalised:
        return profile
    last_taps = sampling._replace(border=CONSTANT).table().weights[:, -1:].copy()
    bits = profile_of(Table(table.first, last_taps, table.outside)).torch_bits
    return profile._replace(torch_bits=min(bits, profile.torch_bits))


def _grade_of(sampling: Sampling, table: Table) -> Grade:
    grade = _grade(table.taps, profile := _profile(sampling, table))
    if grade.second_error < MEASURED_ERROR:
        return grade
    bits = profile.word_bits
    return _grade(table.taps, profile, _error(table, bits), _error(table, min(bits, SECOND_BITS)))


def _pairs_up(table: Table) -> bool:
    return bool((table.weights == 0.5).all()) and np.array_equal(table.first, 2 * np.arange(len(table.first)))


def _changes_nothing(table: Table) -> bool:
    is_plain = table.taps == 1 and bool((table.weights == 1).all()) and not table.outside.any()
    return is_plain and np.array_equal(table.first, np.arange(len(table.first)))


@dataclass(frozen=True, eq=False)
class Traits:
    """They are rounded up so that many axes have equal ones, and those are one object."""

    taps: int
    reads: float  # inputs for each output: one of READS, whose last stands for any more
    halves: bool  # each output is the mean of two inputs that are its own
    is_opencvs: bool
    grade: Grade | None


_traits = lru_cache(1024)(Traits)


class Axis:
    """A sampling with its table. Plans share it. It has a grade if `is_graded`."""

    __slots__ = ("inputs", "keeps", "m", "n", "nbytes", "picks", "sampling", "table", "taps", "traits")

    def __init__(self, sampling: Sampling, is_graded: bool) -> None:
        n, m, table = sampling.n, sampling.m, sampling.table()
        self.sampling, self.n, self.m, self.table = sampling, n, m, table
        self.taps, self.nbytes = table.taps, table.nbytes
        self.picks = isinstance(table, Picks)
        is_opencvs = type(sampling) is OpenCvPair  # its passes have a fixed order, even where one changes nothing
        self.keeps = n == m and not is_opencvs and _changes_nothing(table)
        self.inputs = inputs = min(n, m * table.taps)  # about how many are read
        reads = READS[bisect_left(READS, inputs / m, hi=len(READS) - 1)]
        halves = n == 2 * m > 2 == table.taps and _pairs_up(table)
        grade = _grade_of(sampling, table) if is_graded else None
        self.traits = _traits(table.taps, reads, halves, is_opencvs, grade)
