"""QuantizationKernel: quantize, requantize and dequantize with the kernel life cycle."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.checks import as_dtype, as_integer, as_quantization, check_output, one_of
from ...runtime.kernel import Kernel, Narrowed, Status, info_of
from ...runtime.tensor import Tensor, TensorInfo, ValidRegion
from ...runtime.window import Window
from .planner import CODES, CONVERSIONS, FLOATS, LIKES, plan_conversion


@dataclass(frozen=True)
class QuantizationInfo:
    """With `axis`, the quantization may hold a scale and a zero point for each index along it."""

    axis: int | None = None
    like: str | None = None


_DEFAULTS = QuantizationInfo()


def _parameters(name: str, tensor: TensorInfo, axis: int | None) -> tuple[np.ndarray, np.ndarray]:
    """A scale and a zero point for each channel."""
    if tensor.quantization is None:
        raise ValueError(f"{name} has no quantization; it must have (scale, zero_point)")
    channels = 1 if axis is None else tensor.shape[axis]
    columns = [part if isinstance(part, tuple) else (part,) * channels for part in tensor.quantization]
    if any(len(column) != channels for column in columns):
        raise ValueError(
            f"{name} has {max(map(len, columns))} scales or zero points; for axis {axis} it must have {channels}"
        )
    pairs = [as_quantization(f"{name}'s quantization", pair, tensor.dtype) for pair in zip(*columns, strict=True)]
    return np.array([scale for scale, _ in pairs], np.float32), np.array([zero for _, zero in pairs], np.int32)


def _checked(src: Any, dst: Any, info: QuantizationInfo) -> tuple[tuple[np.ndarray, np.ndarray], tuple[Any, ...]]:
    """The parameters, and the options of `plan_conversion`."""
    source, result = info_of("src", src), info_of("dst", dst)
    if not isinstance(info, QuantizationInfo):
        raise TypeError(f"info is a {type(info).__name__}; it must be a QuantizationInfo")
    as_dtype("src's dtype", source.dtype, FLOATS + CODES)
    as_dtype("dst's dtype", result.dtype, CODES if source.dtype.kind == "f" else FLOATS + CODES)
    check_output("dst", result, source.shape, result.dtype)
    rank = as_integer("src's number of axes", len(source.shape), 1, 64)
    axis = None if info.axis is None else as_integer("axis", info.axis, -rank, rank - 1) % rank
    options = result.dtype, axis, one_of("like", info.like, LIKES)
    if result.dtype.kind == "f":
        return _parameters("src", source, axis), options
    if source.dtype.kind != "f":
        options += (as_quantization("src's quantization", source.quantization, source.dtype),)  # type: ignore[assignment]
    return _parameters("dst", result, axis), options


class QuantizationKernel(Kernel):
    """Converts `src` to the dtype of `dst`, by the quantizations that they carry. Its window is their shape.

    Its micro-kernels are selected by (src dtype, dst dtype).
    """

    micro_kernels = CONVERSIONS

    @staticmethod
    def validate(src: Tensor | TensorInfo, dst: Tensor | TensorInfo, info: QuantizationInfo = _DEFAULTS) -> Status:
        return Status.of(_checked, src, dst, info)

    def configure(self, src: Tensor | TensorInfo, dst: Tensor | TensorInfo, info: QuantizationInfo = _DEFAULTS) -> None:
        self._parameters, self._options = _checked(src, dst, info)
        result = info_of("dst", dst)
        result.valid_region = ValidRegion((0,) * len(result.shape), result.shape)
        self._finish_configure(Window.from_shape(result.shape), int(np.argmax(result.shape)), src=src, dst=dst)

    def _narrow(self, window: Window, *arrays: np.ndarray) -> Narrowed:
        (src, dst), axis = (array[window.slices] for array in arrays), self._options[1]
        scales, zero_points = (values if axis is None else values[window.slices[axis]] for values in self._parameters)
        return plan_conversion, self._options, (src, scales, zero_points, dst)
