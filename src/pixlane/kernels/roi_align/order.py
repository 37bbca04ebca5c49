"""An order of the boxes in which neighbours follow each other, and so find their part of the map in the cache."""

from collections.abc import Callable
from typing import NamedTuple

from ...simd.kinds import I64
from ...simd.language import inline, native
from ...simd.ops import at, clamp
from ...simd.records import Address, read
from ...simd.system import stack
from .boxes import Level, Pooling, field

GRID, MOST_IMAGES = 8, 16  # cells along a side of the map; further images share cells with earlier ones
MOST_CELLS = GRID * GRID * MOST_IMAGES


class Sorting(NamedTuple):
    pooling: Address
    first: int  # the boxes to sort
    stop: int


@inline
def cell_of(pooling: Pooling, boxes: int, box: int) -> int:
    """Of the box's centre. Every other row of cells runs backwards."""
    level = read(Level, pooling.levels)
    x = (field(pooling, boxes, box, 1) + field(pooling, boxes, box, 3)) * level.scale / (2 * level.width)
    y = (field(pooling, boxes, box, 2) + field(pooling, boxes, box, 4)) * level.scale / (2 * level.height)
    row, column = int(clamp(y * GRID, 0, GRID - 1)), int(clamp(x * GRID, 0, GRID - 1))
    image = int(field(pooling, boxes, box, 0)) % MOST_IMAGES
    return (image * GRID + row) * GRID + (GRID - 1 - column if row & 1 else column)


@native
def box_sorter() -> Callable[..., None]:
    def task(args: int, operands: int, _: int, __: int, ___: int, workspace: int) -> None:
        """A counting sort of checked boxes. Their numbers go to the start of the workspace."""
        job, boxes, places = read(Sorting, args), at(operands, I64)[0], stack(I64, MOST_CELLS)
        pooling, total = read(Pooling, job.pooling), 0
        cells = min(pooling.images, MOST_IMAGES) * GRID * GRID
        for cell in range(cells):
            places[cell] = 0
        for box in range(job.first, job.stop):
            places[cell_of(pooling, boxes, box)] += 1
        for cell in range(cells):
            places[cell], total = total, total + places[cell]
        for box in range(job.first, job.stop):
            cell = cell_of(pooling, boxes, box)
            at(workspace, I64)[places[cell]] = box
            places[cell] += 1

    return task
