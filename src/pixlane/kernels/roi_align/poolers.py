"""The three ways to pool, as steps, and which suits a job."""

import math
from collections.abc import Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

from ...runtime.kernel import MicroKernel
from ...runtime.plan import Plan, Spec, aligned, parts_for, side_by_side
from ...runtime.pool import Step
from ...simd.kinds import unsigned
from ...simd.language import Variant
from ...simd.records import Block
from ...simd.target import REGISTER_BYTES, VECTOR
from ..rows.transpose import SPAN, transposer
from .boxes import Level, Pooling
from .channels import Slab, plan_channels, pool_channels, slab_copier
from .order import Sorting, box_sorter
from .planes import INTERLEAVED, PLANAR, RUN, SCATTERED, plan_planar, pool_planes
from .pooling import Form, Job

LEAST_SLAB, SLAB_BYTES = 32, 16 << 20  # channels; and a size that the last-level cache may hold
THINNEST = 16  # channels in a last slab
# The most bytes in slabs of 128 and of 64 channels. On Zen 2, larger ones take up to twice as long to fill.
THICK_BYTES, THIN_BYTES = (SLAB_BYTES, SLAB_BYTES) if VECTOR == 64 else (2 << 20, 5 << 20)
BOX_PIXELS = 200 if VECTOR == 64 else 700  # that can be copied in the time that a box saves, on Zen 5 and Zen 2
SLAB_RUN = 1024  # pixels to read from a plane at a time, so that the hardware prefetches them


class RoiAlignSelector(NamedTuple):
    """What decides the micro-kernel of a RoIAlign."""

    channels: int
    channels_last: bool  # in memory
    boxes: int = 1
    pixels: int = 1  # in all the maps of all the images
    has_long_rows: bool = True  # of at least a vector of adjacent elements
    samples: int = 196  # about the most in a box
    is_picture: bool = False  # with rows of dense pixels, of up to four channels


class Work(NamedTuple):
    form: Form
    pooling: Pooling
    job: Job
    first_box: int
    boxes: int
    width: int  # of the widest map

    @property
    def levels(self) -> Sequence[Level]:
        return self.pooling.levels.records  # type: ignore[no-any-return]

    @property
    def pixels(self) -> int:
        """In all the maps of all the images."""
        return self.pooling.images * sum(level.height * level.width for level in self.levels)

    def step(self, function: Variant, layout: Any, first: int = 0, channel_nanoseconds: int = 0) -> Step:
        each = channel_nanoseconds + 0.7 * self.pooling.rows * self.pooling.columns
        nanoseconds = self.boxes * (500 + self.job.channels * each)
        job = Block(self.job._replace(scratch=Block(layout)))
        return Step(function.address, job, self.boxes, parts_for(self.boxes, nanoseconds), first=first)

    def sorting(self) -> tuple[Step, int]:
        """The step that puts the boxes in order, and the workspace that this takes."""
        job = Sorting(self.job.pooling, self.first_box, self.first_box + self.boxes)
        return Step(box_sorter().address, Block(job), 1, 1), aligned(8 * self.boxes)


