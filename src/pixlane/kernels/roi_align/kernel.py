"""RoiAlignKernel: RoIAlign with the kernel life cycle."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.checks import check_output, frozen, quantization_change
from ...runtime.kernel import Kernel, Narrowed, Status, info_of
from ...runtime.tensor import Tensor, TensorInfo
from ...runtime.window import Window
from .planner import Options, check_maps, describe_pooling, plan_pooling, pooled_layout, pooled_shape
from .poolers import POOLERS

ACL_BOX_QUANTIZATION = 0.125, 0


@dataclass(frozen=True)
class RoiAlignInfo:
    """`roi_align`'s keywords and defaults. Layout and quantizations that are left out are taken from the tensors."""

    size: tuple[int, int]
    spatial_scale: float = 1.0
    sampling_ratio: int = 0
    aligned: bool | None = None
    mode: str = "avg"
    layout: str | None = None
    quantization: tuple[float, int] | None = None
    out_quantization: tuple[float, int] | None = None
    like: str | None = None


def _checked(src: Any, rois: Any, dst: Any, info: RoiAlignInfo) -> tuple[Options, tuple[int, ...]]:
    """The options, and the shape of the result."""
    source = info_of("src", src)
    boxes = info_of("rois", rois)
    result = info_of("dst", dst, initialised=False)
    if not isinstance(info, RoiAlignInfo):
        raise TypeError(f"info is a {type(info).__name__}; it must be a RoiAlignInfo")
    layout, box_scale = check_maps([source], info.layout or source.layout), 1.0
    if boxes.quantization is not None:
        if boxes.dtype != np.uint16 or boxes.quantization != ACL_BOX_QUANTIZATION:
            given = f"{boxes.dtype} with quantization {boxes.quantization}"
            raise ValueError(f"rois is {given}; quantized boxes must be uint16 with {ACL_BOX_QUANTIZATION}")
        box_scale = ACL_BOX_QUANTIZATION[0]
    quantizations = info.quantization or source.quantization, info.out_quantization or result.quantization
    size, before, after = frozen((info.size, *quantizations))
    settings = info.sampling_ratio, info.aligned, info.mode, layout, before, after, info.like
    options = Options(size, (info.spatial_scale,), *settings, box_scale=box_scale)
    shape = pooled_shape(boxes, source, layout, size)
    describe_pooling(boxes, [source], layout, options)
    quantization_change(source.dtype, options.quantization, options.out_quantization)
    if result.is_initialised:
        check_output("dst", result, shape, source.dtype)
        if not info.layout and result.layout not in (None, pooled_layout(layout)):
            raise ValueError(f"dst has layout {result.layout}; it must have layout {pooled_layout(layout)}")
    return options, shape


def _plan_window(rois: Any, src: Any, dst: Any, options: Options, boxes: range) -> Any:
    return plan_pooling(rois, [src], dst, options, boxes)


class RoiAlignKernel(Kernel):
    """Pools the (K, 5) `rois` out of `src`. Its window has one axis, of boxes. Every run checks all of them."""

    micro_kernels = POOLERS

    @staticmethod
    def validate(
        src: Tensor | TensorInfo, rois: Tensor | TensorInfo, dst: Tensor | TensorInfo, info: RoiAlignInfo
    ) -> Status:
        return Status.of(_checked, src, rois, dst, info)

    def configure(
        self, src: Tensor | TensorInfo, rois: Tensor | TensorInfo, dst: Tensor | TensorInfo, info: RoiAlignInfo
    ) -> None:
        """A `dst` without a shape gets one, and the dtype, layout and quantization of `src`."""
        self._options, shape = _checked(src, rois, dst, info)
        layout = pooled_layout(self._options.layout)
        quantization = self._options.out_quantization or self._options.quantization
        info_of("dst", dst, False).initialise_if_empty(
            shape, info_of("src", src).dtype, None if layout == "NHW" else layout, quantization
        )
        self._finish_configure(Window.from_shape(shape[:1]), 0, rois=rois, src=src, dst=dst)

    def _narrow(self, window: Window, *arrays: np.ndarray) -> Narrowed:
        return _plan_window, (self._options, range(*window[0])), arrays
