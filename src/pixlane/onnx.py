"""ONNX operators on pixlane's kernels: `onnx.reference.ReferenceEvaluator(model, new_ops=OPS)`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import functions as px
from .extras import importing
from .kernels.quantization.planner import CODES
from .kernels.scale.info import FILTERED_DTYPES, recipe_for
from .kernels.scale.onnx_axes import COORDINATES, ROUNDINGS, OnnxAxis, onnx_sampling
from .kernels.scale.planner import plan_samplings
from .kernels.scale.points import Nearest
from .runtime.checks import MAX_SIDE, as_dtype, as_integer, as_layout, as_positive, frozen, one_of
from .runtime.dispatch import call
from .runtime.plan import Plan
from .simd.kinds import once

with importing("onnx"):
    from onnx import helper
    from onnx.reference.op_run import OpRun

_FILTERED = set(map(np.dtype, FILTERED_DTYPES))


class _Operator(OpRun):  # type: ignore[misc]
    """The evaluator passes the node's attributes, with the latest opset's defaults, as keywords."""

    op_domain = ""

    @property
    def opset(self) -> int:
        return int(self.run_params["opsets"][self.onnx_node.domain])

    @once
    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.attributes_names_}

    def run(self, *inputs: Any, **linked: Any) -> Any:
        """Outside a function the attributes never change. Gathering them each time takes longer than a small job."""
        if self.has_linked_attribute:
            return super().run(*inputs, **linked)
        return self._run(*inputs, **self.given)


def _image_axes(changed: Sequence[int], rank: int) -> Iterator[int]:
    """Kernels work on two neighbouring axes. This gives the first of each such pair, until all are covered."""
    done = -1
    for axis in sorted(changed):
        if axis > done:
            yield min(axis, rank - 2)
            done = axis + 1


def _as_images(shape: Sequence[int], row: int) -> tuple[int, ...]:
    return math.prod(shape[:row]), *shape[row : row + 2], math.prod(shape[row + 2 :])


def _as_axes(axes: Any, rank: int) -> list[int]:
    return list(range(rank)) if axes is None else [as_integer("an axis", axis, -rank, rank - 1) % rank for axis in axes]


def _plan_resize(src: Any, out: Any, y: OnnxAxis | None, x: OnnxAxis | None, mode: str, *rules: Any) -> Plan:
    as_layout("NHWC", src.shape, "X")
    recipe = recipe_for(
        src.dtype, "nearest" if mode == "nearest" else "bilinear", False, "half_pixel", None, 0, None, None, None
    )
    samplings = (
        onnx_sampling(axis, mode, *rules) if axis else Nearest(n, n)
        for axis, n in zip((y, x), src.shape[1:3], strict=True)
    )
    return plan_samplings(src, out, recipe, "NHWC", *samplings)


class _Pass(NamedTuple):
    """The resize of two neighbouring axes."""

    source: tuple[int, ...]  # the shapes, as NHWC
    result: tuple[int, ...]
    computed: tuple[slice, ...]  # the rest of the result is extrapolated
    extrapolates: bool
    options: tuple[Any, ...] | None  # of `_plan_resize`, unless nothing is computed

    def apply(self, array: np.ndarray, fill: float) -> np.ndarray:
        source, result, computed, extrapolates, options = self
        out = np.empty(result, array.dtype)
        if extrapolates:
            out.fill(fill)
        if options:
            call(_plan_resize, options, (array.reshape(source), out[computed]))
        return out


def _sizes_and_scales(sides: list[int], sizes: Any, scales: Any, policy: Any) -> tuple[list[int], list[float]]:
    if not sizes:
        scales = [as_positive("scales", scale) for scale in scales]
        resized = [int(scale * n) for scale, n in zip(scales, sides, strict=True)]
        return [as_integer("a resized side", m, 0, MAX_SIDE) for m in resized], scales
    sizes = [as_integer("sizes", m, 0, MAX_SIDE if n else 0) for n, m in zip(sides, sizes, strict=True)]
    scales = [m / n if n else 1.0 for n, m in zip(sides, sizes, strict=True)]
    if one_of("keep_aspect_ratio_policy", policy, ("stretch", "not_larger", "not_smaller")) == "stretch":
        return sizes, scales
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [int(scale * n + 0.5) for n in sides], [scale] * len(sides)


def _changed_axes(shape: tuple[int, ...], roi: Any, scales: Any, sizes: Any, given: Any) -> dict[int, OnnxAxis]:
    axes = _as_axes(given["axes"], len(shape))
    coordinates = one_of("coordinate_transformation_mode", given["coordinate_transformation_mode"], COORDINATES)
    if bool(scales) == bool(sizes) or np.shape(sizes or scales) != (len(axes),):
        raise ValueError(f"Resize needs either scales or sizes, with one value for each of the axes {axes}")
    sides, regions = [shape[axis] for axis in axes], [(0, 1)] * len(axes)
    if coordinates == "tf_crop_and_resize":
        if np.shape(roi) != (2 * len(axes),) or not np.isfinite(roi).all():
            raise ValueError(f"roi is {roi}; it must hold a finite start and end for each of the axes {axes}")
        regions = np.reshape(roi, (2, -1)).T.tolist()
    sizes, scales = _sizes_and_scales(sides, sizes, scales, given["keep_aspect_ratio_policy"])
    return {
        axis: OnnxAxis(n, m, scale, coordinates, *region)
        for axis, n, m, scale, region in zip(axes, sides, sizes, scales, regions, strict=True)
        if (m, scale, *region) != (n, 1, 0, 1)
    }


def _passes(shape: tuple[int, ...], roi: Any, scales: Any, sizes: Any, given: Any) -> tuple[list[_Pass], Any]:
    """The passes and the result's shape. Inputs come as tuples."""
    mode = one_of("mode", given["mode"], ("nearest", "linear", "cubic"))
    rounding = one_of("nearest_mode", given["nearest_mode"], ROUNDINGS)
    rules = mode, rounding, float(given["cubic_coeff_a"]), given["antialias"], given["exclude_outside"]
    axes = {axis + 1: each for axis, each in _changed_axes(shape, roi, scales, sizes, given).items()}
    shape, passes = (1, *shape), []  # a vector needs a second axis
    for row in list(_image_axes(list(axes), len(shape))):
        pair = axes.pop(row, None), axes.pop(row + 1, None)
        size = [axis.m if axis else side for axis, side in zip(pair, shape[row:], strict=False)]
        source, shape = _as_images(shape, row), (*shape[:row], *size, *shape[row + 2 :])
        outputs = [axis.computed() if axis else range(side) for axis, side in zip(pair, size, strict=True)]
        computed = (slice(part.start, part.stop if part.stop >= 0 else None, part.step) for part in outputs)
        options = (*pair, *rules) if math.prod(shape) and all(outputs) else None
        extrapolates = list(map(len, outputs)) != size
        passes.append(_Pass(source, _as_images(shape, row), (slice(None), *computed), extrapolates, options))
    return passes, shape[1:]


