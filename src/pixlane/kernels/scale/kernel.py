"""ScaleKernel: resize with the kernel life cycle."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.checks import as_layout, check_output, frozen
from ...runtime.kernel import Kernel, MicroKernel, Narrowed, Status, info_of
from ...runtime.plan import Plan
from ...runtime.tensor import Tensor, TensorInfo
from ...runtime.window import Window
from ...simd.kinds import once
from ..rows.pick import pick_stage
from .axes import mapping
from .corners import looked_up_corners
from .halves import axes_for, name_of_pass
from .horizontal import HORIZONTAL_PASSES
from .info import Recipe, ScaleInfo, make_recipe
from .planner import plan_spans, resized_shape

_DEFAULTS = ScaleInfo()


class ScaleSelector(NamedTuple):
    """What decides the micro-kernel of a resize. Sizes are (height, width)."""

    dtype: Any = "uint8"
    info: ScaleInfo = _DEFAULTS
    channels: int = 3  # that lie together in memory, so 1 for CHW and NCHW
    source: tuple[int, int] = (480, 640)
    size: tuple[int, int] = (224, 224)


def _recipe(dtype: np.dtype[Any], info: ScaleInfo, quantization: Any = None, out_quantization: Any = None) -> Recipe:
    if not isinstance(info, ScaleInfo):
        raise TypeError(f"info is a {type(info).__name__}; it must be a ScaleInfo")
    border = "replicate" if info.border == "undefined" else info.border
    before, after = frozen((info.quantization or quantization, info.out_quantization or out_quantization))
    return make_recipe(
        dtype, info.method, info.antialias, info.coordinates, border, info.border_value, before, after, info.like
    )


def _entry(name: str, function: Callable[..., Any] | None) -> MicroKernel:
    def is_selected(data: ScaleSelector) -> bool:
        return name == name_of_pass(_recipe(np.dtype(data.dtype), data.info), data.source, data.size, data.channels)

    return MicroKernel(name, is_selected, function)


def _checked(src: Any, dst: Any, info: ScaleInfo) -> tuple[Recipe, str]:
    source, result = info_of("src", src), info_of("dst", dst)
    if source is result:
        raise ValueError("dst is src; a resize needs two tensors")
    recipe = _recipe(source.dtype, info, source.quantization, result.quantization)
    layout = as_layout(info.layout or source.layout or result.layout, source.shape)
    if not info.layout and result.layout not in (None, layout):
        raise ValueError(f"dst has layout {result.layout}; it must have src's, {layout}")
    row = as_layout(layout, result.shape, "dst").index("H")
    size = result.shape[row], result.shape[row + 1]
    check_output("dst", result, resized_shape(source.shape, layout, size), source.dtype)
    return recipe, layout


def _plan_window(
    src: Any, dst: Any, recipe: Recipe, layout: str, size: tuple[int, int], corner: tuple[int, int]
) -> Plan:
    row = layout.index("H")
    y, x = axes_for(recipe, src.shape[row : row + 2], size)
    (top, left), (height, width) = corner, dst.shape[row : row + 2]
    return plan_spans(src, dst, recipe, layout, (y, top, top + height, 0), (x, left, left + width, 0))


class ScaleKernel(Kernel):
    """Resizes `src` to the height and width of `dst`. Its window is the shape of `dst`."""

    micro_kernels = (
        _entry("nearest", pick_stage),
        _entry("corners", looked_up_corners),
        *(_entry(name, function) for name, _, function in HORIZONTAL_PASSES),
    )

    @staticmethod
    def validate(src: Tensor | TensorInfo, dst: Tensor | TensorInfo, info: ScaleInfo = _DEFAULTS) -> Status:
        return Status.of(_checked, src, dst, info)

    def configure(self, src: Tensor | TensorInfo, dst: Tensor | TensorInfo, info: ScaleInfo = _DEFAULTS) -> None:
        self._recipe, self._layout = _checked(src, dst, info)
        row, shape = self._layout.index("H"), info_of("dst", dst).shape
        self._source, self._size = info_of("src", src).shape[row : row + 2], shape[row : row + 2]
        self.__dict__.pop("_taps", None)
        self._finish_configure(Window.from_shape(shape), row, src=src, dst=dst)

    def _narrow(self, window: Window, *arrays: np.ndarray) -> Narrowed:
        (src, dst), row, part = arrays, self._layout.index("H"), window.slices
        whole_images = (*part[:row], slice(None), slice(None), *part[row + 2 :])
        corner = window[row].start, window[row + 1].start
        return _plan_window, (self._recipe, self._layout, self._size, corner), (src[whole_images], dst[part])

    @once
    def _taps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each axis, the first bilinear tap and the fraction beyond it. For nearest, the index and 0."""
        _, taps = self.plan, []
        for axis in axes_for(self._recipe, self._source, self._size):
            step, origin, unit = mapping(axis.n, axis.m, self._recipe.coordinates)
            index, rest = (
                (axis.table.first, 0 * axis.table.first)
                if axis.picks
                else np.divmod(np.arange(axis.m) * step + origin, unit)
            )
            taps.append((index.astype(np.int32), (rest / unit).astype(np.float32)))
        return taps

    @property
    def offsets(self) -> np.ndarray:
        """Each output's source column, which may be -1, as a read-only (height, width) array."""
        return np.broadcast_to(self._taps[1][0], self._size)

    @property
    def dx(self) -> np.ndarray:
        """How far each output lies beyond its source column."""
        return np.broadcast_to(self._taps[1][1], self._size)

    @property
    def dy(self) -> np.ndarray:
        """How far each output lies beyond its source row."""
        return np.broadcast_to(self._taps[0][1][:, None], self._size)
