"""Copies of many runs of bytes that have one length."""

from collections.abc import Callable
from typing import Any

from ...simd.kinds import I64, U8
from ...simd.language import inline, native, op
from ...simd.ops import at, move_bytes

LIBRARY_BYTES = 4 << 10  # beyond this, the C library copies faster than a loop of vectors


@op
def move(dst: Any, src: Any, size: int) -> None:
    at(dst, U8).store(at(src, U8).load(size))


@op
def move_ends(dst: Any, src: Any, count: Any, size: int) -> None:
    """Copy from `size` to twice `size` bytes as two runs that may overlap."""
    move(dst, src, size)
    move(dst + count - size, src + count - size, size)


@inline
def copy_run(dst: int, src: int, size: int) -> None:
    """One of any length. In the loop, the stores between the ends are aligned."""
    # On Zen 3, glibc's copy takes ten times as long if the target lies just past the source's place in a page.
    is_aliased = 0 < dst - src & 4095 < 32
    if size < 256 or (size > LIBRARY_BYTES and not is_aliased):
        move_bytes(dst, src, size)
        return
    move(dst, src, 64)
    for done in range(-dst & 63, size - 128, 128):
        move(dst + done, src + done, 128)
    move(dst + size - 128, src + size - 128, 128)


def _copier(unit: int) -> Callable[..., None]:
    """The function that copies runs of up to twice `unit` bytes. Its branches stand outside its loops."""
    smaller, moves_once = _copier(unit // 2) if unit > 1 else op(lambda *_: None), unit <= 64

    @inline
    def copy_runs(dst: int, dst_step: int, src: int, src_step: int, indices: Any, count: int, size: int) -> None:
        if size < unit:
            smaller(dst, dst_step, src, src_step, indices, count, size)
        elif moves_once and size == unit:
            for run in range(count):
                move(dst + run * dst_step, src + indices[run] * src_step, unit)
        else:
            for run in range(count):
                move_ends(dst + run * dst_step, src + indices[run] * src_step, size, unit)

    return copy_runs


_copy_short_runs = _copier(128)


@inline
def copy_runs(dst: int, dst_step: int, src: int, src_step: int, indices: Any, count: int, size: int) -> None:
    """Copy `size` bytes from src + indices[i] * src_step to dst + i * dst_step, for i below `count`."""
    if size > 256:
        for run in range(count):
            copy_run(dst + run * dst_step, src + indices[run] * src_step, size)
    else:
        _copy_short_runs(dst, dst_step, src, src_step, indices, count, size)


@native
def repeat_rows() -> Callable[..., None]:
    """It takes the place of a vertical pass."""

    def entry(rows: int, begin: int, end: int, src: int, pitch: int, dst: int, dst_pitch: int, size: int) -> None:
        copy_runs(dst, dst_pitch, src, pitch, at(rows, I64) + begin, end - begin, size)

    return entry
