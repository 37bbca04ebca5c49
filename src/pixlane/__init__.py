"""Fast, exact resize, RoIAlign, quantization and preprocessing for vision networks."""

from .files import load_image
from .functions import (
    dequantize,
    fill_border,
    min_max,
    multiscale_roi_align,
    pad,
    quantize,
    quantize_dynamic,
    requantize,
    resize,
    roi_align,
)
from .observer import MinMaxObserver
from .preprocess import Batch, Geometry, Preprocess
from .runtime.threads import get_num_threads, set_num_threads

__all__ = [
    "Batch",
    "Geometry",
    "MinMaxObserver",
    "Preprocess",
    "dequantize",
    "fill_border",
    "get_num_threads",
    "load_image",
    "min_max",
    "multiscale_roi_align",
    "pad",
    "quantize",
    "quantize_dynamic",
    "requantize",
    "resize",
    "roi_align",
    "set_num_threads",
]
