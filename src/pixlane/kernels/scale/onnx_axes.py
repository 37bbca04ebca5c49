"""The coordinate and rounding modes of ONNX's Resize, as samplings."""

from typing import NamedTuple

import numpy as np

from .filters import CUBIC, TRIANGLE, Filtered
from .weights import EXCLUDE, REPLICATE, Picks, Sampling, Table

COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
)
ROUNDINGS = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


class OnnxAxis(NamedTuple):
    """`scale` need not be m / n. `start` and `end` are the region of interest."""

    n: int
    m: int
    scale: float
    coordinates: str
    start: float = 0
    end: float = 1

    def centres(self) -> np.ndarray:
        """Each output's input coordinate. The order of operations decides ties, and is the reference evaluator's."""
        n, m, scale, coordinates, start, end = self
        i = np.arange(m, dtype=np.float64)
        if coordinates == "tf_crop_and_resize":
            return (i * (end - start) * (n - 1) / (m - 1) if m > 1 else i + (end - start) * (n - 1) / 2) + start * (
                n - 1
            )
        if m == 1 and coordinates in ("align_corners", "pytorch_half_pixel"):
            return i
        if coordinates == "align_corners":
            return i * (n - 1) / (m - 1)
        if coordinates == "asymmetric":
            return i / scale
        offset = n / 2 * (1 - m / (scale * n)) if coordinates == "half_pixel_symmetric" else 0
        return offset + (i + 0.5) / scale - 0.5 * (coordinates != "tf_half_pixel_for_nn")

    def computed(self) -> range:
        """The outputs that are not extrapolated, in the order in which their inputs ascend."""
        if self.coordinates != "tf_crop_and_resize":
            return range(self.m)
        centres = self.centres()
        inside = np.flatnonzero((centres >= 0) & (centres <= self.n - 1))
        return range(inside[0], inside[-1] + 1)[:: -1 if self.end < self.start else 1] if inside.size else range(0)


class OnnxNearest(NamedTuple):
    n: int
    m: int
    axis: OnnxAxis
    rounding: str

    def table(self) -> Table:
        indices = ROUNDINGS[self.rounding](self.axis.centres()[self.axis.computed()])  # type: ignore[operator]
        return Picks(indices.clip(0, self.n - 1).astype(np.int32))


def onnx_sampling(
    axis: OnnxAxis, mode: str, rounding: str, cubic_a: float, antialias: bool, excludes: bool
) -> Sampling:
    """The sampling of the axis's computed outputs."""
    outputs = axis.computed()
    if mode == "nearest":
        return OnnxNearest(axis.n, len(outputs), axis, rounding)
    first, last = axis.centres()[[outputs[0], outputs[-1]]].tolist()
    kernel = (TRIANGLE, 1, 1.0) if mode == "linear" else (CUBIC, 2, cubic_a)
    unit = max(len(outputs) - 1, 1)  # so that both ends lie exactly where they should
    spread = unit * max(1, 1 / axis.scale) if antialias else unit
    return Filtered(
        axis.n, len(outputs), EXCLUDE if excludes else REPLICATE, *kernel, last - first, first * unit, unit, spread
    )
