import os

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import assert_same_bytes, noise, pick, side
from PIL import Image

import pixlane as px
import pixlane.dask as pd


def chunked(rng, array):
    """Uneven chunks on every axis, some of them empty."""
    cuts = [np.sort(rng.integers(0, n + 1, rng.integers(4))) for n in array.shape]
    return da.from_array(
        array, [tuple(np.diff([0, *cut, n]).tolist()) for cut, n in zip(cuts, array.shape, strict=True)]
    )


@pytest.mark.parametrize("like", [None, "pillow", "opencv", "torch"])
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "lanczos", "area"])
def test_resize_gives_the_bytes_of_one_call(rng, method, like):
    for _ in range(8):
        layout = pick(rng, ["HW", "HWC", "NCHW"])
        src = noise(
            rng,
            [{"N": 2, "C": 3}.get(axis) or side(rng, 200) for axis in layout],
            pick(rng, ["uint8", "uint8", "float32", ">u2"]),
        )
        options = {
            "method": method,
            "like": like,
            "layout": layout,
            "antialias": method == "lanczos" or bool(rng.integers(2)),
            "border": pick(rng, [None, None, "constant"]),
        }
        size = side(rng, 200), side(rng, 200)
        lazy, want = pd.resize(chunked(rng, src), size, **options), px.resize(src, size, **options)
        assert (lazy.shape, lazy.dtype) == (want.shape, want.dtype)
        assert_same_bytes(lazy.compute(scheduler="sync"), want)


def test_resize_is_lazy_but_checks_at_once():
    def explode(block):
        raise AssertionError

    src = da.zeros((90, 90), chunks=30).map_blocks(explode, meta=np.empty((0, 0)))
    assert max(pd.resize(src, (50000, 7)).chunks[0]) <= pd.TILE_SIDE
    assert pd.resize(da.zeros((0, 9, 9)), (4, 4), layout="CHW").compute().shape == (0, 4, 4)
    with pytest.raises(ValueError, match="method is 'cubic'"):
        pd.resize(src, (9, 9), method="cubic")


@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize("axis", [None, 1, (0, 2), ()])
def test_min_max(rng, axis, skip_nan):
    for dtype in ("float32", "int16"):
        src = noise(rng, (9, 20, 7), dtype)
        src[:5, 3] = np.nan if dtype == "float32" else 0
        got = dask.compute(*pd.min_max(chunked(rng, src), axis, skip_nan=skip_nan))
        np.testing.assert_array_equal(got, px.min_max(src, axis, skip_nan=skip_nan), strict=True)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as connected:
        yield connected


def test_files_on_a_cluster(rng, tmp_path, client):
    files, pre = [tmp_path / f"{index}.png" for index in range(7)], px.Preprocess((20, 30), mean=0.5)
    for file in files:
        Image.fromarray(noise(rng, (side(rng), side(rng), 3), "uint8")).save(file)
    assert_same_bytes(pd.preprocess(pre, files, batch_size=3).compute(), pre(files))
    observer = pd.calibrate(pre, files, axis=1, batch_size=3).compute()
    assert np.array_equal([observer.min, observer.max], px.min_max(pre(files), (0, 2, 3)))


def slide(rows, columns):
    """Cheap to make anywhere, and different everywhere."""
    return (np.uint8(rows // 157 % 256)[:, None] + np.uint8(columns * 7 // 900 % 256))[..., None] + np.uint8(
        [0, 50, 100]
    )


def test_an_image_larger_than_the_workers_memory(client):
    """PIXLANE_TEST_HUGE=1 makes it 40000 pixels a side."""
    length, workers = 40000 if os.environ.get("PIXLANE_TEST_HUGE") else 20000, client.run(os.getpid)
    positions = da.arange(length, chunks=4000)
    image = da.blockwise(slide, "yxc", positions, "y", positions, "x", new_axes={"c": 3}, dtype=np.uint8)
    got = pd.resize(image, (length // 20, length // 20)).compute()
    window = np.arange(length - 9000, length)  # across several chunks
    assert_same_bytes(got[-440:, -440:], px.resize(slide(window, window), (450, 450))[10:, 10:])
    assert client.run(os.getpid) == workers
