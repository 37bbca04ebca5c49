"""The step that gives a result its starting values, for extremes to be merged into."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.pool import Step
from ...simd.kinds import I64, Kind, unsigned
from ...simd.language import native
from ...simd.loops import overlapping
from ...simd.ops import at, load, splat, store
from ...simd.records import Address, Block, read
from ...simd.target import VECTOR
from ..rows.walk import Dim, copy_elements, count_items, locate, merged


class _Reset(NamedTuple):
    dims: Address
    rank: int
    width: int
    stride: int
    high_offset: int
    values: Address  # the minimum's and the maximum's, in the result's dtype


@native
def resetter(kind: Kind) -> Callable[..., None]:
    size, lanes = kind.size, VECTOR // kind.size

    def task(args: int, operands: int, begin: int, end: int, _: int, __: int) -> None:
        job = read(_Reset, args)
        for item in range(begin, end):
            offset = locate(job.dims, job.rank, item).dst
            for side in range(2):
                dst = at(operands, I64)[1] + offset + side * job.high_offset
                value = job.values + side * size
                if job.stride == size and job.width >= lanes:
                    for x in overlapping(job.width, lanes):
                        store(at(dst, kind) + x, splat(load(at(value, kind), 0), kind, lanes))
                else:
                    copy_elements(dst, job.stride, value, 0, job.width, kind)

    return task


def reset_step(dst: Any, pair_axis: int, low: Any, high: Any) -> Step:
    dims = [Dim(side, 0, stride) for side, stride in zip(dst.shape, dst.strides, strict=True)]
    high_offset = dims.pop(pair_axis).dst
    inner, *dims = merged(reversed(dims)) or [Dim(1, 0, 0)]
    job = _Reset(Block(*dims), len(dims), inner.size, inner.dst, high_offset, np.array([low, high], dst.dtype))
    return Step(resetter(unsigned(dst.dtype.itemsize)).address, Block(job), count_items(dims), 1)
