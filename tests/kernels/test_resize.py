"""`resize` against its float64 definition, and its independence of everything but the values."""

import math
from functools import partial
from itertools import product

import numpy as np
import pytest
import reference
from helpers import assert_same_bytes, noise, peak_memory, pick, scrambled, side

import pixlane as px
from pixlane.kernels.scale.fixed import encoded
from pixlane.kernels.scale.halves import axes_for
from pixlane.kernels.scale.info import recipe_for

METHODS = ["nearest", "bilinear", "bicubic", "lanczos", "area"]
DTYPES = ["uint8", "int8", "int16", "uint16", "float16", "float32", "float64"]


def random_options(rng, method):
    return {
        "method": method,
        "antialias": bool(rng.integers(2)),
        "coordinates": pick(rng, ["half_pixel", "asymmetric", "align_corners"]),
        "border": pick(rng, ["exclude", "replicate", "constant"]),
        "border_value": pick(rng, [0, 7, 127]),
    }


def assert_right(src, size, layout=None, **options):
    got, exact = (px.resize(src, size, layout=layout, **options), reference.resize(src, size, layout, **options))
    assert (got.shape, got.dtype) == (exact.shape, src.dtype)
    if src.dtype.kind == "f":
        scale = max(float(np.abs(src).max()), options.get("border_value", 0) * (options.get("border") == "constant"))
        error, bound = np.abs(got - exact), {2: 1e-3, 4: 1e-5, 8: 1e-12}[src.itemsize] * scale
    else:
        error, bound = np.abs(got - reference.rounded(exact, src.dtype)), 1
    assert error.max() <= bound, (src.shape, size, options)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", METHODS)
def test_is_right_on_any_shape(rng, method, dtype):
    for _ in range(30):
        src = noise(rng, (side(rng), side(rng), pick(rng, [1, 1, 2, 3, 3, 4, 7, 17, 35])), dtype)
        assert_right(src, (side(rng), side(rng)), "HWC", **random_options(rng, method))


@pytest.mark.parametrize("method", METHODS[1:])
def test_is_right_on_black_and_white_noise(rng, method):
    for _ in range(30):
        src = noise(rng, (side(rng), side(rng), 3), bool).astype(np.uint8) * 255
        assert_right(src, (side(rng), side(rng)), **random_options(rng, method))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("ratio", [3.7, 12.3, 50, 131, 700])
def test_is_right_on_strong_reductions(rng, ratio, method, dtype):
    long, top = int(9 * ratio), 1 if dtype == "float32" else np.iinfo(dtype).max
    for shape, size in [((long, 40), (9, 33)), ((40, long), (33, 9)), ((min(long, 1400),) * 2, (2, 2))]:
        density = px.resize(rng.random(size), shape, method="nearest")  # plain noise would average to flat grey
        assert_right(((rng.random(shape) < density) * top).astype(dtype), size, method=method)
        assert_right(np.full(shape, top * 0.999).astype(dtype), size, method=method)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("border", ["exclude", "replicate", "constant"])
def test_is_right_where_a_pass_has_too_many_taps_for_integers(rng, border, method, dtype):
    limits, options = np.iinfo(dtype), {"method": method, "border": border, "border_value": 100}
    for shape, size in [((300, 4001), (4, 2)), ((4001, 300), (2, 1)), ((90_001, 4), (2, 3)), ((4, 90_001), (5, 2))]:
        density = px.resize(rng.random((7, 7)), shape, method="nearest")
        assert_right(np.where(rng.random(shape) < density, limits.max, limits.min).astype(dtype), size, **options)
        for value in (limits.min, limits.max):
            assert np.all(px.resize(np.full(shape, value, dtype), size, **options | {"border_value": value}) == value)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("height", [2, 4])
