"""Compiled functions that CPython calls as builtins, and what they know of its objects and NumPy's.

Through ctypes, just reading the addresses of a few arrays would take longer than a small resize.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .kinds import I32, I64
from .language import Variant, inline, op
from .ops import at
from .system import external

# Words after an object's header, as the C ABIs of NumPy 2 and of CPython fix them.
DATA, NDIM, SHAPE, STRIDES, BASE, DESCR, FLAGS = range(7)  # of an array
DESCR_CODES, ITEM_SIZE = 1, 3  # of a dtype; the codes are its kind, character, byte order and number
LENGTH = FLOAT_BITS = 0  # of a tuple or bytes, and of a float
TYPE = -1  # the header's last word
HEADER = object.__basicsize__
BYTES_DATA, TUPLE_ITEMS = bytes.__basicsize__ - 1, tuple.__basicsize__  # offsets
_METH_FASTCALL = 0x80

as_int, from_int = external("PyLong_AsLongLong"), external("PyLong_FromLongLong")
list_item = external("PyList_GetItem")
hold, release = external("Py_IncRef"), external("Py_DecRef")
new_bytes, bytes_data = external("PyBytes_FromStringAndSize"), external("PyBytes_AsString")
new_tuple, set_item, tuple_slice = external("PyTuple_New"), external("PyTuple_SetItem"), external("PyTuple_GetSlice")
look_up, get_item = external("PyDict_GetItemWithError"), external("PyObject_GetItem")
call_with, error = external("PyObject_CallObject"), external("PyErr_Occurred")
new_list, append, get_attribute = external("PyList_New"), external("PyList_Append", I32), external("PyObject_GetAttr")
as_int_or_minus_one, clear_error = external("PyLong_AsLongLongAndOverflow"), external("PyErr_Clear")


@op
def fields(python_object: Any) -> Any:
    return at(python_object + HEADER, I64)


@op
def tuple_item(python_tuple: Any, index: Any) -> Any:
    """A borrowed reference."""
    return at(python_tuple + TUPLE_ITEMS, I64)[index]


@op
def type_of(python_object: Any) -> Any:
    return fields(python_object)[TYPE]


@op
def axes_of(array: Any) -> Any:
    return at(fields(array) + NDIM, I32)[0]


class Known(NamedTuple):
    """The addresses of types. They differ between processes, so compiled code cannot hold them."""

    ndarray: Any
    tuple: Any
    float: Any
    int: Any
    extra: Any  # one more, of the builtin's own choosing


@op
def unpacked(record: Any, python_tuple: Any) -> Any:
    """Its items, borrowed, as a NamedTuple."""
    return record(*(tuple_item(python_tuple, index) for index in range(len(record._fields))))


@op
def arguments_as(record: Any, arguments: Any) -> Any:
    return record(*(at(arguments, I64)[index] for index in range(len(record._fields))))


@op
def known(context: Any) -> Any:
    return unpacked(Known, context)


@op
def held(python_object: Any) -> Any:
    hold(python_object)
    return python_object


@inline
def tuple_of(items: Any, count: int) -> Any:
    """A new tuple, which takes over the references. It is 0 if one of them is, or if memory runs out."""
    made = new_tuple(count)
    for index in range(count):
        if made and items[index]:
            set_item(made, index, items[index])
        else:
            release(made)
            release(items[index])
            made = 0
    return made


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_keep_forever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def builtin(namespace: dict[str, Any], name: str, variant: Callable[[], Variant], extra: Any = None) -> Any:
    """A stand-in for a builtin with the body `(context, arguments, count)`, to be stored as namespace[name].

    On its first call it loads the builtin and puts that in its place, so importing compiles nothing.
    """

    def load_and_call(*arguments: Any) -> Any:
        label = ctypes.create_string_buffer(name.encode())
        method = (ctypes.c_int64 * 4)(ctypes.addressof(label), variant().address, _METH_FASTCALL, 0)
        _keep_forever((label, method))
        namespace[name] = _new_function(method, (np.ndarray, tuple, float, int, extra), None)
        return namespace[name](*arguments)

    return load_and_call
