"""The step for a job that changes nothing: one run of bytes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...runtime.plan import parts_for
from ...runtime.pool import Step
from ...simd.kinds import I64
from ...simd.language import native
from ...simd.ops import at
from ...simd.records import Block, read
from .moves import copy_run

ITEM_BYTES, NANOSECONDS_PER_BYTE = 4 << 10, 0.015


class _Run(NamedTuple):
    size: int


@native
def copier() -> Callable[..., None]:
    def task(args: int, operands: int, begin: int, end: int, _: int, __: int) -> None:
        arrays, start = at(operands, I64), begin * ITEM_BYTES
        copy_run(arrays[1] + start, arrays[0] + start, min(end * ITEM_BYTES, read(_Run, args).size) - start)

    return task


def copy_step(array: Any) -> Step:
    """From the first operand to the second, which are both dense and shaped like this one."""
    size = math.prod(array.shape) * array.dtype.itemsize
    items = -(-size // ITEM_BYTES)
    return Step(copier().address, Block(_Run(size)), items, parts_for(items, size * NANOSECONDS_PER_BYTE))
