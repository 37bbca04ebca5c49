"""The options of a resize, and what they come to for one dtype."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ...runtime.checks import as_flag, as_number, as_stored, one_of, quantization_change
from ...simd.kinds import once
from .axes import PILLOWS, area_axis, filter_axis, nearest_axis
from .points import Nearest, OpenCvPair
from .weights import CONSTANT, EXCLUDE, REPLICATE, Sampling

METHODS = ("nearest", "bilinear", "bicubic", "lanczos", "area")
COORDINATES = ("half_pixel", "asymmetric", "align_corners")
BORDERS = {"exclude": EXCLUDE, "replicate": REPLICATE, "constant": CONSTANT}
LIKES = (None, "acl", *PILLOWS, "opencv", "torch")
FILTERED_DTYPES = ("uint8", "int8", "int16", "uint16", "float16", "float32", "float64")


@dataclass(frozen=True)
class ScaleInfo:
    """`resize`'s keywords and defaults. `border` may also be "undefined", which replicates.

    Quantizations that are left out are taken from the tensors.
    """

    method: str = "bilinear"
    antialias: bool | None = None
    layout: str | None = None
    coordinates: str = "half_pixel"
    border: str | None = None
    border_value: float = 0
    quantization: tuple[float, int] | None = None
    out_quantization: tuple[float, int] | None = None
    like: str | None = None


@dataclass(frozen=True, eq=False)
class Recipe:
    """Checked options, with nothing left to default."""

    dtype: np.dtype[Any]
    method: str
    antialias: bool
    coordinates: str
    border: int
    constant: float
    like: str | None
    gain: float  # output = round((value - zero_point) * gain) + out_zero_point
    zero_point: int
    out_zero_point: int
    rescales: bool

    @once
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @once
    def is_fixed(self) -> bool:
        """Whether its sums are in fixed point wherever that is exact enough."""
        return self.itemsize == 1 and self.method != "nearest" and not self.rescales

    @once
    def peer(self) -> str | None:
        """Pillow or torch, if their arithmetic for uint8 is repeated. OpenCV's goes with its own kind of axis."""
        is_known = self.like in PILLOWS or (self.like == "torch" and self.method != "area")
        return self.like if is_known and self.is_fixed and self.dtype.kind == "u" else None

    @once
    def squares(self) -> tuple[int, ...]:
        """For up to 4 taps, the side of the square of them that may go in one pass, or 0. Its sum gets nothing added.

        Squares of 2 are compiled only where they are common and a variant is to spare, and those of 4 only for floats.
        """
        four = 4 * (self.dtype.kind == "f")
        two = 2 if self.method == "bilinear" or (self.method == "area" and self.dtype.itemsize != 2) else four
        return (0,) * 5 if self.border == CONSTANT or self.rescales else (0, two, two, four, four)

    def sampling(self, n: int, m: int, shrinks: bool, grows: bool, ratio: float = 0) -> Sampling:
        """One axis. Whether either axis of the image shrinks, or grows, decides some peers' rules."""
        method, coordinates, like = self.method, self.coordinates, self.like
        if method == "nearest" or (method == "area" and like == "acl" and not shrinks):
            return nearest_axis(n, m, coordinates, like, ratio)
        if not shrinks and not grows:
            return Nearest(n, m)
        if method == "area":
            return area_axis(n, m, coordinates, self.border, like, grows, self.dtype == np.uint8)
        options = method, self.antialias, coordinates, self.border, like
        if options == ("bilinear", False, "half_pixel", REPLICATE, "opencv") and self.dtype == np.uint8:
            return OpenCvPair(n, m, is_area=False, is_uint8=True)
        return filter_axis(n, m, *options, single=self.dtype.char in "ef", ratio=ratio)


_shared = lru_cache(256)(Recipe)  # equal recipes are one object, so that they share their tables


def _antialias(method: str, antialias: Any, like: str | None) -> bool:
    if antialias is None and like == "torch" and method not in ("nearest", "area"):
        raise ValueError(
            "antialias is None with like='torch'; pass False for torch's default or True for torchvision's"
        )
    return like not in ("acl", "opencv") if antialias is None else as_flag("antialias", antialias)


def make_recipe(
    dtype: np.dtype[Any],
    method: Any,
    antialias: Any,
    coordinates: Any,
    border: Any,
    border_value: Any,
    quantization: Any,
    out_quantization: Any,
    like: Any,
) -> Recipe:
    one_of("method", method, METHODS)
    one_of("coordinates", coordinates, COORDINATES)
    one_of("border", border, (None, *BORDERS))
    one_of("like", like, LIKES)
    antialias = _antialias(method, antialias, like)
    if like == "acl" and method in ("bicubic", "lanczos"):
        raise ValueError(f"method is {method!r}; with like='acl' it must be 'nearest', 'bilinear' or 'area'")
    if like == "torch" and method == "lanczos" and not antialias:
        raise ValueError("antialias is False; with like='torch', method 'lanczos' needs it to be True")
    gain, zero_point, out_zero_point = quantization_change(dtype, quantization, out_quantization)
    if (gain, zero_point) == (1, out_zero_point):
        zero_point = out_zero_point = 0
    rescales = (gain, zero_point, out_zero_point) != (1, 0, 0)
    copies = method == "nearest" and not rescales
    if not (dtype.kind in "biufc" if copies else dtype.name in FILTERED_DTYPES):
        accepted = "numeric or bool" if copies else f"one of {', '.join(FILTERED_DTYPES)}"
        raise TypeError(f"src has dtype {dtype}; for method {method!r} it must be {accepted}")
    if border is None:
        replicates = like in ("acl", "opencv") or (like == "torch" and not antialias)
        border = "replicate" if replicates else "exclude"
    as_number("border_value", border_value)
    if method == "nearest" or (method == "area" and like != "acl"):
        border = "replicate"
    constant = float(as_stored("border_value", border_value, dtype)) if border == "constant" else 0.0
    return _shared(
        dtype,
        method,
        antialias,
        coordinates,
        BORDERS[border],
        constant,
        like,
        gain,
        zero_point,
        out_zero_point,
        rescales,
    )


_remembered_recipe = lru_cache(256, typed=True)(make_recipe)


def recipe_for(*options: Any) -> Recipe:
    """`make_recipe`, cached for the usual call: a data set brings new sizes but the same options."""
    *_, border_value, quantization, out_quantization, _ = options
    if type(border_value) is int and quantization is None and out_quantization is None:
        try:
            return _remembered_recipe(*options)
        except TypeError:  # possibly just an option that cannot be hashed
            pass
    return make_recipe(*options)
