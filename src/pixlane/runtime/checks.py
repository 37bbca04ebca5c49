"""Argument checks that all kernels share. An error names the argument, what it was and what is accepted."""

import math
import numbers
import reprlib
from collections.abc import Collection
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any, TypeVar

import numpy as np

from .symbols import Symbol

LAYOUTS = ("HW", "HWC", "CHW", "NHWC", "NCHW")
# Far above any real image, and low enough that indices fit 32 bits and coordinates are exact in float64.
MAX_SIDE = 1 << 24
_ON_CPU = 1, 3  # DLPack's plain and pinned memory

Choice = TypeVar("Choice")
shown = reprlib.repr


def as_array(name: str, value: Any) -> np.ndarray:
    """A plain array in native byte order, without a copy where that is possible."""
    if type(value) is not np.ndarray:
        try:
            is_on_cpu = getattr(value, "is_cpu", None) is True  # torch takes 7 us to name its DLPack device
            if not is_on_cpu and hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] not in _ON_CPU:
                raise BufferError(f"it is on {getattr(value, 'device', 'another device')}, and must be in CPU memory")
            only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
            value = np.from_dlpack(value) if only_dlpack else np.asarray(value)
        except (RuntimeError, BufferError, ValueError, TypeError) as error:
            raise TypeError(f"{name} cannot be read as a NumPy array: {error}") from error
    array: np.ndarray = value
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def check_writable(name: str, out: Any) -> np.ndarray:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"{name} is a {type(out).__name__}; it must be a NumPy array")
    if not out.flags.writeable:
        raise ValueError(f"{name} is read-only; it must be writable")
    if out.size and not out.flags.c_contiguous:
        reach = out.itemsize
        for stride, side in sorted(zip(map(abs, out.strides), out.shape, strict=True)):
            if side > 1 and stride < reach:
                raise ValueError(f"{name} has strides {out.strides}; its elements must not overlap")
            reach += stride * (side - 1)
    return np.asarray(out)


def check_output(name: str, out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if out.shape != shape:
        raise ValueError(f"{name} has shape {out.shape}; it must have shape {shape}")
    if out.dtype != dtype:
        raise TypeError(f"{name} has dtype {out.dtype}; it must have dtype {dtype}")


def one_of(name: str, value: Choice, accepted: Collection[Any]) -> Choice:
    if not (value is None or isinstance(value, str)) or value not in accepted:
        raise ValueError(f"{name} is {shown(value)}; it must be one of {', '.join(map(repr, accepted))}")
    return value


_name_of = lru_cache(64)(attrgetter("name"))  # NumPy takes microseconds to spell it


def as_dtype(name: str, value: Any, accepted: Collection[str]) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] | None = None if value is None else np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or _name_of(dtype) not in accepted or not dtype.isnative:
        given = shown(value) if dtype is None else dtype
        raise TypeError(f"{name} is {given}; it must be one of {', '.join(accepted)}")
    return dtype


def as_flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
        raise TypeError(f"{name} is {shown(value)}; it must be True or False")
    return bool(value)


def as_integer(name: str, value: Any, low: int, high: int) -> int:
    is_plain = type(value) in (int, Symbol)
    if not is_plain and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{name} is {shown(value)}; it must be an integer from {low} to {high}")
    number: int = value if is_plain else int(value)
    if not low <= number <= high:
        raise ValueError(f"{name} is {shown(value)}; it must be from {low} to {high}")
    return number


def as_number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {shown(value)}; it must be a real number")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is {shown(value)}; it must be within float64's range") from None


def as_positive(name: str, value: Any) -> float:
    if not 0 < (number := as_number(name, value)) < math.inf:
        raise ValueError(f"{name} is {value}; it must be finite and positive")
    return number


