"""The NumPy-style functions. Each hands its arguments to a kernel's planner, whose plans are cached."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import asarray

from .kernels.fill_border.planner import plan_fill_border, plan_pad, value_key
from .kernels.min_max.planner import plan_min_max
from .kernels.quantization.planner import plan_dequantize, plan_quantize, plan_quantize_dynamic, plan_requantize
from .kernels.roi_align.planner import as_rois, plan_roi_align
from .kernels.scale.planner import plan_resize
from .runtime.checks import as_array, as_pair, check_writable, shown
from .runtime.dispatch import call

Width = int | tuple[tuple[int, int], tuple[int, int]]
Quantization = tuple[float, int]


def resize(
    src: Any,
    size: tuple[int, int],
    *,
    method: str = "bilinear",
    antialias: bool | None = None,
    layout: str | None = None,
    coordinates: str = "half_pixel",
    border: str | None = None,
    border_value: float = 0,
    quantization: Quantization | None = None,
    out_quantization: Quantization | None = None,
    like: str | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Resize images to `size` = (height, width), keeping dtype and layout. Channels are independent.

    method            "nearest", "bilinear", "bicubic", "lanczos" or "area"
    antialias         widen the filter when shrinking; None is True unless `like` says otherwise
    layout            "HW", "HWC", "CHW", "NHWC" or "NCHW"; optional for (H, W) and (H, W, C <= 4)
    coordinates       "half_pixel", "asymmetric" or "align_corners"
    border            what taps outside the image read: "exclude" (the default) drops them,
                      "replicate" reads the edge, and "constant" reads `border_value`
    quantization      (scale, zero_point) of `src`; the result has `out_quantization` if that is given
    like              repeat the arithmetic of "pillow", "pillow12", "opencv", "torch" or "acl"

    Integer results are within 1 of the exactly rounded value, with ties to even.

    >>> resize(np.int8([[-100, 100]]), (1, 4))
    array([[-100,  -50,   50,  100]], dtype=int8)
    """
    options = (size, layout, method, antialias, coordinates, border, border_value, quantization, out_quantization, like)
    return call(plan_resize, options, (src, out))


