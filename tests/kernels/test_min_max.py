import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations, product

import numpy as np
import pytest
from helpers import acl_cases, assert_matches_acl, noise, partition, peak_memory, pick, scrambled, side

import pixlane as px
from pixlane.kernels import MinMaxKernel
from pixlane.runtime import Hints, Scheduler, Tensor, TensorInfo, TensorPack

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "float16",
    "float32",
    "float64",
]


@pytest.mark.parametrize("case", acl_cases("min_max"))
def test_gives_acl_results(case):
    kernel, dst = MinMaxKernel(), Tensor()
    kernel.configure(Tensor(case["src"]), dst)
    dst.allocate()
    kernel.reset()
    window = kernel.window.replace(-2, case["rows"]) if "rows" in case else kernel.window
    for part in window.split(-2, case.get("split_rows", 1)):
        kernel.run(part)
    if "src2" in case:
        kernel.run_op(TensorPack(src=Tensor(case["src2"]), dst=dst), kernel.window)
    assert_matches_acl(dst.array, case)


def assert_as_numpy(src, axis, skip_nan=False):
    with warnings.catch_warnings(action="ignore"):  # all NaN
        want = (np.nanmin(src, axis), np.nanmax(src, axis)) if skip_nan else (src.min(axis), src.max(axis))
    for got, expected in zip(px.min_max(src, axis, skip_nan=skip_nan), want, strict=True):
        assert type(got) is type(expected)
        np.testing.assert_array_equal(got, expected, f"{src.shape} {src.strides} {axis}", strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_equals_numpy_on_any_axes_and_strides(rng, dtype):
    for _ in range(250):
        shape = rng.permutation(
            [side(rng, pick(rng, [4, 20, 3000 // 10**rank + 2])) for rank in range(rng.integers(5))]
        )
        src = noise(rng, shape.astype(int), dtype)
        if src.dtype.kind in "iu":  # rare extremes, so that a missed element shows
            src = np.asarray(src >> rng.integers(0, 8 * src.itemsize, src.shape, np.uint8).astype(dtype) // 2 + 1)
        elif src.dtype.kind == "f" and rng.integers(2):
            src[rng.random(src.shape) < pick(rng, [0.001, 0.1, 0.9])] = pick(rng, [np.nan, np.nan, np.inf, -np.inf])
        axis = pick(rng, [None, tuple(np.flatnonzero(rng.integers(0, 2, src.ndim)).tolist())])
        assert_as_numpy(scrambled(rng, src) if rng.integers(2) else src, axis, bool(rng.integers(2)))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_a_stepped_run_that_ends_just_past_a_block(dtype):
    for power, extra, step in product(range(10, 17), (1, 2, 7, 33), (2, 4, 5, 70)):
        view = np.zeros((2**power + extra, step), dtype)[:, 1]
        view[:], view[-1] = 100, 101
        assert_as_numpy(view, None)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_what_lies_between_the_pixels_of_a_view_does_not_count(rng, dtype):
    for _ in range(100):
        whole = np.full((side(rng, 5), int(rng.integers(60, 900)), 4), pick(rng, [0, 255]), dtype)
        view = whole[:, :: pick(rng, [1, 2, -2, 5]), pick(rng, [0, 1]) : 3]
        view[...] = rng.integers(100, 110, view.shape)
        view[-1, pick(rng, [0, -1, -2]), -1] = pick(rng, [1, 200])
        assert_as_numpy(view, pick(rng, [None, 1, (0, 1), (1, 2)]), False)
    for channels in range(5, 17):
        whole = np.full((3, 200, channels + pick(rng, [1, 3])), pick(rng, [0, 255]), dtype)
        whole[..., :channels] = rng.integers(1, 255, (3, 200, channels))
        assert_as_numpy(whole[..., :channels], pick(rng, [None, 1, (0, 1), (1, 2)]), False)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_crops_and_stepped_rows_count_each_element_and_no_other(rng, dtype):
    for _ in range(300):
        height, width, step = 1 + side(rng, 300), 1 + side(rng, 400), pick(rng, [1, 1, 2, 3, 5])
        whole = np.full((2, height + 2, step * width + 7, pick(rng, [1, 3])), pick(rng, [0, 255]), dtype)
        view = whole[:, 1:-1, 3 : 3 + step * width : step]
        view[...] = 100
        view[tuple(pick(rng, [0, -1, rng.integers(n)]) for n in view.shape)] = pick(rng, [1, 200])
        assert_as_numpy(view, pick(rng, [None, 2, (1, 2), (0, 1, 2), (1, 2, 3), (0, 2)]))


@pytest.mark.parametrize("order", [*permutations(range(3))])
def test_the_result_lies_in_memory_as_numpys(rng, order):
    for length in [*range(20, 40), 20, 20, 20]:  # new sizes, and then a call that repeats
        src = noise(rng, (2, length, 70), "int16").transpose(order)
        for axis in range(3):
            assert_as_numpy(src, axis)
            assert px.min_max(src, axis)[1].strides == src.max(axis).strides


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "float64"])
def test_reduces_a_short_last_axis_of_every_length(rng, dtype):
    for length in [*range(1, 36), 127, 128, 129, 255, 256, 257]:
        src = noise(rng, (pick(rng, [1, 3]), rng.integers(100, 1300), length + 1), dtype)
        if src.dtype.kind == "f":
            src[rng.random(src.shape) < 0.5 / length] = np.nan
        for view in (src[..., 1:], src[..., 1:].copy(), src[..., ::2], src[..., None].repeat(3, -1)):
            assert_as_numpy(view, pick(rng, [2, 2, (0, 2)]), bool(rng.integers(2)))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "float64"])
def test_small_blocks_keep_to_their_own_elements(rng, threads, dtype):
    threads(3)
    for _ in range(150):
        shape = pick(rng, [1, 4, 9, 90]), side(rng, 700), 1 + side(rng, pick(rng, [4, 30])), side(rng, 40)
        src = rng.integers(100, 110, shape).astype(dtype)
        src[rng.random(shape) < 0.01] = pick(rng, [1, 200, *[np.nan] * (src.dtype.kind == "f")])
        view = pick(rng, [src, src, src[::-1], src[:, ::-1], src[:, 1:] if shape[1] > 1 else src])
        assert_as_numpy(view, pick(rng, [2, (0, 2), (0, 2, 3), (0, 1, 3), (1, 3)]), bool(rng.integers(2)))
        assert_as_numpy(pick(rng, [src[:, ::2], src[:, :, :-1]]), 2, bool(rng.integers(2)))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 5, 64])
