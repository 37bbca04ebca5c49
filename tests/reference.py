"""Plain float64 definitions of what the kernels compute."""

from fractions import Fraction

import numpy as np


def cubic(t, a=-0.5):
    near, far = (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4)
    return np.where(t < 1, near, np.where(t < 2, far, 0))


def lanczos(t):
    return np.where((t < 3) & ((t != np.round(t)) | (t == 0)), np.sinc(t) * np.sinc(t / 3), 0)


FILTERS = {"bilinear": (lambda t: np.maximum(1 - t, 0), 1), "bicubic": (cubic, 2), "lanczos": (lanczos, 3)}


def axis_weights(n, m, method, antialias=True, coordinates="half_pixel", border="exclude"):
    """The (m, n) matrix of one axis, and each output's weight on the border's constant."""
    matrix, outside = np.zeros((m, n)), np.zeros(m)
    step = Fraction(n - 1, m - 1) if coordinates == "align_corners" and m > 1 else Fraction(n, m)
    half = Fraction(1, 2) * (coordinates == "half_pixel")
    for i in range(m):
        x = (i + half) * step - half
        if method == "nearest":
            matrix[i, int(x if coordinates == "asymmetric" else x + Fraction(1, 2))] = 1
        elif method == "area":
            j = np.arange(n)
            matrix[i] = np.maximum(np.minimum((j + 1) * m, (i + 1) * n) - np.maximum(j * m, i * n), 0) / n
        else:
            kernel, radius = FILTERS[method]
            width = max(step, Fraction(1)) if antialias else Fraction(1)
            j = np.arange(int(x - radius * width) - 1, int(x + radius * width) + 2)
            distance = np.abs(j * x.denominator - x.numerator) * width.denominator
            weights = kernel(distance / (x.denominator * width.numerator))
            inside = (j >= 0) & (j < n)
            weights = weights / (weights[inside].sum() if border == "exclude" else weights.sum())
            np.add.at(matrix[i], j.clip(0, n - 1), weights if border == "replicate" else weights * inside)
            outside[i] = weights[~inside].sum() * (border == "constant")
    return matrix, outside


def resize(src, size, layout=None, method="bilinear", border_value=0, **options):
    """The unrounded result."""
    values = src.astype(np.float64)
    for axis, m in enumerate(size, (layout or "HW").index("H")):
        matrix, outside = axis_weights(src.shape[axis], m, method, **options)
        values = np.moveaxis(np.moveaxis(values, axis, -1) @ matrix.T + outside * border_value, -1, axis)
    return values


def rounded(values, dtype):
    limits = np.iinfo(dtype)
    return np.clip(np.rint(values), limits.min, limits.max)


def _samples(low, high, bins, size, ratio, aligned, slides):
    """For each bin, each sample's two inputs and their weights."""
    start = low - 0.5 * aligned
    length = (high - low if aligned else max(high - low, 1)) / bins
    count = ratio or max(int(np.ceil(length)), 0)
    for index in range(bins):
        begin = np.clip(start + index * length, 0, size) if slides else start + index * length
        is_empty = slides and np.clip(start + (index + 1) * length, 0, size) <= begin
        places = begin + (np.arange(0 if is_empty else count) + 0.5) * length / max(count, 1)
        inside = slides | ((places >= -1) & (places <= size))
        left, fraction = np.divmod(places.clip(0, size - 1), 1)
        yield np.minimum(left[:, None] + (0, 1), size - 1).astype(int), np.c_[1 - fraction, fraction] * inside[:, None]


def roi_align(src, rois, size, spatial_scale=1.0, sampling_ratio=0, aligned=True, mode="avg", like=None):
    """For NCHW."""
    out = np.zeros((len(rois), src.shape[1], *size))
    for box, (image, *corners) in enumerate(np.float64(rois)):
        x1, y1, x2, y2 = np.multiply(corners, spatial_scale)
        rule = sampling_ratio, aligned, like == "acl"
        for row, (ys, down) in enumerate(_samples(y1, y2, size[0], src.shape[2], *rule)):
            for column, (xs, across) in enumerate(_samples(x1, x2, size[1], src.shape[3], *rule)):
                terms = src[int(image)][:, ys[:, :, None, None], xs] * down[:, :, None, None] * across
                if terms.size and mode == "avg":
                    out[box, :, row, column] = terms.sum((2, 4)).mean((1, 2))
                elif terms.size:
                    out[box, :, row, column] = (terms.max((2, 4)) if like == "onnx" else terms.sum((2, 4))).max((1, 2))
    return out


def quantize(src, scale, zero_point, dtype, by_reciprocal=False):
    with np.errstate(all="ignore"):
        src, scale = np.float32(src), np.float32(scale)
        quotient = src * (1 / scale) if by_reciprocal else src / scale
    return rounded(np.rint(np.nan_to_num(np.float64(quotient))) + zero_point, dtype).astype(dtype)
