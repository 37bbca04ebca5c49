"""Compute Library's runtime in Python's idiom: tensors, windows, the kernel life cycle and the scheduler."""

from .kernel import Kernel, MicroKernel, Status, ThreadInfo
from .scheduler import Hints, Scheduler
from .tensor import BorderSize, Tensor, TensorInfo, TensorPack, ValidRegion
from .window import Dimension, Window

__all__ = [
    "BorderSize",
    "Dimension",
    "Hints",
    "Kernel",
    "MicroKernel",
    "Scheduler",
    "Status",
    "Tensor",
    "TensorInfo",
    "TensorPack",
    "ThreadInfo",
    "ValidRegion",
    "Window",
]
