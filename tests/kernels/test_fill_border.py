from itertools import product

import numpy as np
import pytest
from helpers import acl_cases, assert_same_bytes, noise, partition, peak_memory, pick, scrambled, side

import pixlane as px
from pixlane.kernels import FillBorderKernel
from pixlane.runtime import BorderSize, Scheduler, Tensor, TensorInfo, TensorPack

MODES = ["constant", "replicate", "reflect", "symmetric", "wrap"]


@pytest.mark.parametrize("case", acl_cases("fill_border"))
def test_gives_acl_results(case):
    tensor, kernel = Tensor(case["src"].copy(), padding=case["padding"]), FillBorderKernel()
    tensor.info.valid_region = case["valid_anchor"], case["valid_shape"]
    kernel.configure(tensor, BorderSize(*case["border_args"]), case["border_mode"].lower(), case["constant"])
    kernel.run(kernel.window)
    counted = case.get("mask", ...)
    assert_same_bytes(tensor.buffer[counted], case["dst"][counted])


def numpy_pad(src, width, mode, value, layout):
    widths = [dict(zip("HW", width, strict=True)).get(axis, (0, 0)) for axis in layout]
    if mode != "constant":
        return np.pad(src, widths, {"replicate": "edge"}.get(mode, mode))
    value = np.reshape(value, [-1 if axis == "C" else 1 for axis in layout]).astype(src.dtype)
    return np.where(np.pad(np.ones(src.shape, bool), widths), np.pad(src, widths), value)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float32", "uint64", "complex128"])
@pytest.mark.parametrize("mode", MODES)
def test_equals_numpy_at_any_width_and_strides(rng, mode, dtype):
    for _ in range(50):
        layout, channels = pick(rng, ["HW", "HWC", "CHW", "NHWC", "NCHW"]), pick(rng, [1, 3, 4, 19])
        sides = {"N": 2, "C": channels, "H": side(rng, 30), "W": side(rng, pick(rng, [30, 1500]))}
        src = noise(rng, [sides[axis] for axis in layout], dtype)
        width = tuple(tuple(side(rng, most) - 1 for _ in "ab") for most in (40, pick(rng, [4, 80, 80, 1500])))
        value = noise(rng, pick(rng, [(), channels]) if "C" in layout else (), dtype)
        want, options = numpy_pad(src, width, mode, value, layout), {"mode": mode, "value": value, "layout": layout}
        assert_same_bytes(px.pad(src, width, **options), want)
        assert_same_bytes(px.pad(scrambled(rng, src), width, out=scrambled(rng, np.zeros_like(want)), **options), want)
        buffer = numpy_pad(src, width, "constant", 1, layout)
        buffer = scrambled(rng, buffer) if rng.integers(2) else buffer
        assert px.fill_border(buffer, width, **options) is buffer
        assert_same_bytes(buffer, want)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("mode", MODES)
def test_many_small_planes_equal_numpy(rng, mode, dtype):
    for _ in range(20):
        layout, count = pick(rng, ["CHW", "NHWC", "NCHW"]), int(rng.integers(16, 40))
        sides = {"N": count, "C": count if layout == "CHW" else 3, "H": side(rng, 16), "W": side(rng, 16)}
        src = noise(rng, [sides[axis] for axis in layout], dtype)
        value = pick(rng, [0, 5, np.arange(sides["C"]), np.full(sides["C"], 7)])
        width = rng.integers(0, pick(rng, [2, 9]), (2, 2)).tolist()
        for view in (src, scrambled(rng, src)):
            got = px.pad(view, width, mode=mode, value=value, layout=layout)
            assert_same_bytes(got, numpy_pad(src, width, mode, value, layout))


@pytest.mark.parametrize("mode", MODES)
def test_tiny_planes_and_long_narrow_ones_equal_numpy(rng, mode):
    shapes = [(1, 1), (1, 2), (3, 1), (3, 3), (15, 1), (30, 31), (90, 25)]
    for shape, dtype, count in product(shapes, ["uint8", "float32"], [16, 17, 47]):
        src, width = noise(rng, (count, *shape), dtype), rng.integers(0, pick(rng, [2, 4, 30]), (2, 2)).tolist()
        got = px.pad(src, width, mode=mode, value=5, layout="CHW")
        assert_same_bytes(got, numpy_pad(src, width, mode, 5, "CHW"))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("mode", MODES)
def test_rotated_pictures_equal_numpy(rng, mode, dtype):
    for channels in (1, 2, 3, 4, 5):
        src = noise(rng, (*rng.integers(30, 330, 2), channels), dtype)
        width = rng.integers(0, pick(rng, [3, 90]), (2, 2)).tolist()
        left, right = np.rot90(src), np.rot90(src, 3)
        for view in (
            left,
            right,
            left[::2],
            left[..., ::-1],
            right[..., ::-1],
            right[..., ::2],
            np.asfortranarray(src),
        ):
            got = px.pad(view, width, mode=mode, value=5, layout="HWC")
            assert_same_bytes(got, numpy_pad(view, width, mode, 5, "HWC"))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("mode", MODES)
