"""Planned table lookups: any fixed rearrangement of a row's elements, a vector at a time.

A program builds each vector in one or more rounds. A round loads windows of the row and picks
bytes from them; rounds are ORed together. Three bytes a pixel, every third pixel, 16-byte windows:

    row      RGB......RGB....|..RGB......RGB..|...
    round 0  RGBRGB..........
    round 1  ......RGBRGB....
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import look_up
from ...simd.language import inline, native, op
from ...simd.ops import at
from ...simd.records import Block, Bytes, Int64s, read
from ...simd.target import TARGET, VECTOR
from ...simd.values import Vec, joined

ZERO = 1 << 62  # as an offset, it yields an element of zero bytes
WINDOW, WINDOWS = TARGET.window_bytes, TARGET.windows
PART = VECTOR // WINDOWS  # the bytes of a vector that one window feeds


class Program(NamedTuple):
    rounds: int
    starts: Int64s  # [vector, round, window]
    patterns: Bytes  # [vector, round, byte]


class _Request(NamedTuple):
    offsets: Int64s
    parts: int
    elements: int  # in a part
    itemsize: int
    last_start: int


@inline
def lowest_from(offsets: Any, count: int, floor: int) -> int:
    lowest, index = ZERO, 0
    while index < count:
        lowest = min(lowest, offsets[index] if offsets[index] >= floor else ZERO)
        index += 1
    return lowest


@native
def program_writer() -> Callable[..., int]:
    def write(request_address: int, program_address: int) -> int:
        """Cover each part's elements with windows from left to right. Returns the rounds that takes.

        Only as many rounds are written as the program has room for.
        """
        request, program = read(_Request, request_address), read(Program, program_address)
        most, part = 1, 0
        while part < request.parts:
            offsets, turn = request.offsets + part * request.elements, 0
            lowest = lowest_from(offsets, request.elements, -ZERO)
            while lowest != ZERO:
                start = min(lowest, request.last_start)
                beyond = start + WINDOW - request.itemsize + 1
                slot = (part // WINDOWS * program.rounds + turn) * WINDOWS + part % WINDOWS
                if turn < program.rounds:
                    program.starts[slot], element = start, 0
                    while element < request.elements:
                        byte = 0
                        while lowest <= offsets[element] < beyond and byte < request.itemsize:
                            place = slot * PART + element * request.itemsize + byte
                            program.patterns[place], byte = offsets[element] - start + byte, byte + 1
                        element += 1
                lowest, turn = lowest_from(offsets, request.elements, beyond), turn + 1
            most, part = max(most, turn), part + 1
        return most

    return write


def plan_program(offsets: np.ndarray, itemsize: int, extent: tuple[int, int]) -> Program:
    """The program that gathers the elements at these byte offsets, which fill whole vectors.

    It reads only within `extent`, which must hold a window.
    """
    offsets = np.ascontiguousarray(offsets, np.int64)
    low, high = extent
    parts = offsets.size * itemsize // PART
    request, write = Block(_Request(offsets, parts, PART // itemsize, itemsize, high - WINDOW)), program_writer().call
    rounds = write(request.address, _NO_ROOM.address)
    starts, patterns = np.empty(parts * rounds, np.int64), np.empty(parts * rounds * PART, np.uint8)
    starts.fill(low)
    patterns.fill(128)
    block = Block(program := Program(rounds, starts, patterns))
    write(request.address, block.address)
    return program


_NO_ROOM = Block(Program(0, 0, 0))


def covering(count: int, lanes: int) -> np.ndarray:
    """[vector, lane]: the elements that each vector holds. The last vector overlaps the one before.

    If there are fewer elements than lanes, the last element repeats.
    """
    elements = np.arange(-(-count // lanes) * lanes).reshape(-1, lanes)
    elements[-1] = np.arange(count - lanes, count) if count >= lanes else np.minimum(elements[0], count - 1)
    return elements


@op
def one_round(rows: tuple[Vec, ...], starts: Any, patterns: Any, slot: Any) -> Vec:
    return joined([look_up(row, starts + slot * WINDOWS, patterns + slot * VECTOR) for row in rows])


@inline
def gather(rows: tuple[int, ...], program: Program, vector: int) -> Vec:
    """One vector of the program's bytes from each row, end to end."""
    slot = vector * program.rounds
    picked: Vec = one_round(rows, program.starts, program.patterns, slot)
    while slot + 1 < (vector + 1) * program.rounds:
        slot += 1
        picked |= one_round(rows, program.starts, program.patterns, slot)
    return picked


@op
def scatter(rows: tuple[Vec, ...], index: Any, values: Vec) -> None:
    """Store an equal share of the values in each row, from element `index` on."""
    for row, share in zip(rows, values.pieces(values.lanes * values.kind.size // len(rows)), strict=True):
        (at(row, values.kind) + index).store(share)