def _channels_step(work: Work, first: int = 0, is_slab: bool = False) -> tuple[Step, int]:
    """With its scratch."""
    form = work.form
    lanes = min(1 << work.job.channels.bit_length() - 1, REGISTER_BYTES // 2 // form.sums.size, 64 if is_slab else 128)
    # Turning costs two loads, which only eight registers of a cache line each repay.
    turns = not is_slab and form.kind is form.sums and VECTOR == 64 and lanes * form.kind.size >= 8 * VECTOR
    gathers = any(level.channel_stride != form.kind.size for level in work.levels)
    lanes, turns = (min(lanes, 8), False) if gathers else (lanes, turns)
    layout, scratch = plan_channels(form, work.pooling, work.job, work.boxes)
    return work.step(pool_channels(form, lanes, turns, gathers), layout._replace(first=first)), scratch


def _by_channels(work: Work) -> tuple[list[Step], int, int]:
    """The steps, their scratch and their workspace."""
    (sort, workspace), (pool, scratch) = work.sorting(), _channels_step(work)
    return [sort, pool], scratch, workspace


def copies_of(pooling: Pooling, channels: int, size: int, start: int = 0) -> tuple[list[Level], int]:
    """The levels as dense copies of some channels, with those last, from offset `start` on. Also where they end."""
    copies, end = [], start
    for level in pooling.levels.records:
        pitch = level.width * channels * size
        copies.append(
            level._replace(
                batch_stride=level.height * pitch,
                channel_stride=size,
                pitch=pitch,
                stride=channels * size,
                in_workspace=end,
            )
        )
        end += pooling.images * level.height * pitch
    return copies, end


def _slab_channels(work: Work, threads: int = 1) -> int:
    """Threads that have a slab each take thinner ones. Under 64 channels pool slower, so only large maps do."""
    channels, channel_bytes = work.job.channels, work.pixels * work.form.kind.size
    if 128 * threads <= channels and 128 * threads * channel_bytes <= THICK_BYTES // min(threads, 2):
        return 128
    return 64 if channels >= 64 and 64 * channel_bytes <= THIN_BYTES else LEAST_SLAB


def _slabs(work: Work, channels: range, most: int) -> list[range]:
    """The channels of each. A last slab takes what is left, rounded up to a power of two by overlapping."""
    count = min(most, 1 << len(channels).bit_length() - 1)
    slabs = [channels[start : start + count] for start in range(0, len(channels) - count + 1, count)]
    if rest := len(channels) % count:
        slabs.append(channels[-max(1 << (rest - 1).bit_length(), THINNEST, SPAN // work.form.kind.size) :])
    return slabs


def _by_slabs(work: Work, slabs: Sequence[range] = ()) -> tuple[list[Step], int, int]:
    """Some channels at a time are copied to lie together, and pooled from there. By default, all in turn."""
    size, (sort, start) = work.form.kind.size, work.sorting()
    transpose, steps, scratch, workspace = transposer(unsigned(size)), [sort], 0, 0
    for count, equals in groupby(slabs or _slabs(work, range(work.job.channels), _slab_channels(work)), len):
        copies, end = copies_of(work.pooling, count, size, start)
        pooling = work.pooling._replace(levels=Block(*copies))
        on_copy = work._replace(pooling=pooling, job=work.job._replace(pooling=Block(pooling), channels=count))
        for first in [channels.start for channels in equals]:
            for operand, (level, copy) in enumerate(zip(work.levels, copies, strict=True), 1):
                together = -(-SLAB_RUN // level.width) if level.pitch == level.width * size else 1
                slab = Slab(Block(level), Block(copy), operand, first, count, together, transpose.address)
                rows = work.pooling.images * level.height
                steps.append(Step(slab_copier().address, Block(slab), rows, parts_for(rows, 0.1 * rows * copy.pitch)))
            pool, own = _channels_step(on_copy, first, is_slab=True)
            steps.append(pool)
        scratch, workspace = max(scratch, own, 8 * count), max(workspace, end)
    return steps, scratch, workspace


def slabs_apart(work: Work, result: Spec, threads: int) -> Plan | None:
    """Each thread pools from slabs that it has copied itself, unless that takes too much copying or memory.

    Teams divide the channels. The members of a team divide the boxes, and so all copy the same channels.
    """
    channels, count = work.job.channels, _slab_channels(work, threads)
    copying = work.pixels / (work.pixels + 3 * work.boxes * work.pooling.rows * work.pooling.columns)  # of the time
    teams = 1 if channels % count else math.gcd(channels // count, threads)  # which keeps their slabs thick
    if copying * (threads // teams - 1) > 0.6:
        teams = threads
    members, slab_bytes = threads // teams, count * work.pixels * work.form.kind.size
    if channels < teams * LEAST_SLAB or threads * slab_bytes > SLAB_BYTES or members > work.boxes:
        return None
    plans, ends = [], [*(channels * team // teams & -THINNEST for team in range(teams)), channels]
    for team, member in product(range(teams), range(members)):
        first, last = work.boxes * member // members, work.boxes * (member + 1) // members
        share = work._replace(first_box=work.first_box + first, boxes=last - first)
        steps, scratch, workspace = _by_slabs(share, _slabs(work, range(ends[team], ends[team + 1]), count))
        plans.append((Plan(steps, result, scratch, workspace), 0))
    return side_by_side(plans, result)


def packing_of(levels: Sequence[Level], channels: int, size: int) -> int:
    """How `pool_planes` would read the maps."""
    if any(level.width < RUN for level in levels):
        return SCATTERED
    if all(level.stride == size for level in levels):
        return PLANAR
    has_dense_pixels = all((level.stride, level.channel_stride) == (channels * size, size) for level in levels)
    return INTERLEAVED if has_dense_pixels and channels <= 4 else SCATTERED


def _by_planes(work: Work) -> tuple[list[Step], int, int]:
    channels, packing = work.job.channels, packing_of(work.levels, work.job.channels, work.form.kind.size)
    group = channels if packing == INTERLEAVED else 8 if channels >= 8 else min(channels, 3)
    layout, scratch = plan_planar(work.form, work.pooling, group, work.width)
    step = work.step(pool_planes(work.form, group, packing), layout, work.first_box, channel_nanoseconds=80)
    return [step], scratch, 0


def _has_deep_pixels(data: RoiAlignSelector) -> bool:
    return data.channels_last and data.channels >= 4 and not data.is_picture


def _repays_a_copy(data: RoiAlignSelector) -> bool:
    return data.channels >= LEAST_SLAB and data.has_long_rows and BOX_PIXELS * data.boxes > data.pixels


def _is_sparse(data: RoiAlignSelector) -> bool:
    """Whether it is quickest to load each sample's channels one by one. That costs as much as copying 8 pixels."""
    return data.samples <= 16 and (8 * data.boxes * data.samples < data.pixels or not _repays_a_copy(data))


POOLERS = (
    MicroKernel("channels", lambda data: _has_deep_pixels(data) or _is_sparse(data), _by_channels),
    MicroKernel("slabs", _repays_a_copy, _by_slabs),
    MicroKernel("planes", lambda data: True, _by_planes),
)
