"""What a `for` in compiled code can loop over: `range` with a positive step, and `overlapping`."""

from typing import Any

from .kinds import I64
from .language import op
from .ops import minimum
from .system import variable
from .values import Vec, as_value, builder


@op
def counting(*bounds: Any) -> Any:
    """`range`, without Python's care for negative steps and overflow."""
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    following = variable()
    builder().store(as_value(start).ir, following.ir)
    return following, as_value(stop), as_value(step)


@op
def overlapping(count: Any, lanes: Any) -> Any:
    """Where vectors must start to cover `count` elements, at least `lanes`: the last overlaps the one before."""
    return *counting(0, count, lanes), as_value(count) - lanes


@op
def advance(counter: Any) -> Any:
    """The loop's value, and whether there is one."""
    following, stop, step, *ceiling = counter
    value = Vec(builder().load(following.ir), I64, 0)
    builder().store((value + step).ir, following.ir)
    return minimum(value, *ceiling) if ceiling else value, value < stop
