"""The NumPy-style functions. Each hands its arguments to a kernel's planner, whose plans are cached."""

from typing import Any

import numpy as np

from .kernels.scale.planner import plan_resize
from .runtime.dispatch import call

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
    options = size, layout, method, antialias, coordinates, border, border_value, quantization, out_quantization, like
    return call(plan_resize, options, (src, out))  # type: ignore[no-any-return]
