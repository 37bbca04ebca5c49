"""The one path from a Python call to a kernel: find the plan for these arrays and options, and launch it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..simd.cpython import builtin
from . import builtins, pool, threads
from .checks import as_array, check_writable
from .plan import BoundedCache, Plan

# planner(*arrays, *options) checks its arguments and plans. The last array is the output, or None.
Planner = Callable[..., Plan]

PLANS = BoundedCache()
_describe = builtin(globals(), "_describe", builtins.describer)
_launch = builtin(globals(), "_launch", builtins.launcher, pool.POOL)


def launch(plan: Plan, arrays: tuple[Any, ...], thread_count: int = 0) -> Any:
    """Run a plan on arrays that are known to fit it. Returns the last, allocated if it is None."""
    out = arrays[-1]
    if out is None:
        out = np.empty(plan.result.shape, plan.result.dtype)
    worker = 0
    if plan.is_parallel:
        thread_count = thread_count or threads.current or threads.get_num_threads()
        worker = thread_count > 1 and pool.worker().address
    if fault := _launch(plan.block, thread_count, worker, arrays, out):
        raise plan.explain(fault, *arrays)
    return out


def call(planner: Planner, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> Any:
    """Run `planner`'s plan on anything array-like. Only arguments that have not been seen are checked."""
    try:
        plan = PLANS.get((planner, options, _describe(options, arrays)))
    except TypeError:  # a list or an array among the options
        plan, options = None, frozen(options)
    if plan is None:
        out, arrays = arrays[-1], prepared(arrays)
        result = launch(planned(planner, options, arrays), arrays)
        return result if out is None else out
    return launch(plan, arrays)


def prepared(arrays: tuple[Any, ...]) -> tuple[Any, ...]:
    """Plain arrays in native byte order, no input sharing memory with the output."""
    inputs, out = [as_array("src", array) for array in arrays[:-1]], arrays[-1]
    if out is not None:
        out = check_writable("out", out)
        inputs = [array.copy() if np.may_share_memory(array, out) else array for array in inputs]
    return *inputs, out


def planned(planner: Planner, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> Plan:
    """The cached plan for prepared arrays."""
    description = _describe(options, arrays)
    key = planner, options, description
    try:
        plan: Plan | None = PLANS.get(key)
    except TypeError:  # the planner will say what is wrong with that option
        plan = description = None
    if plan is None:
        plan = planner(*arrays, *options)
        if description:
            PLANS.keep(key, plan)
    return plan


def frozen(value: Any) -> Any:
    """Lists and arrays as tuples, which can be part of a key."""
    if type(value) in (tuple, list):
        return tuple([item if type(item) in _PLAIN else frozen(item) for item in value])
    if isinstance(value, np.ndarray):
        return frozen(value.tolist())
    return value


_PLAIN = {int, float, str, bool, type(None)}
