from itertools import product

import numpy as np
import pytest
import reference
from helpers import (
    acl_cases,
    assert_matches_acl,
    assert_same_bytes,
    noise,
    partition,
    peak_memory,
    pick,
    scrambled,
    side,
)

import pixlane as px
from pixlane.kernels import RoiAlignInfo, RoiAlignKernel, RoiAlignSelector
from pixlane.runtime import Hints, Scheduler, Tensor, TensorInfo

DTYPES = ["float16", "float32", "float64", "uint8", "int8"]


@pytest.mark.parametrize("case", acl_cases("roi_align"))
def test_gives_acl_results(case):
    size = case["pooled_height"], case["pooled_width"]
    src, rois = Tensor(case["src"], case["layout"], case.get("src_q")), Tensor(case["rois"], None, case.get("rois_q"))
    kernel, dst = RoiAlignKernel(), Tensor(quantization=case.get("dst_q"))
    kernel.configure(src, rois, dst, RoiAlignInfo(size, case["spatial_scale"], case["sampling_ratio"], like="acl"))
    dst.allocate()
    kernel.run(kernel.window)
    assert dst.info.layout == case["layout"]
    assert_matches_acl(dst.array, case)
    if "dst_clamped" in case:
        assert_matches_acl(dst.array, case | {"dst": case["dst_clamped"], "mask": True})


def random_job(rng, dtype, boxes=5):
    """Boxes inside, across and outside the edges, tiny, and reversed."""
    src = noise(rng, (2, pick(rng, [1, 3, 5, 8, 19, 33, 70]), side(rng, 40), side(rng, 40)), dtype)
    scale, sides = pick(rng, [1.0, 0.25, 0.3]), np.tile(src.shape[:1:-1], 2)
    corners = np.sort(rng.uniform(-0.4, 1.4, (boxes, 2, 2)), 1).reshape(boxes, 4) * sides
    corners[0], corners[1, 2:] = corners[0, [2, 3, 0, 1]], corners[1, :2] + rng.random(2)
    rois = np.float32(np.c_[rng.integers(0, 2, boxes), corners / scale])
    options = {
        "spatial_scale": scale,
        "sampling_ratio": pick(rng, [0, 0, 1, 2, 3, 11]),
        "aligned": bool(rng.integers(2)),
    }
    return src, rois, (side(rng, 10), side(rng, 10)), options


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("mode", "like"), [("avg", None), ("max", None), ("max", "onnx"), ("avg", "acl"), ("max", "acl")]
)
def test_is_right_and_the_same_in_every_layout(rng, mode, like, dtype):
    for _ in range(14):
        src, rois, size, options = random_job(rng, dtype)
        options |= {"mode": mode, "like": like}
        got, exact = (
            px.roi_align(src, rois, size, layout="NCHW", **options),
            reference.roi_align(src, rois, size, **options),
        )
        tolerance = {"float16": 4e-3, "float32": 1e-4 if like else 4e-6, "float64": 1e-12}.get(dtype, 0.51)
        np.testing.assert_allclose(got, exact, rtol=0, atol=tolerance)
        last = np.ascontiguousarray(src.transpose(0, 2, 3, 1))
        assert_same_bytes(px.roi_align(last, rois, size, layout="NHWC", **options).transpose(0, 3, 1, 2), got)
        assert_same_bytes(px.roi_align(last.transpose(0, 3, 1, 2), rois, size, layout="NCHW", **options), got)
        out = scrambled(rng, np.zeros_like(got))
        assert_same_bytes(
            px.roi_align(scrambled(rng, src), scrambled(rng, rois), size, layout="NCHW", out=out, **options), got
        )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [32, 75, 150])
