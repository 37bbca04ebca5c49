"""What a plan depends on beside the values of its options, written as words by compiled code."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from ..simd import cpython as py
from ..simd.kinds import I32, I64
from ..simd.language import inline, native, op
from ..simd.ops import at
from ..simd.system import stack

WRITEABLE, C_CONTIGUOUS = 0x400, 0x1  # among an array's flags
KEY_WORDS = 4096  # enough for a list of about 400 images
ARRAY_WORDS = 3 + 2 * 64  # the most that one array adds


@op
def mixed(digest: Any, word: Any) -> Any:
    """The factor is 2**64 over the golden ratio, which spreads any change into the high bits."""
    return (digest + word) * -0x61C8864680B583EB


@inline
def describe_options(types: py.Known, options: int, words: Any) -> tuple[int, int]:
    """Write each option's type, or its bits if it is a float.

    Returns the words used, KEY_WORDS if too many, and a digest that a call from the same line of code repeats.
    """
    words[0], used, done, digest, overflow = options, 1, 0, 0, stack(I32, 1)
    while done < used < KEY_WORDS:  # a queue of objects, each replaced by its description
        item, kind = words[done], py.type_of(words[done])
        words[done] = py.fields(item)[py.FLOAT_BITS] if kind == types.float else kind
        index, done = 0, done + 1
        if kind == types.tuple:
            while index < py.fields(item)[py.LENGTH] and used < KEY_WORDS:
                words[used], used, index = py.tuple_item(item, index), used + 1, index + 1
        elif kind != types.float:
            digest = mixed(digest, py.as_int_or_minus_one(item, overflow) if kind == types.int else item)
    return used, digest


@inline
def describe_array(array: int, words: Any, has_sizes: bool) -> tuple[int, int, int]:
    """Write dtype, shape and strides. Returns the words used, and the bounds of the array's memory."""
    fields, axes = py.fields(array), py.axes_of(array)
    shape = at(fields[py.SHAPE], I64)
    strides = at(fields[py.STRIDES], I64)
    dtype = py.fields(fields[py.DESCR])
    words[0], words[1] = dtype[py.DESCR_CODES], axes
    low, high = fields[py.DATA], fields[py.DATA] + dtype[py.ITEM_SIZE]
    for axis in range(axes):
        words[2 + 2 * axis], words[3 + 2 * axis] = (shape[axis], strides[axis]) if has_sizes else (0, 0)
        reach = max(shape[axis] - 1, 0) * strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return 2 + 2 * axes, low, high


@op
def is_number(codes: Any) -> Any:
    """Other dtypes have units, lengths or fields that their codes leave out."""
    kind = codes & 0xFF
    return reduce(operator.or_, (kind == code for code in b"biufc"))


@inline
def describe_call(types: py.Known, options: int, arrays: int, words: Any, has_sizes: bool) -> tuple[int, int]:
    """Write what, with the options, decides which plan a call needs. Returns the words used and the options' digest.

    They hold what `==` on the options overlooks (2 is not 2.0, and 0.0 is not -0.0), each array's
    geometry, and whether the last can be written without harm. What cannot be described takes none.
    Without sizes, it is the outline that a series of calls shares.
    """
    used, digest = describe_options(types, options, words)
    last = py.fields(arrays)[py.LENGTH] - 1
    index, out_low, out_high = last, 0, 0
    while index >= 0 and used <= KEY_WORDS - ARRAY_WORDS:
        item = py.tuple_item(arrays, index)
        words[used] = py.type_of(item)
        if words[used] == types.ndarray:
            count, low, high = describe_array(item, words + used + 1, has_sizes)
            if not is_number(words[used + 1]):
                break
            if index == last:
                words[used] = at(py.fields(item) + py.FLAGS, I32)[0] & (WRITEABLE | C_CONTIGUOUS)
                out_low = low
                out_high = high
            else:
                words[used] = int(low < out_high and out_low < high)
            used += count
        index, used = index - 1, used + 1
    return used if index < 0 else 0, digest


@native
def describer() -> Callable[..., int]:
    def describe(context: int, arguments: int, _: int) -> Any:
        """describe(options, arrays, has sizes): the words of `describe_call` as bytes."""
        given, words = at(arguments, I64), stack(I64, KEY_WORDS)
        used, _digest = describe_call(py.known(context), given[0], given[1], words, py.as_int(given[2]) != 0)
        return py.new_bytes(words, 8 * used)

    return describe
