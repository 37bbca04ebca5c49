"""Planned table lookups: any fixed rearrangement of a row's elements, a vector at a time.

A program builds each vector in one or more rounds. A round loads windows of the row and picks
bytes from them; rounds are ORed together. Three bytes a pixel, every third pixel, 16-byte windows:

    row      RGB......RGB....|..RGB......RGB..|...
    round 0  RGBRGB..........
    round 1  ......RGBRGB....
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned_table
from ...simd.isa import (
    HAS_DOUBLE_WINDOWS,
    HAS_PARTIAL_STORES,
    HAS_WIDE_WINDOWS,
    look_up,
    look_up_double,
    look_up_short,
    store_first,
)
from ...simd.kinds import F64, I32, I64, U8
from ...simd.language import inline, native, op
from ...simd.ops import all_lanes, at, cast, load, lowest_lane, maximum, minimum, select, store
from ...simd.records import Address, Bytes, Int64s, invoke
from ...simd.target import TARGET, VECTOR
from ...simd.values import Ptr, Vec, joined
from .stage import scatter

ZERO = inf  # as an offset, it yields a zero byte
WINDOW, WINDOWS = TARGET.window_bytes, TARGET.windows
LONGEST_ROW = 1 << 19  # bytes; planning takes about 30 for each, so longer rows go another way
PART = VECTOR // WINDOWS  # the bytes of a vector that one window feeds
DOUBLE = -2  # as a number of rounds: two, whose windows lie side by side and are loaded as one
SHORT = -1  # as a number of rounds: one, in a row that is shorter than a window
SHORTEST_ROW = 1 if HAS_WIDE_WINDOWS else WINDOW  # bytes that a program needs to read from
MOST_REACH = 48 if HAS_WIDE_WINDOWS else LONGEST_ROW  # how far a program can be shifted
USUAL_TWO = DOUBLE if HAS_DOUBLE_WINDOWS else 2


class Program(NamedTuple):
    rounds: int
    starts: Int64s  # [vector, round, window]
    patterns: Bytes  # [vector, round, byte]
    row_size: int


@native
def program_writer() -> Callable[..., int]:
    def write(
        offsets: int, parts: int, low: int, high: int, spare: int, rounds: int, starts: int, patterns: int
    ) -> int:
        """Cover each part's bytes with windows from left to right. Returns the rounds that this takes.

        Told that number, it also writes them. `spare` bytes at the end of a window are not used.
        """
        most, can_double = 1, HAS_DOUBLE_WINDOWS and high - low >= 2 * WINDOW
        for part in range(parts):
            wanted, turn = load(at(offsets, F64) + part * PART, PART), 0
            lowest = lowest_lane(wanted)
            double = min(lowest, float(high - 2 * WINDOW))
            can_double = can_double and all_lanes((wanted < double + 2 * WINDOW - spare) | (wanted == ZERO))
            while lowest < ZERO or turn < abs(rounds):
                start = min(lowest, float(high - WINDOW)) if lowest < ZERO else float(low)
                slot = (part // WINDOWS * rounds + turn) * WINDOWS + part % WINDOWS
                found = wanted < start + WINDOW - spare
                if rounds == DOUBLE:
                    start, slot = double + turn * WINDOW, 2 * part + turn
                    found = wanted < start + WINDOW * (1 + int(HAS_WIDE_WINDOWS))
                if rounds:
                    at(starts, I64)[slot] = start
                    store(at(patterns, U8) + slot * PART, cast(cast(select(found, wanted - start, 128), I32), U8))
                wanted, turn = select(found, ZERO, wanted), turn + 1
                lowest = lowest_lane(wanted)
            most = max(most, turn)
        return DOUBLE if most > 1 and can_double else most

    return write


def plan_program(offsets: np.ndarray, low: int, high: int, reach: int = 0) -> Program:
    """The program that gathers the bytes at these offsets, which fill whole vectors.

    They are float64, since only AVX-512 has a minimum of int64. The program can be shifted by up to `reach` bytes.
    It reads only the bytes low..high, which must hold that and SHORTEST_ROW.
    """
    parts, writer = len(offsets) // PART, program_writer()
    bounds = (low, max(high, low + WINDOW), reach) if HAS_WIDE_WINDOWS else (low, high - reach, 0)
    rounds = invoke(writer, offsets, parts, *bounds, 0, 0, 0)
    slots = parts * abs(rounds)
    starts, patterns = np.empty(slots, I64.dtype), aligned_table(slots * PART, U8.dtype)
    invoke(writer, offsets, parts, *bounds, rounds, starts, patterns)
    return Program(SHORT if high - low < WINDOW else rounds, starts, patterns, high - low)


def covering(count: int, lanes: int) -> np.ndarray:
    """[vector, lane]: the elements that each vector holds. The last vector overlaps the one before.

    If there are fewer elements than lanes, the last element repeats.
    """
    elements = np.arange(-(-count // lanes) * lanes).reshape(-1, lanes)
    elements[-1] = np.arange(count - lanes, count) if count >= lanes else np.minimum(elements[0], count - 1)
    return elements


def _tables(program: Any, slot: Any) -> tuple[Ptr, Ptr]:
    return program.starts + slot * WINDOWS, program.patterns + slot * VECTOR


@op
def next_round(rows: tuple[Vec, ...], program: Any, slot: Any, shift: Any, earlier: Vec) -> Vec:
    shares = zip(rows, earlier.pieces(VECTOR), strict=True)
    return joined([look_up(row, *_tables(program, slot), shift, share) for row, share in shares])


def _gatherer(blank: int | None) -> Callable[..., Vec]:
    """`blank` is what the offset ZERO yields."""

    def opening(finder: Callable[[Any], Callable[..., Vec]]) -> Callable[..., Vec]:
        return op(
            lambda rows, plan, slot, shift: joined([finder(plan)(x, *_tables(plan, slot), shift, blank) for x in rows])
        )

    single = opening(lambda _: look_up)
    double = opening(lambda _: look_up_double) if HAS_DOUBLE_WINDOWS else single
    short = opening(lambda program: partial(look_up_short, program.row_size)) if HAS_WIDE_WINDOWS else single

    @inline
    def gather(rows: tuple[int, ...], program: Any, rounds: int, vector: int, shift: int) -> Vec:
        """One vector of the program's bytes from each row, end to end. A constant `rounds` removes the loop."""
        slot = vector * abs(rounds)
        if HAS_WIDE_WINDOWS and rounds == SHORT:
            return short(rows, program, slot, shift)
        picked = double(rows, program, slot, shift) if rounds == DOUBLE else single(rows, program, slot, shift)
        if rounds > 1:
            picked = next_round(rows, program, slot + 1, shift, picked)
        for turn in range(2, rounds):
            picked = next_round(rows, program, slot + turn, shift, picked)
        return picked

    return gather


