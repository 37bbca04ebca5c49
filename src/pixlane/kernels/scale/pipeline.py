"""Drives rows from the source through stages to the destination, a few at a time.

    source -> stages before -> [held rows] -> vertical pass -> stages after -> destination

Any of the three may be missing. Held rows slide down the image, so each is made once for each
part of the work.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned, parts_for
from ...runtime.pool import Step
from ...simd.kinds import I64
from ...simd.language import inline, native
from ...simd.ops import at, move_bytes
from ...simd.records import Address, Block, Int32s, Int64s, read
from ...simd.system import call, stack
from ..rows.stage import Stage

_HELD_WORDS = 6  # two for each pipe, and a YUV frame has three
_CONSECUTIVE = np.arange(32)


class _Link(NamedTuple):
    """A stage, and where in the scratch its rows go unless it is the last of its chain."""

    function: int
    args: Address
    block: int
    buffer: int
    pitch: int


class Vertical(NamedTuple):
    """The vertical pass. `rows` are the source rows that stages before it must make, and `first` counts those.

    Without a function, row i of the result is made from source row rows[i].
    """

    function: int
    args: Address
    first: Int32s
    taps: int
    rows: Int64s


class Source(NamedTuple):
    operand: int
    offset: int
    pitch: int
    batch_stride: int = 0
    plane_stride: int = 0


class _Pipe(NamedTuple):
    operand: int
    offset: int
    pitch: int
    batch_stride: int
    plane_stride: int
    vertical: Address
    width: int  # elements in the vertical pass
    links: Address
    before: int
    after: int
    held: int
    held_pitch: int
    refill: int  # rows
    blended: int
    blended_pitch: int
    result: int  # where in the scratch the rows of any pipe but the last go
    result_pitch: int


class _Job(NamedTuple):
    operand: int
    offset: int
    pitch: int
    batch_stride: int
    plane_stride: int
    planes: int  # in one image of the batch
    height: int
    block: int  # rows in one item
    pipes: Address
    count: int
    consecutive: Int64s


class _Frame(NamedTuple):
    operands: int
    scratch: int
    consecutive: Int64s


@inline
def run_chain(
    frame: _Frame, links: int, index: int, end: int, src: int, pitch: int, rows: Any, count: int, dst: int, dst_pitch: int
) -> None:
    while index < end:
        link, index, done = read(_Link, links, index), index + 1, 0
        target = dst if index == end else frame.scratch + link.buffer
        target_pitch = dst_pitch if index == end else link.pitch
        while done < count:
            some, place = min(link.block, count - done), target + done * target_pitch
            call(link.function, link.args, frame.operands, src, pitch, rows + done, some, place, target_pitch, frame.scratch)
            done += some
        src, pitch, rows = target, target_pitch, frame.consecutive


@inline
def hold_rows(frame: _Frame, pipe: _Pipe, down: Vertical, held: Any, src: int, first: int, last: int) -> None:
    """Slide the held rows, held[0]..held[1], to start at `first` and cover its taps. None from `last` on is made."""
    buffer = frame.scratch + pipe.held
    if held[1] > first:
        move_bytes(buffer, buffer + (first - held[0]) * pipe.held_pitch, (held[1] - first) * pipe.held_pitch)
    held[0], held[1] = first, max(held[1], first)
    while held[1] < first + down.taps:
        count, target = min(pipe.refill, last - held[1]), buffer + (held[1] - first) * pipe.held_pitch
        run_chain(frame, pipe.links, 0, pipe.before, src, pipe.pitch, down.rows + held[1], count, target, pipe.held_pitch)
        held[1] += count


@inline
def make_rows(frame: _Frame, pipe: _Pipe, held: Any, src: int, y: int, end: int, stop: int, dst: int, pitch: int) -> None:
    """Make rows y..end. Later calls will go on to row `stop`."""
    down, count, rows, src_pitch = read(Vertical, pipe.vertical), end - y, frame.consecutive, pipe.pitch
    if down.function:
        blended = frame.scratch + pipe.blended if pipe.after else dst
        blended_pitch = pipe.blended_pitch if pipe.after else pitch
        while y < end:
            ready, lines, step = end, src, pipe.pitch
            if pipe.before:
                if down.first[y] + down.taps > held[1]:
                    hold_rows(frame, pipe, down, held, src, down.first[y], down.first[stop - 1] + down.taps)
                ready, lines, step = y + 1, frame.scratch + pipe.held - held[0] * pipe.held_pitch, pipe.held_pitch
                while ready < end and down.first[ready] + down.taps <= held[1]:
                    ready += 1
            target = blended + (y + count - end) * blended_pitch
            call(down.function, down.args, y, ready, lines, step, target, blended_pitch, pipe.width)
            y = ready
        src, src_pitch = blended, blended_pitch
    else:
        rows = down.rows + y
    run_chain(frame, pipe.links, pipe.before, pipe.before + pipe.after, src, src_pitch, rows, count, dst, pitch)


@native
def pipeline() -> Callable[..., None]:
    def task(args: int, operands: int, item: int, end: int, scratch: int, _: int) -> None:
        """An item is a block of rows of one plane."""
        job, held = read(_Job, args), stack(I64, _HELD_WORDS)
        frame, blocks = _Frame(operands, scratch, job.consecutive), (job.height + job.block - 1) // job.block
        while item < end:
            plane = item // blocks
            batch, channel, top = plane // job.planes, plane % job.planes, (item - plane * blocks) * job.block
            dst = at(operands, I64)[job.operand] + job.offset + batch * job.batch_stride + channel * job.plane_stride
            y, stop = top, min((end - plane * blocks) * job.block, job.height)
            while y < stop:
                index = 0
                while index < job.count:
                    pipe, is_last = read(_Pipe, job.pipes, index), index == job.count - 1
                    src = at(operands, I64)[pipe.operand] + pipe.offset
                    src += batch * pipe.batch_stride + channel * pipe.plane_stride
                    if y == top:
                        held[2 * index + 1] = 0
                    target = dst + y * job.pitch if is_last else scratch + pipe.result
                    pitch = job.pitch if is_last else pipe.result_pitch
                    make_rows(frame, pipe, held + 2 * index, src, y, min(y + job.block, stop), stop, target, pitch)
                    index += 1
                y += job.block
            item = (plane + 1) * blocks

    return task


class Chain(NamedTuple):
    """One pipe, before it has room in the scratch. `line` describes the vertical pass's rows."""

    source: Source
    before: list[Stage]
    vertical: Block
    line: tuple[int, int, int]  # elements, bytes read, bytes written
    after: list[Stage]
    nanoseconds: float


