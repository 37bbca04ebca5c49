"""The compiled loop that repeats a planner's traces on new sizes. If they pass one's guards, it yields their plan."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

from ..simd import cpython as py
from ..simd.kinds import F64, I32, I64
from ..simd.language import inline, native
from ..simd.ops import at, rounded_down
from ..simd.records import Address, Int64s, block_address, first_record, read
from ..simd.system import stack
from . import symbols as sym
from .description import KEY_WORDS, describe_call

REGISTERS = 2048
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

    alone: Any  # its packed header
    shared: Any  # and that of the plan for several threads, which is usually the same
    result: Any  # its `allocation`
    owner: Any  # of the tables


class Machine(NamedTuple):
    registers: Any
    stack: Any  # its first word is its height
    kept: Any  # a list of the objects that registers refer to


@inline
def passes(guard: int, a: Any, b: Any) -> Any:
    return (a < b) == (guard == sym.BELOW) if guard <= sym.NOT_BELOW else (a == b) == (guard == sym.EQUAL)


@inline
def calculated(code: int, a: Any, b: Any) -> Any:
    if code <= sym.MULTIPLY:
        return a * b if code == sym.MULTIPLY else a + b if code == sym.ADD else a - b
    return a / b if code == sym.DIVIDE else rounded_down(a)


@inline
def keep(machine: Machine, found: int) -> Any:
    """It takes over the reference. A missing object gives a number that fails the program."""
    is_kept = found != 0 and int(py.append(machine.kept, found)) == 0
    py.release(found)
    return float(found) if is_kept else inf


@inline
def fetched(machine: Machine, code: int, a: int, b: int) -> Any:
    if code == sym.WORD:
        return float(py.fields(a)[b])
    if code == sym.ITEM:
        return float(py.tuple_item(a, b))
    if code == sym.ATTRIBUTE:
        return keep(machine, py.get_attribute(a, b))
    overflow = stack(I32, 1)
    value = py.as_int_or_minus_one(a, overflow)
    return inf if int(overflow[0]) else float(value)


@inline
def built(machine: Machine, code: int, a: int) -> Any:
    """Nothing fails before the look-up, which leaves the stack empty."""
    items, height = machine.stack + 1, machine.stack[0]
    if code == sym.LOOK_UP:
        found = py.get_item(a, items[0]) if items[0] else 0  # Python makes what is missing
        py.release(items[0])
        machine.stack[0] = 0
        return keep(machine, found)
    if code == sym.CALL:
        height -= 1
        arguments = items[height]
        items[height] = py.call_with(a, arguments) if arguments else 0
        py.release(arguments)
    elif code == sym.PACK:
        height -= a
        items[height] = py.tuple_of(items + height, a)
    else:
        items[height] = py.held(a) if code == sym.PUSH else py.from_int(a)
    machine.stack[0] = height + 1
    return 0.0


@inline
def first_failure(machine: Machine, program: Program) -> int:
    """Run the instructions that are not shared. Returns their number if all is well."""
    registers = machine.registers
    for index in range(program.shared, program.length):
        step = read(sym.Instruction, program.instructions, index)
        registers[sym.CONSTANT] = step.constant
        code, a, b = step.code, registers[step.left], registers[step.right]
        if code <= sym.UNEQUAL:
            result = 0.0 if passes(code, a, b) else inf
        elif code <= sym.FLOOR:
            result = calculated(code, a, b)
        else:
            result = fetched(machine, code, int(a), int(b)) if code < sym.PUSH else built(machine, code, int(a))
        if not abs(result) < sym.EXACT:
            return index
        registers[sym.FIRST_RESULT + index] = result
    return program.length


@inline
def plan_from(machine: Machine, program: Program, series: Series) -> Any:
    """A new `Ready`, or 0."""
    parts, rank = stack(I64, 4), py.as_int(series.rank)
    packed = py.new_bytes(0, 8 + 8 * program.words)
    if not packed:
        return 0
    start = first_record(packed)
    for index in range(program.words):
        source = program.sources[index]
        part = int(machine.registers[source]) if source >= 0 else start if source == START else 0
        at(start, I64)[index] = program.constants[index] + part
    shape = at(start, I64) + program.words - rank  # these last words are no part of the plan
    for axis in range(rank):
        shape[axis] = py.from_int(shape[axis])
    parts[0], parts[1] = py.tuple_of(shape, rank), py.held(series.dtype)
    parts[0], parts[1], parts[2], parts[3] = packed, py.held(packed), py.tuple_of(parts, 2), py.held(machine.kept)
    return py.tuple_of(parts, 4)


@inline
def replay_series(machine: Machine, series: Series) -> Any:
    failure = machine.stack[0] = 0
    for number in range(py.fields(series.traces)[py.LENGTH]):
        program = read(Program, block_address(series.programs), number)
        if program.shared <= failure:  # otherwise it has the very instruction that has just failed
            failure = first_failure(machine, program)
            if py.error():
                return 0
            if failure == program.length:
                return plan_from(machine, program, series)
    return 0


@native
def replayer() -> Callable[..., int]:
    def replay(context: int, settings: int, planner: int, options: int, arrays: int) -> Any:
        """A new `Ready`, or 0 if Python must plan or an exception is set."""
        how, words, parts = py.unpacked(Replay, settings), stack(I64, KEY_WORDS), stack(I64, 3)
        used, _ = describe_call(py.known(context), options, arrays, words, False)
        parts[0], parts[1] = py.held(planner), py.tuple_slice(options, py.as_int(how.size_options), KEY_WORDS)
        parts[2] = py.new_bytes(words, 8 * used)
        key, machine = py.tuple_of(parts, 3), Machine(stack(F64, REGISTERS), stack(I64, REGISTERS), py.new_list(0))
        series = py.held(py.look_up(how.series, key)) if key and machine.kept else 0
        py.clear_error()  # a list among the options cannot be hashed
        machine.registers[sym.OPTIONS], machine.registers[sym.ARRAYS] = float(options), float(arrays)
        is_exact = max(keep(machine, series), float(options | arrays)) < sym.EXACT  # a tagged pointer is not
        ready = replay_series(machine, py.unpacked(Series, series)) if is_exact else 0
        py.release(key)
        py.release(machine.kept)
        return ready

    return replay
