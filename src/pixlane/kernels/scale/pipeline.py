"""Drives rows from the source through stages to the destination, a few at a time.

    source -> stages before -> [held rows] -> vertical pass -> stages after -> destination

Any of the three may be missing. Held rows slide down the image, so each is made once for each
part of the work. What happens along a row (`Route`) and down the image (`Vertical`) is planned
and cached apart, so that a new image size usually just joins two known halves.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import PART_NANOSECONDS, aligned, parts_for
from ...runtime.pool import LEAST_GRAIN, Step
from ...simd.kinds import I64
from ...simd.language import inline, native
from ...simd.ops import at, move_bytes
from ...simd.records import Address, Block, Int32s, Int64s, read
from ...simd.system import call, stack
from ..rows.stage import Stage

MAX_BLOCK = 32  # rows
SHORT_PITCH = 320  # bytes; such rows go MAX_BLOCK at a time, which spreads the cost of the calls
MOST_WASTE = 1 / 8  # of the time, on rows that are made again so that a thread can have another part
_CONSECUTIVE = np.arange(MAX_BLOCK)
_HELD_WORDS = 6  # two for each pipe, and a YUV frame has three


class Line(NamedTuple):
    """What the vertical pass does along a row. Without a function there is no such pass."""

    function: int = 0
    argument: Address = 0  # its last: the elements in a row, or the plan of the columns
    reads: int = 0  # bytes, as is the next
    writes: int = 0


class Vertical(NamedTuple):
    """The vertical pass. `rows` are the source rows that stages before it must make, and `first` counts those.

    If there is no such pass, row i of the result is made from source row rows[i].
    """

    args: Address
    first: Int32s
    taps: int
    rows: Int64s


class Route(NamedTuple):
    """The stages of a pipe. Its scratch holds the stages' own, the spare buffers, and the held rows."""

    stages: Address
    before: int
    after: int
    blend: int  # the vertical pass's function, and its last argument
    line: Address
    block: int  # rows that the stages after it like to get
    refill: int  # and those before it
    spare: int
    spare_bytes: int
    spare_pitch: int
    held: int
    held_pitch: int


class Pipe(NamedTuple):
    """One source plane's way to the destination, where it starts at `result`.

    Its `helpers` are pipes that run first, and leave their rows in the scratch for one of its stages.
    """

    operand: int
    offset: int
    pitch: int
    route: Address
    vertical: Address
    result: int
    result_pitch: int
    height: int
    block: int  # the most rows that it makes at a time
    scratch: int = 0
    helpers: Address = 0
    helper_count: int = 0


_PIPE_BYTES = 8 * len(Pipe._fields)


class _Job(NamedTuple):
    """An item is a block of rows of one plane. The strides are those of batches and planes."""

    pipes: Address
    pipe_step: int  # 1 if each image of the batch has its own
    operand_step: int  # the operands of each, if they share a pipe but not an array
    planes: int  # in one image
    blocks: int  # in one plane
    block: int
    dst_operand: int
    src_batch: int
    src_plane: int
    dst_batch: int
    dst_plane: int
    consecutive: Int64s


class _Frame(NamedTuple):
    """All that one pipe works with."""

    route: Route
    down: Vertical
    src: int
    pitch: int
    held: Int64s  # the first row held, and the one after the last
    operands: int  # from the pipe's own on
    scratch: int
    consecutive: Int64s


@inline
def run_stages(
    frame: _Frame, begin: int, end: int, src: int, pitch: int, rows: Any, count: int, dst: int, dst_pitch: int
) -> None:
    """Stages write to spare buffers 1 and 2 in turn. Buffer 0 is the vertical pass's."""
    route, turn = frame.route, 1
    for index in range(begin, end):
        stage, is_last = read(Stage, route.stages, index), index == end - 1
        target = dst if is_last else frame.scratch + route.spare + turn * route.spare_bytes
        step = dst_pitch if is_last else route.spare_pitch
        for done in range(0, count, stage.block):
            some, place = min(stage.block, count - done), target + done * step
            call(stage.function, stage.args, frame.operands, src, pitch, rows + done, some, place, step, frame.scratch)
        src, pitch, rows, turn = target, step, frame.consecutive, 3 - turn


@inline
def hold_rows(frame: _Frame, first: int, last: int) -> None:
    """Slide the held rows to start at `first` and to cover its taps. None from `last` on is made."""
    route, held = frame.route, frame.held
    buffer, pitch = frame.scratch + route.held, route.held_pitch
    if held[1] > first:
        move_bytes(buffer, buffer + (first - held[0]) * pitch, (held[1] - first) * pitch)
    held[0], held[1] = first, max(held[1], first)
    while held[1] < first + frame.down.taps:
        rows, count = frame.down.rows + held[1], min(route.refill, last - held[1])
        run_stages(
            frame, 0, route.before, frame.src, frame.pitch, rows, count, buffer + (held[1] - first) * pitch, pitch
        )
        held[1] += count


@inline
def blend_rows(frame: _Frame, y: int, end: int, stop: int, dst: int, pitch: int) -> None:
    """The vertical pass for rows y..end. Later calls will go on to row `stop`."""
    route, down, held = frame.route, frame.down, frame.held
    while y < end:
        ready, lines, step = end, frame.src, frame.pitch
        if route.before:
            if down.first[y] + down.taps > held[1]:
                hold_rows(frame, down.first[y], down.first[stop - 1] + down.taps)
            ready = y + 1
            lines = frame.scratch + route.held - held[0] * route.held_pitch
            step = route.held_pitch
            while ready < end and down.first[ready] + down.taps <= held[1]:
                ready += 1
        call(route.blend, down.args, y, ready, lines, step, dst, pitch, route.line)
        y, dst = ready, dst + (ready - y) * pitch


