"""The native thread pool, and the loop that runs a plan's steps on it.

Workers are plain OS threads that never take the GIL. They spin briefly after a job and then sleep
on a lock. The caller claims parts too, so it never waits for a wake-up, and a caller that finds
the pool taken works alone.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ..simd.isa import pause
from ..simd.kinds import F64, I64
from ..simd.language import inline, native
from ..simd.ops import address_of, at, clamp
from ..simd.records import Address, read
from ..simd.system import atomic_add, atomic_exchange, atomic_load, call, compare_and_swap, external
from .threads import MAX_THREADS

LEAST_GRAIN = 3


class Step(NamedTuple):
    """`task(args, operands, begin, end, scratch, workspace)` does items begin..end and returns 0 or a fault."""

    task: int
    args: Address
    items: int
    parts: int  # the most parts that are worth a thread's time
    operand: int = 0  # the first of the call's arrays that the task sees
    first: int = 0  # the number of the first item
    grain: int = LEAST_GRAIN  # of those parts, how many repay starting anew in a thread that already has one


class Header(NamedTuple):
    steps: Address
    length: int
    scratch: int  # bytes for each thread
    workspace: int  # bytes shared by all threads and steps of one call
    parts: int  # one, and those that its steps have beyond their first
    operand: int = 0


# The pool's words. Those that threads fight over have a cache line each.
OWNER, STARTED, MERGING, WORK, LAST_END, STREAK = range(6)
TICKET, DONE, FAULT = 8, 16, 17
STEP, OPERANDS, PARTS, SCRATCH, SCRATCH_BYTES, WORKSPACE = range(24, 30)
WORKERS, WORKER_WORDS = 32, 8
ASLEEP, LOCK, NUMBER = range(3)  # a worker's words
# TICKET holds (threads allowed << 32) + (parts taken from the back << 16) + parts left, so that one swap checks all.
PART_MASK = 0xFFFF
# Parts beyond one a thread make up for a worker that is late or slow.
PARTS_PER_THREAD = 4
# About 100 us. Waking a sleeper takes 10 to 30, so back-to-back calls should find workers awake.
SPIN_TURNS = 4096
STREAK_SECONDS = 100e-6  # between the calls of a streak, at most
WAKING_PARTS = 14  # that repay waking a worker

_POOL_BYTES = 8 * (WORKERS + WORKER_WORDS * MAX_THREADS)
_calloc = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_size_t, ctypes.c_size_t)(("PyMem_RawCalloc", ctypes.pythonapi))
POOL = -(-_calloc(_POOL_BYTES + 64, 1) // 64) * 64  # never freed: workers outlive the interpreter
MERGE_LOCK = POOL + 8 * MERGING  # for kernels whose threads share a result; a fork releases it
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: ctypes.memset(POOL, 0, _POOL_BYTES))

yield_core = external("SwitchToThread" if sys.platform == "win32" else "sched_yield")
start_thread = external("PyThread_start_new_thread")
new_lock = external("PyThread_allocate_lock")
acquire_lock = external("PyThread_acquire_lock")
release_lock = external("PyThread_release_lock")


@inline
def spin(turn: int) -> None:
    pause()
    if turn & 63 == 63:  # the thread that we wait for may need this very core
        yield_core()


@inline
def run_one_part(pool: Any, thread: int) -> bool:
    """Claim a part and run it. The job's words are only read after the claim, which pins them.

    Odd threads work from the back. So two threads keep to the same halves, which their caches may still hold.
    """
    ticket = atomic_load(pool + TICKET)
    left, behind, from_back = ticket & PART_MASK, ticket >> 16 & PART_MASK, thread & 1
    if left == 0 or thread >= ticket >> 32:
        return False
    if compare_and_swap(pool + TICKET, ticket, ticket - 1 + (from_back << 16)):
        step, parts = read(Step, pool[STEP]), pool[PARTS]
        part = parts - behind - (1 if from_back else left)
        begin, end = step.first + step.items * part // parts, step.first + step.items * (part + 1) // parts
        scratch = pool[SCRATCH] + thread * pool[SCRATCH_BYTES]
        fault = call(step.task, step.args, pool[OPERANDS], begin, end, scratch, pool[WORKSPACE])
        if fault:
            atomic_exchange(pool + FAULT, fault)
        atomic_add(pool + DONE, 1)
    return True


@native
def worker() -> Callable[..., None]:
    def work(address: int) -> None:
        me = at(address, I64)
        pool = me - me[NUMBER] * WORKER_WORDS - WORKERS
        idle = 0
        while idle >= 0:
            if run_one_part(pool, me[NUMBER]):
                idle = 0
            elif idle < SPIN_TURNS:
                spin(idle)
                idle += 1
            else:
                atomic_exchange(me + ASLEEP, 1)
                acquire_lock(me[LOCK], 1)
                idle = 0

    return work


@inline
def hire(pool: Any, threads: int) -> None:
    """Start the workers that are missing. Call it with the GIL. One that fails to start is just absent."""
    for number in range(pool[STARTED] + 1, threads):
        me = pool + WORKERS + number * WORKER_WORDS
        me[NUMBER], me[LOCK], pool[STARTED] = number, new_lock(), number
        if me[LOCK]:
            acquire_lock(me[LOCK], 1)
            start_thread(pool[WORK], me)


@inline
def worth_sharing(pool: Any, parts: int, now: Any, least_streak: int) -> Any:
    """A brief call is shared only in a streak of calls, which keeps the workers awake. Call it with the GIL."""
    pool[STREAK] = pool[STREAK] + 1 if now - at(pool + LAST_END, F64)[0] < STREAK_SECONDS else 0
    return parts >= WAKING_PARTS or pool[STREAK] >= least_streak


@inline
def share_step(pool: Any, step: int, operands: int, parts: int, threads: int) -> int:
    pool[STEP], pool[OPERANDS], pool[PARTS], pool[DONE], pool[FAULT] = step, operands, parts, 0, 0
    atomic_exchange(pool + TICKET, (threads << 32) + parts)
    for number in range(1, min(threads, parts)):
        other = pool + WORKERS + number * WORKER_WORDS
        if atomic_exchange(other + ASLEEP, 0):
            release_lock(other[LOCK])
    turn = 0
    while atomic_load(pool + DONE) < parts:
        if not run_one_part(pool, 0):
            spin(turn)
            turn += 1
    return pool[FAULT]  # type: ignore[no-any-return]


@inline
def run_steps(plan: Header, operands: Any, scratch: int, threads: int, pool: Any) -> int:
    """Run a plan to its end or first fault. `scratch` has room for the threads, then the workspace."""
    workspace, index, fault = scratch + threads * plan.scratch, 0, 0
    shared = threads > 1 and compare_and_swap(pool + OWNER, 0, 1)
    if shared:
        pool[SCRATCH], pool[SCRATCH_BYTES], pool[WORKSPACE] = scratch, plan.scratch, workspace
    while index < plan.length and not fault:
        step = read(Step, plan.steps, index)
        arrays = address_of(operands + plan.operand + step.operand)
        if shared and step.parts > 1:
            each = clamp(min(step.parts // step.grain, step.items) // threads, 1, PARTS_PER_THREAD)  # equal shares
            parts = min(min(step.parts, step.items), each * threads)
            fault = share_step(pool, plan.steps + index * STEP_BYTES, arrays, parts, threads)
        elif step.items:
            fault = call(step.task, step.args, arrays, step.first, step.first + step.items, scratch, workspace)
        index += 1
    if shared:
        atomic_exchange(pool + OWNER, 0)
    return fault


STEP_BYTES = 8 * len(Step._fields)


@native
def whole_plans() -> Callable[..., int]:
    def task(headers: int, operands: int, begin: int, end: int, scratch: int, _: int) -> int:
        """Each item is a plan, which one thread runs from start to finish."""
        for index in range(begin, end):
            fault: int = run_steps(read(Header, headers, index), at(operands, I64), scratch, 1, at(0, I64))
            if fault:
                return fault
        return 0

    return task
