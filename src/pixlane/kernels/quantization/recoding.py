"""Bytes that become bytes, by a table.

Where a shuffle chooses from just 16 entries, each nibble has tables of its own. The result is a straight line, rounded.
So it is a part for the high nibble plus one for the low, plus 1 if the fractions of the two add up to that much.
Only the order of those fractions matters, so a row's count of carries stands for its own.
For 0.3 times a code, with nibbles of two bits:

    code           result     rise       carries    fraction
     0  1  2  3    0 0 1 1    0 0 1 1    0 0 1 0    1
     4  5  6  7    1 2 2 2    0 1 1 1    0 1 1 0    2
     8  9 10 11    2 3 3 3    0 1 1 1    0 1 1 0    2
    12 13 14 15    4 4 4 5    0 0 0 1    0 0 0 0    0
                       least  0 0 0 1    4 1 0 4  room
"""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

from ...simd.isa import HAS_BYTE_SHUFFLES, HAS_BYTE_TABLES, saturate, shuffled, translated
from ...simd.kinds import I8, U8, U16, Kind
from ...simd.language import op
from ...simd.ops import BLOCK, all_lanes, folded, minimum, select
from ...simd.target import VECTOR
from ...simd.values import Ptr, Vec, counted, filled, generic, joined

CAN_RECODE = HAS_BYTE_TABLES or HAS_BYTE_SHUFFLES
CODES = 256


class _Nibbles(NamedTuple):
    """Results count from their kind's least. The first three tables are for the high nibble."""

    above: Vec  # how far its part lies above 0, as the next does below, so that the sum saturates either way
    below: Vec
    fraction: Vec
    rise: Vec
    room: Vec  # the greatest fraction that does not carry


def _nibbles_of(results: Vec) -> _Nibbles:
    rows = results.pieces(BLOCK * results.kind.size)
    firsts, rises = joined([row[:1] for row in rows]), [row - row.lane(0) for row in rows]
    least = reduce(minimum, rises)
    fractions = [filled(folded(rise - least, add), results.kind, BLOCK) for rise in rises]
    rooms = [select(rise > least, fraction - 1, BLOCK) for rise, fraction in zip(rises, fractions, strict=True)]
    tables = firsts, -firsts, joined([fraction[:1] for fraction in fractions]), least, reduce(minimum, rooms)
    return _Nibbles(*(saturate(table, U8) for table in tables))


def _by_nibbles(codes: Vec, tables: _Nibbles) -> Vec:
    high, low = (codes.view(U16) >> 4).view(U8) & 15, codes & 15
    above, below, fraction, rise, room = (
        shuffled(joined([table] * (VECTOR // BLOCK)), nibble)
        for table, nibble in zip(tables, (high, high, high, low, low), strict=True)
    )
    rise += select(fraction.view(I8) > room.view(I8), filled(1, U8, VECTOR), 0)
    return generic("usub.sat", generic("uadd.sat", above, rise), below)


@op
def recoded(codes: Vec, table: Vec, kind: Kind) -> Any:
    """Any bytes as the kind that the table was made for."""
    if HAS_BYTE_TABLES:
        return translated(codes, table)
    tables = _Nibbles(*table.pieces(BLOCK)[: len(_Nibbles._fields)])
    return joined([_by_nibbles(piece, tables) for piece in codes.pieces(VECTOR)]) ^ 128 * (kind is I8)


def write_table(results: Vec, kind: Kind, table: Ptr) -> Any:
    """From the int16 that each byte becomes. Returns whether it is right, as rounding can bend the line at a tie."""
    wanted = saturate(results, kind).view(U8)
    table.store(wanted if HAS_BYTE_TABLES else joined(_nibbles_of(results - kind.min)))
    return all_lanes(recoded(counted(U8, CODES), table.load(CODES), kind) == wanted)
