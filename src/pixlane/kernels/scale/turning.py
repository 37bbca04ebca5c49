"""Which axis of an image runs along the rows that the loops see. It is the height if the image is turned.

The arithmetic is that of the image as it is meant, so turning changes no byte.
"""

from typing import NamedTuple

from ..rows.stage import Row
from .ways import Ends, Span

SHORT_ROW, MANY_ROWS = 32, 64  # elements, which leave the vertical pass's lanes empty; and rows that repay turning
MOST_THIN_BYTES = 4 << 20  # a thin image passes through the scratch whole, which must stay in the cache
DEEP_PIXEL = 64  # channels that make a fair row


class Side(NamedTuple):
    """One axis, and where its pixels lie in the source and in the result."""

    span: Span
    source: Row
    target: Row

    @property
    def is_single(self) -> bool:
        return self.source.pixels == 1 == self.target.pixels


class Course(NamedTuple):
    down: Side
    across: Span
    ends: Ends
    is_turned: bool


def keeps(span: Span) -> bool:
    """Whether each output is the input at its own place in the array."""
    axis, start, _, origin = span
    return axis.keeps and start == origin


def _shrinks_along_columns(y: Side, x: Side) -> bool:
    """A source whose columns are dense can be resized as it lies. It is then the result that must be transposed."""
    if not 0 < abs(y.source.pixel_stride) < abs(x.source.pixel_stride):
        return False
    down, across = y.span[0], x.span[0]
    outputs = down.m * across.m
    return down.n > 1 and 2 * outputs < down.inputs * across.inputs and 5 * outputs < down.n * across.n


def _is_thin(y: Side, x: Side) -> bool:
    """Whether many rows are weighed that are so short that each is mostly overhead. Turning would read them all."""
    if max(x.source.pixels, x.target.pixels) * x.source.channels >= SHORT_ROW or y.target.pixels < MANY_ROWS:
        return False
    down, size = y.span[0], max(y.source.pixels * x.source.size, y.target.pixels * x.target.size)
    return not (down.picks and x.span[0].picks) and down.n <= 2 * down.inputs and size <= MOST_THIN_BYTES


def _as_one_row(y: Side, x: Side) -> Course:
    """Each row of the image is one of its pixels."""
    (axis, start, _, origin), pixel = x.span, Row.dense(1, x.target.pixels * x.target.channels, x.target.itemsize)
    source, target = (pixel._replace(pixels=row.pixels, pixel_stride=row.pixel_stride) for row in y[1:])
    return Course(
        Side((axis, start, start + 1, origin), pixel, pixel), y.span, Ends(source, target, are_rows=True), True
    )


def _is_lone(y: Side, x: Side, planes: int) -> bool:
    """Whether it is one row of deep pixels. The horizontal pass would do that once for each row of a group."""
    return y.is_single and planes == 1 and x.source.channels >= DEEP_PIXEL and not x.span[0].picks


def course_for(y: Side, x: Side, planes: int) -> Course:
    down, elements = y.span[0], x.target.pixels * x.target.channels
    if down.traits.is_opencvs:  # it treats the edges of its two axes differently
        is_turned = False
    elif x.is_single and elements == 1:
        is_turned = y.target.pixels >= MANY_ROWS
    elif (is_thin := _is_thin(y, x)) and keeps(x.span) and x.source.is_dense and x.target.is_dense:
        return _as_one_row(y, x)
    else:
        has_few_columns = is_thin and x.target.itemsize > 1 and elements <= 4 >= down.taps
        is_turned = has_few_columns or _is_lone(y, x, planes) or _shrinks_along_columns(y, x)
    y, x = (x, y) if is_turned else (y, x)
    return Course(y, x.span, Ends(x.source, x.target), is_turned)
