"""Inputs and loaders that several test files share."""

import json
import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

ACL_DTYPES = {
    "U8": "uint8", "S8": "int8", "U16": "uint16", "S16": "int16", "U32": "uint32", "S32": "int32", "F16": "float16",
    "F32": "float32", "QASYMM8": "uint8", "QASYMM8_SIGNED": "int8", "QASYMM16": "uint16",
}  # fmt: skip


def acl_cases(kernel):
    """Parameters for a test: each case's settings, with its arrays under their short names."""
    with np.load(Path(__file__).with_name("acl_vectors") / f"{kernel}.npz") as file:
        cases = {case["name"]: case for case in map(json.loads, file["cases"])}
        for key in file.files:
            if key != "cases":
                name, array = key.split("/")
                cases[name][array] = file[key]
    return [pytest.param(case, id=name) for name, case in cases.items()]


def assert_matches_acl(got, case):
    want = case["dst"]
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    differs = (got != want) & case.get("mask", True)
    assert np.abs(got[differs].astype("f8") - want[differs]).max(initial=0) <= case["tolerance"]


def noise(rng, shape, dtype):
    """The dtype's whole range, or a standard normal."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.integers(0, 2, shape).astype(bool)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.name, endpoint=True).astype(dtype)
    return np.asarray(rng.standard_normal(shape)).astype(dtype)


def side(rng, most=150):
    """A length: as often tiny as large, and often next to a multiple of a vector's."""
    if rng.random() < 0.3:
        return int(np.clip(rng.choice([4, 8, 16, 32, 64, 128]) + rng.integers(-1, 2), 1, most))
    return int(np.exp(rng.uniform(0, np.log(most + 1))))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def scrambled(rng, array):
    """An equal array with its axes stored in any order, reversed, spaced out and misaligned."""
    order = rng.permutation(array.ndim) if rng.random() < 0.4 else np.arange(array.ndim)
    steps = [pick(rng, [1, 1, 1, -1, 2, -3]) for _ in order]
    shape = [array.shape[axis] * abs(step) + rng.integers(2) for axis, step in zip(order, steps, strict=True)]
    skew, size = rng.integers(2), int(np.prod(shape)) * array.itemsize
    room = np.full(size + 1, 0x5A, np.uint8)[skew : skew + size].view(array.dtype).reshape(shape)
    view = room[(*(slice(None, None, step) for step in steps), ...)]
    view = view[(*(slice(array.shape[axis]) for axis in order), ...)].transpose(np.argsort(order))
    view[...] = array
    return view


def partition(rng, window, cuts=3):
    """The window cut at random along any axes, in random order."""
    parts = [window]
    for _ in range(cuts):
        parts += parts.pop(rng.integers(len(parts))).split(int(rng.integers(len(window))), int(rng.integers(2, 5)))
    return [parts[index] for index in rng.permutation(len(parts))]


def assert_same_bytes(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.tobytes() == want.tobytes(), f"{np.count_nonzero(got != want)} of {want.size} differ"


def start_python(code, **environment):
    """A new interpreter that can import the tests' helpers."""
    here = Path(__file__).parent
    paths = os.pathsep.join(filter(None, [str(here), str(here / "safety"), os.environ.get("PYTHONPATH")]))
    settings = {**os.environ, "PYTHONPATH": paths, **{name: str(value) for name, value in environment.items()}}
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.Popen(command, env=settings, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def output_of(process, timeout=300):
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, errors[-3000:]
    return output.strip()


def run_python(code, **environment):
    return output_of(start_python(code, **environment))


def near_ties(rng, scale, count=3000, reach=300):
    """Floats whose quotient by `scale` is within a few units in the last place of a half."""
    ties = np.float32((rng.integers(-reach, reach, count) + 0.5) * np.float64(np.float32(scale)))
    return (ties.view(np.int32) + rng.integers(-3, 4, count, np.int32)).view(np.float32)


def peak_memory(call):
    """The most bytes that a repeated call has allocated at a time."""
    call(), call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