gather, gather_with_zeros = _gatherer(None), _gatherer(0)


class Lookups(NamedTuple):
    """The arguments of a stage that looks up."""

    rounds: int
    starts: Int64s
    patterns: Bytes
    row_size: int
    width: int  # output elements in a row
    extra: Address = 0  # for the function that makes the vectors


@op
def scatter_first(rows: tuple[Vec, ...], index: Any, values: Vec, count: Any) -> None:
    for row, share in zip(rows, values.pieces(values.lanes * values.kind.size // len(rows)), strict=True):
        store_first(at(row, share.kind) + index, share, count)


def filler(
    lanes: int, make: Callable[..., Vec], end: Callable[..., Vec] | None = None, any_width: bool = False
) -> Callable[..., None]:
    """The function that fills target rows with the vectors `make(sources, plan, rounds, vector, given)`.

    A long chain of operations can leave its last ones to `end(made, given)`, which runs one vector late. Right behind
    their inputs they would wait in the core's scheduler, and keep the next vector out of it.
    The rows must hold a vector, unless it is for `any_width` and the target HAS_PARTIAL_STORES.
    """
    is_masked = any_width and HAS_PARTIAL_STORES

    @op
    def put(targets: tuple[Vec, ...], plan: Lookups, x: Any, made: Vec, given: Any) -> None:
        values = end(made, given) if end else made
        if is_masked:
            scatter_first(targets, maximum(x, 0), values, minimum(plan.width, lanes))
        else:
            scatter(targets, x, values)

    @inline
    def fill(sources: tuple[int, ...], targets: tuple[int, ...], plan: Lookups, rounds: int, given: Any) -> None:
        for vector in range((plan.width + lanes - 1) // lanes):  # the last overlaps the one before
            x = min(vector * lanes, plan.width - lanes)
            put(targets, plan, x, make(sources, plan, rounds, vector, given), given)

    @inline
    def fill_late(sources: tuple[int, ...], targets: tuple[int, ...], plan: Lookups, rounds: int, given: Any) -> None:
        made = make(sources, plan, rounds, 0, given)
        for vector in range(1, (plan.width + lanes - 1) // lanes):
            earlier, made = made, make(sources, plan, rounds, vector, given)
            put(targets, plan, (vector - 1) * lanes, earlier, given)
        put(targets, plan, plan.width - lanes, made, given)

    return fill_late if end else fill


def sweeper(
    lanes: int, fetch: Callable[..., Any], weigh: Callable[..., Vec], end: Callable[..., Vec] | None = None
) -> Callable[..., None]:
    """A `filler` of `weigh(fetch(sources, plan, rounds, vector, 0), given)`, with a loop for each usual `rounds`."""

    @inline
    def make(sources: tuple[int, ...], plan: Lookups, rounds: int, vector: int, given: Any) -> Vec:
        return weigh(fetch(sources, plan, rounds, vector, 0), given)

    fill, fill_any = filler(lanes, make, end), filler(lanes, make, end, any_width=True)

    @inline
    def sweep(sources: tuple[int, ...], targets: tuple[int, ...], plan: Lookups, given: Any) -> None:
        usual = plan.rounds if plan.width >= lanes else 0
        if HAS_WIDE_WINDOWS and plan.rounds == SHORT:
            fill_any(sources, targets, plan, SHORT, given)
        elif usual == 1:
            fill(sources, targets, plan, 1, given)
        elif usual == USUAL_TWO:
            fill(sources, targets, plan, USUAL_TWO, given)
        elif usual == 3:
            fill(sources, targets, plan, 3, given)
        else:
            fill_any(sources, targets, plan, plan.rounds, given)

    return sweep


def swept_width(count: int, lanes: int) -> int:
    """The elements that a sweep writes to make `count`."""
    return count if HAS_PARTIAL_STORES else max(count, lanes)


@op
def as_they_are(vectors: Vec, _: Any) -> Vec:
    return vectors
