"""RoIAlign with torchvision's signatures and defaults."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..kernels.roi_align.backward import plan_backward
from ..kernels.roi_align.planner import Options, plan_roi_align
from ..runtime.dispatch import call
from .tensors import as_array, empty_like, is_channels_last, on_huge_pages, register

_SETTINGS = "float[] scales, int ratio, bool aligned, float canonical_scale, int canonical_level"


def _options(size: Sequence[int], scales: list[float], ratio: int, aligned: bool, side: float, level: int) -> Options:
    return Options(
        tuple(size), tuple(scales), max(ratio, 0), aligned, layout="NCHW", like="torchvision", canonical=(side, level)
    )


def _pooled(features: list[Tensor], rois: Tensor, height: int, width: int, *_: Any) -> Tensor:
    first = features[0]
    return empty_like(first, (rois.shape[0], first.shape[1], height, width), first.dtype, is_channels_last(first))


def _pool(features: list[Tensor], rois: Tensor, height: int, width: int, *settings: Any) -> Tensor:
    out = on_huge_pages(_pooled([features[0]], rois, height, width))
    result = torch.empty_like(out, dtype=torch.float32) if out.dtype is torch.bfloat16 else out
    call(
        plan_roi_align,
        tuple(_options((height, width), *settings)),
        (as_array(rois), *map(as_array, features), result.numpy()),
    )
    return result.to(out.dtype)


def _gradients(grad: Tensor, shapes: list[int], channels_last: list[bool], dtype: torch.dtype) -> list[Tensor]:
    return [
        empty_like(grad, shapes[4 * index : 4 * index + 4], dtype, last) for index, last in enumerate(channels_last)
    ]


def _spread_shapes(grad: Tensor, rois: Tensor, shapes: list[int], channels_last: list[bool], *_: Any) -> list[Tensor]:
    return _gradients(grad, shapes, channels_last, grad.dtype)


def _spread(grad: Tensor, rois: Tensor, shapes: list[int], channels_last: list[bool], *settings: Any) -> list[Tensor]:
    dtype = torch.promote_types(grad.dtype, torch.float32)
    dense = grad if grad.is_contiguous(memory_format=torch.channels_last) else grad.contiguous()
    maps = [on_huge_pages(each) for each in _gradients(grad, shapes, channels_last, dtype)]
    call(
        plan_backward,
        (_options(grad.shape[2:], *settings),),
        (as_array(rois), *map(as_array, maps), as_array(dense.to(dtype))),
    )
    return [each.to(grad.dtype) for each in maps]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    features, rois, _, _, *ctx.settings = inputs
    ctx.save_for_backward(rois)
    ctx.maps = [side for each in features for side in each.shape], [is_channels_last(each) for each in features]


def _backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    return torch.ops.pixlane.roi_align_backward(grad, *ctx.saved_tensors, *ctx.maps, *ctx.settings), *[None] * 8


def _no_second_derivative(ctx: Any, grads: Any) -> None:
    raise RuntimeError("roi_align has no second derivative")


_FORWARD = f"roi_align(Tensor[] features, Tensor rois, SymInt height, SymInt width, {_SETTINGS}) -> Tensor"
_BACKWARD = f"roi_align_backward(Tensor grad, Tensor rois, SymInt[] shapes, bool[] last, {_SETTINGS}) -> Tensor[]"
register(_FORWARD, _pool, _pooled, _backward, _remember)
register(_BACKWARD, _spread, _spread_shapes, _no_second_derivative)


def _as_rois(boxes: Tensor | Sequence[Tensor]) -> Tensor:
    if isinstance(boxes, Tensor):
        return boxes
    dtype = torch.promote_types(boxes[0].dtype, torch.float32)  # bfloat16 cannot count past 256 images
    return torch.cat([nn.functional.pad(each.to(dtype), (1, 0), value=index) for index, each in enumerate(boxes)])


def _as_size(size: int | Sequence[int]) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else tuple(size) * (2 if len(size) == 1 else 1)


def _check_features(features: Sequence[Tensor]) -> None:
    for each in features:
        if each.dim() != 4 or not each.is_floating_point() or each.dtype != features[0].dtype:
            raise ValueError(
                f"a feature map is {each.dtype} {tuple(each.shape)}; all must be (N, C, H, W) of one float dtype"
            )


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """As `torchvision.ops.roi_align`, which gets the tensors that are quantized or not on the CPU.

    Channels-last stays channels-last, boxes may have any dtype, and the backward pass is deterministic.
    """
    if input.device.type != "cpu" or input.is_quantized:
        import torchvision

        return torchvision.ops.roi_align(input, boxes, output_size, spatial_scale, sampling_ratio, aligned)
    _check_features([input])
    return torch.ops.pixlane.roi_align.default(
        [input], _as_rois(boxes), *_as_size(output_size), [spatial_scale], sampling_ratio, aligned, 224.0, 4
    )


class RoIAlign(nn.Module):  # type: ignore[misc]
    """As `torchvision.ops.RoIAlign`."""

    def __init__(
        self, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        return f"{self.output_size}, {self.spatial_scale}, {self.sampling_ratio}, aligned={self.aligned}"


class MultiScaleRoIAlign(nn.Module):  # type: ignore[misc]
    """As `torchvision.ops.MultiScaleRoIAlign`, in one call of one kernel. It too keeps the scales of its first call.

    Mask R-CNN's constructor accepts only torchvision's class, so assign this one to the built model's `roi_heads`.
    """

    def __init__(
        self,
        featmap_names: list[str],
        output_size: int | Sequence[int],
        sampling_ratio: int,
        *,
        canonical_scale: int = 224,
        canonical_level: int = 4,
    ) -> None:
        super().__init__()
        self.featmap_names = featmap_names
        self.output_size = _as_size(output_size)
        self.sampling_ratio = sampling_ratio
        self.canonical_scale, self.canonical_level = canonical_scale, canonical_level
        self.scales: list[float] | None = None

    def forward(self, x: dict[str, Tensor], boxes: list[Tensor], image_shapes: list[tuple[int, int]]) -> Tensor:
        features = [each for name, each in x.items() if name in self.featmap_names]
        if not features or not image_shapes:
            raise ValueError(
                f"x has {list(x)} for {len(image_shapes)} images; it needs an image, and any of {self.featmap_names}"
            )
        if features[0].device.type != "cpu":
            import torchvision

            canonical = {"canonical_scale": self.canonical_scale, "canonical_level": self.canonical_level}
            theirs = torchvision.ops.MultiScaleRoIAlign(
                self.featmap_names, self.output_size, self.sampling_ratio, **canonical
            )
            return theirs(x, boxes, image_shapes)
        _check_features(features)
        if self.scales is None:
            tallest = max([height for height, _ in image_shapes])
            self.scales = [2.0 ** round(math.log2(each.shape[2] / tallest)) for each in features]
        settings = self.scales, self.sampling_ratio, False, float(self.canonical_scale), self.canonical_level
        return torch.ops.pixlane.roi_align.default(features, _as_rois(boxes), *self.output_size, *settings)

    def extra_repr(self) -> str:
        return f"{self.featmap_names}, {self.output_size}, {self.sampling_ratio}"
