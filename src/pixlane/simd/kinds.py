"""The element types of vectors and pointers."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np


class Static:
    """An object that compiled code uses at compile time only. Numba finds its type by this attribute."""

    @property
    def _numba_type_(self) -> Any:
        from .frontend import StaticType

        return StaticType(self)


@dataclass(frozen=True, repr=False, eq=False)
class Kind(Static):
    name: str
    bits: int

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def size(self) -> int:
        return self.bits // 8

    @cached_property
    def is_float(self) -> bool:
        return self.name.startswith("float")

    @cached_property
    def is_signed(self) -> bool:
        return self.name.startswith("int")

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    @cached_property
    def min(self) -> int:
        return int(np.iinfo(self.name).min)

    @cached_property
    def max(self) -> int:
        return int(np.iinfo(self.name).max)


BOOL = Kind("bool", 1)
U8, U16, U32, U64 = _UNSIGNED = [Kind(f"uint{bits}", bits) for bits in (8, 16, 32, 64)]
I8, I16, I32, I64 = _SIGNED = [Kind(f"int{bits}", bits) for bits in (8, 16, 32, 64)]
F16, F32, F64 = _FLOATS = [Kind(f"float{bits}", bits) for bits in (16, 32, 64)]
KINDS = {kind.name: kind for kind in (BOOL, *_UNSIGNED, *_SIGNED, *_FLOATS)}


@cache
def kind_of(dtype: np.dtype[Any]) -> Kind:
    return KINDS[dtype.name]


def unsigned(size: int) -> Kind:
    """The kind that carries `size` bytes unchanged."""
    return KINDS[f"uint{8 * size}"]
