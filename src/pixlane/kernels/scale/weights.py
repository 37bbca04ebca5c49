"""Resize as data: along one axis, each output is a weighted sum of consecutive inputs."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ...simd.kinds import I32, I64
from ...simd.language import native
from ...simd.ops import at
from ...simd.records import invoke

EXCLUDE, REPLICATE, CONSTANT = range(3)


class Table:
    """Output i is sum(weights[i, k] * input[first[i] + k]) + outside[i] * the border's constant.

    `first` never decreases, and no tap lies outside the input.
    """

    def __init__(self, first: np.ndarray, weights: np.ndarray, outside: np.ndarray) -> None:
        self.first, self.weights, self.outside = first, weights, outside
        self.taps: int = weights.shape[1]
        self.nbytes = first.nbytes + weights.nbytes + outside.nbytes

    def part(self, start: int, stop: int) -> tuple["Table", range]:
        """The table of some outputs, and the inputs that it reads, which it counts from 0."""
        first = self.first
        inputs = range(first.item(start), first.item(stop - 1) + self.taps)
        if stop - start == len(first) and not inputs.start:
            return self, inputs
        return Table(first[start:stop] - inputs.start, self.weights[start:stop], self.outside[start:stop]), inputs

    def widened(self, taps: int, inputs: int) -> "Table":
        """With as many taps, of which the new ones have no weight and lie within the inputs too."""
        if taps == self.taps:
            return self
        first, weights = np.minimum(self.first, inputs - taps), np.zeros((len(self.first), taps))
        np.put_along_axis(weights, (self.first - first)[:, None] + np.arange(self.taps), self.weights, 1)
        return Table(first, weights, self.outside)

    def without_gaps(self, origin: int = 0) -> tuple["Table", np.ndarray]:
        """The table for an input that holds only what it reads, and those inputs' indices plus `origin`."""
        count = len(self.first)
        first = np.empty(count, np.int32)
        used = np.empty(min(count * self.taps, self.first.item(-1) + self.taps), np.int64)
        size = invoke(gap_closer(), self.first, count, self.taps, origin, first, used)
        return Table(first, self.weights, self.outside), used[:size]


class Picks(Table):
    """A table in which each output is simply one of the inputs."""

    def __init__(self, first: np.ndarray) -> None:
        weights = np.empty((len(first), 1))
        weights.fill(1)  # `np.ones` takes several times as long
        super().__init__(first, weights, np.zeros(len(first)))


@native
def gap_closer() -> Callable[..., int]:
    def close(first: int, count: int, taps: int, origin: int, new_first: int, used: int) -> int:
        size = following = 0
        for i in range(count):
            start = at(first, I32)[i]
            following = max(following, start)
            while following < start + taps:
                at(used, I64)[size], size, following = origin + following, size + 1, following + 1
            at(new_first, I32)[i] = size - taps
        return size

    return close


class Sampling(Protocol):
    """How n inputs become m outputs."""

    @property
    def n(self) -> int: ...
    @property
    def m(self) -> int: ...
    def table(self) -> Table: ...


def table_from_taps(n: int, inputs: np.ndarray, weights: np.ndarray, border: int = REPLICATE) -> Table:
    """The table whose output i is sum(weights[i, k] * input[inputs[i, k]]), for inputs anywhere."""
    inside = inputs.clip(0, n - 1)
    kept = weights if border == REPLICATE else weights * (inside == inputs)
    outside = (weights - kept).sum(1)
    if border == EXCLUDE:
        kept = np.where(kept.any(1, keepdims=True), kept, weights)  # with no tap inside, the edge stands in
        kept, outside = kept / kept.sum(1, keepdims=True), 0 * outside
    first = np.minimum.accumulate(inside.min(1)[::-1])[::-1]
    taps = int((inside.max(1) - first).max()) + 1
    first = np.minimum(first, n - taps)
    places = inside + (np.arange(len(first)) * taps - first)[:, None]
    merged = np.bincount(places.ravel(), kept.ravel(), len(first) * taps)
    return Table(first.astype(np.int32), merged.reshape(-1, taps), outside)
