"""Plans: what configuring a kernel yields, and what every way of running it launches."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..simd.records import Block, data_address
from .caches import Remembered
from .checks import check_output
from .pool import Header, Step, whole_plans

PART_NANOSECONDS = 8_000  # a worker that is awake pays from about this much work
LARGE_PLAN_BYTES = 256 << 10  # such a plan is too costly to make twice


class Spec(NamedTuple):
    """All that a planner may know of an array. Arrays and TensorInfos serve as well."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


def dense(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Spec:
    strides, stride = [], dtype.itemsize
    for side in reversed(shape):
        strides.append(stride)
        stride *= side
    return Spec(tuple(shape), tuple(strides[::-1]), dtype)


def allocation(spec: Spec) -> tuple[Any, ...]:
    """The arguments of `np.ndarray` that make such an array. It may be transposed, but has no gaps."""
    shape, strides, dtype = spec
    return (shape, dtype) if strides == dense(shape, dtype).strides else (shape, dtype, None, 0, strides)


def output(name: str, out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """The caller's `out`, checked, or the geometry of the array that will be allocated."""
    if out is None:
        if math.prod(shape) > 1 << 28:  # find out now that it cannot be had, not after planning its longest rows
            np.empty(shape, dtype)
        return dense(shape, dtype)
    check_output(name, out, shape, dtype)
    return out


def aligned(size: int) -> int:
    """Rounded up to whole cache lines."""
    return (size + 63) // 64 * 64


def aligned_table(count: int, dtype: np.dtype[Any]) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector of it straddles two."""
    room = np.empty(count + 64 // dtype.itemsize, dtype)
    start = -data_address(room) % 64 // dtype.itemsize
    return room[start : start + count]


def aligned_copy(values: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    table = aligned_table(values.size, dtype).reshape(values.shape)
    table[...] = values
    return table


def parts_for(items: int, nanoseconds: float) -> int:
    """Into how many parts work of about this duration may be cut, if it has that many items."""
    return math.floor(nanoseconds / PART_NANOSECONDS) + 1 if items > 1 else 1


def _unexpected(fault: int, *_: Any) -> Exception:
    return RuntimeError(f"a kernel reported fault {fault}")


class Plan:
    """Steps that run one after the other, each a function address and an argument block. Never changed.

    `result` describes the last array, which is the one written. `explain(fault, *arrays)` makes the
    error for a step that finds bad values. `name` is the micro-kernel's. `apart(threads)` may give a plan for the same
    bytes in which so many threads share less memory, since cores that have no cache in common are slow to read each
    other's writes.
    """

    __slots__ = ("apart", "block", "explain", "header", "name", "nbytes", "result", "steps")

    def __init__(
        self,
        steps: Sequence[Step],
        result: Spec,
        scratch: int = 0,
        workspace: int = 0,
        explain: Callable[..., Exception] = _unexpected,
        name: str = "",
        apart: Callable[[int], "Plan | None"] | None = None,
    ) -> None:
        self.steps, self.result, self.explain, self.name, self.apart = tuple(steps), result, explain, name, apart
        parts = 1 + sum([step.parts - 1 for step in steps])
        self.header = Header(Block(*steps), len(steps), aligned(scratch), workspace, parts)
        self.block = Block(self.header)
        self.nbytes = self.block.nbytes

    def in_parts(self, parts: int) -> "Plan":
        """The same plan, cut into this many parts whatever its size."""
        steps = [step._replace(parts=max(min(parts, step.items), 1), grain=1) for step in self.steps]
        return Plan(steps, self.result, self.header.scratch, self.header.workspace, self.explain, self.name, self.apart)


def side_by_side(plans: Sequence[tuple[Plan, int]], result: Spec) -> Plan:
    """Independent plans as one, a thread to a plan. Each comes with the index of its first array."""
    headers = Block(*(Header(*plan.header[:-1], operand) for plan, operand in plans))
    scratch = max((plan.header.scratch + plan.header.workspace for plan, _ in plans), default=0)
    step = Step(whole_plans().address, headers, len(plans), len(plans), grain=1)
    return Plan([step], result, scratch, explain=plans[0][0].explain if plans else _unexpected)


@Remembered
def for_threads(plan: Plan, threads: int) -> Plan:
    """The plan in which these threads work apart, or else the same one."""
    return (plan.apart and plan.apart(threads)) or plan
