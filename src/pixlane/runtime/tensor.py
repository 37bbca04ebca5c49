"""Tensors, their descriptions, and the packs that hand them to a kernel."""

import math
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .checks import LAYOUTS, MAX_SIDE, as_array, as_integer, as_pair, frozen, one_of, shown
from .plan import dense


@dataclass(init=False)
class BorderSize:
    """Widths around an image: none, (all), (top and bottom, left and right) or (top, right, bottom, left)."""

    top: int
    right: int
    bottom: int
    left: int

    def __init__(self, *sides: int) -> None:
        if len(sides) not in (0, 1, 2, 4):
            raise TypeError(f"BorderSize got {len(sides)} sides; it takes 0, 1, 2 or 4")
        checked = [as_integer("a border's side", side, 0, MAX_SIDE) for side in sides] or [0]
        self.top, self.right, self.bottom, self.left = checked * (4 // len(checked))

    @classmethod
    def of(cls, given: "BorderSize | Sequence[int] | int") -> "BorderSize":
        return cls(*given) if isinstance(given, BorderSize | tuple | list) else cls(given)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return iter((self.top, self.right, self.bottom, self.left))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BorderSize | tuple) and tuple(self) == tuple(other)

    def __mul__(self, factor: float) -> "BorderSize":
        return BorderSize(*(int(side * factor) for side in self))

    def empty(self) -> bool:
        return not any(self)

    def uniform(self) -> bool:
        return len(set(self)) == 1

    def limit(self, other: "BorderSize") -> None:
        """Lower each side, in place, to at most the other's."""
        self.top, self.right, self.bottom, self.left = map(min, self, other)


class ValidRegion(NamedTuple):
    anchor: tuple[int, ...]
    shape: tuple[int, ...]


class TensorInfo:
    """Shape, dtype, layout, quantization, padding and valid region. Without a shape, it is not initialised.

    Padding surrounds H and W, or the last two axes if there is no layout.
    """

    def __init__(
        self,
        shape: Sequence[int] | None = None,
        dtype: Any = "float32",
        layout: str | None = None,
        quantization: tuple[float, int] | None = None,
        padding: BorderSize | Sequence[int] | int = 0,
        valid_region: tuple[Sequence[int], Sequence[int]] | None = None,
    ) -> None:
        self.is_resizable = True
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.layout = one_of("layout", layout, (None, *LAYOUTS))
        self.quantization = frozen(quantization)
        if quantization is not None:
            as_pair("quantization", self.quantization, "(scale, zero_point)")
        self._padding = BorderSize.of(padding)
        self._strides: tuple[int, ...] | None = None
        self._shape: tuple[int, ...] = (0,)
        self.is_initialised, self._valid_region = False, ValidRegion((0,), (0,))
        if shape is not None:
            self.shape = tuple(shape)
        if valid_region is not None:
            self.valid_region = ValidRegion(*map(tuple, valid_region))

    def __repr__(self) -> str:
        shape = self.shape if self.is_initialised else None
        return f"TensorInfo({shape}, '{self.dtype}', {self.layout!r}, {self.quantization}, {tuple(self.padding)})"

    def _check_resizable(self, what: str) -> None:
        if not self.is_resizable:
            raise ValueError(f"the tensor already has memory; its {what} can only change before that")

    @property
    def shape(self) -> tuple[int, ...]:
        """Setting it resets the valid region."""
        return self._shape

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        self._check_resizable("shape")
        sides = tuple(as_integer("a side of shape", side, 0, 1 << 62) for side in shape)
        if math.prod(filter(None, sides)) > 1 << 56:
            raise ValueError(f"shape is {sides}; it must have at most 2**56 elements")
        if self.layout and len(self.layout) != len(sides):
            raise ValueError(f"layout is {self.layout!r}, which needs {len(self.layout)} axes, but shape is {sides}")
        self._shape = sides
        self._valid_region = ValidRegion((0,) * len(sides), sides)
        self.is_initialised = True

    @property
    def valid_region(self) -> ValidRegion:
        return self._valid_region

    @valid_region.setter
    def valid_region(self, region: ValidRegion) -> None:
        anchor, shape = (tuple(as_integer("valid_region", n, 0, 1 << 62) for n in part) for part in region)
        if not len(anchor) == len(shape) == len(self.shape) or np.any(np.add(anchor, shape) > self.shape):
            raise ValueError(f"valid_region is {shown(region)}; it must lie inside the shape {self.shape}")
        self._valid_region = ValidRegion(anchor, shape)

    @property
    def padding(self) -> BorderSize:
        return BorderSize(*self._padding)

    @property
    def row_axis(self) -> int:
        """The axis of H; W is the next. It is -1 for a tensor of one axis, which is a single row."""
        return self.layout.index("H") if self.layout else len(self.shape) - 2

    def _pads(self) -> list[tuple[int, int]]:
        top, right, bottom, left = self._padding
        around = {self.row_axis: (top, bottom), self.row_axis + 1: (left, right)}
        return [around.get(axis, (0, 0)) for axis in range(len(self.shape))]

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return tuple(side + sum(pads) for side, pads in zip(self.shape, self._pads(), strict=True))

    @property
    def interior(self) -> tuple[slice, ...]:
        """The index that picks the tensor out of its padded buffer."""
        return tuple(slice(pad, pad + side) for side, (pad, _) in zip(self.shape, self._pads(), strict=True))

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._strides or dense(self.padded_shape, self.dtype).strides

    def extend_padding(self, padding: BorderSize | Sequence[int] | int) -> bool:
        """Raise each side to at least the given one. Returns whether any grew."""
        self._check_resizable("padding")
        before = self._padding
        self._padding = BorderSize(*map(max, self._padding, BorderSize.of(padding)))
        return self._padding != before

    def auto_padding(self) -> bool:
        """Extend the padding to what Compute Library gives a tensor that does not know its kernels."""
        rows = 4 if len(self.shape) > 1 else 0
        return self.extend_padding((rows, 36, rows, 4))

    def initialise_if_empty(
        self, shape: Sequence[int], dtype: Any, layout: str | None = None, quantization: Any = None
    ) -> None:
        if not self.is_initialised:
            self.dtype, self.layout = np.dtype(dtype), layout
            self.quantization, self.shape = self.quantization or quantization, tuple(shape)


