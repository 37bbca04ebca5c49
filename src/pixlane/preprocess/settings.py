"""Checks the arguments of Preprocess that are about pixels, and works out what they come to."""

from typing import Any

import numpy as np

from ..kernels.quantization.planner import CODES
from ..kernels.scale.ending import Normalization
from ..kernels.scale.yuv import MATRICES, OPENCV_COLOURS, Colours, colours_for
from ..runtime.checks import as_dtype, as_flag, as_quantization, as_stored, one_of, shown
from .sources import SOURCES, YUV_SOURCES


def _per_channel(name: str, value: Any, dtype: Any, channels: int) -> np.ndarray:
    values = as_stored(name, value, np.dtype(dtype))
    if values.shape not in ((), (1,), (channels,)):
        raise ValueError(f"{name} is {shown(value)}; it must be one number, or one for each of {channels} channels")
    return np.broadcast_to(values, channels)


def normalization_for(
    source: str, order: str, mean: Any, std: Any, dtype: Any, quantization: Any, like: Any
) -> Normalization:
    one_of("source", source, SOURCES)
    channels = 1 if one_of("order", order, ("rgb", "bgr", "gray")[: 3 if source == "gray" else 2]) == "gray" else 3
    result = as_dtype("dtype", dtype, ("float32", "float16", *CODES))
    means = _per_channel("mean", mean, np.float32, channels)
    stds = _per_channel("std", std, np.float32, channels)
    if not np.all(np.abs(means) <= 1e12):
        raise ValueError(f"mean is {shown(mean)}; it must be finite, and at most 1e12")
    if not np.all((stds >= 1e-12) & (stds <= 1e12)):
        raise ValueError(f"std is {shown(std)}; it must be positive, from 1e-12 to 1e12")
    if quantization is not None:
        quantization = as_quantization("quantization", quantization, result)
    elif result == np.uint8:
        if means.any() or np.any(stds != 1):
            raise ValueError(
                "mean or std is given with dtype='uint8'; that keeps the pixels unless there is a quantization"
            )
        quantization = float(np.float32(1 / 255)), 0
    elif result.kind != "f":
        raise ValueError(f"quantization is None; dtype {result} needs (scale, zero_point)")
    return Normalization(
        tuple(range(channels)), tuple(means.tolist()), tuple(stds.tolist()), result, quantization, like is not None
    )


def fill_for(fit: str, fill: Any, how: Normalization) -> np.ndarray:
    """What the result holds around the image: the pixel `fill`, or for "pad" a normalized 0."""
    pixels = _per_channel("fill", fill, np.uint8, len(how.order))
    if fit != "pad":
        return np.array(how.table()[pixels, how.order])
    if pixels.any():
        raise ValueError(f"fill is {shown(fill)}; fit='pad' always fills with 0 after normalizing")
    return np.array(how.quantization[1] if how.quantization else 0, how.dtype)


def colours_of(source: str, matrix: Any, full_range: Any, like: Any) -> Colours | None:
    full_range = as_flag("full_range", full_range)
    if source not in YUV_SOURCES:
        if matrix is not None or full_range:
            raise ValueError(f"matrix or full_range is given; source={source!r} has no use for them")
        return None
    one_of("matrix", matrix, MATRICES)
    return (
        OPENCV_COLOURS if (like, matrix, full_range) == ("opencv", "bt601", False) else colours_for(matrix, full_range)
    )