def test_many_boxes_give_what_each_gives_alone(rng, threads, channels, dtype):
    """Many boxes are pooled from a transposed copy, a few from the planes."""
    src, rois = noise(rng, (2, channels, 20, 27), dtype), random_job(rng, dtype, 60)[1]
    threads(3)
    together = px.roi_align(src, rois, (7, 7), layout="NCHW")
    assert_same_bytes(together, np.concatenate([px.roi_align(src, roi[None], (7, 7), layout="NCHW") for roi in rois]))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_a_last_slab_may_be_thinner(rng, threads, dtype):
    rois = random_job(rng, dtype, 30)[1]
    for channels, count in product([33, 48, 63, 81, 96, 129, 192, 255], [1, 2]):
        threads(count)
        src = noise(rng, (2, channels, 20, 37), dtype)
        deep = px.roi_align(src.transpose(0, 2, 3, 1).copy(), rois, (7, 5), layout="NHWC")
        assert_same_bytes(px.roi_align(src, rois, (7, 5), layout="NCHW"), deep.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("count", [2, 3, 4, 7])
@pytest.mark.parametrize("channels", [32, 75, 128, 200, 230, 512])
def test_threads_with_their_own_copies_give_what_one_gives(rng, threads, channels, count):
    """Between them, these divide the channels, the boxes, and both."""
    maps = [noise(rng, (2, channels, 40 >> level, 64 >> level), "float32") for level in range(2)]
    rois = random_job(rng, "float32", 151)[1]
    calls = [
        lambda: px.roi_align(maps[0], rois, (7, 7), layout="NCHW"),
        lambda: px.multiscale_roi_align(maps, rois, (7, 7), spatial_scales=(1, 0.5), layout="NCHW"),
        lambda: px.roi_align(maps[0], rois, (2, 2), layout="NCHW"),  # copying is most of the work
    ]
    threads(1)
    wanted = [call() for call in calls]
    threads(count)
    for call, want in zip(calls, wanted, strict=True):
        assert_same_bytes(call(), want)
    out, rois[150, 0] = wanted[0].copy(), 2
    with pytest.raises(ValueError, match="rois row 150 has batch index 2"):
        px.roi_align(maps[0] + 1, rois, (7, 7), layout="NCHW", out=out)
    assert_same_bytes(out, wanted[0])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 9])
def test_a_few_channels_pool_to_any_height_as_deep_pixels_do(rng, channels, dtype):
    deep, rois = noise(rng, (30, 40, 16), dtype), np.float32([[0, 1.5, 2.5, 33, 27], [0, -3, 9, 12, 34]])
    planes, picture = deep[..., :channels].transpose(2, 0, 1).copy(), deep[..., :channels].copy()
    for height in range(1, 200):
        size = height, side(rng, 20)
        want = px.roi_align(deep, rois, size, layout="HWC")[..., :channels].transpose(0, 3, 1, 2)
        assert_same_bytes(px.roi_align(planes, rois, size, layout="CHW"), want)
        assert_same_bytes(px.roi_align(picture, rois, size, layout="HWC").transpose(0, 3, 1, 2), want)


@pytest.mark.parametrize(("dtype", "channels"), [("float32", 128), ("float32", 200), ("float32", 131), ("float64", 64)])
def test_deep_pixels_give_the_same_bytes_at_every_alignment(rng, dtype, channels):
    """The result is large enough to be written past the cache."""

    def placed(array, offset):
        room = np.empty(array.nbytes + 128, np.uint8)
        moved = room[-room.ctypes.data % 64 + offset :][: array.nbytes].view(array.dtype).reshape(array.shape)
        moved[...] = array
        return moved

    src, rois = noise(rng, (2, 9, 11, channels), dtype), random_job(rng, dtype, 24)[1]
    want = px.roi_align(src.transpose(0, 3, 1, 2).copy(), rois, (32, 32), layout="NCHW").transpose(0, 2, 3, 1)
    for src_offset, out_offset in [(0, 0), (16, 16), (32, 48), (48, 0), (8, 16), (17, 32), (16, 8)]:
        out = placed(np.zeros(want.shape, dtype), out_offset)
        assert_same_bytes(px.roi_align(placed(src, src_offset), rois, (32, 32), layout="NHWC", out=out), want)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_few_samples_give_the_same_bytes_gathered_as_from_deep_pixels(rng, mode, dtype):
    for _ in range(12):
        src, rois, _, options = random_job(rng, dtype)
        size, options = (side(rng, 2), side(rng, 2)), options | {"sampling_ratio": side(rng, 2), "mode": mode}
        deep = np.tile(src.transpose(0, 2, 3, 1), 4).copy()
        want = px.roi_align(deep, rois, size, layout="NHWC", **options).transpose(0, 3, 1, 2)[:, : src.shape[1]]
        assert_same_bytes(px.roi_align(scrambled(rng, src), rois, size, layout="NCHW", **options), want)


