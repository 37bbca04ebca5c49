"""Transposition between a list of rows and a tile of columns.

It turns work along a row, which would need a shuffle for every tap, into work across vectors.
"""

from collections.abc import Callable
from typing import Any

from ...simd.isa import load_blocks
from ...simd.kinds import I64, Kind
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import BLOCK, at, transposed
from ...simd.target import VECTOR
from ...simd.values import Vec

TO_TILE, FROM_TILE, FROM_TILE_BY_ROWS = range(3)
SPAN = min(VECTOR, 2 * BLOCK)  # bytes; with wider vectors a tile would outgrow the L1 cache


def _transpose(kind: Kind, span: int, source: Callable[[int], Vec], target: Callable[[int], Vec]) -> None:
    """BLOCK bytes of each source line become `span` bytes of each target line.

    The loads fill each vector's blocks from different lines, so no shuffle has to cross a block.
    """
    side = BLOCK // kind.size
    lines = [source(line) for line in range(span // kind.size)]
    for line, value in enumerate(transposed([load_blocks(lines[start::side], kind) for start in range(side)])):
        at(target(line), kind).store(value)


@op
def some_rows(rows: Any, first: Any, count: int) -> Any:
    return tuple(at(rows, I64)[first + row] for row in range(count))


@op
def rows_to_columns(kind: Kind, rows: Any, offset: Any, tile: Any, column_bytes: Any) -> None:
    _transpose(kind, len(rows) * kind.size, lambda row: rows[row] + offset, lambda column: tile + column * column_bytes)


@op
def columns_to_rows(kind: Kind, tile: Any, column_bytes: Any, rows: Any, offset: Any) -> None:
    _transpose(kind, SPAN, lambda column: tile + column * column_bytes, lambda row: rows[row] + offset)


@native
def transposer(kind: Kind, span: int = SPAN) -> Callable[..., None]:
    """Into a tile, it writes `span` bytes at a time."""
    size, side, tall, wide = kind.size, BLOCK // kind.size, span // kind.size, SPAN // kind.size

    @inline
    def to_tile(rows: int, height: int, first: int, count: int, tile: int) -> None:
        """tile[x, y] = rows[y][first + x]. `count` covers BLOCK bytes or more, and `height` a span."""
        for y in overlapping(height, tall):
            sources = some_rows(rows, y, tall)
            for x in overlapping(count, side):
                rows_to_columns(kind, sources, (first + x) * size, tile + (x * height + y) * size, height * size)

    @inline
    def from_tile(rows: int, height: int, first: int, tile: int, x: int, y: int) -> None:
        """rows[y][first + x] = tile[x, y], for SPAN bytes from x on and a BLOCK from y on."""
        columns_to_rows(kind, tile + (x * height + y) * size, height * size, at(rows, I64) + y, (first + x) * size)

    def transpose(way: int, rows: int, height: int, first: int, count: int, tile: int) -> None:
        if way == TO_TILE:
            to_tile(rows, height, first, count, tile)
        elif way == FROM_TILE:
            for x in overlapping(count, wide):
                for y in overlapping(height, side):
                    from_tile(rows, height, first, tile, x, y)
        else:  # many far rows at once would push each other's half-written cache lines out
            for y in overlapping(height, side):
                for x in overlapping(count, wide):
                    from_tile(rows, height, first, tile, x, y)

    return transpose
