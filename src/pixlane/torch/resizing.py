"""`interpolate` with torch's signature. The backward pass is torch's own."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..kernels.scale.halves import axes_for
from ..kernels.scale.info import recipe_for
from ..kernels.scale.planner import plan_spans
from ..runtime.checks import as_layout, as_nchw, as_size
from ..runtime.dispatch import call
from ..runtime.plan import Plan
from ..runtime.tracing import traceable
from .tensors import as_array, computed_as, empty_like, is_channels_last, on_huge_pages, register

# The method and the coordinates of each mode.
_MODES = {"nearest": ("nearest", "asymmetric"), "nearest-exact": ("nearest", "half_pixel")}
_MODES |= {mode: (mode, "half_pixel") for mode in ("bilinear", "bicubic", "lanczos", "area")}
_DTYPES = (torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64)

# A factor of 0 stands for the ratio of the sizes.
_SCHEMA = (
    "(Tensor input, SymInt height, SymInt width, float down, float across, str mode, bool corners, bool antialias)"
)


@traceable()
def _plan(
    src: Any, out: Any, layout: str, down: float, across: float, mode: str, corners: bool, antialias: bool
) -> Plan:
    method, coordinates = _MODES[mode]
    recipe = recipe_for(
        src.dtype, method, antialias, "align_corners" if corners else coordinates, None, 0, None, None, "torch"
    )
    shape, size = as_nchw(src.shape, layout, 1), as_nchw(out.shape, layout, 1)[2:]
    as_layout("NCHW", shape, "input")
    ratios = [1 / factor if factor and not corners else 0 for factor in (down, across)]
    y, x = axes_for(recipe, shape[2:], as_size("size", size), ratios)
    return plan_spans(src, out, recipe, layout, (y, 0, y.m, 0), (x, 0, x.m, 0))


def _resized(input: Tensor, height: int, width: int, dtype: torch.dtype) -> Tensor:
    batch, channels, _, _ = input.shape
    return empty_like(input, (batch, channels, height, width), dtype, is_channels_last(input))


def _fake(input: Tensor, height: int, width: int, *_: Any) -> Tensor:
    return _resized(input, height, width, input.dtype)


def _resize(input: Tensor, height: int, width: int, *settings: Any) -> Tensor:
    out = on_huge_pages(_resized(input, height, width, computed_as(input.dtype)))
    src, dst = as_array(input), out.numpy()
    if dst.flags.c_contiguous:
        call(_plan, ("NCHW", *settings), (src, dst))
    else:  # only plans for a dense result are replayed on new sizes
        call(_plan, ("NHWC", *settings), (src.transpose(0, 2, 3, 1), dst.transpose(0, 2, 3, 1)))
    return out.to(input.dtype) if input.dtype is torch.bfloat16 else out


def _spread(
    grad: Tensor, height: int, width: int, down: float, across: float, mode: str, corners: bool, antialias: bool
) -> Tensor:
    """An op of its own, because some of torch's backward ops cannot be traced with symbolic sizes."""
    wide = grad.to(torch.promote_types(grad.dtype, torch.float32))
    shape = *grad.shape[:2], height, width
    aten = torch.ops.aten
    scales = down or None, across or None
    if mode == "area":
        found = aten._adaptive_avg_pool2d_backward(wide, wide.new_empty(shape))
    elif mode.startswith("nearest"):
        function = aten.upsample_nearest2d_backward if mode == "nearest" else aten._upsample_nearest_exact2d_backward
        found = function(wide, grad.shape[2:], shape, *scales)
    else:
        name = f"_upsample_{mode}2d_aa_backward" if antialias else f"upsample_{mode}2d_backward"
        found = getattr(aten, name)(wide, grad.shape[2:], shape, corners, *scales)
    result = _resized(grad, height, width, grad.dtype)
    return found if (found.dtype, found.stride()) == (result.dtype, result.stride()) else result.copy_(found)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.arguments = *inputs[0].shape[2:], *inputs[3:]


def _backward(transposed: str, ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    return getattr(torch.ops.pixlane, transposed)(grad, *ctx.arguments), *[None] * 7


# Both are linear, so each is the other's backward pass.
register(f"interpolate{_SCHEMA} -> Tensor", _resize, _fake, partial(_backward, "interpolate_backward"), _remember)
register(f"interpolate_backward{_SCHEMA} -> Tensor", _spread, _fake, partial(_backward, "interpolate"), _remember)


def _both(name: str, value: Any) -> Any:
    pair = value if isinstance(value, (list, tuple)) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"{name} is {value}; for 4-D input it must be one number or two")
    return pair


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As `torch.nn.functional.interpolate`, which gets all but 4-D uint8 and float tensors on the CPU.

    It also gets arguments that make no sense together, so the errors are the familiar ones.
    """
    interpolates = mode in ("bilinear", "bicubic", "lanczos")
    is_ours = input.is_cpu and input.dim() == 4 and input.dtype in _DTYPES and mode in _MODES
    is_valid = (size is None) != (scale_factor is None) and not (size is not None and recompute_scale_factor)
    if not (is_ours and is_valid and (interpolates or (align_corners is None and not antialias))):
        return torch.nn.functional.interpolate(
            input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
        )
    factors = [0.0, 0.0]
    if size is None:
        given = _both("scale_factor", scale_factor)
        size = [math.floor(input.shape[2 + axis] * given[axis]) for axis in range(2)]
        factors = factors if recompute_scale_factor or mode == "area" else [float(factor) for factor in given]
    return torch.ops.pixlane.interpolate.default(
        input, *_both("size", size), *factors, mode, bool(align_corners), antialias
    )
