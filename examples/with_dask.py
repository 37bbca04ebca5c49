"""Shrink a chunked scene a tile at a time, and find its range. It needs the dask extra."""

import dask
import dask.array as da

import pixlane.dask

scene = da.random.default_rng(0).integers(0, 4096, (4, 6000, 6000), "uint16", chunks=(1, 2048, 2048))
overview = pixlane.dask.resize(scene, (500, 500), method="area", layout="CHW")
overview, low, high = dask.compute(overview, *pixlane.dask.min_max(scene, axis=(1, 2)))
print(overview.shape, low, high)
