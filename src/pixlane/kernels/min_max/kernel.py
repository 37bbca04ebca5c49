"""MinMaxKernel: running extremes for each batch, with the kernel life cycle."""

from typing import Any

import numpy as np

from ...runtime.checks import check_output
from ...runtime.dispatch import launch
from ...runtime.kernel import Kernel, MicroKernel, Narrowed, Status, info_of
from ...runtime.plan import Plan, Spec
from ...runtime.tensor import Tensor, TensorInfo, TensorPack
from ...runtime.window import Window
from .planner import check_scannable, scan_steps
from .reset import reset_step
from .scan import SCRATCH, scanner

REDUCED_AXES = 3


def _checked(src: Any, dst: Any) -> tuple[int, ...]:
    """The shape of the result."""
    source, result = info_of("src", src), info_of("dst", dst, initialised=False)
    check_scannable(source.dtype)
    if len(source.shape) < REDUCED_AXES:
        raise ValueError(f"src has shape {source.shape}; it must have at least {REDUCED_AXES} axes")
    shape = (*source.shape[:-REDUCED_AXES], 2)
    if result.is_initialised:
        check_output("dst", result, shape, source.dtype)
    return shape


def _plan_window(src: Any, dst: Any) -> Plan:
    axes = range(len(src.shape) - REDUCED_AXES, len(src.shape))
    steps = scan_steps(src, dst, axes, skip_nan=False, pair_axis=-1, is_shared=True)
    return Plan(
        steps, Spec(dst.shape, dst.strides, dst.dtype), SCRATCH, name="floats" if src.dtype.kind == "f" else "integers"
    )


class MinMaxKernel(Kernel):
    """Merges the extremes over the last three axes of `src` into the (min, max) pairs of `dst`.

    Runs accumulate, from any number of threads, until `reset`. The window is the shape of `src`, and
    micro-kernels are selected by its dtype.
    """

    micro_kernels = (
        MicroKernel("floats", lambda dtype: np.dtype(dtype).char in "efd", scanner),
        MicroKernel("integers", lambda dtype: np.dtype(dtype).kind in "biu", scanner),
    )

    @staticmethod
    def validate(src: Tensor | TensorInfo, dst: Tensor | TensorInfo) -> Status:
        return Status.of(_checked, src, dst)

    def configure(self, src: Tensor | TensorInfo, dst: Tensor | TensorInfo) -> None:
        """A `dst` without a shape gets one. It is not reset."""
        shape, source = _checked(src, dst), info_of("src", src)
        info_of("dst", dst, initialised=False).initialise_if_empty(shape, source.dtype)
        self._finish_configure(Window.from_shape(source.shape), len(source.shape) - 2, src=src, dst=dst)

    def reset(self, pack: TensorPack | None = None) -> None:
        """Store the dtype's largest finite value as each minimum, and its lowest as each maximum."""
        _, dst = self._arrays(pack)
        limits = (
            np.finfo(dst.dtype) if dst.dtype.kind == "f" else np.iinfo(dst.dtype if dst.dtype != bool else np.uint8)
        )
        launch(Plan([reset_step(dst, -1, limits.max, limits.min)], self.plan.result), (dst, dst))

    def _narrow(self, window: Window, *arrays: np.ndarray) -> Narrowed:
        src, dst = arrays
        return _plan_window, (), (src[window.slices], dst[window.slices[:-REDUCED_AXES]])
