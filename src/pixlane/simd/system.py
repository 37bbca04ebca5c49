"""Ops that reach beyond one kernel: calls, stack memory and atomics."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from .kinds import BOOL, I64, Kind
from .language import op
from .values import Ptr, Variable, Vec, as_value, builder, call_ir, ir_type

_WORD = ir_type(I64)


def _words(arguments: tuple[Any, ...]) -> list[Any]:
    return [(x.address if isinstance(x, Ptr) else as_value(x).to(I64)).ir for x in arguments]


@op
def call(address: Vec, *arguments: Any) -> Vec:
    """Call another entry point."""
    function = builder().inttoptr(address.ir, ir.FunctionType(_WORD, [_WORD] * len(arguments)).as_pointer())
    return Vec(builder().call(function, _words(arguments)), I64, 0)


def external(name: str, returns: Kind = I64) -> Callable[..., Any]:
    """An op that calls a C function of the process. Its arguments are pointer-sized."""
    return op(lambda *arguments: Vec(call_ir(name, ir_type(returns), *_words(arguments)), returns, 0))


def _on_stack(of: Any) -> Any:
    with builder().goto_entry_block():
        return builder().alloca(of)


@op
def stack(kind: Kind, count: int) -> Ptr:
    """Uninitialised room for `count` elements, until the entry point returns."""
    return Ptr(Vec(builder().ptrtoint(_on_stack(ir.ArrayType(ir_type(kind), count)), _WORD), I64, 0), kind)


def variable() -> Variable:
    return Variable(_on_stack(_WORD))


@op
def atomic_load(word: Ptr) -> Vec:
    return Vec(builder().load_atomic(word.typed(), "acquire", 8), I64, 0)


@op
def atomic_exchange(word: Ptr, value: Any) -> Vec:
    return Vec(builder().atomic_rmw("xchg", word.typed(), as_value(value).ir, "acq_rel"), I64, 0)


@op
def atomic_add(word: Ptr, value: Any) -> None:
    builder().atomic_rmw("add", word.typed(), as_value(value).ir, "acq_rel")


@op
def compare_and_swap(word: Ptr, expected: Any, value: Any) -> Vec:
    """Whether the word held `expected`, and so now holds `value`."""
    outcome = builder().cmpxchg(word.typed(), *_words((expected, value)), "acq_rel", "acquire")
    return Vec(builder().extract_value(outcome, 1), BOOL, 0)