class Resize(_Operator):
    _latest: tuple[Any, Any] = None, None  # what decides the passes, and those

    def _run(self, x: Any, *inputs: Any, **given: Any) -> tuple[Any]:
        key = x.shape, given, [each if each is None else (each.dtype, each.shape, each.tobytes()) for each in inputs]
        known, plan = self._latest
        if known != key:
            self._latest = key, (plan := self._planned(x.shape, given, *frozen(inputs)))
        (passes, shape), result, dtype = plan, x, x.dtype
        if (len(passes) > 1 or dtype not in _FILTERED) and given["mode"] != "nearest" and dtype.kind in "iuf":
            result = x.astype(np.promote_types(dtype, np.float32))  # to be rounded only once
        for each in passes:
            result = each.apply(result, given["extrapolation_value"])
        if result.dtype != dtype and dtype.kind in "iu":
            result = np.rint(result).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return (result.reshape(shape).astype(dtype, copy=not passes),)

    def _planned(self, shape: Any, given: Any, roi: Any = None, scales: Any = None, sizes: Any = None) -> Any:
        if self.opset < 11:  # it had only scales, and one convention
            convention = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            return _passes(shape, None, roi, None, given | convention)
        return _passes(shape, roi, scales, sizes, given)


class RoiAlign(_Operator):
    def _run(self, x: Any, rois: Any, batch_indices: Any, **given: Any) -> tuple[Any]:
        aligned = self.opset >= 16 and given["coordinate_transformation_mode"] == "half_pixel"
        options = {name: given[name] for name in ("spatial_scale", "sampling_ratio", "mode")}
        size = given["output_height"], given["output_width"]
        boxes = np.column_stack([batch_indices, rois])
        return (px.roi_align(x, boxes, size, aligned=aligned, layout="NCHW", like="onnx", **options),)


