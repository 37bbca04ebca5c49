import os
from itertools import product

import numpy as np
import pytest
import reference
from helpers import (
    ACL_DTYPES,
    acl_cases,
    assert_matches_acl,
    assert_same_bytes,
    near_ties,
    noise,
    partition,
    peak_memory,
    pick,
    scrambled,
    side,
)

import pixlane as px
from pixlane.kernels import QuantizationInfo, QuantizationKernel
from pixlane.runtime import Scheduler, Tensor, TensorInfo

CODES, FLOATS = ["uint8", "int8", "uint16", "int16"], ["float16", "float32", "float64"]


@pytest.mark.parametrize("case", acl_cases("quantize"))
def test_gives_acl_results(case):
    dst, kernel = (
        Tensor(np.zeros(case["src"].shape, ACL_DTYPES[case["dst_dtype"]]), None, case["dst_q"]),
        QuantizationKernel(),
    )
    kernel.configure(Tensor(case["src"], None, case.get("src_q")), dst)
    kernel.run(kernel.window)
    assert_matches_acl(dst.array, case)


@pytest.mark.parametrize("like", [None, "torch"])
@pytest.mark.parametrize("dtype", CODES)
def test_near_ties_fall_as_the_definition_says(rng, dtype, like):
    hardest = np.float32([2, 1]) - np.float32([2**-23, 2**-24])  # significands of all ones
    for scale in [*hardest, 0.1, 1e-30, 1e30, 1e-41, *np.exp(rng.uniform(-12, 5, 150))]:
        src, zero_point = near_ties(rng, scale, reach=np.iinfo(dtype).max), int(noise(rng, (), dtype)) // 2
        want = reference.quantize(src, scale, zero_point, dtype, like == "torch")
        assert_same_bytes(px.quantize(src, scale, zero_point, dtype, like=like), want)


def test_every_tie_of_8_bit_codes_for_the_hardest_scales():
    """Only significands within 4 of a multiple of 2**15 can bring a quotient within 2**-47 of rounding otherwise.

    PIXLANE_TEST_HUGE=1 tries all the others too.
    """
    for start in range(0, 1 << 23, 1 << 15):
        low_bits = np.arange(1 << 15) if os.environ.get("PIXLANE_TEST_HUGE") else np.arange(-4, 5)
        scales = np.int32(np.float32(1 / 64).view(np.int32) + start + low_bits).view(np.float32)
        ties = np.float32((np.arange(256) + 0.5) * scales[:, None])
        src = np.hstack([(ties.view(np.int32) + step).view(np.float32) for step in range(-2, 3)])
        want = np.rint(src / scales[:, None]).clip(0, 255).astype(np.uint8)
        assert_same_bytes(px.quantize(src, scales, 0, "uint8", axis=0), want)


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("dtype", CODES)
def test_extremes_saturate_and_nan_is_the_zero_point(rng, source, dtype):
    for special in [np.nan, np.inf, -np.inf, 6e4, -6e4, -0.0] + [1e10, -1e10, 3e38] * (source != "float16"):
        for count in (1, 31, 67, 40000):
            src, zero_point = noise(rng, count, source), int(noise(rng, (), dtype))
            src[rng.integers(count)] = special
            assert_same_bytes(
                px.quantize(src, 0.01, zero_point, dtype), reference.quantize(src, 0.01, zero_point, dtype)
            )


