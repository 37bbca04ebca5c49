"""New sizes get their plans from traces, which must give what the planner would."""

import math
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from helpers import assert_same_bytes, noise, pick, side

import pixlane as px
from pixlane.runtime import dispatch, tracing
from pixlane.runtime.caches import TABLES, Remembered
from pixlane.runtime.plan import Plan, dense
from pixlane.runtime.symbols import Symbol, Tape


@pytest.fixture
def planned(monkeypatch):
    """The plans that Python has launched. Every miss is traced."""
    plans, launch = [], dispatch.launch
    TABLES.clear()
    monkeypatch.setattr(tracing, "sqrt", lambda _: 2.0)
    monkeypatch.setattr(dispatch, "launch", lambda plan, arrays: plans.append(plan) or launch(plan, arrays))
    return plans


def without_traces(call):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "_repeat", lambda *_: 0)
        patch.setattr(dispatch, "count_miss", lambda *_: None)
        return call()


def widths(image):
    return (0, -image.shape[0] % 32), (0, -image.shape[1] % 32)


def boxes_in(image):
    return np.float32([[0, 0.3 * i, 1, image.shape[1] - i, image.shape[0] / 2] for i in range(1 + len(image) % 9)])


def as_nv12(preprocess, image):
    return preprocess((image[..., 0].copy(), image[::2, ::2, 1:].copy()))


