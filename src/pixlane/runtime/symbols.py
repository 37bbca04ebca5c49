"""Numbers that write down what a planner does with them, so that compiled code can do the same for other sizes.

Arithmetic adds an instruction to the tape. A comparison adds a guard, which other sizes must pass in the same way,
and `int()` adds one that admits just this value. A `Remembered` function adds a look-up in its cache. Any other use,
as an index or a key, raises TypeError. So nothing in a plan can depend on a size unless the tape says how.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partialmethod
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..simd import cpython as py
from ..simd.records import Block, StandIn

# Instructions take two registers, a and b. Those hold float64, and an object stands for its address.
BELOW, NOT_BELOW, EQUAL, UNEQUAL = range(4)  # the guards
ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR = range(4, 9)
WORD, ITEM, VALUE, ATTRIBUTE = range(9, 13)  # word b after the header of a; a[b]; an int's number; getattr(a, b)
# A key is built on a stack. PACK makes a tuple of the top a items, and CALL passes the top one to a as its arguments.
PUSH, PUSH_INT, PACK, CALL, LOOK_UP = range(13, 18)
# After these three registers, each instruction has one for its result.
CONSTANT, OPTIONS, ARRAYS, FIRST_RESULT = range(4)

_ARITHMETIC: dict[int, Callable[[Any, Any], Any]] = {
    ADD: operator.add,
    SUBTRACT: operator.sub,
    MULTIPLY: operator.mul,
    DIVIDE: operator.truediv,
}
EXACT = 2.0**52  # below this, float64 adds, multiplies and floor-divides whole numbers as Python does
_NEUTRAL = {ADD: 0, SUBTRACT: 0, MULTIPLY: 1}


class Instruction(NamedTuple):
    code: int
    left: int  # a register, as is the next
    right: int
    constant: float  # what the register CONSTANT holds meanwhile


class Tape:
    """The instructions of one run of a planner."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.objects: list[Any] = []  # whose addresses are constants
        self._registers: dict[Instruction, int] = {}

    def record(self, code: int, left: Any, right: Any = 0, example: Any = None) -> "Symbol":
        """At most one of the two is a plain number. A repeated instruction is kept once, unless it moves the stack."""
        a, b = (side.register if isinstance(side, _OnTape) else CONSTANT for side in (left, right))
        constant = left if a == CONSTANT else right if b == CONSTANT else 0
        instruction = Instruction(code, a, b, float(constant))
        if code >= PUSH or instruction not in self._registers:
            self._registers[instruction] = FIRST_RESULT + len(self.instructions)
            self.instructions.append(instruction)
        return Symbol(self, self._registers[instruction], example)

    def address_of(self, constant: Any) -> int:
        if id(constant) >= EXACT or (isinstance(constant, Block) and constant.has_stand_ins):
            raise TypeError("this object cannot be a constant")
        self.objects.append(constant)
        return id(constant)

    def standing_for(self, value: Any, place: "Symbol") -> Any:
        """What stands for the object at this address, which is `value` for now."""
        if value is None or isinstance(value, bool | str):
            self.record(EQUAL, place, self.address_of(value))
            return value
        self.record(EQUAL, self.record(WORD, place, py.TYPE), self.address_of(type(value)))
        if isinstance(value, tuple) and not hasattr(value, "_fields"):  # a NamedTuple's items are fetched on demand
            self.record(EQUAL, self.record(WORD, place, py.LENGTH), len(value))
            return tuple(Found(self, place.register, value))
        if isinstance(value, int | np.integer):
            return self.record(VALUE, place, example=int(value))
        return Found(self, place.register, value)

    def push(self, key: Any) -> None:
        """Record how to build the key."""
        if isinstance(key, Symbol) and type(key.example) is not int:
            raise TypeError("a key must be made of whole sizes")
        if isinstance(key, Symbol) or (type(key) is int and abs(key) < EXACT):
            self.record(PUSH_INT, key)
        elif not isinstance(key, tuple):
            self.record(PUSH, key if isinstance(key, Found) else self.address_of(key))
        elif type(key) is tuple:
            for item in key:
                self.push(item)
            self.record(PACK, len(key))
        else:
            self.push((type(key), tuple(key)))
            self.record(CALL, self.address_of(tuple.__new__))


