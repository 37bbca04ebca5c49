"""Long vectors that are loaded from whole cache lines, although their start lies within one.

NumPy aligns arrays to 16 bytes, so a plain load straddles two lines with every register and takes twice as long.
Turned by the `lead` bytes before the first boundary, only the last register needs more than one line:

    memory   a | b b b b | c c c c | d d d
    turned       b b b b   c c c c   a d d d
"""

from typing import Any

from ...simd.kinds import I32, Kind
from ...simd.language import op
from ...simd.ops import BLOCK, at, select, stream
from ...simd.target import VECTOR
from ...simd.values import Vec, counted, joined


@op
def lead_of(address: Any) -> Any:
    """In whole blocks."""
    return -address & VECTOR - BLOCK


@op
def load_turned(address: Any, kind: Kind, lanes: int, lead: Any) -> Vec:
    width, start = VECTOR // kind.size, at(address, kind)
    is_leading = counted(I32, width, kind.size) < lead
    ends = select(is_leading, start.load(width), (start + (lanes - width)).load(width))
    return joined([*at(address + lead, kind).load(lanes - width).pieces(VECTOR), ends])


@op
def store_turned(address: Any, value: Vec, lead: Any, streams: bool) -> None:
    """To stream, the address must be a multiple of BLOCK."""
    *middle, ends = value.pieces(VECTOR)
    parts = [(lead + VECTOR * index, part) for index, part in enumerate(middle)]
    for index, block in enumerate(ends.pieces(BLOCK)):
        parts.append((BLOCK * index + select(lead > BLOCK * index, 0, VECTOR * len(middle)), block))
    for offset, part in parts:
        if streams:
            for index, block in enumerate(part.pieces(BLOCK)):
                stream(at(address + offset + BLOCK * index, value.kind), block)
        else:
            at(address + offset, value.kind).store(part)