def test_float64_sums_fill_a_row_of_bytes_wherever_it_starts(rng, height, dtype):
    options = {"method": "bicubic", "border": "replicate", "coordinates": "asymmetric", "layout": "HWC"}
    src = noise(rng, (height, 1500, 44), dtype)
    want = reference.rounded(reference.resize(src, (9, 3), **options), dtype)
    for offset in range(32):
        out = np.full(offset + want.size, 20, dtype)[offset:].reshape(want.shape)
        assert np.abs(px.resize(src, (9, 3), out=out, **options) - want).max() <= 1


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("ratio", [0.7, 1.5, 2.9, 6.1, 12.3, 50, 131, 700])
def test_is_right_on_the_pixels_that_rounded_weights_suit_least(method, ratio):
    """Noise hides the weights' errors. These pixels are white wherever a weight comes out too large."""
    n, m = int(7 * ratio), 7
    weights = reference.axis_weights(n, m, method)[0][3]
    for bits in range(11, 22):
        rounded = np.diff(np.floor(weights.cumsum() * 2**bits + 0.5), prepend=0) / 2**bits
        line = np.where(rounded > weights, 255, 0).astype(np.uint8)
        for other, new in [(40, 39), (40, 3), (3, 40)]:
            assert_right(np.tile(line, (other, 1)), (new, m), method=method)
            assert_right(np.tile(line, (other, 1)).T, (m, new), method=method)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners"])
def test_is_right_on_every_short_line_of_black_and_white(coordinates, method):
    """Among them are those that take each partial sum to its extremes."""
    for n, m, border in product(range(2, 11), range(1, 13), ["exclude", "replicate"]):
        lines = (np.arange(1 << n) >> np.arange(n)[:, None] & 1).astype(np.uint8) * 255
        want = reference.rounded(reference.axis_weights(n, m, method, True, coordinates, border)[0] @ lines, np.uint8)
        resize = partial(px.resize, method=method, coordinates=coordinates, border=border)
        for got in (resize(lines, want.shape), resize(lines.T.copy(), want.T.shape).T):
            assert np.abs(got.astype(int) - want).max() <= 1, (n, m, border)


@pytest.mark.parametrize("method", METHODS[1:])
def test_the_sums_of_byte_weights_fit_int16(rng, method):
    """Times 255, all of an output's low parts of one sign must fit, as must two neighbouring high parts."""
    checked = 0
    for _ in range(300):
        m, options = side(rng, 400), random_options(rng, method)
        n = math.ceil(m * rng.uniform(0.3, 5))
        rules = [options[name] for name in ("antialias", "coordinates", "border")]
        axis, _ = axes_for(recipe_for(np.dtype("uint8"), method, *rules, 0, None, None, None), (n, n), (m, m))
        if encoding := axis.traits.grade.short:
            parts = encoded(axis.table, encoding)[0].view(np.int8).reshape(m, -1, 4, 2).astype(int)
            high, low = -parts[:, :, 0].reshape(m, -1), parts[:, :, 2].reshape(m, -1)
            whole = (high << encoding.low_bits) + low
            assert np.abs(whole[:, : axis.taps] - axis.table.weights * 2**encoding.bits).max() <= 1
            assert max(low.clip(0).sum(1).max(), (-low).clip(0).sum(1).max()) <= 128
            assert (high[:, 1:].clip(0) + high[:, :-1].clip(0)).max() <= 128
            checked += 1
    assert checked > 100


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("size", [(250, 190), (160, 120), (77, 101), (640, 500), (20, 31)])
def test_has_no_bias_and_seldom_misrounds(rng, method, size):
    src = rng.integers(40, 216, (320, 240, 3), np.uint8)
    exact = reference.resize(src, size, method=method)
    error = px.resize(src, size, method=method) - exact
    assert abs(error.mean()) < 0.005 + 1.2 / np.sqrt(error.size)
    assert np.mean(np.abs(error) > 0.5 + 1e-9) < 0.025


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16"])
@pytest.mark.parametrize(
    ("method", "antialias", "factor"), [("bilinear", False, 2), ("area", True, 2), ("area", True, 4)]
)
def test_ties_go_to_even(rng, dtype, method, antialias, factor):
    src = noise(rng, (40 * factor, 50 * factor, 3), dtype)
    exact = src.reshape(40, factor, 50, factor, 3).mean((1, 3))
    assert np.array_equal(px.resize(src, (40, 50), method=method, antialias=antialias), np.rint(exact))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16"])
@pytest.mark.parametrize("method", METHODS)
def test_flat_stays_flat(rng, method, dtype):
    limits = np.iinfo(dtype)
    for value in [limits.min, limits.max, *noise(rng, 20, dtype)]:
        options = random_options(rng, method) | {"border_value": int(value)}
        src = np.full((side(rng, 400), side(rng, 400)), value, dtype)
        assert np.all(px.resize(src, (side(rng), side(rng)), **options) == value)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("method", METHODS)
