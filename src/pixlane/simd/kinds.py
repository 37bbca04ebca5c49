"""The element types of vectors and pointers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np

Value = TypeVar("Value")


class once(Generic[Value]):
    """As `functools.cached_property`, but without its lock in Python 3.11, which a fork can catch held."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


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

    @once
    def size(self) -> int:
        return self.bits // 8

    @once
    def is_float(self) -> bool:
        return self.name.startswith("float")

    @once
    def is_signed(self) -> bool:
        return self.name.startswith("int")

    @once
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    @once
    def min(self) -> int:
        return int(np.iinfo(self.name).min)

    @once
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
