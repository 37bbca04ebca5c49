"""Lazy resize, min-max, preprocessing and calibration on Dask, for data larger than memory."""

from collections.abc import Iterable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from . import functions as px
from .extras import importing
from .kernels.min_max.planner import as_axes, check_scannable
from .kernels.scale.halves import axes_for
from .kernels.scale.info import recipe_for
from .kernels.scale.planner import plan_spans
from .kernels.scale.traits import Axis
from .observer import MinMaxObserver
from .preprocess import Preprocess
from .runtime.checks import as_array, as_flag, as_integer, as_layout, as_size, frozen
from .runtime.dispatch import call
from .runtime.plan import Plan

with importing("dask"):
    import dask.array as da
    from dask.delayed import delayed

# An enlarged tile may have this many outputs a side, or as many as its chunk had inputs.
TILE_SIDE = 4096

Tile = tuple[int, int, int, int]  # along one axis: the outputs' start and stop, and the inputs'


def _as_dask(src: Any) -> Any:
    array = da.asarray(src)
    if np.isnan(array.shape).any():
        raise ValueError(f"src has shape {array.shape}; call its compute_chunk_sizes() first")
    return (
        array
        if array.dtype.isnative
        else array.map_blocks(partial(as_array, "src"), dtype=array.dtype.newbyteorder("="))
    )


def _tiles(axis: Axis, chunks: tuple[int, ...]) -> list[Tile]:
    """A tile has the outputs whose first tap is in one chunk, so it needs only a margin from later ones."""
    bounds = np.unique([0, *axis.table.first.searchsorted(np.cumsum(chunks))]).tolist()
    most = max(TILE_SIDE, *chunks)
    outputs = [(start, min(start + most, end)) for begin, end in pairwise(bounds) for start in range(begin, end, most)]
    first = axis.table.first
    return [(start, stop, first.item(start), first.item(stop - 1) + axis.taps) for start, stop in outputs]


def _plan_tile(src: Any, out: Any, layout: str, source: Any, size: Any, down: Tile, across: Tile, options: Any) -> Plan:
    recipe = recipe_for(src.dtype, *options)
    y, x = axes_for(recipe, source, size)
    return plan_spans(src, out, recipe, layout, (y, *down[:3]), (x, *across[:3]))


def _resize_tile(block: Any, *, tiles: Any, layout: str, source: Any, size: Any, options: Any, block_id: Any) -> Any:
    row = layout.index("H")
    down, across = tiles[0][block_id[row]], tiles[1][block_id[row + 1]]
    out = np.empty((*block.shape[:row], down[1] - down[0], across[1] - across[0], *block.shape[row + 2 :]), block.dtype)
    return call(_plan_tile, (layout, source, size, down, across, options), (block, out))


def resize(
    src: Any,
    size: tuple[int, int],
    *,
    method: str = "bilinear",
    antialias: bool | None = None,
    layout: str | None = None,
    coordinates: str = "half_pixel",
    border: str | None = None,
    border_value: float = 0,
    quantization: tuple[float, int] | None = None,
    out_quantization: tuple[float, int] | None = None,
    like: str | None = None,
    out: None = None,
) -> Any:
    """`pixlane.resize` as a lazy Dask array, with the same bytes for any chunks.

    A task holds about one chunk, and a margin as wide as the filter.
    """
    if out is not None:
        raise TypeError(f"out is a {type(out).__name__}; a lazy result cannot fill it, so use dask.array.store")
    array, size = _as_dask(src), as_size("size", frozen(size))
    options = frozen((method, antialias, coordinates, border, border_value, quantization, out_quantization, like))
    layout = as_layout(layout, array.shape)
    row = layout.index("H")
    source, chunks, tiles = array.shape[row : row + 2], list(array.chunks), []
    for index, axis in enumerate(axes_for(recipe_for(array.dtype, *options), source, size), row):
        tiles.append(_tiles(axis, chunks[index]))
        chunks[index] = tuple(stop - start for start, stop, _, _ in tiles[-1])
        pieces = [array[(slice(None),) * index + (slice(*tile[2:]),)].rechunk({index: -1}) for tile in tiles[-1]]
        array = da.concatenate(pieces, index)
    if not array.size:
        return da.empty([sum(sides) for sides in chunks], dtype=array.dtype)
    settings = {"tiles": tiles, "layout": layout, "source": source, "size": size, "options": options}
    return da.map_blocks(_resize_tile, array, chunks=tuple(chunks), dtype=array.dtype, meta=array._meta, **settings)