def _channel_axis(scale: Any, given: dict[str, Any]) -> Any:
    if given.get("block_size") or scale.ndim > 1:
        raise ValueError(f"the scale has shape {scale.shape} or a block_size; blocked scales are not supported")
    return given["axis"] if scale.size > 1 else None


def _named_dtype(given: dict[str, Any], default: Any) -> Any:
    return helper.tensor_dtype_to_np_dtype(given["output_dtype"]) if given.get("output_dtype") else default


class QuantizeLinear(_Operator):
    def _run(self, x: Any, scale: Any, zero_point: Any = None, **given: Any) -> tuple[Any]:
        """The division is in float32, whatever `precision` asks."""
        dtype = as_dtype(
            "the output's dtype", _named_dtype(given, np.uint8 if zero_point is None else zero_point.dtype), CODES
        )
        return (
            px.quantize(x, scale, 0 if zero_point is None else zero_point, dtype, axis=_channel_axis(scale, given)),
        )


class DequantizeLinear(_Operator):
    def _run(self, x: Any, scale: Any, zero_point: Any = None, **given: Any) -> tuple[Any]:
        dtype, axis = _named_dtype(given, scale.dtype), _channel_axis(scale, given)
        return (px.dequantize(x, scale, 0 if zero_point is None else zero_point, dtype, axis=axis),)


class DynamicQuantizeLinear(_Operator):
    def _run(self, x: Any) -> tuple[Any, ...]:
        return tuple(map(np.asarray, px.quantize_dynamic(x)))


class Pad(_Operator):
    def _run(self, data: Any, pads: Any = None, value: Any = None, axes: Any = None, /, **given: Any) -> tuple[Any]:
        if self.opset < 11:  # these were attributes
            pads, value = given.get("pads", given.get("paddings")), given.get("value")
        mode = one_of("mode", given["mode"], ("constant", "edge", "reflect", "wrap")).replace("edge", "replicate")
        axes = _as_axes(axes, data.ndim)
        value = 0 if value is None or not np.size(value) else np.ravel(value)[0]
        if np.shape(pads) != (2 * len(axes),):
            raise ValueError(f"pads is {pads}; it must hold a start and an end for each of the axes {axes}")
        widths = np.zeros((data.ndim + 1, 2), np.int64)
        widths[np.add(axes, 1, dtype=int, casting="unsafe")] = np.reshape(pads, (2, -1)).T
        result, shape = data[None], (1, *data.shape) + widths.sum(1)  # noqa: RUF005
        result = result[
            tuple(
                slice(-min(start, 0), max(side + min(end, 0), 0))
                for side, (start, end) in zip(result.shape, widths.tolist(), strict=True)
            )
        ]
        if not result.size and shape.min() >= 0 and (mode == "constant" or not shape.all()):
            return (np.full(shape[1:], value, data.dtype),)
        if not result.size:
            raise ValueError(f"pads is {pads}; for data of shape {data.shape}, that leaves nothing to pad from")
        widths = widths.clip(0)
        for row in _image_axes(np.flatnonzero(widths.any(1)).tolist(), result.ndim):
            images = result.reshape(_as_images(result.shape, row))
            padded = px.pad(images, widths[row : row + 2].tolist(), mode=mode, value=value, layout="NHWC")
            result = padded.reshape(*result.shape[:row], *padded.shape[1:3], *result.shape[row + 2 :])
            widths[row : row + 2] = 0
        return (result[0, ...],)


OPS = [Resize, RoiAlign, QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear, Pad]
