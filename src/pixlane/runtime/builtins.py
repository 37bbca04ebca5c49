"""The two compiled functions on every call's path: one finds the key of its plan, the other runs it."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from ..simd import cpython as py
from ..simd.kinds import I32, I64
from ..simd.language import inline, native, op
from ..simd.ops import address_of, at
from ..simd.records import block_address, read
from ..simd.system import external, stack
from .pool import Header, hire, run_steps

WRITEABLE = 0x400  # among an array's flags
KEY_WORDS = 1024
ARRAY_WORDS = 3 + 2 * 64  # the most that one array adds

allocate = external("PyMem_RawMalloc")
free = external("PyMem_RawFree")
no_memory = external("PyErr_NoMemory")
release_gil, take_gil = external("PyEval_SaveThread"), external("PyEval_RestoreThread")


@inline
def describe_options(types: py.Known, options: int, words: Any) -> int:
    """Write each option's type, or its bits if it is a float. Returns the words used, KEY_WORDS if too many."""
    words[0], used, done = options, 1, 0
    while done < used < KEY_WORDS:  # a queue of objects, each replaced by its description
        item = words[done]
        words[done] = py.fields(item)[py.FLOAT_BITS] if py.type_of(item) == types.float else py.type_of(item)
        index, done = 0, done + 1
        while py.type_of(item) == types.tuple and index < py.fields(item)[py.LENGTH] and used < KEY_WORDS:
            words[used], used, index = py.tuple_item(item, index), used + 1, index + 1
    return used


@inline
def describe_array(array: int, words: Any) -> tuple[int, int, int]:
    """Write dtype, shape and strides. Returns the words used, and the bounds of the array's memory."""
    fields, axes = py.fields(array), py.axes_of(array)
    shape = at(fields[py.SHAPE], I64)
    strides = at(fields[py.STRIDES], I64)
    dtype = py.fields(fields[py.DESCR])
    words[0], words[1] = dtype[py.DESCR_CODES], axes
    low, high = fields[py.DATA], fields[py.DATA] + dtype[py.ITEM_SIZE]
    for axis in range(axes):
        words[2 + 2 * axis], words[3 + 2 * axis] = shape[axis], strides[axis]
        reach = max(shape[axis] - 1, 0) * strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return 2 + 2 * axes, low, high


@op
def is_number(codes: Any) -> Any:
    """Other dtypes have units, lengths or fields that their codes leave out."""
    kind = codes & 0xFF
    return reduce(operator.or_, (kind == code for code in b"biufc"))


@native
def describer() -> Callable[..., int]:
    def describe(context: int, arguments: int, _: int) -> Any:
        """describe(options, arrays): bytes that, with the options, decide which plan a call needs.

        They hold what `==` on the options overlooks (2 is not 2.0, and 0.0 is not -0.0), each array's
        geometry, and whether the last can be written without harm. What cannot be described gives b"".
        """
        types, words, arrays = py.known(context), stack(I64, KEY_WORDS), at(arguments, I64)[1]
        used = describe_options(types, at(arguments, I64)[0], words)
        last = py.fields(arrays)[py.LENGTH] - 1
        index, out_low, out_high = last, 0, 0
        while index >= 0 and used <= KEY_WORDS - ARRAY_WORDS:
            item = py.tuple_item(arrays, index)
            words[used] = py.type_of(item)
            if words[used] == types.ndarray:
                count, low, high = describe_array(item, words + used + 1)
                if not is_number(words[used + 1]):
                    break
                if index == last:
                    words[used] = at(py.fields(item) + py.FLAGS, I32)[0] & WRITEABLE
                    out_low = low
                    out_high = high
                else:
                    words[used] = int(low < out_high and out_low < high)
                used += count
            index, used = index - 1, used + 1
        return py.new_bytes(words, 8 * used if index < 0 else 0)

    return describe


@native
def launcher() -> Callable[..., int]:
    def launch(context: int, arguments: int, _: int) -> Any:
        """launch(header block, threads, worker, arrays, out): run a plan without the GIL and return its fault.

        `out` stands in for the last array. The caller has made sure that the arrays fit the plan.
        """
        given, pool = at(arguments, I64), at(py.as_int(py.known(context).extra), I64)
        plan, work = read(Header, block_address(given[0])), py.as_int(given[2])
        threads, count = py.as_int(given[1]) if work else 1, py.fields(given[3])[py.LENGTH]
        memory = allocate(8 * count + 64 + threads * plan.scratch + plan.workspace)
        if not memory:
            return no_memory()
        operands = at(memory, I64)
        for index in range(count):
            operands[index] = py.fields(py.tuple_item(given[3], index) if index < count - 1 else given[4])[py.DATA]
        hire(pool, threads, work)
        interpreter = release_gil()
        fault = run_steps(plan, operands, address_of(operands + count) + 63 & -64, threads, pool)
        take_gil(interpreter)
        free(memory)
        return py.from_int(fault)

    return launch
