"""Vectors and pointers as an op sees them: each operator emits the LLVM instruction for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from .kinds import BOOL, F16, F32, F64, I32, I64, Kind

_builders: list[Any] = []


@contextmanager
def emitting_to(new: Any) -> Iterator[None]:
    _builders.append(new)
    try:
        yield
    finally:
        _builders.pop()


def builder() -> Any:
    return _builders[-1]


def ir_type(kind: Kind, lanes: int = 0) -> Any:
    """float16 travels as its bits: LLVM's `half` needs library calls on some CPUs."""
    element = {F32: ir.FloatType(), F64: ir.DoubleType()}.get(kind) or ir.IntType(kind.bits)
    return ir.VectorType(element, lanes) if lanes else element


def _arithmetic(on_integers: str, on_floats: str = "", *, swap: bool = False) -> Callable[[Any, Any], Vec]:
    def method(self: Vec, other: Any) -> Vec:
        a, b = matched(other, self) if swap else matched(self, other)
        name = on_floats if a.kind.is_float else on_integers
        name = "lshr" if name == "ashr" and not a.kind.is_signed else name
        return a.like(getattr(builder(), name)(a.ir, b.ir))

    return method


def _comparison(sign: str) -> Callable[[Vec, Any], Any]:
    def method(self: Vec, other: Any) -> Vec:
        a, b = matched(self, other)
        if a.kind.is_float:
            compare = builder().fcmp_unordered if sign == "!=" else builder().fcmp_ordered
        else:
            compare = builder().icmp_signed if a.kind.is_signed else builder().icmp_unsigned
        return Vec(compare(sign, a.ir, b.ir), BOOL, a.lanes)

    return method


@dataclass(eq=False)
class Vec:
    """`lanes` elements of one kind, or a scalar if `lanes` is 0.

    Any number of lanes is legal. A vector wider than the CPU's spreads over several registers,
    which is how kernels unroll. Integer arithmetic wraps.
    """

    ir: Any
    kind: Kind
    lanes: int

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swap=True)
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rlshift__ = _arithmetic("shl"), _arithmetic("shl", swap=True)
    __rshift__, __rrshift__ = _arithmetic("ashr"), _arithmetic("ashr", swap=True)
    # These two truncate, so they agree with Python only on operands that are not negative.
    __floordiv__, __mod__ = _arithmetic("sdiv"), _arithmetic("srem")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")

    def __neg__(self) -> Vec:
        return self.like(builder().fneg(self.ir)) if self.kind.is_float else 0 - self

    def __invert__(self) -> Vec:
        return self ^ -1

    def __getitem__(self, lanes: slice | Sequence[int]) -> Vec:
        """The chosen lanes, in the order given."""
        chosen = list(range(self.lanes)[lanes] if isinstance(lanes, slice) else lanes)
        return _shuffle(self, self, chosen)

    def lane(self, index: int) -> Vec:
        return Vec(builder().extract_element(self.ir, ir_type(I32)(index)), self.kind, 0)

    def like(self, value: Any) -> Vec:
        return Vec(value, self.kind, self.lanes)

    def view(self, kind: Kind) -> Vec:
        """The same bits as another kind."""
        lanes = self.lanes * self.kind.bits // kind.bits
        return Vec(builder().bitcast(self.ir, ir_type(kind, lanes)), kind, lanes)

    def to(self, kind: Kind) -> Vec:
        """As a C cast: integers wrap and floats truncate. `convert` also knows float16 and saturation."""
        source = self.kind
        if source is kind:
            return self
        assert F16 not in (source, kind)
        if source.is_float and kind.is_float:
            name = "fpext" if kind.bits > source.bits else "fptrunc"
        elif source.is_float:
            name = "fptosi"
        elif kind.is_float:
            name = "sitofp" if source.is_signed else "uitofp"
        else:
            name = "trunc" if kind.bits <= source.bits else "sext" if source.is_signed else "zext"
        return Vec(getattr(builder(), name)(self.ir, ir_type(kind, self.lanes)), kind, self.lanes)

    def pieces(self, size: int) -> list[Vec]:
        """Consecutive parts of `size` bytes."""
        step = size // self.kind.size
        return [self[start : start + step] for start in range(0, self.lanes, step)]


