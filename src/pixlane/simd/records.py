"""Argument blocks: NamedTuples that Python packs and compiled code reads, one 8-byte word a field.

A field is an `int`, a `float`, an `Address` or a pointer such as `Int64s`. On the Python side, the
last two take an array or a `Block`, whose address is stored and which is kept alive.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from . import cpython as py
from .kinds import F32, F64, I16, I32, I64, U8
from .language import Variant, inline, native, op
from .ops import at, load_constant
from .system import call, external, stack
from .values import Ptr

Address = Annotated[Any, "address"]
Bytes = Annotated[Any, U8]
Int16s = Annotated[Any, I16]
Int32s = Annotated[Any, I32]
Int64s = Annotated[Any, I64]
Float32s = Annotated[Any, F32]

FIRST_RECORD = py.BYTES_DATA + 8  # its offset in the bytes object that a Block is packed into
_OVERHEAD = 256  # bytes of Python objects around a block or an array
_first_word = struct.Struct("q").unpack_from
_as_float = external("PyFloat_AsDouble", F64)


class _FloatFields(dict[type, int]):
    """For each type of record, a bit for each field that is a float."""

    def __missing__(self, record: type) -> int:
        return self.setdefault(
            record, sum(1 << i for i, of in enumerate(record.__annotations__.values()) if of is float)
        )


_FLOAT_FIELDS = _FloatFields()


class StandIn:
    """An integer of which only an example is known yet."""

    __slots__ = ("example",)
    example: Any


def _with_examples(record: Sequence[Any], floats: int) -> tuple[Any, ...]:
    return tuple(
        field.example if isinstance(field, StandIn) and not floats >> index & 1 else field
        for index, field in enumerate(record)
    )


class Block:
    """Records of one type, packed end to end."""

    __slots__ = ("packed", "records")  # compiled code reads the first

    def __init__(self, *records: Sequence[Any]) -> None:
        self.records = records
        floats = _FLOAT_FIELDS[type(records[0])] if records else 0
        try:
            self.packed: bytes = _pack(records, floats)
        except TypeError:
            self.packed = _pack(tuple(_with_examples(record, floats) for record in records), floats)

    @property
    def fields(self) -> list[Any]:
        return [field for record in self.records for field in record]

    @property
    def has_stand_ins(self) -> bool:
        return any(field.has_stand_ins if type(field) is Block else isinstance(field, StandIn) for field in self.fields)

    @property
    def words(self) -> Sequence[int]:
        """What stands for each of the fields."""
        return memoryview(self.packed).cast("q")[1:]

    @property
    def nbytes(self) -> int:
        """Its size, with all that it refers to. It is stored in front of the records."""
        return _first_word(self.packed)[0]  # type: ignore[no-any-return]


@op
def first_record(packed: Any) -> Any:
    return packed + FIRST_RECORD


@op
def block_address(block: Any) -> Any:
    """Where the records of a Block object start."""
    return first_record(py.fields(block)[0])


@inline
def word_and_size(types: py.Known, value: int) -> tuple[int, int]:
    """What stands for an integer, an array or a Block, and how much memory is behind it."""
    if py.type_of(value) == types.extra:
        address = block_address(value)
        return address, at(address, I64)[-1]
    if py.type_of(value) != types.ndarray:
        return py.as_int(value), 0
    array = py.fields(value)
    size = py.fields(array[py.DESCR])[py.ITEM_SIZE]
    for axis in range(py.axes_of(value)):
        size *= at(array[py.SHAPE], I64)[axis]
    return array[py.DATA], size + _OVERHEAD


@op
def _float_bits(value: Any) -> Any:
    return _as_float(value).view(I64)


@native
def packer() -> Callable[..., int]:
    def pack(context: int, arguments: int, _: int) -> Any:
        """pack(records, float fields) -> bytes"""
        types = py.known(context)
        records = at(arguments, I64)[0]
        floats = py.as_int(at(arguments, I64)[1])
        count = py.fields(records)[py.LENGTH]
        length = py.fields(py.tuple_item(records, 0))[py.LENGTH] if count else 0
        packed, total = py.new_bytes(0, 8 + 8 * count * length), _OVERHEAD + 48 * count * length
        if not packed:
            return packed
        words = at(py.bytes_data(packed), I64)
        for index in range(count * length):
            value = py.tuple_item(py.tuple_item(records, index // length), index % length)
            if floats >> index % length & 1:
                words[index + 1] = _float_bits(value)
            else:
                words[index + 1], size = word_and_size(types, value)
                total += size
        words[0] = total
        if py.error():
            py.release(packed)
            return 0
        return packed

    return pack


@native
def invoker() -> Callable[..., int]:
    def invoke(context: int, arguments: int, count: int) -> Any:
        types, words = py.known(context), stack(I64, 9)
        for index in range(count):
            words[index], _ = word_and_size(types, at(arguments, I64)[index])
        if py.error():
            return 0
        return py.from_int(
            call(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7], words[8])
        )

    return invoke


_pack = py.builtin(globals(), "_pack", packer, Block)
_invoke = py.builtin(globals(), "_invoke", invoker, Block)


def invoke(variant: Variant, *arguments: Any) -> int:
    """Call an entry point on up to 8 integers, arrays and Blocks. It keeps the GIL: this is for planning."""
    return _invoke(variant.address, *arguments)  # type: ignore[no-any-return]


def data_address(array: Any) -> int:
    """`array.ctypes.data`, without building a ctypes object."""
    return _first_word(_pack(((array,),), 0), 8)[0]  # type: ignore[no-any-return]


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