def row_pitch(size: int) -> int:
    """An odd number of cache lines, so that neighbouring rows never compete for the same cache sets."""
    return (size + 63) & -64 | 64


class Scratch:
    """Hands out parts of a thread's scratch memory, after the part at its start that stages use."""

    def __init__(self, chains: Sequence[Chain], height: int) -> None:
        self.size, self.block = 0, 1
        for chain in chains:
            for stage in chain.before:
                self.size = max(self.size, aligned(stage.scratch))
            for stage in chain.after:
                self.size, self.block = max(self.size, aligned(stage.scratch)), max(self.block, stage.block)
        self.block = min(height, self.block if any(chain.after for chain in chains) else len(_CONSECUTIVE))

    def rows(self, count: int, size: int) -> tuple[int, int]:
        """The offset and the pitch of new rows."""
        start, pitch = self.size, row_pitch(size)
        self.size += count * pitch
        return start, pitch


def _links(stages: list[Stage], rows: int, scratch: Scratch) -> list[_Link]:
    buffers = [scratch.rows(rows, max(stage.writes, then.reads)) for stage, then in zip(stages, stages[1:], strict=False)]
    return [_Link(stage.function, stage.args, stage.block, *buffer) for stage, buffer in zip(stages, [*buffers, (0, 0)], strict=False)]


def _pipe(chain: Chain, scratch: Scratch, result: tuple[int, int]) -> _Pipe:
    source, before, vertical, (width, reads, writes), after, _ = chain
    down, held, blended, refill = vertical.records[0], (0, 0), (0, 0), 0
    assert isinstance(down, Vertical)
    if before:
        refill = min(max([stage.block for stage in before]), len(down.rows))
        held = scratch.rows(min(down.taps - 1 + refill, len(down.rows)), max(before[-1].writes, reads))
    if after and down.function:
        blended = scratch.rows(scratch.block, max(writes, after[0].reads))
    links = Block(*_links(before, refill, scratch), *_links(after, scratch.block, scratch))
    return _Pipe(*source, vertical, width, links, len(before), len(after), *held, refill, *blended, *result)


def pipeline_step(
    chains: Sequence[Chain],
    target: Source,
    shape: tuple[int, int, int],
    scratch: Scratch,
    results: Sequence[tuple[int, int]] = (),
) -> Step:
    """The step that makes (batch, planes, height) rows. All chains but the last leave theirs in `results`."""
    batch, planes, height = shape
    pipes = Block(*[_pipe(chain, scratch, result) for chain, result in zip(chains, [*results, (0, 0)], strict=True)])
    job = _Job(*target, planes, height, scratch.block, pipes, len(chains), _CONSECUTIVE)
    items = batch * planes * -(-height // scratch.block)
    nanoseconds = batch * planes * sum([chain.nanoseconds for chain in chains])
    return Step(pipeline().address, Block(job), items, parts_for(items, nanoseconds))
