"""The compiled functions on every call's path: they find its plan and run it."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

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
RECENT_BITS = 6

allocate = external("PyMem_RawMalloc")
free = external("PyMem_RawFree")
no_memory = external("PyErr_NoMemory")
release_gil, take_gil = external("PyEval_SaveThread"), external("PyEval_RestoreThread")
are_equal, call_bare = external("PyObject_RichCompareBool", I32), external("PyObject_CallNoArgs")
as_int_or_minus_one, compare_bytes = external("PyLong_AsLongLongAndOverflow"), external("memcmp", I32)
_EQUAL = 2  # Py_EQ


@op
def mixed(digest: Any, word: Any) -> Any:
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
            digest = mixed(digest, as_int_or_minus_one(item, overflow) if kind == types.int else item)
    return used, digest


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


@inline
def describe_call(types: py.Known, options: int, arrays: int, words: Any) -> tuple[int, int]:
    """Write what, with the options, decides which plan a call needs. Returns the words used and the options' digest.

    They hold what `==` on the options overlooks (2 is not 2.0, and 0.0 is not -0.0), each array's
    geometry, and whether the last can be written without harm. What cannot be described takes none.
    """
    used, digest = describe_options(types, options, words)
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
    return used if index < 0 else 0, digest


@native
def describer() -> Callable[..., int]:
    def describe(context: int, arguments: int, _: int) -> Any:
        """describe(options, arrays): the words of `describe_call` as bytes."""
        given, words = at(arguments, I64), stack(I64, KEY_WORDS)
        used, _digest = describe_call(py.known(context), given[0], given[1], words)
        return py.new_bytes(words, 8 * used)

    return describe


@inline
def run_plan(plan: Header, arrays: int, out: int, threads: int, pool: Any) -> int:
    """Run it without the GIL, and return its fault, or -1 for lack of memory. `out` stands in for the last array."""
    count = py.fields(arrays)[py.LENGTH]
    memory = allocate(8 * count + 64 + threads * plan.scratch + plan.workspace)
    if not memory:
        return -1
    operands = at(memory, I64)
    for index in range(count):
        operands[index] = py.fields(py.tuple_item(arrays, index) if index < count - 1 else out)[py.DATA]
    interpreter = release_gil()
    fault = run_steps(plan, operands, address_of(operands + count) + 63 & -64, threads, pool)
    take_gil(interpreter)
    free(memory)
    return fault


@native
def launcher() -> Callable[..., int]:
    def launch(context: int, arguments: int, _: int) -> Any:
        """launch(header block, threads, worker, arrays, out): run a plan and return its fault.

        The caller has made sure that the arrays fit the plan.
        """
        given, pool = at(arguments, I64), at(py.as_int(py.known(context).extra), I64)
        work = py.as_int(given[2])
        threads = py.as_int(given[1]) if work else 1
        hire(pool, threads, work)
        fault = run_plan(read(Header, block_address(given[0])), given[3], given[4], threads, pool)
        return no_memory() if fault < 0 else py.from_int(fault)

    return launch


class Recent(NamedTuple):
    """A call that ran on one thread, for `repeat` to recognise."""

    planner: Any
    options: Any
    description: Any
    thread_setting: Any
    block: Any
    allocate_result: Any


@op
def unpacked(entry: Any) -> Recent:
    return Recent(*(py.tuple_item(entry, index) for index in range(len(Recent._fields))))


@inline
def run_if_same(types: py.Known, recent: Recent, given: Any, words: Any, used: int) -> Any:
    """The result; 0 if the call is another or has a fault; -1 if an exception is set."""
    if recent.planner != given[0] or recent.thread_setting != given[3]:
        return 0
    size = py.fields(recent.description)[py.LENGTH]
    if size != 8 * used or int(compare_bytes(py.bytes_data(recent.description), words, size)):
        return 0
    answer = int(are_equal(recent.options, given[1], _EQUAL))
    if answer < 1:
        return answer
    out = py.tuple_item(given[2], py.fields(given[2])[py.LENGTH] - 1)
    if py.type_of(out) == types.ndarray:
        py.hold(out)
    else:
        out = call_bare(recent.allocate_result)
    if not out:
        return -1
    if run_plan(read(Header, block_address(recent.block)), given[2], out, 1, at(0, I64)):
        py.release(out)
        return 0
    return out


@native
def repeater() -> Callable[..., int]:
    def repeat(context: int, arguments: int, _: int) -> Any:
        """repeat(planner, options, arrays, thread setting): the result, if the call is among the recent ones.

        Otherwise it returns the call's place in their list. This takes half the time of the same steps in Python.
        """
        types, given, words = py.known(context), at(arguments, I64), stack(I64, KEY_WORDS)
        used, digest = describe_call(types, given[1], given[2], words)
        for index in range(used):
            digest = digest * 33 + words[index]
        place = mixed(digest, given[0]) >> 64 - RECENT_BITS & (1 << RECENT_BITS) - 1
        entry = py.list_item(types.extra, place)
        py.hold(entry)  # another thread may replace it while the plan runs
        result = run_if_same(types, unpacked(entry), given, words, used)
        py.release(entry)
        return max(result, 0) if result else py.from_int(place)

    return repeat
