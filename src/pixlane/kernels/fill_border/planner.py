"""From the arguments of `pad` and `fill_border` to their plans."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...runtime.checks import MAX_SIDE, as_array, as_integer, as_layout, as_pair, as_stored, one_of, shown
from ...runtime.plan import Plan, Spec, output
from ...runtime.tracing import traceable
from .pieces import border_steps
from .steps import Widths

MODES = ("constant", "replicate", "reflect", "symmetric", "wrap")


def as_widths(width: Any) -> Widths:
    if not isinstance(width, tuple):
        return ((as_integer("width", width, 0, MAX_SIDE),) * 2,) * 2
    pairs = [
        as_pair("width", pair, "of pairs, ((top, bottom), (left, right))")
        for pair in as_pair("width", width, "of pairs")
    ]
    (top, bottom), (left, right) = ([as_integer("width", side, 0, MAX_SIDE) for side in pair] for pair in pairs)
    return (top, bottom), (left, right)


def as_border_value(value: Any, dtype: np.dtype[Any], mode: str, channels: int) -> np.ndarray:
    if dtype.hasobject or not dtype.itemsize:
        raise TypeError(f"the array has dtype {dtype}; it must have a fixed size and hold no Python objects")
    stored = as_stored("value", value, dtype) if mode == "constant" else np.zeros((), dtype)
    if stored.shape not in ((), (1,), (channels,)):
        raise ValueError(f"value is {shown(value)}; it must be a scalar or one for each of {channels} channels")
    return stored


def value_key(value: Any) -> Any:
    """A border's value as an option. By its bytes, NaN equals itself and -0.0 does not equal 0.0."""
    values = as_array("value", value)
    return value if values.dtype.hasobject else _Bytes(values.dtype, values.shape, values.tobytes())


class _Bytes(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: bytes


@lru_cache(64)
def _remembered_value(key: int | _Bytes, dtype: np.dtype[Any], mode: str, channels: int) -> np.ndarray:
    value = np.frombuffer(key.data, key.dtype).reshape(key.shape) if isinstance(key, _Bytes) else key
    return as_border_value(value, dtype, mode, channels)


def _plan(src: Any, dst: Any, layout: str, widths: Widths, mode: Any, value: Any) -> Plan:
    channel = layout.index("C") if "C" in layout else None
    check = _remembered_value if type(value) in (int, _Bytes) else as_border_value
    value = check(value, dst.dtype, one_of("mode", mode, MODES), 1 if channel is None else int(dst.shape[channel]))
    steps = border_steps(src, dst, layout.index("H"), channel, widths, mode, value) if math.prod(dst.shape) else []
    return Plan(steps, Spec(dst.shape, dst.strides, dst.dtype))


@traceable(size_options=1)
def plan_pad(src: Any, out: Any, width: Any, mode: Any, value: Any, layout: Any) -> Plan:
    layout, widths = as_layout(layout, src.shape), as_widths(width)
    added = dict(zip("HW", map(sum, widths), strict=True))
    shape = tuple(side + added.get(axis, 0) for axis, side in zip(layout, src.shape, strict=True))
    return _plan(src, output("out", out, shape, src.dtype), as_layout(layout, shape, "the result"), widths, mode, value)


@traceable(size_options=1)
def plan_fill_border(buffer: Any, width: Any, mode: Any, value: Any, layout: Any) -> Plan:
    layout, widths = as_layout(layout, buffer.shape, "buffer"), as_widths(width)
    sides = buffer.shape[layout.index("H") :][:2]
    if any(side - sum(pair) < (mode != "constant") for side, pair in zip(sides, widths, strict=True)):
        raise ValueError(f"width is {shown(width)}; it must leave an inside in a buffer of height and width {sides}")
    return _plan(None, buffer, layout, widths, mode, value)