def test_tall_narrow_planes_equal_numpy(rng, mode, dtype):
    for _ in range(20):
        layout = pick(rng, ["HWC", "CHW", "NHWC", "NCHW"])
        sides = {"N": 2, "C": pick(rng, [1, 3]), "H": int(rng.integers(40, 400)), "W": side(rng, 20)}
        src = noise(rng, [sides[axis] for axis in layout], dtype)
        value = pick(rng, [0, 5, np.arange(sides["C"]), np.full(sides["C"], 7)])
        width = rng.integers(0, pick(rng, [2, 9, 90]), (2, 2)).tolist()
        for view in (src, scrambled(rng, src)):
            got = px.pad(view, width, mode=mode, value=value, layout=layout)
            assert_same_bytes(got, numpy_pad(src, width, mode, value, layout))


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_a_result_beyond_the_caches_equals_numpy(rng, mode):
    src = noise(rng, (700, 20, 37), "float32")
    assert_same_bytes(px.pad(src, 17, mode=mode, value=5, layout="CHW"), numpy_pad(src, [[17, 17]] * 2, mode, 5, "CHW"))


def test_no_width_gives_a_copy(rng):
    src = noise(rng, (301, 403, 3), "uint8")
    assert_same_bytes(px.pad(src, 0, value=7), src)


def test_a_scalar_paints_every_channel():
    assert px.pad(np.zeros((1, 1, 3), np.uint8), 1, value=114)[0, 0].tolist() == [114, 114, 114]


def test_values_that_compare_equal_or_unequal_keep_their_bits():
    for value in [0.0, -0.0, np.float32(0), np.float32(-0.0), np.nan, [0.0], [-0.0]] * 3:
        assert px.pad(np.ones((1, 1), np.float32), 1, value=value)[0, 0].tobytes() == np.float32(value).tobytes()


@pytest.mark.parametrize(
    "dtype", ["U3", "S5", "datetime64[s]", "datetime64[D]", "timedelta64[s]", [("a", "u1"), ("b", "f4")]]
)
def test_takes_dtypes_that_are_not_numbers(dtype):
    src = np.arange(1, 7).reshape(2, 3).astype(dtype)
    for _ in range(2):
        assert_same_bytes(px.pad(src, 2, mode="wrap"), np.pad(src, 2, "wrap"))
        assert px.pad(src, 1)[0, 0] == np.zeros((), dtype)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": -1}, "width is -1"),
        ({"width": (1, 1)}, r"\(\(top, bottom\), \(left, right\)\)"),
        ({"width": 3, "mode": "wrap"}, "must leave an inside"),
        ({"mode": "edge"}, "mode is 'edge'"),
        ({"mode": "undefined"}, "mode is 'undefined'"),
        ({"value": 256}, "uint8 can hold"),
        ({"value": 0.5}, "uint8 can hold"),
        ({"value": "red"}, "uint8 can hold"),
        ({"value": (1, 2)}, "each of 3 channels"),
        ({"buffer": np.zeros((6, 6), object)}, "no Python objects"),
        ({"buffer": [[0]]}, "buffer is a list"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(change, message):
    good = {"buffer": np.zeros((6, 6, 3), np.uint8), "width": 1, "value": 9}
    with pytest.raises((ValueError, TypeError), match=message):
        px.fill_border(**good | change)
    assert not good["buffer"].any()


@pytest.mark.parametrize("offset", [0, 1, 16, 31, 32, 4095])
def test_long_rows_are_copied_wherever_they_lie_in_a_page(rng, offset):
    for length, top in [(4097, 0), (5000, 1), (4096 * 5 + 9, 0), (8192, 3)]:
        memory = noise(rng, (1 << 17,), "uint8")
        src, out = memory[:length].reshape(1, -1), memory[(1 << 16) + offset :][: (1 + top) * length]
        px.pad(src, ((top, 0), (0, 0)), mode="replicate", out=out.reshape(-1, length))
        assert_same_bytes(out, np.tile(src[0], 1 + top))


def test_fills_a_big_endian_buffer_in_place():
    buffer = np.zeros((3, 3), ">u2")
    assert px.fill_border(buffer, 1, value=258)[0].tolist() == [258] * 3


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("mode", MODES)
def test_the_kernel_frames_the_valid_region(rng, mode, layout):
    row, value, kernel = layout.index("H"), [7, 8, 9], FillBorderKernel()
    info = TensorInfo([{"N": 2, "C": 3}.get(axis, 9) for axis in layout], "uint8", layout, padding=2)
    info.valid_region = [int(axis in "HW") for axis in layout], [{"N": 2, "C": 3}.get(axis, 5) for axis in layout]
    kernel.configure(info, (1, 9), mode, value)  # the sides are limited to the padding
    before, pack = noise(rng, info.padded_shape, "uint8"), TensorPack(src_dst=Tensor(info).allocate())
    want, lead = before.copy(), (slice(None),) * row
    want[*lead, 2:9, 1:10] = numpy_pad(before[*lead, 3:8, 3:8], ((1, 1), (2, 2)), mode, value, layout)
    for run in (
        lambda: [kernel.run_op(pack, part) for part in partition(rng, kernel.window)],
        lambda: Scheduler(2).schedule_op(kernel, pack=pack),
    ):
        pack["src_dst"].buffer[...] = before
        run()
        assert_same_bytes(pack["src_dst"].buffer, want)
    with pytest.raises(ValueError, match="must fit"):
        kernel.run_op(TensorPack(src_dst=Tensor(np.zeros(info.shape, np.uint8), layout)))


def test_needs_no_memory_that_grows_with_the_image(threads):
    threads(1)
    src, out = np.ones((1000, 1000, 3), np.uint8)[:, ::-1], np.empty((1020, 1020, 3), np.uint8)
    assert peak_memory(lambda: px.pad(src, 10, mode="reflect", out=out)) < 10_000
