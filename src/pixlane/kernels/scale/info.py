"""The options of a resize, and what they come to for one dtype."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...runtime.checks import as_flag, as_number, one_of, quantization_change
from .axes import PILLOWS, Nearest, OpenCvPair, area_axis, filter_axis
from .weights import CONSTANT, EXCLUDE, REPLICATE, Axis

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


class Recipe(NamedTuple):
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

    @property
    def rescales(self) -> bool:
        return self.gain != 1 or self.zero_point != self.out_zero_point

    def axes(self, source: tuple[int, int], size: tuple[int, int]) -> tuple[Axis, Axis]:
        """The vertical and the horizontal axis of a whole image."""
        dtype, method, antialias, coordinates, border, _, like, *_ = self
        (height, width), (new_height, new_width) = source, size
        shrinks, grows = new_height < height or new_width < width, new_height > height or new_width > width
        if method == "nearest" or (method == "area" and like == "acl" and not shrinks):
            return Nearest(height, new_height, coordinates, like), Nearest(width, new_width, coordinates, like)
        if source == size:
            return Nearest(height, height), Nearest(width, width)
        if method == "area":
            rule = coordinates, border, like, grows
            return area_axis(height, new_height, *rule), area_axis(width, new_width, *rule)
        if like == "opencv" and self[:5] == (np.uint8, "bilinear", False, "half_pixel", REPLICATE):
            return OpenCvPair(height, new_height, False), OpenCvPair(width, new_width, False)
        options = method, antialias, coordinates, border, like, dtype.char in "ef"
        return filter_axis(height, new_height, *options), filter_axis(width, new_width, *options)


def as_stored(name: str, value: Any, dtype: np.dtype[Any]) -> float:
    """A number that an array of this dtype can hold."""
    number = as_number(name, value)
    if dtype.kind == "f":
        if float(np.finfo(dtype).max) < abs(number) < np.inf:
            raise ValueError(f"{name} is {value}; it must be within the range of {dtype}")
    elif not (number.is_integer() and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max):
        raise ValueError(f"{name} is {value}; it must be a whole number within the range of {dtype}")
    return number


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
    copies = method == "nearest" and (gain, zero_point, out_zero_point) == (1, 0, 0)
    if not (dtype.kind in "biufc" if copies else dtype.name in FILTERED_DTYPES):
        accepted = "numeric or bool" if copies else f"one of {', '.join(FILTERED_DTYPES)}"
        raise TypeError(f"src has dtype {dtype}; for method {method!r} it must be {accepted}")
    if border is None:
        replicates = like in ("acl", "opencv") or (like == "torch" and not antialias)
        border = "replicate" if replicates else "exclude"
    as_number("border_value", border_value)
    if method == "nearest" or (method == "area" and like != "acl"):
        border = "replicate"
    constant = as_stored("border_value", border_value, dtype) if border == "constant" else 0.0
    return Recipe(dtype, method, antialias, coordinates, BORDERS[border], constant, like, gain, zero_point, out_zero_point)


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
