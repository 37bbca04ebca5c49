"""Registering ops, and going between tensors and the arrays that kernels take."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

_LIBRARY = torch.library.Library("pixlane", "DEF")
_MAPPED_BYTES = 32 << 20  # from here on, malloc maps fresh pages for every call
Function = Callable[..., Any]


def register(
    schema: str, on_cpu: Function, fake: Function, backward: Function, remember: Function | None = None
) -> None:
    """Define torch.ops.pixlane.<name>. `fake` gives the result's geometry, and `remember` fills the context."""
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, on_cpu, "CPU")
    torch.library.register_fake(f"pixlane::{name}", fake, lib=_LIBRARY)
    torch.library.register_autograd(f"pixlane::{name}", backward, setup_context=remember, lib=_LIBRARY)


def as_array(tensor: Tensor) -> Any:
    """The tensor's own memory. NumPy has no bfloat16, so that alone is copied, to float32."""
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def is_channels_last(tensor: Tensor) -> Any:
    strides = tensor.stride()
    return strides[1] < strides[3] and tensor.shape[1] > 1  # of slices too


def empty_like(tensor: Tensor, shape: Sequence[Any], dtype: torch.dtype, channels_last: bool) -> Tensor:
    if channels_last:
        return torch.empty(shape, dtype=dtype, device=tensor.device, memory_format=torch.channels_last)
    return tensor.new_empty(shape, dtype=dtype)


def on_huge_pages(result: Tensor) -> Tensor:
    """A fresh CPU tensor, or if it is large, its like from NumPy, whose huge pages take a fraction of the faults."""
    if result.nbytes < _MAPPED_BYTES:
        return result
    memory = torch.from_numpy(np.empty(result.nbytes, np.uint8)).untyped_storage()
    return result.set_(memory, 0, result.shape, result.stride())


def computed_as(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype is torch.bfloat16 else dtype
