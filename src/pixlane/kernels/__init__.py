"""Compute Library's kernels: validate, configure, then run any part of the window."""

from .fill_border.kernel import FillBorderKernel
from .min_max.kernel import MinMaxKernel
from .quantization.kernel import QuantizationInfo, QuantizationKernel
from .roi_align.kernel import RoiAlignInfo, RoiAlignKernel
from .roi_align.poolers import RoiAlignSelector
from .scale.info import ScaleInfo
from .scale.kernel import ScaleKernel, ScaleSelector

__all__ = [
    "FillBorderKernel",
    "MinMaxKernel",
    "QuantizationInfo",
    "QuantizationKernel",
    "RoiAlignInfo",
    "RoiAlignKernel",
    "RoiAlignSelector",
    "ScaleInfo",
    "ScaleKernel",
    "ScaleSelector",
]
