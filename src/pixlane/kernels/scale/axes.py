"""Where each method, coordinate mode and library puts its taps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .filters import CUBIC, LANCZOS, TRIANGLE, Filtered
from .points import Nearest, OpenCvPair
from .weights import REPLICATE, Sampling, Table, table_from_taps

PILLOWS = ("pillow", "pillow12")


def mapping(n: int, m: int, coordinates: str) -> tuple[int, int, int]:
    """(step, origin, unit): output i lies at input coordinate (i * step + origin) / unit."""
    if coordinates == "half_pixel":
        return 2 * n, n - m, 2 * m
    return (n - 1, 0, m - 1) if coordinates == "align_corners" and m > 1 else (n, 0, m)


def nearest_axis(n: int, m: int, coordinates: str, like: str | None, ratio: float = 0) -> Nearest:
    """`ratio` is torch's step, if it is not n / m."""
    if coordinates == "half_pixel" and like in (*PILLOWS, "opencv"):
        return Nearest(n, m, n / m, lead=0.5, accumulates=True)
    if coordinates == "asymmetric" and like == "opencv":
        return Nearest(n, m, 1 / (m / n))
    if coordinates != "align_corners" and like == "torch":
        return Nearest(n, m, ratio or n / m, lead=0.5 * (coordinates == "half_pixel"), in_float32=True)
    step, origin, unit = mapping(n, m, coordinates)
    return Nearest(n, m, step, origin + unit / 2 * (coordinates != "asymmetric"), unit)  # halves round up


class Box(NamedTuple):
    """The plain mean of the inputs low..high, for `low, high = bounds(n, m, outputs, coordinates)`."""

    n: int
    m: int
    bounds: Callable[[int, int, np.ndarray, str], tuple[np.ndarray, np.ndarray]]
    border: int = REPLICATE
    coordinates: str = "half_pixel"

    def table(self) -> Table:
        low, high = self.bounds(self.n, self.m, np.arange(self.m)[:, None], self.coordinates)
        inputs = low + np.arange((high - low).max() + 1)
        return table_from_taps(self.n, np.minimum(inputs, high), (inputs <= high) / (high - low + 1), self.border)


def _acl_box(n: int, m: int, i: np.ndarray, coordinates: str) -> tuple[np.ndarray, np.ndarray]:
    step, _, unit = mapping(n, m, coordinates)
    centre, whole = (2 * i + 1) * step - unit, 2 * unit  # the coordinate is centre / whole
    middle, reach = centre // whole, -(-step // whole)
    low = middle - np.where(centre < (reach - 1) * whole, 1, reach)
    return low, middle + np.where(centre > (n - reach) * whole, (n * whole - centre) // whole, reach)


def _torch_box(n: int, m: int, i: np.ndarray, _: str) -> tuple[np.ndarray, np.ndarray]:
    return i * n // m, -(-(i + 1) * n // m) - 1


def _pillow_box(n: int, m: int, i: np.ndarray, _: str) -> tuple[np.ndarray, np.ndarray]:
    centre, width = (i + 0.5) * (n / m), max(n / m, 1.0)
    low = np.maximum((centre - width / 2 + 0.5).astype(np.int64), 0)
    high = np.minimum((centre + width / 2 + 0.5).astype(np.int64), n) - 1
    # Pillow then tests each of these against the box, and rounding can push the ends out of it.
    low += (low - centre + 0.5) * (1 / width) <= -0.5
    return low, np.maximum(high - ((high - centre + 0.5) * (1 / width) > 0.5), low)


def area_axis(n: int, m: int, coordinates: str, border: int, like: str | None, grows: bool, is_uint8: bool) -> Sampling:
    """`grows` says whether either axis of the image does."""
    if like == "acl":
        return Box(n, m, _acl_box, border, coordinates)
    if like == "torch" or like in PILLOWS:
        return Box(n, m, _torch_box if like == "torch" else _pillow_box)
    if like == "opencv" and grows:
        return OpenCvPair(n, m, True, is_uint8)
    # The overlap of two cells falls off linearly with their distance, and is at most the smaller cell.
    return Filtered(n, m, REPLICATE, TRIANGLE, 1, 2 * min(n, m) / (n + m), *mapping(n, m, "half_pixel"), n + m)


def filter_axis(
    n: int,
    m: int,
    method: str,
    antialias: bool,
    coordinates: str,
    border: int,
    like: str | None,
    single: bool,
    ratio: float = 0,
) -> Sampling:
    """`single` says that the data is float32 or narrower, for which torch's coordinates are float32.

    `ratio` is torch's step, if it is not n / m.
    """
    if n == m:
        return Nearest(n, m)
    sharper = like == "opencv" or (like == "torch" and not antialias)
    kernel: tuple[int, int, int, int, float, float] = (n, m, border, TRIANGLE, 1, 1)
    if method == "bicubic":
        kernel = n, m, border, CUBIC, 2, -0.75 if sharper else -0.5
    elif method == "lanczos":
        kernel = n, m, border, LANCZOS, 4 if like == "opencv" else 3, 0
    step, origin, unit = mapping(n, m, coordinates)
    if like == "torch" and coordinates != "asymmetric":
        corners = coordinates == "align_corners"
        scale = 0.0 if corners and m == 1 else ratio or step / unit
        scale = float(np.float32(scale)) if single else scale
        if antialias:
            return Filtered(
                *kernel, scale, 0, 1, lead=0.5, lag=0.5, inverse=1 / max(scale, 1), centre_in_float32=single
            )
        half, normalised = 0.5 * (not corners), border != REPLICATE
        return Filtered(
            *kernel, scale, -half, 1, lead=half, centre_in_float32=single, normalised=normalised, floor_in_float32=True
        )
    if like in PILLOWS and coordinates == "half_pixel":
        return Filtered(*kernel, n / m, 0, 1, lead=0.5, lag=0.5, inverse=1 / max(n / m, 1) if antialias else 1)
    return Filtered(*kernel, step, origin, unit, max(step, unit) if antialias else unit)