def test_finds_an_extreme_at_every_position(dtype, channels):
    for pixels in (1, 7, 63, 64, 65, 200):
        src = np.eye(pixels * channels, dtype=dtype)[:, : pixels * channels].reshape(-1, pixels, channels)[
            :: max(1, channels // 4)
        ]
        assert_as_numpy(src, 1)
        assert_as_numpy(1 - src, (1, 2))


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 1), (0, 2)])
def test_threads_change_nothing(rng, threads, axis):
    threads(5)
    for shape in [(70, 1100, 30), (3, 300, 2500), (900, 800, 3)]:
        assert_as_numpy(noise(rng, shape, "float32"), axis)
    assert_as_numpy(np.broadcast_to(noise(rng, (300, 1), "int16"), (500, 300, 40)), axis)


def test_empty_and_bad_input():
    assert [part.shape for part in px.min_max(np.empty((0, 3)), 1)] == [(0,), (0,)]
    for src, axis, message in [
        (np.empty((0, 3)), 0, "must not be empty"),
        (np.ones(3), 1, "axis is 1"),
        (np.ones((3, 3)), (0, -2), "twice"),
        (np.ones(3, complex), None, "src has dtype complex128"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            px.min_max(src, axis)


def test_needs_no_memory_that_grows_with_the_array(threads):
    threads(1)
    src = np.ones((1000, 1000, 3), np.float32)[::-1, ::2]
    assert peak_memory(lambda: px.min_max(src, (0, 1))) < 100_000


def test_the_kernel_accumulates_from_many_threads_until_reset(rng):
    src, kernel, dst = noise(rng, (2, 3, 4, 50, 60), "float32"), MinMaxKernel(), Tensor()
    src[1, 2, 3, 49, 59] = np.nan
    kernel.configure(Tensor(src), dst)
    want = np.stack([src.min((2, 3, 4)), src.max((2, 3, 4))], -1)
    dst.allocate()
    with ThreadPoolExecutor(4) as pool:
        for run in (
            lambda: list(pool.map(kernel.run, partition(rng, kernel.window, 30))),
            lambda: Scheduler(4).schedule(kernel),
            lambda: Scheduler(4).schedule(kernel, Hints(-1)),
        ):
            kernel.reset()
            assert np.all(dst.array == [np.finfo("f4").max, np.finfo("f4").min])
            run()
            np.testing.assert_array_equal(dst.array, want)
    src.fill(0)
    kernel.run()
    np.testing.assert_array_equal(dst.array, want)


def test_validate():
    assert MinMaxKernel.validate(TensorInfo((2, 1, 4, 5)), TensorInfo((2, 2)))
    assert "at least 3 axes" in MinMaxKernel.validate(TensorInfo((4, 5)), TensorInfo()).message
    assert "dst has shape" in MinMaxKernel.validate(TensorInfo((3, 4, 5)), TensorInfo((3, 2))).message
    with pytest.raises(ValueError, match="not configured"):
        MinMaxKernel().reset()


def test_observers_merge_and_pickle(rng):
    batches = [noise(rng, (4, 3, 5), "float32") * gain for gain in (9, 1, 2)]
    parts = [pickle.loads(pickle.dumps(px.MinMaxObserver(axis=1).update(batch))) for batch in batches]
    merged = px.MinMaxObserver(1).merge(parts[0]).merge(parts[1]).merge(px.MinMaxObserver(1)).update(batches[2])
    assert np.array_equal([merged.min, merged.max], px.min_max(np.array(batches), (0, 1, 3)))
    scale, zero_point = merged.qparams("int8", symmetric=True)
    assert np.abs(px.quantize(batches[0], scale, zero_point, "int8", axis=1)).max((0, 2)).tolist() == [127] * 3


@pytest.mark.parametrize(
    ("values", "options", "want"),
    [
        ([-1, 1], {}, (2 / 255, 128)),
        ([-1, 1], {"like": "torch"}, (2 / 255, 127)),
        ([-1, 0.5], {"dtype": "int8", "symmetric": True}, (1 / 127, 0)),
        ([-1, 0.5], {"dtype": "int8", "symmetric": True, "like": "torch"}, (1 / 127.5, 0)),
        ([0], {"dtype": "int8"}, (1, 0)),
        ([0], {"dtype": "int8", "like": "torch"}, (2**-23, -128)),
    ],
)
def test_observers_choose_as_their_library_does(values, options, want):
    assert px.MinMaxObserver().update(np.float32(values)).qparams(**options) == (np.float32(want[0]), want[1])


def test_observers_refuse_what_would_spoil_them():
    observer = px.MinMaxObserver(0).update(np.ones((2, 2)))
    for spoil, message in [
        (lambda: observer.update([[5, np.nan], [5, 5]]), "NaN"),
        (lambda: observer.update(np.ones((3, 2))), "3 channels"),
        (lambda: observer.merge(px.MinMaxObserver()), "axis None"),
        (px.MinMaxObserver().qparams, "no values"),
        (px.MinMaxObserver().update([np.inf]).qparams, "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            spoil()
    assert observer.max.tolist() == [1, 1]
    assert px.MinMaxObserver(nan="skip").update([np.nan]).update([2, np.nan]).max == 2


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32"])
def test_a_long_run_is_read_to_both_ends_and_no_further(rng, dtype):
    for _ in range(20):
        room = np.ones(int(rng.integers(60_000, 600_000)) // np.dtype(dtype).itemsize, dtype)
        room[0], room[-1], src = 0, 9, room[1:-1]
        for place in (0, len(src) - 1, *rng.integers(len(src), size=30)):
            src[place] = 5
            assert px.min_max(src) == (1, 5)
            src[place] = 1