def test_boxes_keep_their_order_over_many_images(rng):
    src = np.arange(40, dtype=np.float32)[:, None, None, None] + np.zeros((30, 30, 8), np.float32)
    images, corners = rng.integers(0, 40, 500), rng.uniform(1, 20, (500, 2))
    pooled = px.roi_align(src, np.column_stack([images, corners, corners + 5]), (1, 1), layout="NHWC")
    np.testing.assert_allclose(pooled[:, 0, 0, 0], images, atol=1e-4)


def test_requantizes_and_counts_the_outside_as_a_real_zero(rng):
    src, rois, size, options = random_job(rng, "uint8")
    got = px.roi_align(src, rois, size, layout="NCHW", quantization=(0.5, 100), out_quantization=(0.25, 90), **options)
    exact = reference.roi_align(src - 100.0, rois, size, **options) * 2 + 90
    assert np.abs(got - exact.clip(0, 255)).max() < 0.51


def test_small_examples():
    ramp, eights, box = np.arange(16.0).reshape(4, 4), np.full((4, 4), 8.0), [[0, 1, 1, 3, 3]]
    assert px.roi_align(ramp, box, (1, 1)).item() == 7.5
    assert (
        px.roi_align(ramp, box, (1, 1), aligned=False).item()
        == px.roi_align(ramp, box, (1, 1), like="torchvision").item()
        == 10
    )
    assert px.roi_align(eights, box, (1, 1), sampling_ratio=1, mode="max").item() == 8
    assert px.roi_align(eights, box, (1, 1), sampling_ratio=1, mode="max", like="onnx").item() == 2


def test_a_nan_reaches_only_bins_that_weigh_it():
    src = np.ones((6, 9), np.float32)
    src[2, 4] = np.nan
    for mode in ("avg", "max"):
        assert np.array_equal(px.roi_align(src, [[0, 0, 0, 9, 6]], (6, 9), mode=mode)[0], src, equal_nan=True)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64", "float16", "float64", ">f4"])
def test_boxes_come_in_any_real_dtype_or_as_a_list(rng, dtype):
    src, rois = noise(rng, (3, 9, 9, 2), "float32"), np.array([[0, 1, 2, 7, 8], [2, 0, 0, 3, 9], [2, 4, 4, 5, 6]])
    want = px.roi_align(src, np.float32(rois), (2, 3), layout="NHWC")
    assert_same_bytes(px.roi_align(src, rois.astype(dtype), (2, 3), layout="NHWC"), want)
    assert_same_bytes(px.roi_align(src, [rois[:1, 1:].astype(dtype), [], rois[1:, 1:]], (2, 3), layout="NHWC"), want)
    for none in (np.empty((0, 5)), [], [np.empty((0, 4))] * 3):
        assert px.roi_align(src, none, (2, 3), layout="NHWC").shape == (0, 2, 3, 2)


@pytest.mark.parametrize("like", [None, "torchvision", "acl", "onnx"])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_a_huge_box_costs_no_more_than_the_map(mode, like):
    boxes = [[0, -1e12, -1e12, 1e12, 1e12], [0, 0, 0, 1e12, 1e12], [0, -1e12, -1e12, 5, 5]]
    got = px.roi_align(np.ones((30, 40), np.float32), boxes, (3, 3), mode=mode, like=like)
    assert got.min() >= 0 and got.max() <= 1 + 1e-6
    if like is None and mode == "avg":
        assert got[1, 0, 0] == pytest.approx(30 * 40 * 9e-24, rel=0.1)


