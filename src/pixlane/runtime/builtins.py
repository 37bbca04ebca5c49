"""The two compiled functions on every call's path, exposed as CPython builtins.

Through ctypes, reading the arrays' addresses alone would take longer than a small resize.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from ..simd.kinds import I32, I64
from ..simd.language import Variant, inline, native, op
from ..simd.ops import address_of, at
from ..simd.records import OBJECT_HEADER, read
from ..simd.system import external, stack
from .pool import POOL, Header, hire, run_steps

# Word offsets after the header, in NumPy's PyArrayObject and in CPython's tuple and float.
DATA, NDIM, SHAPE, STRIDES, BASE, DESCR, FLAGS = range(7)
TUPLE_SIZE = FLOAT_BITS = 0
DESCR_CODES = 1  # a dtype's kind, character, byte order and type number
WRITEABLE = 0x400
TYPE = OBJECT_HEADER // 8 - 1
KEY_WORDS = 1024
METH_FASTCALL = 0x80

as_int, from_int = external("PyLong_AsLongLong"), external("PyLong_FromLongLong")
tuple_item, new_bytes = external("PyTuple_GetItem"), external("PyBytes_FromStringAndSize")
allocate, free, no_memory = external("PyMem_RawMalloc"), external("PyMem_RawFree"), external("PyErr_NoMemory")
release_gil, take_gil = external("PyEval_SaveThread"), external("PyEval_RestoreThread")


@op
def fields(python_object: Any) -> Any:
    return at(python_object + OBJECT_HEADER, I64)


@inline
def describe_array(array: Any, words: Any) -> tuple[int, int, int]:
    """Write dtype, shape and strides. Returns the words used, and the array's lowest and highest byte."""
    ndim, shape, strides = at(array + NDIM, I32)[0], at(array[SHAPE], I64), at(array[STRIDES], I64)
    words[0], words[1] = fields(array[DESCR])[DESCR_CODES], ndim
    low, high, axis = array[DATA], array[DATA] + item_size(array[DESCR]), 0
    while axis < ndim:
        words[2 + 2 * axis], words[3 + 2 * axis] = shape[axis], strides[axis]
        reach = max(shape[axis] - 1, 0) * strides[axis]
        low, high, axis = low + min(reach, 0), high + max(reach, 0), axis + 1
    return 2 + 2 * ndim, low, high


@op
def item_size(descr: Any) -> Any:
    return fields(descr)[3]  # NumPy 2's `elsize`


@native
def describer() -> Callable[..., int]:
    def describe(context: int, arguments: int, _: int) -> int:
        """describe(options, arrays): bytes that, with the options, decide which plan a call needs.

        They hold each array's geometry, whether the last can be written without harm, and what `==`
        on the options overlooks: 2 is not 2.0, and 0.0 is not -0.0. Too much to describe gives b"".
        """
        known, words, given = at(fields(context)[FLOAT_BITS], I64), stack(I64, KEY_WORDS), at(arguments, I64)
        ndarray, tuple_type, float_type = known[0], known[1], known[2]
        words[0], used, done = given[0], 1, 0
        while done < used:  # a queue of objects, each replaced by what matters about it
            item = words[done]
            kind = at(item, I64)[TYPE]
            words[done], done = fields(item)[FLOAT_BITS] if kind == float_type else kind, done + 1
            index, count = 0, fields(item)[TUPLE_SIZE] if kind == tuple_type else 0
            if used + count > KEY_WORDS:
                return new_bytes(0, 0)  # type: ignore[no-any-return]
            while index < count:
                words[used], used, index = tuple_item(item, index), used + 1, index + 1

        last = fields(given[1])[TUPLE_SIZE] - 1
        index, out_low, out_high = last, 0, 0
        while index >= 0:
            item = tuple_item(given[1], index)
            if used > KEY_WORDS - 131:  # an array has up to 64 axes
                return new_bytes(0, 0)  # type: ignore[no-any-return]
            words[used] = at(item, I64)[TYPE]
            if words[used] == ndarray:
                count, low, high = describe_array(fields(item), words + used + 1)
                if index == last:
                    words[used], out_low, out_high = at(fields(item) + FLAGS, I32)[0] & WRITEABLE, low, high
                else:
                    words[used] = int(low < out_high and out_low < high)
                used += count
            index, used = index - 1, used + 1
        return new_bytes(words, 8 * used)  # type: ignore[no-any-return]

    return describe


@native
def launcher() -> Callable[..., int]:
    def launch(context: int, arguments: int, _: int) -> int:
        """launch(header, threads, worker, arrays, out): run a plan without the GIL and return its fault.

        `out` stands in for the last array. The caller has made sure that the arrays fit the plan.
        """
        given, pool = at(arguments, I64), at(at(fields(context)[FLOAT_BITS], I64)[3], I64)
        plan, work = read(Header, as_int(given[0])), as_int(given[2])
        threads, count = as_int(given[1]) if work else 1, fields(given[3])[TUPLE_SIZE]
        memory = allocate(8 * count + 64 + threads * plan.scratch + plan.workspace)
        if not memory:
            return no_memory()  # type: ignore[no-any-return]
        operands, index = at(memory, I64), 0
        while index < count:
            operands[index] = fields(tuple_item(given[3], index) if index < count - 1 else given[4])[DATA]
            index += 1
        hire(pool, threads, work)
        interpreter = release_gil()
        fault = run_steps(plan, operands, address_of(operands + count) + 63 & -64, threads, pool)
        take_gil(interpreter)
        free(memory)
        return from_int(fault)  # type: ignore[no-any-return]

    return launch


_KNOWN = (ctypes.c_int64 * 4)(id(np.ndarray), id(tuple), id(float), POOL)
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_keep_forever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def as_builtin(variant: Variant) -> Callable[..., Any]:
    """The function's `self` is a float whose bits are the address of _KNOWN: it can be read without a call."""
    name = ctypes.create_string_buffer(variant.body.__name__.encode())
    method = (ctypes.c_int64 * 4)(ctypes.addressof(name), variant.address, METH_FASTCALL, 0)
    _keep_forever((name, method, _KNOWN))
    context = float(np.int64(ctypes.addressof(_KNOWN)).view(np.float64))
    function: Callable[..., Any] = _new_function(method, context, None)
    return function
