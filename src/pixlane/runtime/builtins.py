"""The two compiled functions that run plans: one that is given, or that of a recent call."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..simd import cpython as py
from ..simd.kinds import I32, I64
from ..simd.language import inline, native, op
from ..simd.ops import address_of, at
from ..simd.records import block_address, read
from ..simd.system import external, stack
from .description import KEY_WORDS, describe_call, mixed
from .pool import Header, hire, run_steps

RECENT_BITS = 6  # of a place in the list of recent calls

allocate = external("PyMem_RawMalloc")
free = external("PyMem_RawFree")
no_memory = external("PyErr_NoMemory")
release_gil, take_gil = external("PyEval_SaveThread"), external("PyEval_RestoreThread")
are_equal, call_bare = external("PyObject_RichCompareBool", I32), external("PyObject_CallNoArgs")
compare_bytes = external("memcmp", I32)
_EQUAL = 2  # Py_EQ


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
