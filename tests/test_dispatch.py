"""A call that is repeated takes a shortcut, which must change nothing."""

import sys

import numpy as np
import pytest
from helpers import assert_same_bytes, noise

import pixlane as px
from pixlane.runtime import dispatch
from pixlane.runtime.caches import TABLES


@pytest.fixture(autouse=True)
def no_traces():
    """Those that earlier tests left behind would answer the calls that are meant to take the shortcut."""
    TABLES.clear()


def often(call):
    """The result of the fourth call, by which time it is among the recent ones."""
    return [call() for _ in range(4)][-1]


def test_a_repeated_call_runs_no_python_and_returns_a_new_array(rng, monkeypatch):
    image = noise(rng, (20, 30, 3), "uint8")
    first = often(lambda: px.resize(image, (9, 11)))
    monkeypatch.setattr(dispatch, "launch", None)
    second = px.resize(image.copy(), (9, 11))
    assert_same_bytes(second, first)
    assert not np.shares_memory(first, second)


def test_calls_that_share_a_place_are_told_apart(rng):
    """There are more of them than places."""
    image = noise(rng, (40, 40), "float32")
    jobs = [(view, float(value)) for value in range(100) for view in (image, image.T, image[:, ::-1])]
    for view, value in jobs * 4:
        assert_same_bytes(px.pad(view, 1, value=value), np.pad(view, 1, constant_values=value).copy())


def test_a_repeated_call_still_checks_its_arguments(rng):
    image, out = noise(rng, (8, 8), "float32"), np.empty((8, 8), np.uint8)
    want = often(lambda: px.quantize(image, 0.1, out=out)).copy()
    with pytest.raises(ValueError, match="scale is -0"):
        px.quantize(image, -0.1, out=out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        px.quantize(image, 0.2, out=out)
    assert_same_bytes(out, want)
    often(lambda: px.resize(image, (4, 4)))
    with pytest.raises(TypeError, match="size's width"):
        px.resize(image, (4, 4.0))


def test_a_repeated_call_notices_an_overlap(rng):
    image, out = noise(rng, (8, 8), "float32"), np.empty((8, 8), np.float32)
    often(lambda: px.resize(image[::-1], (8, 8), out=out))
    assert_same_bytes(px.resize(image[::-1], (8, 8), out=image), out)


def test_repeated_calls_keep_no_references(rng):
    image, out = noise(rng, (8, 8), "float32"), np.empty((8, 8), np.uint8)
    often(lambda: px.quantize(image, 0.1, out=out))
    before = sys.getrefcount(image), sys.getrefcount(out)
    for _ in range(10):
        assert px.quantize(image, 0.1, out=out) is out
        with pytest.raises(ValueError, match="scale"):
            px.quantize(image, 0.0, out=out)
    assert (sys.getrefcount(image), sys.getrefcount(out)) == before
    result, fresh = often(lambda: px.quantize(image, 0.1)), np.empty(1)
    assert sys.getrefcount(result) == sys.getrefcount(fresh)


def test_a_repeated_call_follows_the_thread_setting(threads, monkeypatch):
    image, launched = np.zeros((900, 900), np.uint8), []
    threads(1)
    often(lambda: px.resize(image, (700, 700)))
    monkeypatch.setattr(dispatch, "launch", lambda plan, _: launched.append(plan.header.parts > 1))
    threads(2)
    px.resize(image, (700, 700))
    assert launched == [True]
