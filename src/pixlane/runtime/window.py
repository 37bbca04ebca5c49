"""Windows: the part of a kernel's iteration space that one run covers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .checks import as_integer

_LIMIT = 1 << 62


class Dimension(NamedTuple):
    """The half-open range start..end, in steps."""

    start: int = 0
    end: int = 1
    step: int = 1

    @property
    def iterations(self) -> int:
        return (self.end - self.start) // self.step


def _as_dimension(given: Sequence[int] | range) -> Dimension:
    values = (given.start, given.stop, given.step) if isinstance(given, range) else given
    start, end, step = Dimension(*(as_integer("a window's bound", value, -_LIMIT, _LIMIT) for value in values))
    if end < start or step < 1 or (end - start) % step:
        raise ValueError(f"a window has the range {(start, end, step)}; whole steps must lead from start to end")
    return Dimension(start, end, step)


@dataclass(frozen=True, init=False)
class Window:
    """One (start, end[, step]) for each axis, in NumPy's order. Without axes, it is an unconfigured kernel's."""

    dimensions: tuple[Dimension, ...]

    def __init__(self, dimensions: Iterable[Sequence[int] | range] = ()) -> None:
        object.__setattr__(self, "dimensions", tuple(map(_as_dimension, dimensions)))

    @classmethod
    def from_shape(cls, shape: Sequence[int], steps: Sequence[int] | None = None) -> "Window":
        """The window over a whole shape. Each end is rounded up to a multiple of its step."""
        steps = steps or [1] * len(shape)
        return cls((0, -(-side // step) * step, step) for side, step in zip(shape, steps, strict=True))

    def __len__(self) -> int:
        return len(self.dimensions)

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self.dimensions)

    def __getitem__(self, axis: int) -> Dimension:
        return self.dimensions[axis]

    @property
    def shape(self) -> tuple[int, ...]:
        """The iterations along each axis."""
        return tuple(dimension.iterations for dimension in self)

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.dimensions else 0

    @property
    def slices(self) -> tuple[slice, ...]:
        """The index that picks this window out of an array."""
        return tuple(slice(*dimension) for dimension in self)

    def _axis(self, axis: int) -> int:
        return as_integer("axis", axis, -len(self), len(self) - 1) % len(self)

    def replace(self, axis: int, dimension: Sequence[int] | range) -> "Window":
        """This window with another range on one axis."""
        axis = self._axis(axis)
        return Window((*self.dimensions[:axis], dimension, *self.dimensions[axis + 1 :]))

    def split(self, axis: int, parts: int) -> list["Window"]:
        """Consecutive parts that differ by at most one iteration, the larger first. Some may be empty."""
        start, _, step = whole = self[self._axis(axis)]
        share, extra = divmod(whole.iterations, as_integer("parts", parts, 1, 1 << 24))
        bounds = [start + step * (part * share + min(part, extra)) for part in range(parts + 1)]
        return [self.replace(axis, (bounds[part], bounds[part + 1], step)) for part in range(parts)]

    def is_subwindow_of(self, full: "Window") -> bool:
        """On every axis it lies inside `full`, has its step, and starts a whole number of steps into it."""
        return len(self) == len(full) and all(
            outer.start <= inner.start
            and inner.end <= outer.end
            and inner.step == outer.step
            and (inner.start - outer.start) % outer.step == 0
            for inner, outer in zip(self, full, strict=True)
        )

    def collapse_if_possible(self, full: "Window", first: int = 0, last: int = -1) -> "Window":
        """Merge axes first..last into `last`, leaving (0, 1) on the others, if all of them are whole."""
        first, last = self._axis(first), self._axis(last)
        merged = self.dimensions[first : last + 1]
        if first >= last or merged != tuple((0, whole.end, 1) for whole in full.dimensions[first : last + 1]):
            return self
        flat = [(0, 1)] * (last - first) + [(0, math.prod(dimension.end for dimension in merged))]
        return Window((*self.dimensions[:first], *flat, *self.dimensions[last + 1 :]))

    def collapse(self, full: "Window", first: int = 0, last: int = -1) -> "Window":
        """As `collapse_if_possible`, but an axis that is not whole is an error."""
        for axis in range(self._axis(first), self._axis(last) + 1):
            if self[axis] != (0, full[axis].end, 1):
                raise ValueError(f"axis {axis} is {tuple(self[axis])}; only whole axes can be collapsed")
        return self.collapse_if_possible(full, first, last)