JOBS = {
    "min_max": ("uint8", lambda x: px.min_max(x)),
    "min_max of channels": ("float32", lambda x: px.min_max(x, (0, 1))),
    "min_max of rows": ("int16", lambda x: px.min_max(x, (1, 2))),
    "quantize": ("float32", lambda x: px.quantize(x, 0.02, 3)),
    "quantize by rows": ("float32", lambda x: px.quantize(x, np.linspace(0.01, 0.1, len(x)), axis=0)),
    "quantize to out": ("float16", lambda x: px.quantize(x, 0.02, out=np.empty(x.shape, np.uint8))),
    "dequantize by channels": ("int8", lambda x: px.dequantize(x, [0.1, 0.2, 0.3], axis=2)),
    "requantize": ("uint8", lambda x: px.requantize(x, (0.1, 3), (0.3, -7), "int8")),
    "quantize_dynamic": ("float32", lambda x: px.quantize_dynamic(x)[0]),
    "pad to a multiple": ("uint8", lambda x: px.pad(x, widths(x), value=(1, 2, 3))),
    "pad reflect": ("uint8", lambda x: px.pad(x, 5, mode="reflect")),
    "pad wrap": ("float32", lambda x: px.pad(x, ((1, 4), (2, 3)), mode="wrap")),
    "pad planes": ("float32", lambda x: px.pad(x.transpose(2, 0, 1).copy(), 2, value=(1, 2, 3), layout="CHW")),
    "fill_border": ("uint8", lambda x: px.fill_border(x.copy(), 2, mode="symmetric")),
    "resize": ("uint8", lambda x: px.resize(x, (90, 120), antialias=False)),
    "resize to a shortest edge": (
        "uint8",
        lambda x: px.resize(x, (64, 64 * x.shape[1] // len(x) + 1), method="bicubic"),
    ),
    "resize to NumPy's integers": ("uint8", lambda x: px.resize(x, tuple(np.array(x.shape[:2]) // 2), like="opencv")),
    "resize nearest": ("int16", lambda x: px.resize(x, (150, 100), method="nearest")),
    "resize planes": ("float32", lambda x: px.resize(x.transpose(2, 0, 1), (50, 60), method="area", layout="CHW")),
    "resize like opencv": ("uint8", lambda x: px.resize(x, (100, 100), like="opencv")),
    "stretch": ("uint8", px.Preprocess((64, 80), mean=0.4)),
    "letterbox": ("uint8", px.Preprocess((96, 96), fit="letterbox", fill=114, stride=32, layout="NHWC")),
    "crop": ("uint8", px.Preprocess((48, 48), fit="crop", shortest_edge=55, crop_offset="round", like="pillow")),
    "nv12": ("uint8", partial(as_nv12, px.Preprocess((64, 80), source="nv12", matrix="bt601"))),
    "roi_align": ("float32", lambda x: px.roi_align(x, boxes_in(x), (5, 4))),
    "roi_align deep": ("float32", lambda x: px.roi_align(np.tile(x, 4), boxes_in(x), (3, 3), layout="HWC")),
}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("job", [job for job in JOBS if job != "nv12"])  # its stages are built for each size
def test_a_data_set_is_mostly_replayed_with_the_same_results(rng, planned, threads, job, count):
    (dtype, function), replayed = JOBS[job], 0
    threads(count)
    for height, width in rng.integers(70, 330, (100, 2)):
        image, before = noise(rng, (height, width + 9, 3), dtype)[:, : width + 9 * (height % 2)], len(planned)
        got = np.array(function(image))
        replayed += len(planned) == before
        assert_same_bytes(got, np.array(without_traces(lambda: function(image))))  # noqa: B023
    assert replayed >= 50


@pytest.mark.parametrize("job", JOBS)
def test_traces_do_not_fit_where_they_should_not(rng, planned, job):
    dtype, function = JOBS[job]
    for _ in range(200):
        image = noise(rng, (4 + side(rng), 4 + side(rng), 3), dtype)
        image = pick(rng, [image, image, image[::-1], image[:, ::-1], image.swapaxes(0, 1), image[..., ::-1]])
        assert_same_bytes(np.array(function(image)), np.array(without_traces(lambda: function(image))))  # noqa: B023


def test_a_replayed_call_still_checks_its_arguments(rng, planned):
    image, out = noise(rng, (50, 60), "float32"), np.zeros((50, 60), np.uint8)
    for rows in range(30, 40):
        px.quantize(image[:rows], 0.1, out=out[:rows]), px.pad(image[:rows], ((1, 2), (3, 4)))
    before, locked = out.copy(), out[:41]
    locked.flags.writeable = False
    overlapping = np.lib.stride_tricks.as_strided(out, (41, 60), (7, 1))
    for scale, target, message in [
        (0.0, out[:41], "scale is 0"),
        (0.2, out[:42], "must have shape"),
        (0.2, locked, "read-only"),
        (0.2, overlapping, "must not overlap"),
    ]:
        with pytest.raises(ValueError, match=message):
            px.quantize(image[:41], scale, out=target)
    assert_same_bytes(out, before)
    for width in [((1, 2), (3, -1)), ((1, 2), (3, 2**64 + 4)), ((1, 2), (3, True)), ((1, 2, 3), (4,))]:
        with pytest.raises((TypeError, ValueError), match="width is"):
            px.pad(image[:41], width)
    with pytest.raises(ValueError, match="height and width must be from 1"):
        px.pad(image[:0], ((1, 2), (3, 4)))


def test_a_replayed_call_notices_an_overlap(rng, planned):
    for rows in range(80, 90):
        room = noise(rng, (rows + 2, 102), "uint8")
        image = room.ravel()[: rows * 100].reshape(rows, 100)
        want = px.pad(image, 1, out=np.empty_like(room))
        assert_same_bytes(px.pad(image, 1, out=room), want)


def test_replays_keep_no_memory(rng, planned):
    image = noise(rng, (3000, 70), "uint8")
    px.pad(image[:300], 1), px.pad(image, 1)
    references, _ = sys.getrefcount(image.dtype), tracemalloc.start()
    for rows in range(1000, 3000):
        px.pad(image[:rows], 1)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(planned) < 6
    assert kept < 16 * 2000 + 100_000 * (len(planned) - 2)
    assert sys.getrefcount(image.dtype) < references + 100


def test_replayed_arithmetic_is_pythons(rng, planned):
    """The plan has no steps, and the shape of its result shows the numbers."""

    def numbers(a, b):
        signed = [a // b, -a // b, a % b, -a % b, a % -b, 1000 % b, 1000 // b, 7 - a, abs(a - b), math.floor(0.015 * a)]
        signed += [round(a / 2), round(-a / 4), round(a / b)]
        return tuple(number % 7 for number in [*signed, max(a, b), (a <= b) + 2 * (a >= b), a * b * b * b * b * b])

    @tracing.traceable(size_options=2)
    def planner(_, a, b):
        return Plan([], dense((0, *numbers(a, b)), np.dtype("uint8")))

    for _ in range(2000):
        a, b = side(rng, 10**6), side(rng, 1000)
        assert dispatch.call(planner, (a, b), (None,)).shape[1:] == numbers(a, b)
    assert 20 < len(planned) < 1000  # some of the products are too large to replay


def test_a_replay_makes_missing_tables_and_passes_their_errors_on(planned):
    @Remembered
    def table(n):
        if n == 13:
            raise KeyboardInterrupt
        TABLES.clear()  # as another thread may do
        return np.zeros(2 * n)

    @tracing.traceable(size_options=1)
    def planner(_, n):
        return Plan([], dense((table(n).size,), np.dtype("uint8")))

    for n in range(1, 13):
        series = dict(tracing.SERIES)
        assert len(dispatch.call(planner, (n,), (None,))) == 2 * n
        tracing.SERIES.update(series)
    assert len(planned) == 1
    with pytest.raises(KeyboardInterrupt):
        dispatch.call(planner, (13,), (None,))


@pytest.mark.parametrize("out", [None, np.empty((20, 21), np.uint8)])
def test_a_size_that_keeps_coming_becomes_a_recent_call(rng, planned, threads, out):
    image = noise(rng, (50, 60), "uint8")
    px.resize(image[:40], (20, 21), out=out)
    for count, launches in [(1, 3), (2, 1)]:
        threads(count)
        planned.clear()
        for _ in range(30):
            px.resize(image[:41], (20, 21), out=out)
        assert len(planned) == launches
        assert any(call.ready and call.ready.owner[0] is planned[-1] for call in dispatch._GLOBALS.recent)


def test_threads_replay_while_the_caches_are_cleared(rng, planned, monkeypatch):
    monkeypatch.setattr("pixlane.runtime.caches.CACHE_BYTES", 1 << 20)
    images = [noise(rng, (*sides, 3), "uint8") for sides in rng.integers(70, 200, (400, 2))]
    resize = JOBS["resize"][1]
    wanted = without_traces(lambda: [*map(resize, images)])
    with ThreadPoolExecutor(4) as executor:
        for got, want in zip(executor.map(resize, images), wanted, strict=True):
            assert_same_bytes(got, want)


@pytest.mark.parametrize("use", [hash, range, float, np.arange, np.empty, np.negative, [1, 2, 3].__getitem__])
def test_a_size_cannot_be_used_unrecorded(use):
    with pytest.raises(TypeError):
        use(Symbol(Tape(), 0, 2))


def test_a_series_that_cannot_be_replayed_is_seldom_traced(monkeypatch):
    attempts, image = [], np.zeros((20, 500, 4), np.float32)
    TABLES.clear()
    monkeypatch.setattr(tracing, "_traced", lambda *_: attempts.append(1))
    for width in range(100, 500):
        px.quantize(image[:, :width, :3], 1)
    assert len(attempts) == 19
