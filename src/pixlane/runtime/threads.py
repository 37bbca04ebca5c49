"""How many threads a call may use."""

import os
import sys
from pathlib import Path

from .checks import as_integer

MAX_THREADS = 256

current = 0  # what calls read; 0 until the default is first needed
_chosen = 0
LEAST_STREAK = 4  # calls in quick succession, from which on even brief ones are shared


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:  # a container's share of the CPU
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return min(cores, -(-quota // period))


def _from_environment(name: str) -> int:
    first = os.environ.get(name, "").split(",")[0].strip()  # OpenMP allows a list, outermost level first
    return int(first) if first.isdecimal() else 0


def _in_multiprocessing_child() -> bool:
    processes = sys.modules.get("multiprocessing.process")
    # A spawned child imports the main module before it learns of its parent; `_inheriting` marks that time.
    return processes is not None and bool(
        processes.parent_process() or getattr(processes.current_process(), "_inheriting", False)
    )


def get_num_threads() -> int:
    """The most threads that one call uses, its caller included.

    Until `set_num_threads` is called, it is the first of these that applies: PIXLANE_NUM_THREADS,
    1 in a `multiprocessing` child, OMP_NUM_THREADS, the cores that this process may use.
    """
    global current
    current = current or min(
        _from_environment("PIXLANE_NUM_THREADS")
        or int(_in_multiprocessing_child())
        or _from_environment("OMP_NUM_THREADS")
        or _usable_cores(),
        MAX_THREADS,
    )
    return current


def set_num_threads(n: int) -> None:
    """Set the most threads that one call uses, from 1 to 256. Results do not depend on it."""
    global current, _chosen
    current = _chosen = as_integer("n", n, 1, MAX_THREADS)


def _forget_default() -> None:
    global current
    current = _chosen


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_default)