class _OnTape(StandIn):
    """`example` is its value in the call that is being traced."""

    __slots__ = ("register", "tape")
    __array_ufunc__ = None

    def __init__(self, tape: Tape, register: int, example: Any = None) -> None:
        self.tape, self.register, self.example = tape, register, example


class Found(_OnTape):
    """An object that depends on sizes. It can be part of a key, a Block can refer to it, and it has attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in getattr(self.example, "_fields", ()):
            return self._item(self.example._fields.index(name))
        place = self.tape.record(ATTRIBUTE, self, self.tape.address_of(name))
        return self.tape.standing_for(getattr(self.example, name), place)

    def _item(self, index: int) -> Any:
        return self.tape.standing_for(self.example[index], self.tape.record(ITEM, self, index))

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, range(tuple.__len__(self.example)))

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("an object that depends on sizes cannot be compared")

    def __bool__(self) -> bool:
        may_be_false = hasattr(self.example, "__bool__") or hasattr(self.example, "__len__")
        if may_be_false and not hasattr(self.example, "_fields"):
            raise TypeError("an object that depends on sizes cannot be tested")
        return True


def _tapes_in(key: Any) -> Iterator[Tape]:
    if isinstance(key, _OnTape):
        yield key.tape
    for item in key if isinstance(key, tuple) else ():
        yield from _tapes_in(item)


def _example_of(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple.__new__(type(key), map(_example_of, key))
    return key.example if isinstance(key, _OnTape) else key


def looked_up(cache: dict[Any, Any], key: tuple[Any, ...]) -> Any:
    """What stands for cache[key]."""
    if not (tape := next(_tapes_in(key), None)):
        return cache[key]
    tape.push(key)
    return tape.standing_for(cache[_example_of(key)], tape.record(LOOK_UP, tape.address_of(cache)))


def _number(number: Any) -> Any:
    if not isinstance(number, Symbol | int | float):
        raise TypeError(f"a size cannot be combined with {type(number).__name__}")
    return number.example if isinstance(number, Symbol) else number


class Symbol(_OnTape):
    """A number that depends on sizes."""

    __slots__ = ()

    def _calculate(self, code: int, other: Any, is_swapped: bool = False) -> "Symbol":
        if type(other) is int and other == _NEUTRAL.get(code) and not (is_swapped and code == SUBTRACT):
            return self
        left, right = (other, self) if is_swapped else (self, other)
        return self.tape.record(code, left, right, _ARITHMETIC[code](_number(left), _number(right)))

    __add__ = __radd__ = partialmethod(_calculate, ADD)
    __mul__ = __rmul__ = partialmethod(_calculate, MULTIPLY)
    __sub__, __rsub__ = partialmethod(_calculate, SUBTRACT), partialmethod(_calculate, SUBTRACT, is_swapped=True)
    __truediv__, __rtruediv__ = partialmethod(_calculate, DIVIDE), partialmethod(_calculate, DIVIDE, is_swapped=True)

    def __floor__(self) -> Any:
        return self.tape.record(FLOOR, self, example=math.floor(self.example))

    def __round__(self) -> Any:
        """Ties go to even."""
        nearest = math.floor(self)
        nearest += math.floor(2 * (self - nearest))
        return nearest - nearest % 2 if nearest - self == 0.5 else nearest

    def __floordiv__(self, other: Any) -> Any:
        return math.floor(self / other)

    def __rfloordiv__(self, other: Any) -> Any:
        return math.floor(other / self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def _is_below(self, left: Any, right: Any) -> bool:
        outcome: bool = _number(left) < _number(right)
        self.tape.record(BELOW if outcome else NOT_BELOW, left, right)
        return outcome

    def __lt__(self, other: Any) -> bool:
        return self._is_below(self, other)

    def __gt__(self, other: Any) -> bool:
        return self._is_below(other, self)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __eq__(self, other: object) -> bool:
        outcome: bool = self.example == _number(other)
        self.tape.record(EQUAL if outcome else UNEQUAL, self, other)
        return outcome

    def __bool__(self) -> bool:
        return self != 0

    def __int__(self) -> int:
        self.tape.record(EQUAL, self, self.example)
        return int(self.example)
