"""Transposition between a list of rows and a tile of columns.

It turns work along a row, which would need a shuffle for every tap, into work across vectors.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ...simd.isa import load_blocks
from ...simd.kinds import I64, Kind
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import BLOCK, at, transposed
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from .stage import crowds_one_set

TO_TILE, FROM_TILE, FROM_TILE_BY_ROWS = range(3)
SPAN = min(VECTOR, 2 * BLOCK)  # bytes


def _transpose(kind: Kind, reach: int, lines: Sequence[Vec], target: Callable[[int], Vec]) -> None:
    """`reach` bytes of each source line become as many elements of each target line as there are lines.

    The loads fill each vector from different lines, so that few shuffles, if any, have to cross a block.
    """
    side = BLOCK // kind.size
    share = min(len(lines) * reach // side, VECTOR) // reach * side  # the lines in one set of vectors
    sets = [
        transposed([load_blocks(lines[first + k : first + share : side], kind, reach) for k in range(side)])
        for first in range(0, len(lines), share)
    ]
    for line in range(reach // kind.size):
        blocks = [block for vectors in sets for block in vectors[line % side].pieces(BLOCK)]
        at(target(line), kind).store(joined(blocks[line // side :: reach // BLOCK]))


@op
def some_rows(rows: Any, first: Any, count: int) -> Any:
    return tuple(at(rows, I64)[first + row] for row in range(count))


@op
def rows_to_columns(kind: Kind, reach: int, rows: Any, offset: Any, tile: Any, column_bytes: Any) -> None:
    _transpose(kind, reach, [row + offset for row in rows], lambda column: tile + column * column_bytes)


@op
def columns_to_rows(kind: Kind, reach: int, wide: int, tile: Any, column_bytes: Any, rows: Any, offset: Any) -> None:
    _transpose(kind, reach, [tile + column * column_bytes for column in range(wide)], lambda row: rows[row] + offset)


def _in_patches(kind: Kind, reach: int, span: int) -> Callable[..., None]:
    """The transposition that reads `reach` bytes of a line at a time, and writes `span`."""
    size, side, tall = kind.size, reach // kind.size, span // kind.size

    @inline
    def from_tile(rows: int, height: int, first: int, tile: int, x: int, y: int) -> None:
        patch, targets = tile + (x * height + y) * size, at(rows, I64) + y
        columns_to_rows(kind, reach, tall, patch, height * size, targets, (first + x) * size)

    @inline
    def transpose(way: int, rows: int, height: int, first: int, count: int, tile: int) -> None:
        if way == TO_TILE:
            for y in overlapping(height, tall):
                sources = some_rows(rows, y, tall)
                for x in overlapping(count, side):
                    patch = tile + (x * height + y) * size
                    rows_to_columns(kind, reach, sources, (first + x) * size, patch, height * size)
        elif way == FROM_TILE:
            for x in overlapping(count, tall):
                for y in overlapping(height, side):
                    from_tile(rows, height, first, tile, x, y)
        else:  # many far rows at once would push each other's half-written cache lines out
            for y in overlapping(height, side):
                for x in overlapping(count, tall):
                    from_tile(rows, height, first, tile, x, y)

    return transpose


@native
def transposer(kind: Kind) -> Callable[..., None]:
    # Large patches take half the loads, and write whole cache lines where the registers hold enough for that.
    size, span = kind.size, max(min((32 if VECTOR == 64 else 16) * kind.size, 64), SPAN)
    small, large = _in_patches(kind, BLOCK, SPAN), _in_patches(kind, SPAN, span)
    # Where all rows share a cache set, its 8 ways hold those of a small patch. A large one takes up to 5x as long.
    has_few_ways = VECTOR == 32 and size == 4

    def transpose(way: int, rows: int, height: int, first: int, count: int, tile: int) -> None:
        """Copy between tile[x, y] and rows[y][first + x], for x below `count` and y below `height`.

        The lines that it reads must cover a BLOCK, and those that it writes a SPAN. It writes them in order.
        """
        read, written = (count, height) if way == TO_TILE else (height, count)
        is_crowded = has_few_ways and way == TO_TILE and crowds_one_set(at(rows, I64)[1] - at(rows, I64)[0])
        if read * size >= SPAN and written * size >= span and not is_crowded:
            large(way, rows, height, first, count, tile)
        else:
            small(way, rows, height, first, count, tile)

    return transpose
