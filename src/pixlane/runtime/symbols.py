"""Numbers that write down what a planner does with them, so that compiled code can do the same for other sizes.

Arithmetic adds an instruction to the tape. A comparison adds a guard, which other sizes must pass in the same way,
and `int()` adds one that admits just this value. Any other use, as an index or a key, raises TypeError. So nothing
in a plan can depend on a size unless the tape says how.
"""

import math
import operator
from collections.abc import Callable
from functools import partialmethod
from typing import Any, NamedTuple

from ..simd.records import StandIn

# WORD reads memory at left + 8 * right. ITEM takes an object out of a tuple, and VALUE the number out of an int.
ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR, WORD, ITEM, VALUE, BELOW, NOT_BELOW, EQUAL, UNEQUAL = range(12)
# Registers are float64. After these three, each instruction has one for its result.
CONSTANT, OPTIONS, ARRAYS, FIRST_RESULT = range(4)

_ARITHMETIC: dict[int, Callable[[Any, Any], Any]] = {
    ADD: operator.add,
    SUBTRACT: operator.sub,
    MULTIPLY: operator.mul,
    DIVIDE: operator.truediv,
}
_NEUTRAL = {ADD: 0, SUBTRACT: 0, MULTIPLY: 1}


class Instruction(NamedTuple):
    code: int
    left: int  # a register, as is the next
    right: int
    constant: float  # what the register CONSTANT holds meanwhile


class Tape(dict[Instruction, int]):
    """Instructions in order, with the registers of their results. One that is repeated is kept once."""

    def record(self, code: int, left: Any, right: Any, example: Any = None) -> "Symbol":
        """At most one of the two is a plain number."""
        registers = (side.register if isinstance(side, Symbol) else CONSTANT for side in (left, right))
        constant = next((float(side) for side in (left, right) if not isinstance(side, Symbol)), 0.0)
        register = self.setdefault(Instruction(code, *registers, constant), FIRST_RESULT + len(self))  # type: ignore[call-arg]
        return Symbol(self, register, example)


def _example(number: Any) -> Any:
    if not isinstance(number, Symbol | int | float):
        raise TypeError(f"a size cannot be combined with {type(number).__name__}")
    return number.example if isinstance(number, Symbol) else number


class Symbol(StandIn):
    """`example` is its value in the call that is being traced."""

    __slots__ = ("register", "tape")
    __array_ufunc__ = None

    def __init__(self, tape: Tape, register: int, example: Any = None) -> None:
        self.tape, self.register, self.example = tape, register, example

    def _calculate(self, code: int, other: Any, is_swapped: bool = False) -> "Symbol":
        if type(other) is int and other == _NEUTRAL.get(code) and not (is_swapped and code == SUBTRACT):
            return self
        left, right = (other, self) if is_swapped else (self, other)
        return self.tape.record(code, left, right, _ARITHMETIC[code](_example(left), _example(right)))

    __add__ = __radd__ = partialmethod(_calculate, ADD)
    __mul__ = __rmul__ = partialmethod(_calculate, MULTIPLY)
    __sub__, __rsub__ = partialmethod(_calculate, SUBTRACT), partialmethod(_calculate, SUBTRACT, is_swapped=True)
    __truediv__, __rtruediv__ = partialmethod(_calculate, DIVIDE), partialmethod(_calculate, DIVIDE, is_swapped=True)

    def __floor__(self) -> Any:
        return self.tape.record(FLOOR, self, 0, math.floor(self.example))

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
        outcome: bool = _example(left) < _example(right)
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
        outcome: bool = self.example == _example(other)
        self.tape.record(EQUAL if outcome else UNEQUAL, self, other)
        return outcome

    def __bool__(self) -> bool:
        return self != 0

    def __int__(self) -> int:
        self.tape.record(EQUAL, self, self.example)
        return int(self.example)
