"""Calibration: the range of many arrays, and the quantization that covers it."""

from typing import Any

import numpy as np

from .functions import min_max
from .kernels.quantization.planner import CODES
from .runtime.checks import as_array, as_dtype, as_flag, as_integer, one_of


class MinMaxObserver:
    """Keeps the extremes of all that it is shown: of whole arrays, or of each index along `axis`.

    NaN raises, unless `nan="skip"`. Workers each keep an observer, which pickles, and one `merge`s them.

    >>> MinMaxObserver().update([-1.0, 0.5]).update([1.55]).qparams("uint8")
    (np.float32(0.01), np.uint8(100))
    """

    def __init__(self, axis: int | None = None, *, nan: str = "raise") -> None:
        self.axis = None if axis is None else as_integer("axis", axis, -64, 63)
        self.nan = one_of("nan", nan, ("raise", "skip"))
        self._range: tuple[Any, Any] = None, None

    @property
    def min(self) -> Any:
        """The least value so far, for each channel if there is an axis. None before any data."""
        return self._range[0]

    @property
    def max(self) -> Any:
        return self._range[1]

    def update(self, values: Any) -> "MinMaxObserver":
        """Take in one more array. An error leaves the observer as it was."""
        array = as_array("values", values)
        kept = None if self.axis is None else as_integer("axis", self.axis, -array.ndim, array.ndim - 1) % array.ndim
        if array.size:
            others = tuple(axis for axis in range(array.ndim) if axis != kept)
            low, high = min_max(array, others, skip_nan=self.nan == "skip")
            if self.nan == "raise" and np.any(low != low):
                raise ValueError("values holds NaN; pass nan='skip' to the observer to leave it out")
            self._widen("values", low, high)
        return self

    def merge(self, other: "MinMaxObserver") -> "MinMaxObserver":
        """Take in all that another observer has seen."""
        if not isinstance(other, MinMaxObserver):
            raise TypeError(f"other is a {type(other).__name__}; it must be a MinMaxObserver")
        if other.axis != self.axis:
            raise ValueError(f"other has axis {other.axis}; it must have this observer's, {self.axis}")
        if other.min is not None:
            self._widen("other", other.min, other.max)
        return self

    def _widen(self, name: str, low: Any, high: Any) -> None:
        if self.min is not None and low.shape != self.min.shape:
            raise ValueError(f"{name} has {low.size} channels; it must have {self.min.size}, as before")
        self._range = (low, high) if self.min is None else (np.fmin(self.min, low), np.fmax(self.max, high))

    def qparams(self, dtype: Any = "uint8", *, symmetric: bool = False, like: str = "onnxruntime") -> tuple[Any, Any]:
        """(scale, zero_point) for the range widened to hold 0, as "onnxruntime" or "torch" would choose them."""
        codes, symmetric = as_dtype("dtype", dtype, CODES), as_flag("symmetric", symmetric)
        rule = {"onnxruntime": _as_onnxruntime, "torch": _as_torch}[one_of("like", like, ("onnxruntime", "torch"))]
        if self.min is None:
            raise ValueError("the observer has seen no values; call update first")
        with np.errstate(over="ignore", invalid="ignore"):
            low, high = np.minimum(np.float32(self.min), 0), np.maximum(np.float32(self.max), 0)
            if symmetric:
                high = np.maximum(-low, high)
                low = -high
            scale, zero_point = rule(low, high, np.iinfo(codes).min, np.iinfo(codes).max, symmetric)
        if not np.isfinite(scale).all():
            raise ValueError(f"the observed range is {self.min} to {self.max}; a scale needs it finite in float32")
        return np.asarray(scale, np.float32)[()], np.asarray(zero_point).astype(codes)[()]


def _as_onnxruntime(low: Any, high: Any, least: int, most: int, symmetric: bool) -> tuple[Any, Any]:
    least = -most if symmetric and least < 0 else least
    scale: Any = (np.float64(high) - np.float64(low)) / (most - least)
    is_zero = scale < np.finfo(np.float32).tiny
    scale = np.where(is_zero, 1, scale)
    return scale, np.where(is_zero, 0, round((least + most) / 2) if symmetric else np.rint(least - low / scale))


def _as_torch(low: Any, high: Any, least: int, most: int, symmetric: bool) -> tuple[Any, Any]:
    scale = high / np.float32((most - least) / 2) if symmetric else (high - low) / np.float32(most - least)
    scale = np.maximum(scale, np.finfo(np.float32).eps)
    middle = np.full(np.shape(scale), (least + most + 1) // 2)
    return scale, middle if symmetric else np.clip(least - np.rint(low / scale), least, most)
