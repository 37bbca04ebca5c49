"""Transposition between a list of rows and a tile of columns.

It turns work along a row, which would need a shuffle for every tap, into work across vectors.
"""

from collections.abc import Callable
from typing import Any

from ...simd.isa import load_blocks
from ...simd.kinds import I64, Kind
from ...simd.language import native, op
from ...simd.loops import overlapping
from ...simd.ops import BLOCK, at, transposed
from ...simd.target import VECTOR
from ...simd.values import Vec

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
def to_tile(kind: Kind, span: int = SPAN) -> Callable[..., None]:
    size, columns, group = kind.size, BLOCK // kind.size, span // kind.size

    def transpose(rows: int, height: int, first: int, count: int, tile: int) -> None:
        """tile[x, y] = rows[y][first + x]. `count` covers BLOCK bytes or more, and `height` whole spans."""
        for y in range(0, height, group):
            sources = some_rows(rows, y, group)
            for x in overlapping(count, columns):
                rows_to_columns(kind, sources, (first + x) * size, tile + (x * height + y) * size, height * size)

    return transpose


@native
def from_tile(kind: Kind) -> Callable[..., None]:
    size, columns, group = kind.size, SPAN // kind.size, BLOCK // kind.size

    def transpose(rows: int, height: int, first: int, count: int, tile: int) -> None:
        """rows[y][first + x] = tile[x, y]. `count` covers SPAN bytes or more, and `height` whole BLOCKs."""
        for x in overlapping(count, columns):
            for y in range(0, height, group):
                source = tile + (x * height + y) * size
                columns_to_rows(kind, source, height * size, at(rows, I64) + y, (first + x) * size)

    return transpose