def _block_extremes(block: Any, axes: tuple[int, ...], skip_nan: bool) -> Any:
    return np.expand_dims(px.min_max(block, axes, skip_nan=skip_nan), [axis + 1 for axis in axes])


def min_max(src: Any, axis: int | tuple[int, ...] | None = None, *, skip_nan: bool = False) -> tuple[Any, Any]:
    """`pixlane.min_max` as two lazy arrays. Computed together, as `dask.compute(lo, hi)`, they read `src` once."""
    array = _as_dask(src)
    axes, skip_nan = as_axes(frozen(axis), array.ndim), as_flag("skip_nan", skip_nan)
    check_scannable(array.dtype)
    if not array.size:
        return tuple(map(da.asarray, px.min_max(np.empty(array.shape, array.dtype), axes)))
    array = array.rechunk([tuple(filter(None, sides)) for sides in array.chunks])
    chunks = [(1,) * len(sides) if index in axes else sides for index, sides in enumerate(array.chunks)]
    meta = np.empty((0,) * (array.ndim + 1), array.dtype)
    both = da.map_blocks(_block_extremes, array, axes, skip_nan, new_axis=0, chunks=((2,), *chunks), meta=meta)
    lowest, highest = (np.fmin, np.fmax) if skip_nan else (np.minimum, np.maximum)
    return tuple(
        da.reduction(both[side], rule.reduce, rule.reduce, axes, dtype=array.dtype)
        for side, rule in enumerate((lowest, highest))
    )


def _in_batches(files: Iterable[Any], batch_size: int) -> list[list[Any]]:
    if isinstance(files, str):
        raise TypeError(f"files is the string {files!r}; it must be a list of paths")
    listed, count = list(files), as_integer("batch_size", batch_size, 1, 1 << 24)
    return [listed[start : start + count] for start in range(0, len(listed), count)]


def preprocess(pre: Preprocess, files: Iterable[Any], *, batch_size: int = 32) -> Any:
    """`pre(files)` as a lazy array in chunks of `batch_size` images. Workers read the files."""
    shape, dtype = pre.output_spec
    if None in shape:
        raise ValueError(f"{pre} gives each batch its own size; it must have a fixed one")
    batches = [
        da.from_delayed(delayed(partial(pre, batch))(), (len(batch), *shape), dtype)
        for batch in _in_batches(files, batch_size)
    ]
    return da.concatenate(batches) if batches else da.empty((0, *shape), dtype=dtype)


def _observe(pre: Preprocess, files: list[Any], axis: int | None) -> MinMaxObserver:
    return reduce(MinMaxObserver.update, map(pre, files), MinMaxObserver(axis))


def _merged(axis: int | None, *observers: MinMaxObserver) -> MinMaxObserver:
    return reduce(MinMaxObserver.merge, observers, MinMaxObserver(axis))


def calibrate(pre: Preprocess, files: Iterable[Any], *, axis: int | None = None, batch_size: int = 32) -> Any:
    """A lazy MinMaxObserver of `pre(file)` for all files. `axis` is the batch's: 1 for NCHW's channels."""
    return delayed(_merged)(
        axis, *(delayed(partial(_observe, pre, batch, axis))() for batch in _in_batches(files, batch_size))
    )