def test_nan_and_infinity_reach_only_outputs_that_weigh_them(rng, method, dtype):
    for _ in range(25):
        size, options = (side(rng, 30), side(rng, 30)), random_options(rng, method)
        shape = [pick(rng, [side(rng, 60), 3 * m, m, 2 * m - 1]) for m in size]
        src, y, x = (noise(rng, (*shape, pick(rng, [1, 3, 9])), dtype), rng.integers(shape[0]), rng.integers(shape[1]))
        src[y, x] = bad = pick(rng, [np.nan, np.inf])
        geometry = [options[name] for name in ("method", "antialias", "coordinates", "border")]
        down, across = (reference.axis_weights(n, m, *geometry)[0] for n, m in zip(shape, size, strict=True))
        weight = np.outer(down[:, y], across[:, x])
        got = px.resize(src, size, layout="HWC", **options)
        assert np.isfinite(got[weight == 0]).all()
        reached = np.abs(weight) > 1e-9
        np.testing.assert_array_equal(got[reached][:, 0], np.sign(weight[reached]) * bad)


def test_a_nan_border_reaches_only_the_edges():
    got = px.resize(np.ones((4, 4), np.float32), (8, 8), border="constant", border_value=np.nan)
    assert np.isnan(got[0]).all() and np.isnan(got[:, -1]).all() and np.all(got[1:-1, 1:-1] == 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", METHODS)
def test_bytes_do_not_depend_on_strides_layout_or_channels(rng, method, dtype):
    for _ in range(12):
        src = noise(rng, (2, side(rng, 90), side(rng, 90), pick(rng, [1, 3, 4, 9, 33])), dtype)
        size, options = (side(rng, 90), side(rng, 90)), random_options(rng, method)
        want = px.resize(src, size, layout="NHWC", **options)
        out = scrambled(rng, np.zeros_like(want))
        assert px.resize(scrambled(rng, src), size, layout="NHWC", out=out, **options) is out
        assert_same_bytes(out, want)
        planes = px.resize(src.transpose(0, 3, 1, 2).copy(), size, layout="NCHW", **options)
        assert_same_bytes(planes.transpose(0, 2, 3, 1), want)
        assert_same_bytes(px.resize(src[1, ..., 0], size, **options), want[1, ..., 0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("method", "antialias"), [("bilinear", False), ("bilinear", True), ("bicubic", False)])
def test_few_taps_give_the_same_bytes_in_one_pass_as_in_two(rng, method, antialias, dtype):
    """Only dense rows go in one pass, and only they have an output's taps picked as one run."""
    for _ in range(50):
        size = side(rng, 24), side(rng, 70)
        ratios = [0.25, 0.5, 1, 2, 3, rng.uniform(1, 2), rng.uniform(0.3, 7), 1 if antialias else rng.uniform(7, 40)]
        shape = [int(m * pick(rng, ratios)) + int(rng.integers(2)) or 1 for m in size]
        src, like = noise(rng, (*shape, pick(rng, [1, 2, 3, 3, 4, 4, 5, 16, 19])), dtype), pick(rng, [None, "opencv"])
        if src.dtype.kind == "f":
            src[rng.random(src.shape) < 0.02] = np.inf
        options = random_options(rng, method) | {"antialias": antialias, "border": None, "like": like}
        spaced_out = np.repeat(src, 2, axis=1)[:, ::2]
        assert_same_bytes(*(px.resize(each, size, layout="HWC", **options) for each in (src, spaced_out)))


@pytest.mark.parametrize("channels", [3, 5, 7, 8, 11])
def test_floats_that_change_width_little_give_each_channel_its_own_bytes(rng, channels):
    """Their steps overlap, and the last ones move back."""
    for width, method in product(range(14, 64), ["bilinear", "bicubic", "area"]):
        src = noise(rng, (9, int(width * rng.uniform(0.3, 2)), channels), "float32")
        src = np.where(rng.random(src.shape) < 0.03, rng.choice(np.float32([np.inf, -0.0, -1e-45]), src.shape), src)
        resize = partial(px.resize, size=(pick(rng, [6, 13]), width), **random_options(rng, method))
        planes = resize(src.transpose(2, 0, 1).copy(), layout="CHW")
        assert_same_bytes(resize(src, layout="HWC"), planes.transpose(1, 2, 0))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_halving_gives_the_bytes_of_two_passes(rng, dtype, channels):
    for width, like in product([2, 3, 5, 9, 16, 21, 33, 64, 150], [None, "opencv", "torch"]):
        size, method = (int(rng.integers(2, 40)), width), pick(rng, ["bilinear", "area"])
        src = noise(rng, (2 * size[0], 2 * width, channels), dtype)
        if src.dtype.kind == "f":
            specials = [np.inf, np.nan, -0.0, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal]
            src = np.where(rng.random(src.shape) < 0.1, rng.choice(specials, src.shape), src).astype(dtype)
        halve = partial(px.resize, size=size, method=method, antialias=False, like=like)
        want = halve(np.repeat(src, 2, axis=1)[:, ::2])
        assert_same_bytes(halve(src), want)
        assert_same_bytes(halve(src[::-1].copy()[::-1]), want)
        assert_same_bytes(halve(src.swapaxes(0, 1).copy().swapaxes(0, 1)), want)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32"])
@pytest.mark.parametrize("method", METHODS[1:])
def test_is_right_on_rows_of_many_strips(rng, method, dtype):
    for height, new_height in [(5, 9), (20, 13), (90, 7)]:
        width = int(rng.integers(1500, 3000))
        src = noise(rng, (height, width, 3), dtype)
        assert_right(src, (new_height, int(width * pick(rng, [0.15, 0.4, 0.8, 1.3]))), method=method)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", METHODS[1:])
def test_an_axis_may_keep_its_size(rng, method, dtype):
    for _ in range(12):
        src = noise(rng, (pick(rng, [1, 17]), side(rng, 90), side(rng, 90), pick(rng, [1, 3, 9])), dtype)
        size = pick(rng, [(side(rng, 120), src.shape[2]), (src.shape[1], side(rng, 120))])
        options = random_options(rng, method)
        assert_right(src, size, "NHWC", **options)
        for like in (None, "pillow"):
            resize = partial(px.resize, size=size, layout="NHWC", like=like, **options)
            assert_same_bytes(resize(np.asfortranarray(src)), resize(src))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("method", METHODS)
def test_thin_pictures_give_the_bytes_that_they_have_among_many_channels(rng, method, dtype):
    for (width, new_width), channels in product([(1, 1), (2, 2), (7, 7), (31, 31), (13, 1), (3, 4)], (1, 3)):
        src, size = noise(rng, (side(rng, 900), width, 32), dtype), (63 + side(rng, 900), new_width)
        options = {"antialias": pick(rng, [False, True]), "border": pick(rng, [None, "constant"]), "border_value": 7}
        resize = partial(px.resize, size=size, method=method, layout="HWC", **options)
        want, thin = resize(src)[..., :channels], src[..., :channels].copy()
        for view in (thin, np.tile(thin, (1, 2, 1))[:, :width], thin[::-1].copy()[::-1]):
            assert_same_bytes(resize(view), want)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("method", METHODS)
def test_one_row_of_deep_pixels_gives_the_bytes_that_it_has_in_a_batch(rng, method, dtype):
    for width, new_width in [(50, 130), (130, 50), (9, 1), (1, 9)]:
        src = noise(rng, (2, 1, width, 63 + side(rng, 100)), dtype)
        resize = partial(px.resize, size=(1, new_width), method=method, layout="NHWC")
        assert_same_bytes(resize(src[:1]), resize(src)[:1])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("method", METHODS)
def test_low_planes_that_keep_their_height_give_the_bytes_of_each_alone(rng, method, dtype):
    for height, like in product((1, 3), (None, "pillow", "opencv")):
        src, size = noise(rng, (3, 5, height, 700 + side(rng, 900)), dtype), (height, side(rng, 2500))
        resize = partial(px.resize, size=size, method=method, like=like)
        want = np.array([[resize(plane) for plane in image] for image in src])
        for part in (np.s_[:], np.s_[:, 1:], np.s_[::-1, ::-1, ::-1], np.s_[::2, :1]):
            assert_same_bytes(resize(src[part], layout="NCHW"), want[part])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("channels", [1, 3, 4, 7, 20])
def test_a_few_long_rows_give_the_bytes_that_they_have_among_many(rng, channels, dtype):
    for height, method in product((1, 2, 5), ("lanczos", "area")):
        src, width = noise(rng, (32, int(rng.integers(1500, 3000)), channels), dtype), int(rng.integers(60, 400))
        shrink = partial(px.resize, method=method, border="constant", border_value=7, layout="HWC")
        assert_same_bytes(shrink(src[:height], (height, width)), shrink(src, (32, width))[:height])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos"])
def test_short_filters_give_the_same_bytes_in_strips_as_on_narrow_rows(rng, method, dtype):
    src, enlarge = noise(rng, (7, 120_000), dtype), partial(px.resize, method=method)
    parts = [enlarge(part, (9, 1200)) for part in np.split(src, 100, axis=1)]
    assert_same_bytes(enlarge(src, (9, 120_000)), np.hstack(parts))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32"])
def test_long_filters_give_the_same_bytes_in_bands_as_on_narrow_rows(rng, dtype):
    for width, like in [(1030, None), (2500, "pillow"), (4096, None), (4098, None), (8250, None), (8300, None)]:
        src, method = (
            noise(rng, (int(rng.integers(100, 160)), width), dtype),
            pick(rng, ["bilinear", "bicubic", "area"]),
        )
        if src.dtype.kind == "f":
            src[rng.random(src.shape) < 0.001] = np.inf
        shrink = partial(px.resize, method=method, like=like)
        for height in (2, 9, 14, 30):  # few taps go in bands if many rows are new, or all share a cache set
            parts = [shrink(part, (height, part.shape[1])) for part in np.array_split(src, 100, axis=1)]
            assert_same_bytes(shrink(src, (height, width)), np.hstack(parts))


@pytest.mark.parametrize(("method", "dtype"), [*product(METHODS, DTYPES), ("nearest", "complex128")])
def test_many_small_planes_give_the_bytes_of_each_alone(rng, method, dtype):
    for _ in range(20):
        size, (layout, rest) = (side(rng, 20), side(rng, 20)), pick(rng, [("CHW", ()), ("NHWC", (3,))])
        src = noise(rng, (rng.integers(16, 40), side(rng, 20), side(rng, 20), *rest), dtype)
        options = random_options(rng, method)
        want = np.array([px.resize(plane, size, **options) for plane in src])
        assert_same_bytes(px.resize(src, size, layout=layout, **options), want)
        assert_same_bytes(px.resize(scrambled(rng, src), size, layout=layout, **options), want)
        if layout == "CHW":  # no one stride leads from each of these planes to the next
            batch = np.stack([src, src])[:, ::-1]
            assert_same_bytes(px.resize(batch, size, layout="NCHW", **options), np.stack([want[::-1]] * 2))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
def test_deep_channels_may_lie_the_other_way_than_the_layout_says(rng, method, dtype):
    for _ in range(10):
        pixels = noise(rng, (side(rng, 20), side(rng, 70), pick(rng, [4, 8, 9, 21, 32, 70])), dtype)
        planes, size = pixels.transpose(2, 0, 1), (side(rng, 20), side(rng, 70))
        options = random_options(rng, method)
        want = px.resize(pixels, size, layout="HWC", **options)
        assert_same_bytes(px.resize(planes, size, layout="CHW", **options), want.transpose(2, 0, 1))
        assert_same_bytes(px.resize(planes.copy().transpose(1, 2, 0), size, layout="HWC", **options), want)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("channels", [3, 9, 35])
def test_very_strong_reductions_give_each_channel_its_own_bytes(rng, channels, dtype):
    for shape, size in [((3, 1500), (2, 2)), ((1500, 5), (1, 9)), ((2, 1500), (40, 3)), ((300, 300), (9, 11))]:
        src = noise(rng, (*shape, channels), dtype)
        planes = px.resize(src.transpose(2, 0, 1).copy(), size, method="bicubic", layout="CHW")
        assert_same_bytes(px.resize(src, size, method="bicubic", layout="HWC"), planes.transpose(1, 2, 0))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("border", ["exclude", "constant"])
def test_sums_in_blocks_are_right_and_alike_in_every_loop(rng, border, dtype):
    """The lengths run from below the first that goes in blocks to beyond the last."""
    for taps in (120, 131, 190, 512, 777, 901, 1300, 1500):
        src, options = noise(rng, (taps, 700), dtype), {"method": "bicubic", "border": border, "border_value": 7}
        down = px.resize(src, (4, 700), **options)
        assert_right(src, (4, 700), **options)
        assert_right(np.full((taps, 9), 65_521, dtype), (4, 9), **options)
        assert_same_bytes(px.resize(src[:, :40], (4, 40), **options), down[:, :40])
        deep = px.resize(src[None], (1, 4), layout="HWC", **options)[0]
        assert_same_bytes(px.resize(src[None, :, :3], (1, 4), **options)[0], deep[:, :3])


@pytest.mark.parametrize("like", ["pillow", "torch"])
@pytest.mark.parametrize("channels", [3, 4])
def test_a_peers_long_filters_give_each_channel_its_own_bytes(rng, channels, like):
    for _ in range(100):
        size, method = (side(rng, 20), side(rng, 20)), pick(rng, ["bilinear", "bicubic"])
        src = noise(rng, (side(rng, 70), int(size[1] * rng.uniform(3, 30)), channels), "uint8")
        resize = partial(px.resize, size=size, like=like, **random_options(rng, method) | {"antialias": True})
        assert_same_bytes(resize(src), resize(src.transpose(2, 0, 1).copy(), layout="CHW").transpose(1, 2, 0))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_nearest_repeats_rows_while_it_drops_columns(rng, dtype):
    for _ in range(30):
        src = noise(rng, (side(rng, 30), 2 + side(rng, 300), pick(rng, [1, 3, 9])), dtype)
        size = int(len(src) * rng.uniform(3, 9)), side(rng, src.shape[1] // 2)
        rows, columns = ((2 * np.arange(m) + 1) * n // (2 * m) for n, m in zip(src.shape, size, strict=False))
        want = src[rows][:, columns]
        out = scrambled(rng, np.zeros_like(want))
        assert_same_bytes(px.resize(src, size, method="nearest", layout="HWC", out=out), want)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", METHODS[1:])
def test_a_rotated_view_gives_the_bytes_of_its_copy(rng, method, dtype):
    for _ in range(15):
        view = np.rot90(noise(rng, (side(rng, 150), side(rng, 150), pick(rng, [1, 3, 4])), dtype), pick(rng, [1, 3]))
        size, options = tuple(side(rng, n) for n in view.shape[:2]), random_options(rng, method)
        assert_same_bytes(px.resize(view, size, **options), px.resize(view.copy(), size, **options))
    for channels in (1, 2, 3, 4, 7):  # these go through tiles, of which a row takes several
        view = np.rot90(noise(rng, (*rng.integers(65, 330, 2), channels), dtype), pick(rng, [1, 3]))
        size = [int(n * rng.uniform(0.45, 1.4)) for n in view.shape[:2]]
        options = random_options(rng, method) | {"layout": "HWC"}
        assert_same_bytes(px.resize(view, size, **options), px.resize(view.copy(), size, **options))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("method", METHODS)
def test_bytes_do_not_depend_on_threads(rng, threads, method, dtype):
    for shape, size in [((700, 900, 3), (311, 407)), ((300, 310, 3), (777, 801))]:
        src, results = noise(rng, shape, dtype), []
        for count in (1, 2, 7):
            threads(count)
            results.append(px.resize(src, size, method=method).tobytes())
        assert len(set(results)) == 1


@pytest.mark.parametrize("method", METHODS)
def test_the_same_size_gives_a_copy(rng, threads, method):
    threads(2)
    for shape in [(1, 1, 1), (32, 32, 1), (301, 403, 3)]:
        src = noise(rng, shape, "float32")
        assert_same_bytes(px.resize(src, shape[:2], method=method), src)
        want, shifted = src[:-1].copy(), src[1:]
        if len(want):
            assert_same_bytes(px.resize(src[:-1], want.shape[:2], method=method, out=shifted), want)


@pytest.mark.parametrize("dtype", ["bool", "int32", "uint64", "complex64", "complex128", "longdouble"])
def test_nearest_takes_any_number(rng, dtype):
    src = noise(rng, (13, 50, 2), dtype)
    rows, columns = (2 * np.arange(20) + 1) * 13 // 40, (2 * np.arange(31) + 1) * 50 // 62
    assert np.array_equal(px.resize(src, (20, 31), method="nearest"), src[rows][:, columns])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16"])
@pytest.mark.parametrize("method", METHODS)
def test_requantizes(rng, method, dtype):
    for out_scale in [0.07, 0.31, 1e-4, 1e-12, 40.0]:
        src, size, options = (
            noise(rng, (side(rng), side(rng), 3), dtype),
            (side(rng), side(rng)),
            random_options(rng, method),
        )
        got = px.resize(src, size, quantization=(0.1, 9), out_quantization=(out_scale, 21), **options)
        real = (reference.resize(src, size, **options) - 9) * np.float32(0.1)
        clear = np.abs(real) > 1e-9  # at a huge gain, the reference's own rounding decides the sign of 0
        assert np.abs(got - reference.rounded(real / np.float32(out_scale) + 21, dtype))[clear].max(initial=0) <= 1


@pytest.mark.parametrize(
    ("src", "size", "options", "want"),
    [
        (np.arange(7), 3, {"method": "nearest"}, [1, 3, 5]),
        (np.arange(4), 6, {"method": "nearest"}, [0, 1, 1, 2, 3, 3]),
        (np.arange(4), 6, {"method": "nearest", "like": "pillow"}, [0, 1, 1, 2, 2, 3]),
        (np.uint8([0, 10, 20, 30, 100]), 2, {"method": "area"}, [8, 56]),
        (np.float32([0, 0, 0, 240, 0, 0, 0, 0]), 2, {}, [42.857, 25.714]),
        (np.int8([-100, 100]), 4, {}, [-100, -50, 50, 100]),
    ],
)
def test_small_examples(src, size, options, want):
    np.testing.assert_allclose(px.resize(src[None], (1, size), **options)[0], want, atol=1e-3)


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 1), (9, 7, 3)])
def test_a_series_of_sizes_gives_the_bytes_of_batches_of_one(rng, shape):
    """Only the first picture of a series is checked and planned in full."""
    pixels = noise(rng, (90, 90, *shape[2:]), "uint8")
    for height, width in [*rng.integers(1, 90, (40, 2)), shape[:2]]:
        for src in (pixels[:height, :width], pixels[::-1][:height, :width], pixels.swapaxes(0, 1)[:height, :width]):
            want = px.resize(src.reshape(1, height, width, -1), shape[:2], layout="NHWC")
            assert_same_bytes(px.resize(src, shape[:2]), want.reshape(shape))


def test_an_acl_box_with_no_tap_inside_reads_the_edge():
    options = {"method": "area", "like": "acl", "border": "exclude", "coordinates": "align_corners"}
    assert np.all(px.resize(np.full((20, 1), 100, np.uint8), (5, 2), **options) == 100)


def test_no_channel_is_alpha_and_any_count_will_do():
    assert px.resize(np.tile(np.uint8([200, 100, 50, 0]), (2, 2, 1)), (1, 1)).tolist() == [[[200, 100, 50, 0]]]
    deep = (np.int16([0, 30, 60])[:, None] + np.arange(600, dtype=np.int16))[None]
    assert np.array_equal(
        px.resize(deep, (1, 2), method="area", layout="HWC")[0], np.add.outer([10, 50], np.arange(600))
    )


def test_takes_anything_array_like(rng):
    src = noise(rng, (9, 40), "int16")
    want, frozen = px.resize(src, (5, 21)), src.copy()
    frozen.flags.writeable = False

    class OnlyDLPack:
        __dlpack__, __dlpack_device__ = staticmethod(src.__dlpack__), staticmethod(src.__dlpack_device__)

    for given in (frozen, src.astype(">i2"), memoryview(src), np.ma.array(src), OnlyDLPack()):
        assert_same_bytes(px.resize(given, (5, 21)), want)
    for size in ([5, 21], np.array([5, 21]), (np.int8(5), np.uint64(21))):
        assert_same_bytes(px.resize(src, size), want)


def test_out_may_overlap_the_source(rng):
    src = noise(rng, (60, 70), "uint8")
    want = px.resize(src[:30, :35], (60, 70))
    assert_same_bytes(px.resize(src[:30, :35], (60, 70), out=src), want)


@pytest.mark.parametrize(("shape", "layout"), [((0, 4, 5, 3), "NHWC"), ((4, 5, 0), "HWC"), ((2, 0, 4, 5), "NCHW")])
def test_no_images_give_no_images(shape, layout):
    got = px.resize(np.zeros(shape, np.uint8), (8, 8), layout=layout)
    assert got.shape == tuple(8 if axis in "HW" else n for axis, n in zip(layout, shape, strict=True))


class OnGpu:
    device = "cuda:0"

    def __dlpack_device__(self):
        return 2, 0


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"size": (0, 4)}, ValueError, "size's height is 0"),
        ({"size": (4, -1)}, ValueError, "size's width is -1"),
        ({"size": (4, 2**24 + 1)}, ValueError, "from 1 to 16777216"),
        ({"size": (4.0, 4)}, TypeError, "size's height is 4.0"),
        ({"size": 4}, TypeError, "size is 4; it must be a pair"),
        ({"method": "cubic"}, ValueError, "method is 'cubic'; it must be one of 'nearest'"),
        ({"method": {}}, ValueError, "method is {}"),
        ({"coordinates": "centre"}, ValueError, "coordinates is 'centre'"),
        ({"border": "undefined"}, ValueError, "border is 'undefined'"),
        ({"border": "constant", "border_value": 256}, ValueError, "border_value is 256"),
        ({"antialias": "no"}, TypeError, "antialias is 'no'"),
        ({"like": "skimage"}, ValueError, "like is 'skimage'"),
        ({"like": "acl", "method": "bicubic"}, ValueError, "with like='acl'"),
        ({"like": "torch"}, ValueError, "antialias is None with like='torch'"),
        ({"layout": "NHWC"}, ValueError, "needs 4 axes"),
        ({"layout": "hwc"}, ValueError, "layout is 'hwc'"),
        ({"src": np.zeros((3, 224, 224), np.uint8)}, ValueError, "pass layout"),
        ({"src": np.zeros((1, 8, 8, 3), np.uint8)}, ValueError, "pass layout"),
        ({"src": np.zeros((0, 8, 3), np.uint8)}, ValueError, "height and width must be from 1"),
        ({"src": np.zeros((8, 8, 3), np.int32)}, TypeError, "src has dtype int32"),
        ({"src": np.zeros((8, 8, 3), object), "method": "nearest"}, TypeError, "src has dtype object"),
        ({"src": OnGpu()}, TypeError, "src cannot be read as a NumPy array: it is on cuda:0"),
        ({"quantization": (0, 0)}, ValueError, "quantization's scale is 0"),
        ({"quantization": (1, 256)}, ValueError, "zero_point is 256"),
        ({"out_quantization": (1, 0)}, ValueError, "quantization is None"),
        ({"out": np.zeros((4, 5, 3), np.uint8)}, ValueError, r"out has shape \(4, 5, 3\)"),
        ({"out": np.zeros((4, 4, 3), np.int8)}, TypeError, "out has dtype int8"),
        ({"out": np.broadcast_to(np.uint8(0), (4, 4, 3))}, ValueError, "out is read-only"),
        ({"out": np.lib.stride_tricks.as_strided(np.zeros(99, np.uint8), (4, 4, 3), (1, 1, 1))}, ValueError, "overlap"),
        ({"out": [[0]]}, TypeError, "out is a list"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(change, error, message):
    good = {"src": np.ones((8, 8, 3), np.uint8), "size": (4, 4), "out": np.zeros((4, 4, 3), np.uint8)}
    for _ in range(2):  # a cached plan for nearly the same call must not let it through
        px.resize(**good)
    good["out"].fill(0)
    with pytest.raises(error, match=message):
        px.resize(**good | change)
    assert not np.any((good | change)["out"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("shape", "size"), [((6000, 500, 3), (2000, 400)), ((2000, 400, 3), (6000, 500))])
def test_scratch_is_a_few_rows(threads, method, shape, size):
    threads(1)
    src, out = np.zeros(shape, np.uint8)[:, ::-1], np.empty((*size, 3), np.uint8)
    assert peak_memory(lambda: px.resize(src, size, method=method, out=out)) < 160 * 500 * 3 * 2