@pytest.mark.parametrize(
    ("row", "message"),
    [([index, 0, 0, 2, 2], "row 1 has batch index") for index in (1, -1, 0.5, np.nan)]
    + [([0, 0, 0, bad, 2], "row 1 has the box") for bad in (np.nan, np.inf, -1e30)],
)
def test_a_bad_box_is_named_and_nothing_is_written(row, message):
    out = np.zeros((2, 2, 2), np.float32)
    with pytest.raises(ValueError, match=message):
        px.roi_align(np.ones((4, 4), np.float32), [[0, 0, 0, 2, 2], row], (2, 2), out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rois": np.zeros((2, 4))}, "rois has shape"),
        ({"rois": [np.zeros((2, 4))] * 2}, "for each of 1 images"),
        ({"rois": np.zeros((2, 5), complex)}, "rois has dtype"),
        ({"size": (2, 4097)}, "from 1 to 4096"),
        ({"sampling_ratio": 1025}, "sampling_ratio is 1025"),
        ({"spatial_scale": 0}, "spatial_scale is 0"),
        ({"mode": "mean"}, "mode is 'mean'"),
        ({"src": np.zeros((4, 4), np.int16)}, "src's dtype is int16"),
        ({"quantization": (1, 0)}, "needs an integer dtype"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        px.roi_align(**{"src": np.ones((4, 4)), "rois": np.zeros((1, 5)), "size": (2, 2)} | change)


@pytest.mark.parametrize(("layout", "channels", "count"), [("NCHW", 40, 90), ("NCHW", 3, 9), ("NHWC", 16, 40)])
def test_a_pyramid_sends_each_box_to_its_level(rng, layout, channels, count):
    scales = [1 / 4, 1 / 8, 1 / 16, 1 / 32]
    sides = [{"N": 2, "C": channels, "H": int(256 * scale), "W": int(320 * scale)} for scale in scales]
    features = [noise(rng, [level[axis] for axis in layout], "float32") for level in sides]
    lengths = np.r_[111.99, 112, 224, 447.99, 448, np.exp(rng.uniform(2, 6.5, count - 5))]
    corner = rng.integers(0, 64, (count, 2))
    rois = np.c_[rng.integers(0, 2, count), corner, corner + lengths[:, None]]
    got = px.multiscale_roi_align(features, rois, (7, 7), spatial_scales=scales, sampling_ratio=2, layout=layout)
    levels = np.floor(4 + np.log2(lengths / 224) + 1e-6).clip(2, 5).astype(int) - 2
    assert levels[:5].tolist() == [0, 1, 2, 2, 3]
    for roi, level, pooled in zip(rois, levels, got, strict=True):
        want = px.roi_align(
            features[level], roi[None], (7, 7), spatial_scale=scales[level], sampling_ratio=2, layout=layout
        )
        assert_same_bytes(pooled, want[0])


def test_any_partition_or_schedule_equals_one_run(rng):
    src, rois, size, options = random_job(rng, "float32", 11)
    want, kernel, dst = px.roi_align(src, rois, size, layout="NCHW", **options), RoiAlignKernel(), Tensor()
    kernel.configure(Tensor(src, "NCHW"), Tensor(rois), dst, RoiAlignInfo(size, **options))
    expected = dst.allocate().array.copy()
    for part in partition(rng, kernel.window):
        kernel.run(part)
        expected[part.slices] = want[part.slices]
        assert_same_bytes(dst.array, expected)
    for hints in (None, Hints(0, "dynamic", 4)):
        dst.array.fill(0)
        Scheduler(3).schedule(kernel, hints)
        assert_same_bytes(dst.array, want)


def test_validate():
    src, info = TensorInfo((1, 3, 8, 8), "uint8", "NCHW", (0.5, 3)), RoiAlignInfo((2, 2))
    assert RoiAlignKernel.validate(src, TensorInfo((4, 5), "uint16", None, (0.125, 0)), TensorInfo(), info)
    assert (
        "quantized boxes"
        in RoiAlignKernel.validate(src, TensorInfo((4, 5), "uint16", None, (0.25, 0)), TensorInfo(), info).message
    )
    assert (
        "dst has shape"
        in RoiAlignKernel.validate(src, TensorInfo((4, 5)), TensorInfo((4, 3, 2, 3), "uint8"), info).message
    )
    jobs = [RoiAlignSelector(64, True), RoiAlignSelector(64, False, 100, 1000), RoiAlignSelector(3, True)]
    assert [RoiAlignKernel.get_implementation(job) for job in jobs] == RoiAlignKernel.get_available_kernels()


def test_needs_less_memory_than_a_copy_of_the_map(rng, threads):
    threads(1)
    src, rois = noise(rng, (1, 256, 50, 60), "float32"), random_job(rng, "float32", 300)[1] * [0, 1, 1, 1, 1]
    out = np.empty((300, 256, 7, 7), np.float32)
    assert peak_memory(lambda: px.roi_align(src, rois, (7, 7), layout="NCHW", out=out)) < src.nbytes
