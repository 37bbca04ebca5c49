"""Argument blocks: NamedTuples that Python packs and compiled code reads, one 8-byte word a field.

A field is an `int`, a `float` or a pointer such as `Int64s`. On the Python side, `int` and
pointer fields also take an array or a `Block`, whose address is stored and which is kept alive.
"""

import ctypes
import struct
from array import array
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import numpy as np

from .kinds import F32, F64, I16, I32, I64, U8
from .language import op
from .ops import at, load_constant
from .values import Ptr

Address = Annotated[Any, "address"]
Bytes = Annotated[Any, U8]
Int16s = Annotated[Any, I16]
Int32s = Annotated[Any, I32]
Int64s = Annotated[Any, I64]
Float32s = Annotated[Any, F32]
Float64s = Annotated[Any, F64]

# Where the fields of NumPy's PyArrayObject start, and with them the data pointer. NumPy's C ABI fixes it.
OBJECT_HEADER = object.__basicsize__
_read_word = ctypes.c_int64.from_address
_OBJECT_OVERHEAD = 256  # bytes of Python objects around a block or an array


def data_address(values: np.ndarray) -> int:
    """As `values.ctypes.data`, in a tenth of the time."""
    return _read_word(id(values) + OBJECT_HEADER).value


@cache
def _layout(record: type) -> tuple[struct.Struct, tuple[int, ...]]:
    """How to pack the record, and which of its fields may refer to other memory."""
    fields = list(record.__annotations__.values())
    packing = struct.Struct("".join("d" if field is float else "q" for field in fields))
    return packing, tuple(index for index, field in enumerate(fields) if field not in (int, float))


class Block:
    """Records of one type, packed end to end. `nbytes` counts all that they refer to as well."""

    __slots__ = ("_words", "address", "nbytes", "records")

    def __init__(self, *records: Sequence[Any]) -> None:
        self.records = records
        self._words = words = array("q")
        nbytes = _OBJECT_OVERHEAD
        for record in records:
            packing, references = _layout(type(record))
            fields = list(record)
            for index in references:
                field = fields[index]
                if type(field) is not int:
                    fields[index] = field.address if type(field) is Block else data_address(field)
                    nbytes += field.nbytes + _OBJECT_OVERHEAD
            words.frombytes(packing.pack(*fields))
        self.address, count = words.buffer_info()
        self.nbytes = nbytes + 16 * count


@op
def read(record: Any, address: Any, index: Any = 0) -> Any:
    """Record number `index` of a block."""
    words = at(address, I64) + index * len(record._fields)
    fields = []
    for offset, field in enumerate(record.__annotations__.values()):
        word = load_constant(words + offset, 0)
        if field is float:
            word = word.view(F64)
        elif field not in (int, Address):
            word = Ptr(word, field.__metadata__[0])
        fields.append(word)
    return record(*fields)
