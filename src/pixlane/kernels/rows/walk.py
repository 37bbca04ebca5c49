"""Walking arrays of any rank and strides as a list of items, and reading numbers whose type only a plan knows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import convert
from ...simd.kinds import BOOL, F64, KINDS, Kind
from ...simd.language import inline, op
from ...simd.loops import overlapping
from ...simd.ops import at, store, switched
from ...simd.records import read
from ...simd.values import Vec

_RUN = 16


class Dim(NamedTuple):
    """An axis of `size` elements, with its stride in the source, in the destination and in a third array.

    It is walked `chunk` elements at a time. No chunk starts after `last`, so the final one may overlap.
    """

    size: int
    src: int
    dst: int
    other: int = 0
    chunk: int = 1
    last: int = 1 << 62

    @property
    def turns(self) -> int:
        return -(-self.size // self.chunk)


def merged(dims: Iterable[Dim]) -> list[Dim]:
    """The same walk, innermost axis first, over as few axes as there can be."""
    fewer: list[Dim] = []
    for dim in dims:
        size, src, dst, other, *walk = fewer[-1] if fewer else dim
        if fewer and dim[1:4] == (src * size, dst * size, other * size):
            fewer[-1] = Dim(size * dim.size, src, dst, other, *walk)
        elif dim.size != 1:
            fewer.append(dim)
    return fewer


def offsets_of(shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """Of all elements, in C order."""
    offsets = np.zeros(1, np.int64)
    for side, stride in zip(shape, strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(side) * stride).ravel()
    return offsets


def count_items(dims: Sequence[Dim]) -> int:
    items = 1
    for dim in dims:
        items *= dim.turns
    return items


class Place(NamedTuple):
    """An item's offsets in the three arrays, how many items follow it at even steps, and those steps."""

    src: int
    dst: int
    other: int
    followers: int
    steps: tuple[int, int, int]


@inline
def locate(dims: int, count: int, item: int) -> Place:
    """The first axis changes fastest."""
    src = dst = other = 0
    followers, steps = -1, (0, 0, 0)
    for index in range(count):
        dim, turn = read(Dim, dims, index), item
        if dim.size <= dim.chunk:
            continue
        turns = (dim.size + dim.chunk - 1) // dim.chunk if dim.chunk > 1 else dim.size
        if index < count - 1:
            item, turn = item // turns, item % turns
        if followers < 0:
            followers = max(turns - turn - 1 - int((turns - 1) * dim.chunk > dim.last), 0)
            steps = dim.src * dim.chunk, dim.dst * dim.chunk, dim.other * dim.chunk
        position = min(turn * dim.chunk, dim.last)
        src = src + position * dim.src
        dst = dst + position * dim.dst
        other = other + position * dim.other
    return Place(src, dst, other, followers, steps)


@inline
def next_place(dims: int, count: int, item: int, place: Place, later: int) -> Place:
    """`locate` for an item that comes so much `later` than the one at `place`. It spares most the divisions."""
    if place.followers < later:
        return locate(dims, count, item)
    src, dst, other = place.steps
    src, dst, other = place.src + later * src, place.dst + later * dst, place.other + later * other
    return Place(src, dst, other, place.followers - later, place.steps)


@op
def _copy_some(dst: Any, dst_stride: Any, src: Any, src_stride: Any, count: int, kind: Kind) -> None:
    for index in range(count):
        at(dst + index * dst_stride, kind).store(at(src + index * src_stride, kind).load(0))


@inline
def copy_elements(dst: Any, dst_stride: int, src: Any, src_stride: int, count: int, kind: Any) -> None:
    """Four at a time, as the speed of a shorter loop depends on where its code happens to lie."""
    if count >= 4:
        for index in range(0, count - 4, 4):
            _copy_some(dst + index * dst_stride, dst_stride, src + index * src_stride, src_stride, 4, kind)
        _copy_some(dst + (count - 4) * dst_stride, dst_stride, src + (count - 4) * src_stride, src_stride, 4, kind)
    else:
        for index in range(count):
            _copy_some(dst + index * dst_stride, dst_stride, src + index * src_stride, src_stride, 1, kind)


@op
def _every(step: int, src: Any, x: Any, kind: Kind) -> Any:
    return (at(src, kind) + x * step).load(_RUN * step)[::step]


def gatherer(kind: Kind) -> Callable[..., None]:
    """The function that copies elements to a dense buffer, where vectors can reach them."""
    size = kind.size

    def thinner(step: int) -> Callable[..., None]:
        @inline
        def thin_out(dst: int, src: int, count: int) -> None:
            for x in overlapping(count, _RUN):
                store(at(dst, kind) + x, _every(step, src, x, kind))

        return thin_out

    halve, third, quarter = map(thinner, (2, 3, 4))

    @inline
    def gather(dst: int, src: int, stride: int, count: int) -> None:
        """Loads reach to just before the next element, so the last goes alone."""
        done = count - 1
        if count > _RUN and stride == 2 * size:  # a picture's channel, as are the next two
            halve(dst, src, done)
        elif count > _RUN and stride == 3 * size:
            third(dst, src, done)
        elif count > _RUN and stride == 4 * size:
            quarter(dst, src, done)
        else:
            done = 0
        copy_elements(dst + done * size, size, src + done * stride, stride, count - done, kind)

    return gather


def number_code(dtype: np.dtype[Any]) -> int:
    """What `read_number` needs to know of a dtype, or 0 if it cannot read it."""
    return {"f": 0x10, "i": 0x20, "u": 0x30}[dtype.kind] + dtype.itemsize if dtype.char in "efdbhilqBHILQ" else 0


@op
def read_number(address: Any, code: Any, lanes: int) -> Vec:
    """As float64. With `lanes`, so many that lie side by side."""
    kinds = {number_code(kind.dtype): kind for kind in KINDS.values() if kind is not BOOL}
    return switched(code, kinds, lambda kind: convert(at(address, kind).load(lanes), F64))
