"""FillBorderKernel: a frame around a tensor's valid region, with the kernel life cycle."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.checks import one_of
from ...runtime.kernel import Kernel, MicroKernel, Narrowed, Status, info_of
from ...runtime.plan import Plan, Spec
from ...runtime.tensor import BorderSize, Tensor, TensorInfo
from ...runtime.window import Window
from .planner import MODES, as_border_value
from .steps import Widths, border_filler, border_step

Border = BorderSize | Sequence[int] | int


def _channel_axis(info: TensorInfo) -> int | None:
    return info.layout.index("C") if info.layout and "C" in info.layout else None


def _checked(tensor: Any, border: Border, mode: str, value: Any) -> tuple[Widths, np.ndarray]:
    info, sides = info_of("tensor", tensor), BorderSize.of(border)
    if not info.shape:
        raise ValueError("tensor has shape (); it must have at least one axis")
    sides.limit(info.padding if one_of("mode", mode, (*MODES, "undefined")) != "undefined" else BorderSize())
    if mode != "constant" and not sides.empty() and not math.prod(info.valid_region.shape[max(info.row_axis, 0) :][:2]):
        raise ValueError(
            f"the valid region has shape {info.valid_region.shape}; for mode {mode!r} it must not be empty"
        )
    channel, rows = _channel_axis(info), (sides.top, sides.bottom) if info.row_axis >= 0 else (0, 0)
    return (rows, (sides.left, sides.right)), as_border_value(
        value, info.dtype, mode, 1 if channel is None else info.shape[channel]
    )


def _plan_window(frame: Any, row: int, channel: int | None, widths: Widths, mode: str, value: bytes) -> Plan:
    has_work = any(map(sum, widths)) and math.prod(frame.shape)
    steps = (
        [border_step(None, frame, row, channel, widths, mode, np.frombuffer(value, frame.dtype))] if has_work else []
    )
    return Plan(steps, Spec(frame.shape, frame.strides, frame.dtype), name=mode)


class FillBorderKernel(Kernel):
    """Fills a frame around the valid region of a tensor, in place. In a pack, the tensor is "src_dst".

    The window has one iteration for H and for W, and all of the other axes. Micro-kernels are selected by mode.
    """

    micro_kernels = tuple(MicroKernel(mode, mode.__eq__, border_filler) for mode in MODES)

    @staticmethod
    def validate(tensor: Tensor | TensorInfo, border: Border, mode: str = "constant", value: Any = 0) -> Status:
        return Status.of(_checked, tensor, border, mode, value)

    def configure(self, tensor: Tensor | TensorInfo, border: Border, mode: str = "constant", value: Any = 0) -> None:
        """`border` is cut down to the tensor's padding as it is now. The mode "undefined" does nothing."""
        (self._widths, self._value), self._mode = _checked(tensor, border, mode, value), mode
        info = info_of("tensor", tensor)
        self._row, self._channel, self._region = info.row_axis, _channel_axis(info), info.valid_region
        shape = [1 if axis in (self._row, self._row + 1) else side for axis, side in enumerate(info.shape)]
        self._finish_configure(Window.from_shape(shape), int(np.argmax(shape)), src_dst=tensor)

    def _view(self, info: TensorInfo, buffer: np.ndarray) -> np.ndarray:
        """The valid region with its frame."""
        index = list(info.interior)
        for axis, (before, after) in enumerate(self._widths, self._row):
            if axis >= 0:
                start = index[axis].start + self._region.anchor[axis]
                index[axis] = slice(start - before, start + self._region.shape[axis] + after)
                if start < before or index[axis].stop > buffer.shape[axis]:
                    raise ValueError(
                        f"src_dst has padding {tuple(info.padding)}; the border {self._widths} must fit in it"
                    )
        return buffer[tuple(index)]

    def _narrow(self, window: Window, *arrays: np.ndarray) -> Narrowed:
        part = [
            slice(None) if axis in (self._row, self._row + 1) else whole for axis, whole in enumerate(window.slices)
        ]
        frame = np.atleast_2d(arrays[0][tuple(part)])
        value = self._value[part[self._channel]] if self._channel is not None and self._value.size > 1 else self._value
        return _plan_window, (max(self._row, 0), self._channel, self._widths, self._mode, value.tobytes()), (frame,)