@inline
def make_rows(frame: _Frame, y: int, end: int, stop: int, dst: int, dst_pitch: int) -> None:
    route, src, pitch, rows = frame.route, frame.src, frame.pitch, frame.down.rows + y
    if route.blend:
        src, pitch = (frame.scratch + route.spare, route.spare_pitch) if route.after else (dst, dst_pitch)
        rows = frame.consecutive
        blend_rows(frame, y, end, stop, src, pitch)
    run_stages(frame, route.before, route.before + route.after, src, pitch, rows, end - y, dst, dst_pitch)


@native
def pipeline() -> Callable[..., None]:
    def task(args: int, operands: int, begin: int, end: int, scratch: int, _: int) -> None:
        job, held, arrays = read(_Job, args), stack(I64, _HELD_WORDS), at(operands, I64)
        for number in range(begin // job.blocks, (end - 1) // job.blocks + 1):
            batch, plane = number // job.planes, number % job.planes
            address = job.pipes + batch * job.pipe_step * _PIPE_BYTES
            main, shift = read(Pipe, address), batch * job.src_batch + plane * job.src_plane
            top = max(begin - number * job.blocks, 0) * job.block
            stop = min((end - number * job.blocks) * job.block, main.height)
            dst = arrays[job.dst_operand] + batch * job.dst_batch + plane * job.dst_plane
            for y in range(top, stop, main.block):
                for index in range(main.helper_count + 1):
                    is_main = index == main.helper_count
                    pipe = read(Pipe, address if is_main else main.helpers + index * _PIPE_BYTES)
                    route, down = read(Route, pipe.route), read(Vertical, pipe.vertical)
                    operand = pipe.operand + batch * job.operand_step
                    src, own = arrays[operand] + pipe.offset + shift, scratch + pipe.scratch
                    planes = operands + 8 * operand
                    frame = _Frame(route, down, src, pipe.pitch, held + 2 * index, planes, own, job.consecutive)
                    if y == top:
                        frame.held[1] = 0
                    target = pipe.result + (dst + y * pipe.result_pitch if is_main else scratch)
                    make_rows(frame, y, min(y + main.block, stop), stop, target, pipe.result_pitch)

    return task


def row_pitch(size: int) -> int:
    """An odd number of cache lines, so that neighbouring rows never compete for the same cache sets."""
    return (size + 63) & -64 | 64


def plan_route(before: Sequence[Stage], line: Line, after: Sequence[Stage], heights: tuple[int, int]) -> Route:
    """The `heights` of the source and the result bound the rows at a time."""
    function, argument, reads, writes = line
    own = block = refill = held_pitch = 0
    spare_size = max(writes, after[0].reads) if function and after else 0
    for stages in (before, after):
        for index, stage in enumerate(stages):
            own = max(own, stage.scratch)
            if index:
                spare_size = max(spare_size, stages[index - 1].writes, stage.reads)
    if after:
        block = max([stage.block for stage in after])
    if before:
        refill, held_pitch = max([stage.block for stage in before]), row_pitch(max(before[-1].writes, reads))
    spare, spare_pitch = aligned(own), row_pitch(spare_size)
    if max(spare_pitch, held_pitch) <= SHORT_PITCH:
        block, refill = MAX_BLOCK * bool(after), MAX_BLOCK * bool(before)
    refill, block = min(refill, heights[0]), min(block, heights[1])
    spare_bytes = spare_pitch * max(block, refill * (len(before) > 1))
    held = spare + spare_bytes * min(max(len(before), len(after)), 3)
    chain = Block(*before, *after), len(before), len(after), function, argument
    return Route(*chain, block or MAX_BLOCK, refill, spare, spare_bytes, spare_pitch, held, held_pitch)


def scratch_for(route: Route, down: Vertical) -> int:
    return route.held + route.held_pitch * min(down.taps - 1 + route.refill, down.rows.size)


def _restart(pipe: Pipe) -> float:
    """The share of a plane's held rows that each part of the work makes in vain: those it shares, and half a refill."""
    route, down = pipe.route.records[0], pipe.vertical.records[0]
    return (down.taps - 1 + route.refill / 2) / down.rows.size if route.before else 0.0


def shared_step(
    pipe: Pipe, batch: int, planes: int, strides: tuple[int, int, int, int], nanoseconds: float, sources: int = 1
) -> Step:
    """The step that sends every plane through one pipe, in about this long for each.

    The operands are the `sources`, one in all or as many for each image, and then the destination.
    """
    blocks = -(-pipe.height // pipe.block)
    block = -(-pipe.height // (blocks + blocks * batch * planes % 2))  # an even number of equal items shares well
    blocks = -(-pipe.height // block)
    each = sources // batch if sources > 1 else 0
    job = _Job(Block(pipe), 0, each, planes, blocks, block, sources, *strides, _CONSECUTIVE)
    items = batch * planes * blocks
    grain = LEAST_GRAIN + math.floor(_restart(pipe) / MOST_WASTE * nanoseconds / PART_NANOSECONDS)
    return Step(pipeline().address, Block(job), items, parts_for(items, batch * planes * nanoseconds), grain=grain)


def separate_step(pipes: Sequence[Pipe], dst_operand: int, nanoseconds: float) -> Step:
    """The step that runs each of the pipes once."""
    block = max([pipe.block for pipe in pipes])
    blocks = -(-max([pipe.height for pipe in pipes]) // block)
    job = _Job(Block(*pipes), 1, 0, 1, blocks, block, dst_operand, 0, 0, 0, 0, _CONSECUTIVE)
    items = len(pipes) * blocks
    return Step(pipeline().address, Block(job), items, parts_for(items, nanoseconds))
