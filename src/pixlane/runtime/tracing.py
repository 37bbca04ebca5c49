"""Plans for new sizes without their planner, which takes longer than many a kernel.

Calls that differ only in sizes form a series. Now and then, its planner is run on `Symbol`s, which leave a trace of
how the plan follows from the sizes. Later calls of the series replay the traces in compiled code.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count, pairwise
from math import sqrt
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..simd import cpython as py
from ..simd.records import FIRST_RECORD, Block, StandIn
from . import symbols as sym
from .caches import TABLES
from .plan import LARGE_PLAN_BYTES, Plan, Spec, allocation
from .replay import REGISTERS, REPLAYS, START, ZERO, Program, Replay, Series, replayer
from .symbols import Found, Instruction, Symbol, Tape

MOST_TRACES = 128  # in a series

Planner = TypeVar("Planner", bound=Callable[..., Plan])
SIZE_OPTIONS: dict[Any, int] = {}


def traceable(size_options: int = 0) -> Callable[[Planner], Planner]:
    """Marks a planner that may be given symbols. So many of its first options are sizes too, or tuples of them."""

    def mark(planner: Planner) -> Planner:
        SIZE_OPTIONS[planner] = size_options
        return planner

    return mark


def _spec_of(array: np.ndarray | None, place: Symbol) -> Spec | None:
    """With symbols for its sizes. `place` is the array's address."""
    record = place.tape.record

    def sizes(field: int, examples: Sequence[int]) -> tuple[Any, ...]:
        start = record(sym.SUBTRACT, record(sym.WORD, place, field), py.HEADER)
        return tuple(record(sym.WORD, start, axis, example) for axis, example in enumerate(examples))

    return None if array is None else Spec(sizes(py.SHAPE, array.shape), sizes(py.STRIDES, array.strides), array.dtype)


def _word_of(field: Any, example: int) -> tuple[int, int]:
    if isinstance(field, Found) and isinstance(field.example, Block):  # as in `block_address`
        return FIRST_RECORD, field.tape.record(sym.WORD, field, 0).register
    if isinstance(field, StandIn) and not isinstance(field, Symbol):
        raise TypeError("a table that depends on sizes must be in a Block")
    return (0, field.register) if isinstance(field, Symbol) else (example, ZERO)


def _laid_out(plan: Plan) -> np.ndarray:
    """The constants and sources of all blocks that depend on sizes, end to end. The result's shape comes last."""
    queue, words, end = [plan.block], [], len(plan.block.fields)
    for block in queue:
        for field, word in zip(block.fields, block.words, strict=True):
            if isinstance(field, Block) and field.has_stand_ins:
                words.append((8 * end, START))
                queue.append(field)
                end += len(field.fields)
            else:
                words.append(_word_of(field, word))
    words += [_word_of(side, side) for side in plan.result.shape]
    return np.array(words, np.int64).T.copy()


class _Trace(NamedTuple):
    instructions: tuple[Instruction, ...]
    program: Program
    plan: Plan  # of symbols; it keeps the tables alive
    tape: Tape  # and this the other objects


def _traced(planner: Any, options: tuple[Any, ...], arrays: tuple[Any, ...]) -> _Trace | None:
    """For arguments that the planner accepts. None if it builds a table for these very sizes."""
    tape, leading = Tape(), SIZE_OPTIONS[planner]

    def places(register: int) -> Iterator[Symbol]:
        return (tape.record(sym.ITEM, Symbol(tape, register), index) for index in count())

    try:
        specs = [*map(_spec_of, arrays, places(sym.ARRAYS))]
        sizes = [*map(tape.standing_for, options[:leading], places(sym.OPTIONS))]
        constants, sources = _laid_out(plan := planner(*specs, *sizes, *options[leading:]))
    except Exception:  # NumPy has many ways to refuse a symbol
        return None
    if arrays[-1] is None and len(allocation(plan.result)) > 2:  # a replay knows just the result's shape
        return None
    instructions = tuple(tape.instructions)
    if sym.FIRST_RESULT + len(instructions) > REGISTERS or plan.apart or plan.nbytes > LARGE_PLAN_BYTES:
        return None
    program = Program(Block(*instructions), len(instructions), len(sources), constants, sources)
    return _Trace(instructions, program, plan, tape)


def _shared(one: Sequence[Instruction], two: Sequence[Instruction]) -> int:
    """Where the second can take over from the first: at the last guard before which they are the same."""
    last_guard = 0
    for index, (first, second) in enumerate(zip(one, two, strict=False)):
        last_guard = index if second.code <= sym.UNEQUAL else last_guard
        if first != second:
            break
    return last_guard


def _extended(series: Series, trace: _Trace) -> Series:
    traces = sorted([*series.traces, trace], key=attrgetter("instructions"))
    shared = [0, *(_shared(one.instructions, two.instructions) for one, two in pairwise(traces))]
    programs = [each.program._replace(shared=length) for each, length in zip(traces, shared, strict=True)]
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
    trace = _traced(planner, options, arrays) if is_due and has_dense_result else None
    if trace and all(trace.instructions != known.instructions for known in series.traces):
        TABLES.keep(SERIES, key, _extended(series, trace))
        REPLAYS[planner] = Replay(replayer().address, SIZE_OPTIONS[planner], SERIES)
