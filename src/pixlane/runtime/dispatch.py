"""The one path from a Python call to a kernel: find the plan for these arrays and options, and launch it."""

from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from ..simd.cpython import builtin
from . import builtins, pool, threads
from .caches import Budget
from .checks import as_array, check_writable, frozen
from .description import describer
from .plan import LARGE_PLAN_BYTES, Plan, allocation, for_threads
from .replay import Ready
from .tracing import SIZE_OPTIONS, count_miss

# planner(*arrays, *options) checks its arguments and plans. The last array is the output, or None.
Planner = Callable[..., Plan]

PLANS: dict[tuple[Any, ...], Plan] = {}
_budget = Budget(PLANS)
_seen = array("q", bytes(8 * 1021))
_GLOBALS = builtins.Globals()
_repeat = builtin(globals(), "_repeat", builtins.repeater, _GLOBALS)
_describe = builtin(globals(), "_describe", describer)
_launch = builtin(globals(), "_launch", builtins.launcher, _GLOBALS)


def launch(plan: Plan, arrays: tuple[Any, ...], thread_count: int = 0) -> np.ndarray:
    """Run a plan on arrays that are known to fit it. Returns the last, allocated if it is None."""
    out: np.ndarray | None = arrays[-1]
    if out is None:
        out = np.ndarray(*allocation(plan.result))
    if (thread_count or threads.current) != 1 and (parts := plan.header.parts) > 1:
        least_streak = 0 if thread_count or parts >= pool.WAKING_PARTS else threads.LEAST_STREAK
        count = thread_count or threads.get_num_threads()
        shared = for_threads(plan, count) if plan.apart and count > 1 and not least_streak else plan
        fault = _launch(shared.block.packed, arrays, out, count, least_streak, count > 1 and pool.worker().address)
    else:
        fault = _launch(plan.block.packed, arrays, out, 1, 0, 0)
    if fault:
        raise plan.explain(fault, *arrays)
    return out


def call(planner: Planner, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> np.ndarray:
    """Run `planner`'s plan on anything array-like. Only arguments that have not been seen are checked."""
    found: np.ndarray | int = _repeat(planner, options, arrays, threads.current, threads.LEAST_STREAK)
    if type(found) is np.ndarray:
        return found
    try:
        plan = PLANS.get(key := (planner, options, _describe(options, arrays, True)))
    except TypeError:  # a list or an array among the options
        return _call_on_anything(planner, frozen(options), arrays)
    if plan is None:
        if not key[2] or not _is_prepared(arrays):
            return _call_on_anything(planner, options, arrays)
        plan = _new_plan(key, arrays)
    elif plan.nbytes <= LARGE_PLAN_BYTES:
        setting = threads.current
        shared = for_threads(plan, setting) if plan.apart and setting > 1 else plan
        ready = Ready(plan.block.packed, shared.block.packed, allocation(plan.result), (plan, shared))
        _GLOBALS.recent[found] = builtins.Recent(*key, setting, ready)
    return launch(plan, arrays)


def _is_prepared(arrays: tuple[Any, ...]) -> bool:
    """A quick test for the usual call on a new shape."""
    for given in arrays[:-1]:
        if type(given) is not np.ndarray or not given.dtype.isnative:
            return False
    return arrays[-1] is None


def _call_on_anything(planner: Planner, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> np.ndarray:
    out, arrays = arrays[-1], prepared(arrays)
    found = _repeat(planner, options, arrays, threads.current, threads.LEAST_STREAK)
    result = found if type(found) is np.ndarray else launch(planned(planner, options, arrays), arrays)
    return result if out is None else out


def prepared(arrays: tuple[Any, ...]) -> tuple[Any, ...]:
    """Plain arrays in native byte order, no input sharing memory with the output."""
    inputs, out = [as_array("src", given) for given in arrays[:-1]], arrays[-1]
    if out is not None:
        out = check_writable("out", out)
        inputs = [given.copy() if np.may_share_memory(given, out) else given for given in inputs]
    return *inputs, out


def planned(planner: Planner, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> Plan:
    """The plan for prepared arrays, from the cache if it is there."""
    key = planner, options, _describe(options, arrays, True)
    try:
        plan: Plan | None = PLANS.get(key) if key[2] else planner(*arrays, *options)
    except TypeError:  # if an option cannot be hashed, the planner will say what is wrong with it
        return planner(*arrays, *options)
    return plan or _new_plan(key, arrays)


def _new_plan(key: tuple[Planner, tuple[Any, ...], bytes], arrays: tuple[Any, ...]) -> Plan:
    """Plans are kept from their second use on. A data set's sizes seldom repeat, and keeping theirs is slow."""
    (planner, options, _), mark = key, hash(key)
    plan = planner(*arrays, *options)
    if planner in SIZE_OPTIONS:
        count_miss(planner, options, arrays, _describe(options, arrays, False))
    if _seen[mark % len(_seen)] == mark or plan.nbytes > LARGE_PLAN_BYTES:
        _budget.keep(PLANS, key, plan, len(key[2]))
    _seen[mark % len(_seen)] = mark
    return plan