@dataclass(eq=False)
class Ptr:
    """The address of elements of one kind, at any alignment. `p[i]` widens integers to int64."""

    address: Vec
    kind: Kind

    def __add__(self, elements: Any) -> Ptr:
        return Ptr(self.address + elements * self.kind.size, self.kind)

    def __sub__(self, elements: Any) -> Ptr:
        return Ptr(self.address - elements * self.kind.size, self.kind)

    def __getitem__(self, index: Any) -> Any:
        value = (self + index).load(0)
        return value if self.kind.is_float else value.to(I64)

    def __setitem__(self, index: Any, value: Any) -> None:
        (self + index).store(filled(value, self.kind, 0))

    def typed(self, lanes: int = 0) -> Any:
        return builder().inttoptr(self.address.ir, ir_type(self.kind, lanes).as_pointer())

    def load(self, lanes: int) -> Vec:
        return Vec(builder().load(self.typed(lanes), align=1), self.kind, lanes)

    def store(self, value: Vec) -> None:
        assert value.kind is self.kind, (value.kind, self.kind)
        builder().store(value.ir, self.typed(value.lanes), align=1)


@dataclass(eq=False)
class Variable:
    """An int64 on the stack. Its address is never taken as a number, so LLVM keeps it in a register."""

    ir: Any


def _shuffle(a: Vec, b: Vec, order: list[int]) -> Vec:
    mask = ir.Constant(ir_type(I32, len(order)), order)
    return Vec(builder().shuffle_vector(a.ir, b.ir, mask), a.kind, len(order))


def joined(parts: Sequence[Vec]) -> Vec:
    """The lanes of equally wide parts, end to end."""
    if len(parts) == 1:
        return parts[0]
    half = (len(parts) + 1) // 2
    low, high = joined(parts[:half]), joined(parts[half:])
    padded = high[[lane % high.lanes for lane in range(low.lanes)]] if high.lanes < low.lanes else high
    return _shuffle(low, padded, list(range(low.lanes + high.lanes)))


def filled(value: Vec | float, kind: Kind, lanes: int) -> Vec:
    """A Python number or a scalar in every lane. A vector of this type passes through."""
    if not isinstance(value, Vec):
        value = Vec(ir_type(kind)(float(value) if kind.is_float else int(value)), kind, 0)
    if value.lanes:
        assert (value.kind, value.lanes) == (kind, lanes), (value.kind, value.lanes, kind, lanes)
        return value.like(value.ir)
    scalar: Vec = value.to(kind)
    if not lanes:
        return scalar
    single = builder().insert_element(ir_type(kind, 1)(ir.Undefined), scalar.ir, ir_type(I32)(0))
    return Vec(single, kind, 1)[[0] * lanes]


def constant(kind: Kind, numbers: Sequence[int]) -> Vec:
    return Vec(ir_type(kind, len(numbers))(list(numbers)), kind, len(numbers))


def counted(kind: Kind, lanes: int, step: int = 1) -> Vec:
    """0, step, 2 * step and so on."""
    return constant(kind, range(0, lanes * step, step))


def as_value(value: Any) -> Vec:
    if isinstance(value, Vec):
        return value
    return filled(value, BOOL if isinstance(value, bool) else I64 if isinstance(value, int) else F64, 0)


def matched(*operands: Any) -> list[Vec]:
    """Operands in one type: a vector's if there is one, else the most general scalar's."""
    values = [x for x in operands if isinstance(x, Vec)]
    is_whole = not any(x.lanes or x.kind.is_float for x in values)
    if is_whole and (all(x.kind is BOOL for x in values) or any(isinstance(x, float) for x in operands)):
        values = [as_value(x) for x in operands]
    lead = max(values, key=lambda x: (x.lanes, x.kind.is_float, x.kind.bits))
    return [filled(x, lead.kind, lead.lanes) for x in operands]


def call_ir(name: str, returns: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic or a function of the process, declaring it on first use."""
    module = builder().module
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder().call(module.globals.get(name) or ir.Function(module, signature, name), arguments)


def suffix(kind: Kind, lanes: int) -> str:
    """A type as the names of overloaded intrinsics spell it."""
    return (f"v{lanes}" if lanes else "") + ("f" if kind.is_float else "i") + str(kind.bits)


def generic(name: str, *operands: Any) -> Vec:
    """The intrinsic `llvm.<name>`, whose operands and result share one type."""
    first, *_ = values = matched(*operands)
    full_name = f"llvm.{name}.{suffix(first.kind, first.lanes)}"
    return first.like(call_ir(full_name, first.ir.type, *(value.ir for value in values)))
