"""The two compiled functions that run plans: one that is given, or one that an earlier call has left behind."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ..simd import cpython as py
from ..simd.kinds import F64, I32, I64
from ..simd.language import inline, native
from ..simd.ops import address_of, at
from ..simd.records import first_record, read
from ..simd.system import call, external, stack
from .description import KEY_WORDS, describe_call, mixed
from .pool import LAST_END, POOL, WORK, Header, hire, run_steps, worth_sharing
from .replay import REPLAYS, Ready, Replay

RECENT_BITS = 6  # of a place in the list of recent calls
MOST_REPLAYS = 8  # of one call in a row
NO_MEMORY, NOT_READY = -1, -2  # in place of a fault

allocate, free = external("PyMem_RawMalloc"), external("PyMem_RawFree")
no_memory = external("PyErr_NoMemory")
release_gil, take_gil = external("PyEval_SaveThread"), external("PyEval_RestoreThread")
are_equal = external("PyObject_RichCompareBool", I32)
compare_bytes = external("memcmp", I32)
_EQUAL = 2  # Py_EQ


class Recent(NamedTuple):
    """A call for `repeat` to recognise."""

    planner: Any = None
    options: Any = None
    description: Any = None
    thread_setting: Any = None
    ready: Any = None


class Globals(NamedTuple):
    """The objects that compiled code uses. Their addresses differ between processes."""

    recent: Any = [Recent()] * (1 << RECENT_BITS)
    last_calls: Any = np.zeros((1 << RECENT_BITS, 2), np.int64)  # for each place, a digest and how often it has come
    replays: Any = REPLAYS
    empty: Any = np.empty
    clock: Any = perf_counter
    pool: Any = POOL


class Call(NamedTuple):
    """The arguments of `repeat`."""

    planner: Any
    options: Any
    arrays: Any
    thread_setting: Any
    least_streak: Any


@inline
def seconds(known: Globals) -> Any:
    """0 if there is no memory for a float."""
    now, value = py.call_with(known.clock, 0), 0.0
    if now:
        value = at(py.fields(now) + py.FLOAT_BITS, F64)[0]
    else:
        py.clear_error()
    py.release(now)
    return value


@inline
def run_plan(known: Globals, ready: Ready, arrays: int, out: int, threads: int, least_streak: int) -> int:
    """Run it without the GIL, on up to so many threads, and return its fault. `out` stands in for the last array."""
    pool, count = at(py.as_int(known.pool), I64), py.fields(arrays)[py.LENGTH]
    parts = 1 if threads == 1 else read(Header, first_record(ready.alone)).parts
    if parts > 1 and not (threads and pool[WORK]):  # Python has yet to find the default, or to load the worker
        return NOT_READY
    threads = threads if parts > 1 and worth_sharing(pool, parts, seconds(known), least_streak) else 1
    plan = read(Header, first_record(ready.shared if threads > 1 else ready.alone))
    memory = allocate(8 * count + 64 + threads * plan.scratch + plan.workspace)
    if not memory:
        return NO_MEMORY
    operands = at(memory, I64)
    for index in range(count):
        operands[index] = py.fields(py.tuple_item(arrays, index) if index < count - 1 else out)[py.DATA]
    hire(pool, threads)
    interpreter = release_gil()
    fault = run_steps(plan, operands, address_of(operands + count) + 63 & -64, threads, pool)
    take_gil(interpreter)
    free(memory)
    if parts > 1:
        at(pool + LAST_END, F64)[0] = seconds(known)
    return fault


@native
def launcher() -> Callable[..., int]:
    def launch(context: int, arguments: int, _: int) -> Any:
        """launch(packed header, arrays, out, threads, least streak, worker): run a plan and return its fault.

        The caller has made sure that the arrays fit the plan. It passes the worker's address if threads may share it.
        """
        given, known = at(arguments, I64), py.unpacked(Globals, py.known(context).extra)
        pool, threads = at(py.as_int(known.pool), I64), py.as_int(given[3])
        if threads > 1:
            pool[WORK] = py.as_int(given[5])
        fault = run_plan(known, Ready(given[0], given[0], 0, 0), given[1], given[2], threads, py.as_int(given[4]))
        return no_memory() if fault == NO_MEMORY else py.from_int(fault)

    return launch


@inline
def is_same(recent: Recent, given: Call, words: Any, used: int) -> int:
    """-1 if an exception is set."""
    if recent.planner != given.planner or recent.thread_setting != given.thread_setting:
        return 0
    size = py.fields(recent.description)[py.LENGTH]
    if size != 8 * used or int(compare_bytes(py.bytes_data(recent.description), words, size)):
        return 0
    return int(are_equal(recent.options, given.options, _EQUAL))


@inline
def replayed(context: int, known: Globals, given: Call, place: int, digest: int) -> Any:
    """A new `Ready`, or 0. A call that keeps coming is left to Python, which makes it a recent one."""
    replay, last = py.look_up(known.replays, given.planner), at(py.fields(known.last_calls)[py.DATA], I64) + 2 * place
    last[0], last[1] = digest, last[1] + 1 if last[0] == digest else 0
    if not replay or last[1] >= MOST_REPLAYS:
        return 0
    how = py.unpacked(Replay, replay)
    return call(py.as_int(how.function), context, replay, given.planner, given.options, given.arrays)


@inline
def result_of(types: py.Known, known: Globals, given: Call, ready: Ready) -> Any:
    """0 if Python must see to the call, as it must for a fault; -1 if an exception is set."""
    out = py.tuple_item(given.arrays, py.fields(given.arrays)[py.LENGTH] - 1)
    if py.type_of(out) == types.ndarray:
        py.hold(out)
    else:
        is_dense = py.fields(ready.result)[py.LENGTH] == 2  # `np.empty` is a little quicker
        out = py.call_with(known.empty if is_dense else types.ndarray, ready.result)
    if not out:
        return -1
    threads, least_streak = py.as_int(given.thread_setting), py.as_int(given.least_streak)
    if run_plan(known, ready, given.arrays, out, threads, least_streak):
        py.release(out)
        return 0
    return out


@native
def repeater() -> Callable[..., int]:
    def repeat(context: int, arguments: int, _: int) -> Any:
        """repeat(*Call): the result, if the call is among the recent ones or fits a trace of its series.

        Otherwise it returns the call's place in their list. This takes half the time of the same steps in Python.
        """
        types, given, words = py.known(context), py.arguments_as(Call, arguments), stack(I64, KEY_WORDS)
        known = py.unpacked(Globals, types.extra)
        used, digest = describe_call(types, given.options, given.arrays, words, True)
        for index in range(used):
            digest = digest * 33 + words[index]
        place = mixed(digest, given.planner) >> 64 - RECENT_BITS & (1 << RECENT_BITS) - 1
        entry = py.held(py.list_item(known.recent, place))  # another thread may replace it meanwhile
        recent = py.unpacked(Recent, entry)
        result, ready = is_same(recent, given, words, used), 0
        if result > 0:
            ready = py.held(recent.ready)
        elif result == 0 and used:
            ready = replayed(context, known, given, place, digest + given.thread_setting)
            result = -1 if py.error() else 0
        if ready:
            result = result_of(types, known, given, py.unpacked(Ready, ready))
        py.release(ready)
        py.release(entry)
        return max(result, 0) if result else py.from_int(place)

    return repeat
