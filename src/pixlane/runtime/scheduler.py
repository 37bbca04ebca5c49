"""Runs a kernel's window on the thread pool."""

from typing import NamedTuple

from ..simd.target import TARGET
from . import dispatch
from .checks import as_integer, one_of
from .kernel import Kernel
from .plan import side_by_side
from .tensor import TensorPack
from .threads import MAX_THREADS, get_num_threads
from .window import Window


class Hints(NamedTuple):
    """How to split: along `axis` (by default the kernel's choice), into one part for each thread
    ("static") or up to `threshold` parts that threads claim as they come free ("dynamic")."""

    axis: int | None = None
    strategy: str = "static"
    threshold: int = 0


class Scheduler:
    """All schedulers share the one pool. `threads=None` follows `get_num_threads`."""

    def __init__(self, threads: int | None = None) -> None:
        self._threads = None if threads is None else as_integer("threads", threads, 1, MAX_THREADS)

    @property
    def threads(self) -> int:
        return self._threads or get_num_threads()

    def split(self, kernel: Kernel, hints: Hints | None = None, window: Window | None = None) -> list[Window]:
        """The parts that scheduling makes: as many as the hints allow, each worth at least `get_mws`."""
        if not isinstance(hints, Hints | None):
            raise TypeError(f"hints is a {type(hints).__name__}; it must be a Hints")
        (axis, strategy, threshold), window = hints or Hints(), kernel.checked_window(window)
        one_of("strategy", strategy, ("static", "dynamic"))
        threshold = as_integer("threshold", threshold, -1, 1 << 24)
        axis = as_integer("axis", kernel.split_axis if axis is None else axis, -len(window), len(window) - 1)
        iterations = window[axis].iterations
        parts = min(iterations, self.threads if kernel.is_parallelisable else 1)
        if parts > 1 and strategy == "dynamic" and threshold > 0:
            parts = min(iterations, threshold)
        while parts > 1 and iterations // kernel.get_mws(TARGET, parts) < parts:
            parts -= 1
        return window.split(axis, parts) if parts else []

    def schedule(self, kernel: Kernel, hints: Hints | None = None) -> None:
        """Run the whole window on the tensors given to `configure`, and wait for it."""
        self.schedule_op(kernel, hints)

    def schedule_op(
        self, kernel: Kernel, hints: Hints | None = None, window: Window | None = None, pack: TensorPack | None = None
    ) -> None:
        """Run a window on the pack's tensors, and wait for it."""
        parts = self.split(kernel, hints, window)
        if hints is None or hints.axis is None:  # a plan can cut itself along the kernel's own axis
            for plan, arrays in kernel.launches(pack, [window]):
                dispatch.launch(plan.in_parts(len(parts)), arrays, self.threads)
        elif launches := kernel.launches(pack, parts):
            count = len(launches[0][1])
            plans = [(plan, index * count) for index, (plan, _) in enumerate(launches)]
            arrays = tuple(array for _, views in launches for array in views)
            dispatch.launch(side_by_side(plans, plans[-1][0].result), arrays, self.threads)
