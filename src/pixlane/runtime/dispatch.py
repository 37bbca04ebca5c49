"""The one path from a Python call to a kernel: find the plan for these arrays and options, and launch it."""

from array import array
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ..simd.cpython import builtin
from . import builtins, pool, threads
from .caches import Budget
from .checks import as_array, check_writable, frozen
from .description import describer
from .plan import Plan, for_threads

# planner(*arrays, *options) checks its arguments and plans. The last array is the output, or None.
Planner = Callable[..., Plan]

PLANS: dict[tuple[Any, ...], Plan] = {}
_budget = Budget(PLANS)
LARGE_PLAN_BYTES = 256 << 10  # such a plan is too costly to make twice
_seen = array("q", bytes(8 * 1021))
RECENT = [builtins.Recent(*[None] * 6)] * (1 << builtins.RECENT_BITS)
_repeat = builtin(globals(), "_repeat", builtins.repeater, RECENT)
_describe = builtin(globals(), "_describe", describer)
_launch = builtin(globals(), "_launch", builtins.launcher, pool.POOL)


def launch(plan: Plan, arrays: tuple[Any, ...], thread_count: int = 0) -> np.ndarray:
    """Run a plan on arrays that are known to fit it. Returns the last, allocated if it is None."""
    out: np.ndarray | None = arrays[-1]
    if out is None:
        out = np.empty(plan.result.shape, plan.result.dtype)
    if plan.is_parallel and (thread_count or threads.current) != 1:
        thread_count = thread_count or threads.worth_using(plan.is_brief)
        plan = for_threads[plan, thread_count] if plan.apart and thread_count > 1 else plan
        fault = _launch(plan.block, thread_count, thread_count > 1 and pool.worker().address, arrays, out)
        threads.last_end = perf_counter()
    else:
        fault = _launch(plan.block, 1, 0, arrays, out)
    if fault:
        raise plan.explain(fault, *arrays)
    return out


def call(planner: Planner, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> np.ndarray:
    """Run `planner`'s plan on anything array-like. Only arguments that have not been seen are checked."""
    found: np.ndarray | int = _repeat(planner, options, arrays, threads.current)
    if type(found) is np.ndarray:
        return found
    try:
        plan = PLANS.get(key := (planner, options, _describe(options, arrays)))
    except TypeError:  # a list or an array among the options
        return _call_on_anything(planner, frozen(options), arrays)
    if plan is None:
        if not key[2] or not _is_prepared(arrays):
            return _call_on_anything(planner, options, arrays)
        plan = _new_plan(key, arrays)
    elif (not plan.is_parallel or threads.current == 1) and plan.nbytes <= LARGE_PLAN_BYTES:
        allocate = partial(np.empty, plan.result.shape, plan.result.dtype)
        RECENT[found] = builtins.Recent(*key, threads.current, plan.block, allocate)
    return launch(plan, arrays)


def types_of(options: tuple[Any, ...]) -> bytes:
    """What `==` on options overlooks: 2 is not 2.0, and 0.0 is not -0.0."""
    return _describe(options, ())  # type: ignore[no-any-return]


def _is_prepared(arrays: tuple[Any, ...]) -> bool:
    """A quick test for the usual call on a new shape."""
    for given in arrays[:-1]:
        if type(given) is not np.ndarray or not given.dtype.isnative:
            return False
    return arrays[-1] is None


def _call_on_anything(planner: Planner, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> np.ndarray:
    out, arrays = arrays[-1], prepared(arrays)
    result = launch(planned(planner, options, arrays), arrays)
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
    key = planner, options, _describe(options, arrays)
    try:
        plan: Plan | None = PLANS.get(key) if key[2] else planner(*arrays, *options)
    except TypeError:  # if an option cannot be hashed, the planner will say what is wrong with it
        return planner(*arrays, *options)
    return plan or _new_plan(key, arrays)


def _new_plan(key: tuple[Planner, tuple[Any, ...], bytes], arrays: tuple[Any, ...]) -> Plan:
    """Plans are kept from their second use on. A data set's sizes seldom repeat, and keeping theirs is slow."""
    plan, mark = key[0](*arrays, *key[1]), hash(key)
    if _seen[mark % len(_seen)] == mark or plan.nbytes > LARGE_PLAN_BYTES:
        _budget.keep(PLANS, key, plan)
    _seen[mark % len(_seen)] = mark
    return plan
