"""The compiled loop that repeats a planner's traces on new sizes. If they pass one's guards, it yields their plan."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..simd import cpython as py
from ..simd.kinds import F64, I32, I64
from ..simd.language import inline, native
from ..simd.ops import at, rounded_down
from ..simd.records import Address, Int64s, block_address, read
from ..simd.system import stack
from . import symbols as sym
from .description import KEY_WORDS, describe_call

REGISTERS = 2048
EXACT = 2.0**52  # below this, float64 adds, multiplies and floor-divides whole numbers as Python does
ZERO, START = -1, -2  # sources other than registers: nothing, and the address of the new plan


class Program(NamedTuple):
    """A trace. Word i of its plan is constants[i] plus what sources[i] holds."""

    instructions: Address
    length: int
    words: int
    constants: Int64s
    sources: Int64s
    shared: int = 0  # so many of its first instructions are also those of the program before it


class Series(NamedTuple):
    """Calls that differ only in sizes. Its key is their planner, their other options and their outline."""

    misses: Any
    traces: Any = ()  # sorted, so that those which begin alike are neighbours
    programs: Any = None
    rank: Any = 0  # of the result, as is the next
    dtype: Any = None
    nbytes: Any = 0  # of the newest trace


class Replay(NamedTuple):
    """What compiled code needs to replay the traces of one planner."""

    function: Any
    size_options: Any
    series: Any  # the dictionary of them all


REPLAYS: dict[Any, Replay] = {}


class Ready(NamedTuple):
    """A plan that compiled code can run."""

    words: Any  # as its block holds them
    result: Any  # the shape and the dtype
    owner: Any  # of the tables


@inline
def result_of(code: int, a: Any, b: Any) -> Any:
    if code <= sym.MULTIPLY:
        return a * b if code == sym.MULTIPLY else a + b if code == sym.ADD else a - b
    if code <= sym.FLOOR:
        return a / b if code == sym.DIVIDE else rounded_down(a)
    if code == sym.WORD:
        return float(at(int(a), I64)[int(b)])
    return float(py.tuple_item(int(a), int(b)) if code == sym.ITEM else py.as_int_or_minus_one(int(a), stack(I32, 1)))


@inline
def passes(guard: int, a: Any, b: Any) -> Any:
    return (a < b) == (guard == sym.BELOW) if guard <= sym.NOT_BELOW else (a == b) == (guard == sym.EQUAL)


@inline
def first_failure(program: Program, registers: Any) -> int:
    """Run the instructions that are not shared. Returns their number if all is well."""
    for index in range(program.shared, program.length):
        step = read(sym.Instruction, program.instructions, index)
        registers[sym.CONSTANT] = step.constant
        a, b = registers[step.left], registers[step.right]
        if step.code < sym.BELOW:
            registers[sym.FIRST_RESULT + index] = result = result_of(step.code, a, b)
            if not abs(result) < EXACT:
                return index
        elif not passes(step.code, a, b):
            return index
    return program.length


@inline
def plan_from(program: Program, registers: Any, series: Series, owner: int) -> Any:
    """A new `Ready`, or 0."""
    parts, rank = stack(I64, 3), py.as_int(series.rank)
    packed = py.new_bytes(0, 8 + 8 * program.words)
    if not packed:
        return 0
    start = py.bytes_data(packed) + 8
    for index in range(program.words):
        source = program.sources[index]
        part = int(registers[source]) if source >= 0 else start if source == START else 0
        at(start, I64)[index] = program.constants[index] + part
    shape = at(start, I64) + program.words - rank
    for axis in range(rank):
        shape[axis] = py.from_int(shape[axis])
    parts[0], parts[1] = py.tuple_of(shape, rank), py.held(series.dtype)
    parts[0], parts[1], parts[2] = packed, py.tuple_of(parts, 2), py.held(owner)
    return py.tuple_of(parts, 3)


@inline
def replay_series(owner: int, options: int, arrays: int) -> Any:
    series, registers, failure = py.unpacked(Series, owner), stack(F64, REGISTERS), 0
    registers[sym.OPTIONS], registers[sym.ARRAYS] = float(options), float(arrays)
    for number in range(py.fields(series.traces)[py.LENGTH]):
        program = read(Program, block_address(series.programs), number)
        if program.shared <= failure:  # otherwise it has the very guard that has just failed
            failure = first_failure(program, registers)
            if failure == program.length:
                return plan_from(program, registers, series, owner)
    return 0


@native
def replayer() -> Callable[..., int]:
    def replay(context: int, settings: int, planner: int, options: int, arrays: int) -> Any:
        """A new `Ready`, or 0 if Python must plan. It sets no exception."""
        how, words, parts = py.unpacked(Replay, settings), stack(I64, KEY_WORDS), stack(I64, 3)
        used, _ = describe_call(py.known(context), options, arrays, words, False)
        parts[0], parts[1] = py.held(planner), py.tuple_slice(options, py.as_int(how.size_options), KEY_WORDS)
        parts[2] = py.new_bytes(words, 8 * used)
        key = py.tuple_of(parts, 3)
        series = py.held(py.look_up(how.series, key)) if key else 0
        is_exact = (options | arrays) >> 52 == 0  # a tagged pointer is not
        ready = replay_series(series, options, arrays) if series and is_exact else 0
        py.clear_error()  # a list among the options cannot be hashed
        py.release(key)
        py.release(series)
        return ready

    return replay