class Tensor:
    """A view of a NumPy buffer, or a TensorInfo that gets its buffer from `allocate`.

    With `padding`, the array is the whole buffer and the tensor is what lies inside the padding.
    """

    def __init__(
        self,
        source: Any = None,
        layout: str | None = None,
        quantization: tuple[float, int] | None = None,
        padding: BorderSize | Sequence[int] | int = 0,
    ) -> None:
        self._buffer: np.ndarray | None = None
        if source is None or isinstance(source, TensorInfo):
            self.info = source or TensorInfo(None, layout=layout, quantization=quantization, padding=padding)
            return
        if isinstance(source, np.ndarray) and not source.dtype.isnative:
            raise TypeError(f"the array has dtype {source.dtype}; a Tensor needs native byte order")
        buffer = as_array("the array", source)
        self.info = info = TensorInfo(buffer.shape, buffer.dtype, layout, quantization, padding)
        shape = [2 * side - padded for side, padded in zip(buffer.shape, info.padded_shape, strict=True)]
        if min(shape, default=0) < 0:
            raise ValueError(f"padding is {tuple(info.padding)}; it must fit in the array's shape {buffer.shape}")
        info.shape = tuple(shape)
        self._adopt(buffer)

    def _adopt(self, buffer: np.ndarray) -> None:
        self._buffer, self.info._strides, self.info.is_resizable = buffer, buffer.strides, False

    def allocate(self) -> "Tensor":
        """Give the tensor zeroed memory, unless it has some. Shape and padding are fixed from then on."""
        if not self.info.is_initialised:
            raise ValueError("the tensor has no shape; give it one, or configure its kernel first")
        if self._buffer is None:
            self._adopt(np.zeros(self.info.padded_shape, self.info.dtype))
        return self

    @property
    def buffer(self) -> np.ndarray:
        """All of the memory, padding included."""
        if self._buffer is None:
            raise ValueError("the tensor has no memory; call allocate() first")
        return self._buffer

    @property
    def array(self) -> np.ndarray:
        """The tensor's own elements."""
        return self.buffer[self.info.interior] if self.info.shape else self.buffer

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)


class TensorPack(MutableMapping[str, Tensor]):
    """Tensors by the names of `configure`'s arguments. One added as const can be read but not written."""

    def __init__(self, **tensors: Tensor) -> None:
        self._tensors: dict[str, tuple[Tensor, bool]] = {}
        self.update(tensors)

    def add_tensor(self, name: str, tensor: Tensor, const: bool = False) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} is a {type(tensor).__name__}; a pack holds Tensors")
        self._tensors[name] = tensor, const

    def add_const_tensor(self, name: str, tensor: Tensor) -> None:
        self.add_tensor(name, tensor, const=True)

    def get_tensor(self, name: str) -> Tensor | None:
        return None if name not in self or self._tensors[name][1] else self[name]

    def get_const_tensor(self, name: str) -> Tensor | None:
        return self.get(name)

    def tensors(self) -> list[Tensor]:
        return [tensor for tensor, _ in self._tensors.values()]

    def remove_tensor(self, name: str) -> None:
        self._tensors.pop(name, None)

    def __setitem__(self, name: str, tensor: Tensor) -> None:
        self.add_tensor(name, tensor)

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name][0]

    def __delitem__(self, name: str) -> None:
        del self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