def test_every_float16_converts_both_ways():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    for scale in (2.0**-24, 0.001, 2.0):
        assert_same_bytes(px.quantize(halves, scale, 0, "int16"), reference.quantize(halves, scale, 0, "int16"))
        with np.errstate(over="ignore"):
            want = (np.float32(halves.view(np.int16)) * np.float32(scale * 1.5)).astype(np.float16)
        assert_same_bytes(px.dequantize(halves.view(np.int16), scale * 1.5, 0, "float16"), want)


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("dtype", CODES)
def test_any_axis_and_any_strides(rng, source, dtype):
    for _ in range(40):
        shape = [side(rng, pick(rng, [4, 30, 30, 3000 // 10**rank + 2])) for rank in range(rng.integers(1, 5))]
        shape, axis = rng.permutation(shape), pick(rng, [None, *range(-len(shape), len(shape))])
        along = [n if axis is not None and index == axis % len(shape) else 1 for index, n in enumerate(shape)]
        scale, zero_point = np.float32(rng.uniform(0.005, 0.05, along)), noise(rng, along, dtype)
        src, change = noise(rng, shape, source), pick(rng, [scrambled, lambda _, array: array])
        parameters, want = (scale.ravel(), zero_point.ravel()), reference.quantize(src, scale, zero_point, dtype)
        assert_same_bytes(px.quantize(change(rng, src), *parameters, dtype, axis=axis, out=change(rng, 0 * want)), want)
        back = (np.float32(want.astype(int) - zero_point) * scale).astype(source)
        assert_same_bytes(px.dequantize(change(rng, want), *parameters, source, axis=axis), back)


@pytest.mark.parametrize("shape", [(7, 2049, 1), (3, 5000, 1), (5, 700, 9), (1, 4096, 2)])
def test_more_channels_than_one_item_holds(rng, shape):
    scale, zero_point = rng.uniform(0.01, 0.1, (shape[1], 1)), noise(rng, (shape[1], 1), "int8")
    for src in (noise(rng, (2, *shape), "float32"), noise(rng, (4, *shape), "float32")[::2]):
        got = px.quantize(src, scale[:, 0], zero_point[:, 0], "int8", axis=2)
        assert_same_bytes(got, reference.quantize(src, scale, zero_point, "int8"))


@pytest.mark.parametrize("axis", [None, 1, 2])
def test_mirrored_cropped_and_planar_pictures(rng, axis):
    for width, channels in product((1, 7, 70, 701, 2500), (1, 3, 4, 31)):
        src = noise(rng, (3, width + 1, channels), "float32")
        planar = src.transpose(2, 0, 1).copy().transpose(1, 2, 0)
        for view in (src[..., ::-1], src[:, ::-1], src[:, ::2], src[:, 1:], planar):
            shape = [n if index == axis else 1 for index, n in enumerate(view.shape)]
            scale, zero_point = rng.uniform(0.01, 0.1, shape), noise(rng, shape, "int8")
            got = px.quantize(view, scale.ravel(), zero_point.ravel(), "int8", axis=axis)
            assert_same_bytes(got, reference.quantize(view, scale, zero_point, "int8"))


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("axis", [None, 0, 1, 2])
def test_deep_transposed_views(rng, order, axis):
    for shape in [(2, 8, 64), (3, 33, 65), (70, 2, 300), (2, 257, 40)]:
        src = noise(rng, shape, "float32").transpose(order)
        along = [n if index == axis else 1 for index, n in enumerate(src.shape)]
        scale, zero_point = np.float32(rng.uniform(0.01, 0.1, along)), noise(rng, along, "int8")
        parameters, want = (scale.ravel(), zero_point.ravel()), reference.quantize(src, scale, zero_point, "int8")
        assert_same_bytes(px.quantize(src, *parameters, "int8", axis=axis), want)
        codes = want.transpose(np.argsort(order)).copy().transpose(order)
        back = np.float32(want.astype(int) - zero_point) * scale
        assert_same_bytes(px.dequantize(codes, *parameters, axis=axis), back)


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_rotated_views_give_the_bytes_of_their_copies(rng, dtype, axis):
    convert = px.quantize if dtype == "float32" else px.dequantize
    for shape in [(70, 90, 1), (131, 67, 3), (33, 300, 2), (40, 17, 9), (700, 20, 4)]:
        src = noise(rng, shape, dtype)
        for view in (np.rot90(src), np.rot90(src, -1), np.rot90(src[..., ::-1]), np.asfortranarray(src), src.T[::2]):
            scale = rng.uniform(0.01, 0.1, 1 if axis is None else view.shape[axis])
            assert_same_bytes(convert(view, scale, 3, axis=axis), convert(view.copy(), scale, 3, axis=axis))


@pytest.mark.parametrize("kind", "efdbhilBHIL")
def test_many_scales_and_zero_points_may_be_of_any_dtype(rng, kind):
    src, scale, zero_point = noise(rng, (3, 43), "float32") * 99, rng.integers(1, 9, 43), rng.integers(0, 99, 43)
    for step in (1, -1):
        parameters = scale.astype(kind)[::step], zero_point.astype(kind)[::step]
        want = reference.quantize(src, scale[::step], zero_point[::step], "uint8")
        assert_same_bytes(px.quantize(src, *parameters, axis=1), want)


@pytest.mark.parametrize(
    ("name", "bad"),
    [("scale", 0), ("scale", np.nan), ("scale", 1e60), *product(["zero_point"], [-1, 256, 0.5, np.nan])],
)
def test_the_first_bad_one_of_many_parameters_is_named(name, bad):
    for index in (0, 7, 8, 21, 42):
        parameters = {"scale": np.ones(43), "zero_point": np.ones(43)}
        parameters[name][[index, -1]] = bad
        with pytest.raises(ValueError, match=rf"{name}\[{index}\] is"):
            px.quantize(np.ones((43, 2), np.float32), **parameters, axis=0)


@pytest.mark.parametrize("axis", [None, 0, 1, 2, 3])
def test_views_whose_two_last_axes_are_short(rng, axis):
    for shape in [(3, 700, 2, 3), (2, 41, 5, 9), (5, 9, 3, 47), (1, 130, 7, 1)]:
        src = noise(rng, shape, "float32")
        for view in (src[:, :, ::-1], src[:, :, ::2], src[:, ::2, 1:], src.swapaxes(2, 3), src.T.copy().T):
            along = [n if index == axis else 1 for index, n in enumerate(view.shape)]
            scale, zero_point = rng.uniform(0.01, 0.1, along), noise(rng, along, "int8")
            got = px.quantize(view, scale.ravel(), zero_point.ravel(), "int8", axis=axis)
            assert_same_bytes(got, reference.quantize(view, scale, zero_point, "int8"))


def test_one_odd_row_among_many_with_their_own_scales(rng):
    for width, rows in product((32, 65, 200), (7, 129, 300)):
        for special, odd_scale in [(np.nan, 0.1), (-np.inf, 0.1), (1e-40, 1e-41), (3e38, 2e38)]:
            src, odd = noise(rng, (rows, width + 3), "float32")[::-1, :width], rng.integers(rows)
            scales, zero_points = np.float32(rng.uniform(0.01, 3, rows)), rng.integers(-1, 2, rows)
            src[odd, rng.integers(width)], scales[odd] = special, odd_scale
            want = reference.quantize(src, scales[:, None], zero_points[:, None], "int8")
            assert_same_bytes(px.quantize(src, scales, zero_points, "int8", axis=0), want)


def test_cropped_rows_of_bytes_requantize_as_their_copies(rng):
    for width, scale in product((31, 32, 65, 700), (0.023, 0.06)):
        src, pairs = noise(rng, (3, 150, width + 5), "uint8")[:, 2:, :width], ((0.03, 120), (scale, -5))
        want = reference.quantize((np.float32(src) - 120) * np.float32(0.03), scale, -5, "int8")
        assert_same_bytes(px.requantize(src, *pairs, "int8"), want)


def test_every_short_run_of_a_channel(rng):
    for run, channels in product(range(1, 135), (3, 170)):
        src, scale, zero_point = (
            noise(rng, (2, channels, run), "float32"),
            rng.uniform(0.01, 0.1, (channels, 1)),
            noise(rng, (channels, 1), "int8"),
        )
        got = px.quantize(src, scale[:, 0], zero_point[:, 0], "int8", axis=1)
        assert_same_bytes(got, reference.quantize(src, scale, zero_point, "int8"))


@pytest.mark.parametrize("source", CODES)
@pytest.mark.parametrize("dtype", [*CODES, None])
def test_requantize_is_dequantize_and_quantize(rng, source, dtype):
    for out_scale in (0.03, 0.06, 0.023, 1e-9, 7.0):
        src, before, after = (
            noise(rng, (9, 777), source),
            int(noise(rng, (), source)),
            int(noise(rng, (), dtype or source)),
        )
        want = reference.quantize(
            np.float32(src.astype(int) - before) * np.float32(0.03), out_scale, after, dtype or source
        )
        assert_same_bytes(px.requantize(src, (0.03, before), (out_scale, after), dtype), want)


def test_long_runs_of_bytes_requantize_exactly_next_to_ties(rng):
    src = np.tile(np.arange(256, dtype=np.uint8), 20)
    for scale, out_scale in (rng.integers(1, 40, (300, 2)) / 1000).tolist():
        before, after = int(rng.integers(256)), int(rng.integers(-128, 128))
        want = reference.quantize(np.float32(src.astype(int) - before) * np.float32(scale), out_scale, after, "int8")
        assert_same_bytes(px.requantize(src, (scale, before), (out_scale, after), "int8"), want)


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("dtype", CODES)
def test_dynamic_follows_onnx(rng, source, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    for shift in (0, 9, -9):
        src = noise(rng, (side(rng), side(rng)), source) + shift
        low, high = min(np.float32(src.min()), 0), max(np.float32(src.max()), 0)
        src = np.append(src, np.nan).astype(source)
        codes, scale, zero_point = px.quantize_dynamic(src, dtype)
        assert (scale.dtype, zero_point.dtype) == (np.float32, dtype)
        assert scale == np.float32(high - low) / np.float32(most - least)
        assert zero_point == np.rint(np.clip(least - low / scale, least, most))
        assert_same_bytes(codes, reference.quantize(src, scale, int(zero_point), dtype))


def test_dynamic_at_the_ends_of_the_range():
    for src in (np.zeros(5), np.empty((0, 3)), np.full(3, np.nan), np.float32([1e-45])):
        codes, scale, zero_point = px.quantize_dynamic(src)
        assert (codes.shape, codes.any(), scale, zero_point) == (src.shape, False, 1, 0)
    assert px.quantize_dynamic(np.float32([-3e38, 3e38]))[0].tolist() == [0, 255]
    with pytest.raises(ValueError, match="infinite"):
        px.quantize_dynamic([1, np.inf])


def test_small_examples():
    assert px.quantize([0.5, 1.5, 2.7, -2.7], 1, dtype="int8").tolist() == [0, 2, 3, -3]
    assert px.quantize(np.full(67, np.nan), 0.5, 10).tolist() == [10] * 67
    assert px.quantize([[1.0, -2], [1, -2]], [0.5, 0.01], dtype="int8", axis=0).tolist() == [[2, -4], [100, -128]]
    assert (px.quantize(1.55, 0.1), px.quantize(1.55, 0.1, like="torch")) == (15, 16)
    assert px.quantize(np.empty((0, 3)), [1, 2, 3], axis=1).shape == (0, 3)


def test_works_in_place(rng):
    codes = noise(rng, 1001, "uint8")
    want = px.requantize(codes, (0.1, 3), (0.2, 9))
    assert_same_bytes(px.requantize(codes, (0.1, 3), (0.2, 9), out=codes), want)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"scale": bad}, "scale is .*; it must be finite and positive") for bad in (0, -1, np.nan, np.inf, 1e-60, 1e60)]
    + [({"zero_point": bad}, "zero_point is .*; it must be an integer from 0 to 255") for bad in (-1, 256, 0.5, 2**63)]
    + [
        ({"scale": [1, 0, 1], "axis": 1}, r"scale\[1\] is 0"),
        ({"scale": [1, 1, 1]}, "without axis"),
        ({"scale": [1, 1], "axis": 1}, r"must have shape \(3,\)"),
        ({"scale": "1"}, "scale has dtype"),
        ({"scale": None}, "scale has dtype"),
        ({"axis": 2}, "axis is 2"),
        ({"dtype": "int32"}, "dtype is int32"),
        ({"src": np.ones((2, 3), int)}, "src's dtype is int64"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(change, message):
    good = {"src": np.ones((2, 3), np.float32), "scale": 0.5, "out": np.zeros((2, 3), np.uint8)}
    with pytest.raises((ValueError, TypeError), match=message):
        px.quantize(**good | change)
    assert not good["out"].any()


def test_any_partition_or_schedule_equals_one_run(rng):
    src, scales = noise(rng, (5, 7, 90), "float32"), rng.uniform(0.01, 0.02, 7)
    want, kernel = px.quantize(src, scales, 3, "int8", axis=1), QuantizationKernel()
    dst, expected = Tensor(np.zeros_like(want), None, (scales, 3)), np.zeros_like(want)
    kernel.configure(Tensor(src), dst, QuantizationInfo(axis=1))
    for part in partition(rng, kernel.window, 5):
        kernel.run(part)
        expected[part.slices] = want[part.slices]
        assert_same_bytes(dst.array, expected)
    dst.array.fill(0)
    Scheduler(3).schedule(kernel)
    assert_same_bytes(dst.array, want)
    assert kernel.name.endswith("_quantize")


@pytest.mark.parametrize("source", CODES)
@pytest.mark.parametrize("dtype", CODES)
def test_the_kernel_requantizes_each_channel_by_its_own_scale(rng, source, dtype):
    for shape in ((2, 6, 40), (2, 6, 700), (1, 6, 40000), (900, 6, 1)):
        src, scales, zero_points = noise(rng, shape, source), rng.uniform(0.02, 0.09, 6), noise(rng, (6,), dtype)
        dst, kernel = Tensor(np.zeros(shape, dtype), None, (scales, zero_points)), QuantizationKernel()
        kernel.configure(Tensor(src, None, (0.03, 120)), dst, QuantizationInfo(axis=1))
        kernel.run(kernel.window)
        real = np.float32(src.astype(int) - 120) * np.float32(0.03)
        assert_same_bytes(dst.array, reference.quantize(real, scales[:, None], zero_points[:, None], dtype))


@pytest.mark.parametrize(
    ("dst", "message"),
    [
        (TensorInfo(), "dst has no shape"),
        (TensorInfo((3,), "uint8"), "dst has no quantization"),
        (TensorInfo((4,), "uint8", None, (1, 0)), "dst has shape"),
        (TensorInfo((3,), "uint8", None, (0, 0)), "finite and positive"),
        (TensorInfo((3,), "float32", None, (1, 0)), "dst's dtype is float32"),
    ],
)
def test_validate(dst, message):
    assert message in QuantizationKernel.validate(TensorInfo((3,)), dst).message


def test_needs_no_memory_that_grows_with_the_array(threads):
    threads(1)
    src, out = np.ones((1000, 1000, 3), np.float32)[::-1, ::2], np.empty((1000, 500, 3), np.uint8)
    assert peak_memory(lambda: px.quantize(src, [1, 2, 3], axis=2, out=out)) < 100_000
    assert peak_memory(lambda: px.quantize_dynamic(src, out=out)) < 100_000


def test_runs_beyond_the_caches_give_what_their_parts_give(rng, monkeypatch):
    monkeypatch.setattr("pixlane.kernels.quantization.walks.FAR_BYTES", 1 << 16)
    for count in (16_385, 16_384 + 128, 262_144 + 5, *rng.integers(17_000, 600_000, 6)):
        src = noise(rng, count, "float32")
        src[rng.integers(count)] = pick(rng, [0, 0, np.nan, np.inf])
        codes = np.concatenate([px.quantize(part, 0.03, 7) for part in np.array_split(src, 100)])
        assert_same_bytes(px.quantize(src, 0.03, 7), codes)
        assert_same_bytes(px.dequantize(codes, 0.03, 7), (np.float32(codes) - 7) * np.float32(0.03))


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ((0.0, 0), (1, 0), "^quantization's scale is 0.0"),
        ((1, -1), (1, -1), "^quantization's zero_point is -1; it must be an integer from 0 to 255"),
        ((1, 200), (1, 200), "^out_quantization's zero_point is 200; it must be an integer from -128 to 127"),
        ((1, 0), (1e39, 0), "^out_quantization's scale is 1e"),
        ((1, 0.5), (1, 0), "^quantization's zero_point is 0.5"),
        ((1, 0), ([1, 2], 0), "^out_quantization's scale is int64 .2,.; it must be a real number"),
        (1, (1, 0), "^quantization is 1; it must be a pair"),
    ],
)
def test_requantize_names_the_bad_parameter_and_writes_nothing(before, after, message):
    codes, out = np.ones(9, np.uint8), np.zeros(9, np.int8)
    with pytest.raises((TypeError, ValueError), match=message):
        px.requantize(codes, before, after, "int8", out=out)
    assert not out.any()