def roi_align(
    src: Any,
    rois: Any,
    size: tuple[int, int],
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool | None = None,
    mode: str = "avg",
    layout: str | None = None,
    quantization: Quantization | None = None,
    out_quantization: Quantization | None = None,
    like: str | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Pool each box of a feature map to `size` = (height, width). Boxes take the place of the batch axis.

    rois            (K, 5) rows of (batch, x1, y1, x2, y2), or a list of one (k, 4) array for each image
    spatial_scale   from the boxes' coordinates to the map's
    sampling_ratio  samples along each side of a bin; 0 takes one for each input that it covers
    aligned         pixel centres lie at halves; None is True, but False like "torchvision" and "acl"
    mode            "avg" or "max" of the bilinear samples; those outside the map are 0
    like            "torchvision", "acl" for its edge rule, or "onnx" for its maximum

    >>> roi_align(np.arange(16.0).reshape(4, 4), [[0, 1, 1, 3, 3]], (1, 1))
    array([[[7.5]]])
    """
    options = size, (spatial_scale,), sampling_ratio, aligned, mode, layout, quantization, out_quantization, like
    boxes = rois if type(rois) is np.ndarray else as_rois(rois, src, layout)
    return call(plan_roi_align, (*options, (224, 4), 1), (boxes, src, out))


def multiscale_roi_align(
    features: Sequence[Any],
    rois: Any,
    size: tuple[int, int],
    *,
    spatial_scales: Sequence[float],
    canonical_scale: float = 224,
    canonical_level: int = 4,
    sampling_ratio: int = 0,
    aligned: bool | None = None,
    mode: str = "avg",
    layout: str | None = None,
    quantization: Quantization | None = None,
    out_quantization: Quantization | None = None,
    like: str | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`roi_align` over a feature pyramid, finest map first, with each box pooled from the level that suits it.

    The first map is level -log2(spatial_scales[0]), and each map one more. A box goes to level
    floor(canonical_level + log2(sqrt(area) / canonical_scale) + 1e-6), or to the nearest that there is.
    Mask R-CNN's pooler is `sampling_ratio=2, like="torchvision"`.
    """
    if not isinstance(features, list | tuple) or not features:
        raise TypeError(f"features is {shown(features)}; it must be a list of one or more arrays")
    options = size, spatial_scales, sampling_ratio, aligned, mode, layout, quantization, out_quantization, like
    arrays = as_rois(rois, features[0], layout), *features, out
    return call(plan_roi_align, (*options, (canonical_scale, canonical_level), 1), arrays)


def _as_arrays(scale: Any, zero_point: Any) -> tuple[np.ndarray, np.ndarray]:
    """They travel as arrays, not as options, so that new values need no new plan."""
    try:
        return asarray(scale), asarray(zero_point)
    except (RuntimeError, ValueError, TypeError):
        return as_array("scale", scale), as_array("zero_point", zero_point)


def quantize(
    src: Any,
    scale: Any,
    zero_point: Any = 0,
    dtype: Any = "uint8",
    *,
    axis: int | None = None,
    like: str | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """saturate(round_half_even(src / scale) + zero_point) in float32, as ONNX defines it. NaN gives the zero point.

    `dtype` is uint8, int8, uint16 or int16. With `axis`, `scale` and `zero_point` may have a value for each
    index along it. `like="torch"` multiplies by 1 / scale instead, which can move a near-tie by 1.

    >>> quantize([0.5, 1.5, 2.7, -2.7], 1, dtype="int8")
    array([ 0,  2,  3, -3], dtype=int8)
    """
    scale, zero_point = _as_arrays(scale, zero_point)
    return call(plan_quantize, (dtype, axis, like), (src, scale, zero_point, out))


def dequantize(
    src: Any,
    scale: Any,
    zero_point: Any = 0,
    dtype: Any = "float32",
    *,
    axis: int | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """(src - zero_point) * scale in float32, stored as float16, float32 or float64. `axis` is as for `quantize`."""
    scale, zero_point = _as_arrays(scale, zero_point)
    return call(plan_dequantize, (dtype, axis), (src, scale, zero_point, out))


def requantize(
    src: Any,
    quantization: Quantization,
    out_quantization: Quantization,
    dtype: Any = None,
    *,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`dequantize` by one (scale, zero_point) and `quantize` by another, in one pass. `dtype` defaults to src's."""
    before = as_pair("quantization", quantization, "(scale, zero_point)")
    after = as_pair("out_quantization", out_quantization, "(scale, zero_point)")
    return call(plan_requantize, (dtype,), (src, *_as_arrays(*before), *_as_arrays(*after), out))


def quantize_dynamic(
    src: Any, dtype: Any = "uint8", *, out: np.ndarray | None = None
) -> tuple[np.ndarray, np.float32, Any]:
    """(codes, scale, zero_point) for the range of `src` widened to hold 0, as ONNX's DynamicQuantizeLinear.

    NaN is left out of the range. All zeros get the scale 1.
    """
    found = np.empty(2, np.float32)
    codes = call(plan_quantize_dynamic, (dtype,), (src, found, out))
    return codes, found[0], codes.dtype.type(found.item(1))


def min_max(src: Any, axis: int | tuple[int, ...] | None = None, *, skip_nan: bool = False) -> tuple[Any, Any]:
    """(np.min(src, axis), np.max(src, axis)) in one pass. With `skip_nan`, only all NaN gives NaN.

    >>> min_max(np.uint8([[3, 9], [5, 1]]), axis=0)
    (array([3, 1], dtype=uint8), array([5, 9], dtype=uint8))
    """
    both = call(plan_min_max, (axis, skip_nan), (src, None))
    return both[0], both[1]


def pad(
    src: Any,
    width: Width,
    *,
    mode: str = "constant",
    value: Any = 0,
    layout: str | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Images with a border of `width`: one int, or ((top, bottom), (left, right)). Around 1 2 3, the modes give

        constant  v v 1 2 3 v v      reflect    3 2 1 2 3 2 1      wrap  2 3 1 2 3 1 2
        replicate 1 1 1 2 3 3 3      symmetric  2 1 1 2 3 3 2

    `value` is a scalar or one for each channel.
    """
    return call(plan_pad, (width, mode, value if type(value) is int else value_key(value), layout), (src, out))


def fill_border(
    buffer: np.ndarray, width: Width, *, mode: str = "constant", value: Any = 0, layout: str | None = None
) -> np.ndarray:
    """Rewrite the outermost `width` elements of `buffer` from those inside, as `pad` would. Returns `buffer`."""
    check_writable("buffer", buffer)
    return call(plan_fill_border, (width, mode, value if type(value) is int else value_key(value), layout), (buffer,))
