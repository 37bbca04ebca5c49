"""Plans for new sizes without their planner, which takes longer than many a kernel.

Calls that differ only in sizes form a series. Now and then, its planner is run on `Symbol`s, which leave a trace of
how the plan follows from the sizes. Later calls of the series replay the traces in compiled code.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import compress, count, pairwise
from math import sqrt
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..simd import cpython as py
from ..simd.records import Block
from . import symbols as sym
from .caches import TABLES
from .plan import LARGE_PLAN_BYTES, Plan, Spec
from .replay import REGISTERS, REPLAYS, START, ZERO, Program, Replay, Series, replayer
from .symbols import Instruction, Symbol, Tape

MOST_TRACES = 128  # in a series

Planner = TypeVar("Planner", bound=Callable[..., Plan])
SIZE_OPTIONS: dict[Any, int] = {}


def traceable(size_options: int = 0) -> Callable[[Planner], Planner]:
    """Marks a planner that may be given symbols. So many of its first options are sizes too, or tuples of them."""

    def mark(planner: Planner) -> Planner:
        SIZE_OPTIONS[planner] = size_options
        return planner

    return mark


def _as_symbols(value: Any, place: Symbol) -> Any:
    """A tuple, an array or an int with symbols for its sizes. `place` is the object's address."""
    record = place.tape.record

    def sizes(field: int, examples: Sequence[int]) -> tuple[Any, ...]:
        start = record(sym.WORD, place, py.HEADER_WORDS + field)
        return tuple(record(sym.WORD, start, axis, example) for axis, example in enumerate(examples))

    if type(value) is np.ndarray:
        return Spec(sizes(py.SHAPE, value.shape), sizes(py.STRIDES, value.strides), value.dtype)
    if type(value) is tuple:
        record(sym.EQUAL, record(sym.WORD, place, py.HEADER_WORDS + py.LENGTH), len(value))
        return tuple(_as_symbols(item, record(sym.ITEM, place, index)) for index, item in enumerate(value))
    if value is not None and type(value) is not int:
        raise TypeError(f"{type(value).__name__} is no type for a size")
    return None if value is None else record(sym.VALUE, place, 0, value)


def _has_symbols(field: Any) -> bool:
    return isinstance(field, Symbol) or (isinstance(field, Block) and any(map(_has_symbols, field.fields)))


def _laid_out(plan: Plan) -> np.ndarray:
    """The constants and sources of all blocks that depend on sizes, end to end. The result's shape comes last."""
    queue, words, end = [plan.block], [], len(plan.block.fields)
    for block in queue:
        for field, word in zip(block.fields, block.words, strict=True):
            if isinstance(field, Block) and _has_symbols(field):
                words.append((8 * end, START))
                queue.append(field)
                end += len(field.fields)
            else:
                words.append((0, field.register) if isinstance(field, Symbol) else (word, ZERO))
    words += [(0, side.register) if isinstance(side, Symbol) else (side, ZERO) for side in plan.result.shape]
    return np.array(words, np.int64).T.copy()


class _Trace(NamedTuple):
    instructions: tuple[Instruction, ...]
    program: Program
    plan: Plan  # of symbols; it keeps the tables alive


def _traced(planner: Any, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> _Trace | None:
    """For arguments that the planner accepts. None if it needs a table for these very sizes."""
    tape, leading = Tape(), SIZE_OPTIONS[planner]
    try:
        places = [tape.record(sym.ITEM, Symbol(tape, sym.OPTIONS), index) for index in range(leading)]
        sizes = [*_as_symbols(arrays, Symbol(tape, sym.ARRAYS)), *map(_as_symbols, options, places)]
        plan = planner(*sizes, *options[leading:])
    except TypeError:
        return None
    if sym.FIRST_RESULT + len(tape) > REGISTERS or plan.apart or plan.nbytes > LARGE_PLAN_BYTES:
        return None
    constants, sources = _laid_out(plan)
    return _Trace(tuple(tape), Program(Block(*tape), len(tape), len(sources), constants, sources), plan)


def _extended(series: Series, trace: _Trace) -> Series:
    traces = sorted([*series.traces, trace], key=attrgetter("instructions"))
    programs = [traces[0].program]
    for before, after in pairwise(traces):
        differs = (one != two for one, two in zip(before.instructions, after.instructions, strict=False))
        programs.append(after.program._replace(shared=next(compress(count(), differs), 0)))
    (shape, _, dtype), nbytes = trace.plan.result, trace.plan.nbytes + 2 * trace.program.instructions.nbytes
    return Series(series.misses, tuple(traces), Block(*programs), len(shape), dtype, nbytes)


SERIES: dict[Hashable, Series] = {}
TABLES.caches.append(SERIES)


def count_miss(planner: Any, options: tuple[Any, ...], arrays: tuple[Any, ...], outline: bytes) -> None:
    """Note that these prepared arrays had to be planned. `outline` is their description without the sizes."""
    if (series := SERIES.get(key := (planner, options[SIZE_OPTIONS[planner] :], outline))) is None:
        TABLES.keep(SERIES, key, series := Series(count(1)))
    # A trace costs ten plans, and may never fit again. Taken at the misses 4, 9, 16 and so on, their share dwindles.
    root = sqrt(next(series.misses))
    is_due = root > 1 and root.is_integer() and len(series.traces) < MOST_TRACES
    has_dense_result = arrays[-1] is None or arrays[-1].flags.c_contiguous  # no trace checks that elements lie apart
    if is_due and has_dense_result and (trace := _traced(planner, options, arrays)):
        TABLES.keep(SERIES, key, _extended(series, trace))
        REPLAYS[planner] = Replay(replayer().address, SIZE_OPTIONS[planner], SERIES)