def as_stored(name: str, value: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """Values as an array of this dtype holds them. Only floats may be rounded, and none may overflow."""
    given = as_array(name, value)
    if dtype.kind not in "biufc" and given.dtype.kind in "iu" and not given.any():
        return np.zeros(given.shape, dtype)
    if dtype.kind in "biufc" and given.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        raise TypeError(f"{name} is {shown(value)}; it must be a number that {dtype} can hold")
    with np.errstate(all="ignore"):
        stored = given.astype(dtype)
    lost = np.isinf(stored) & ~np.isinf(given) if dtype.kind in "fc" else dtype.kind in "biu" and stored != given
    if np.any(lost):
        raise ValueError(f"{name} is {shown(value)}; it must be a value that {dtype} can hold")
    return stored


def as_pair(name: str, value: Any, meaning: str) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"{name} is {shown(value)}; it must be a pair {meaning}")
    return value[0], value[1]


def as_size(name: str, value: Any, limit: int = MAX_SIDE) -> tuple[int, int]:
    height, width = as_pair(name, value, "(height, width)")
    if type(height) is type(width) is int and 0 < height <= limit and 0 < width <= limit:
        return height, width
    return as_integer(f"{name}'s height", height, 1, limit), as_integer(f"{name}'s width", width, 1, limit)


def as_scale(name: str, value: Any) -> float:
    """A quantization scale, rounded to float32 as in every model format."""
    with np.errstate(over="ignore"):
        scale = float(np.float32(as_number(name, value)))
    if not 0 < scale < math.inf:
        raise ValueError(f"{name} is {value}; it must be finite and positive in float32")
    return scale


def as_quantization(name: str, value: Any, dtype: np.dtype[Any]) -> tuple[float, int]:
    scale, zero_point = as_pair(name, value, "(scale, zero_point)")
    if dtype.kind not in "iu":
        raise TypeError(f"{name} is given for dtype {dtype}; it needs an integer dtype")
    limits = np.iinfo(dtype)
    return as_scale(f"{name}'s scale", scale), as_integer(f"{name}'s zero_point", zero_point, limits.min, limits.max)


def quantization_change(dtype: np.dtype[Any], before: Any, after: Any) -> tuple[float, int, int]:
    """(gain, zero point before, zero point after) for `quantization` and `out_quantization`."""
    if before is None:
        if after is not None:
            raise ValueError(f"out_quantization is {shown(after)} but quantization is None; give both")
        return 1.0, 0, 0
    scale, zero_point = as_quantization("quantization", before, dtype)
    out_scale, out_zero_point = as_quantization("out_quantization", before if after is None else after, dtype)
    return scale / out_scale, zero_point, out_zero_point


def as_nchw(values: tuple[int, ...], layout: str, absent: int) -> tuple[int, int, int, int]:
    """A shape or strides in the order N, C, H, W."""
    return _NCHW[layout]((*values, absent))  # type: ignore[no-any-return]


_NCHW = {layout: itemgetter(*map(layout.find, "NCHW")) for layout in (*LAYOUTS, "NHW")}


def as_layout(layout: Any, shape: tuple[int, ...], name: str = "src") -> str:
    """The layout of an image whose height and width are in range. Only a picture's may be left out."""
    if layout is None:
        if len(shape) != 2 and (len(shape) != 3 or shape[2] > 4):
            raise ValueError(
                f"{name} has shape {shape}, which is not (H, W) or (H, W, C) with C up to 4; "
                f"pass layout, one of {', '.join(LAYOUTS)}"
            )
        layout = LAYOUTS[len(shape) - 2]
    elif len(one_of("layout", layout, LAYOUTS)) != len(shape):
        raise ValueError(f"layout is {layout!r}, which needs {len(layout)} axes, but {name} has shape {shape}")
    row = layout.index("H")
    if not (0 < shape[row] <= MAX_SIDE and 0 < shape[row + 1] <= MAX_SIDE):
        raise ValueError(f"{name} has shape {shape} in {layout}; height and width must be from 1 to {MAX_SIDE}")
    return str(layout)


def frozen(value: Any) -> Any:
    """Lists and arrays as tuples, which can be part of a key."""
    if type(value) in (tuple, list):
        return tuple([item if type(item) in _PLAIN else frozen(item) for item in value])
    if isinstance(value, np.ndarray):
        return frozen(value.tolist())
    return value


_PLAIN = {int, float, str, bool, type(None)}
