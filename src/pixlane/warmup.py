"""Small jobs that between them compile the variants that ordinary calls need."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from . import functions as px
from .kernels.quantization.planner import CODES
from .kernels.scale.info import FILTERED_DTYPES
from .preprocess import Preprocess
from .preprocess.sources import YUV_SOURCES
from .runtime.pool import whole_plans, worker
from .runtime.replay import replayer
from .simd.language import VARIANTS

Job = Callable[[], Any]
# Shrinking and growing on each axis, by little and by much. Between them they take every pass in both orders.
_GEOMETRIES = [
    ((90, 80), (70, 64)),
    ((40, 36), (70, 64)),
    ((80, 72), (40, 36)),  # halving has its own loop
    ((40, 900), (64, 40)),
    ((900, 40), (40, 64)),
    ((190, 200), (30, 32)),
    ((900, 900), (40, 40)),
    ((900, 900), (9, 9)),  # long sums go in blocks
    ((2000, 2000), (2, 2)),
]


def _resize_jobs() -> Iterator[Job]:
    kinds = [(dtype, None) for dtype in FILTERED_DTYPES] + [("uint8", like) for like in ("pillow", "opencv", "torch")]
    for (dtype, like), (source, size), channels in product(kinds, _GEOMETRIES, (1, 3, 4, 32)):
        if channels == 1 or source[0] * source[1] < 40_000:
            for method, antialias in [("nearest", False), ("bilinear", False), ("bilinear", True), ("bicubic", True)]:
                image = np.zeros((*source, channels), dtype)
                yield partial(px.resize, image, size, method=method, antialias=antialias, like=like, layout="HWC")


def _other_jobs() -> Iterator[Job]:
    for dtype, channels, layout, boxes in product(
        ("float32", "float16", "uint8"), (3, 8, 48, 64, 128), ("NCHW", "NHWC"), (1, 9)
    ):
        features = np.zeros([channels if axis == "C" else 1 if axis == "N" else 32 for axis in layout], dtype)
        yield partial(px.roi_align, features, np.zeros((boxes, 5)), (7, 7), layout=layout)
    for real, codes in product(("float32", "float16"), CODES):
        yield partial(px.quantize, np.zeros(1, real), 1, 0, codes)
        yield partial(px.dequantize, np.zeros(1, codes), 1, 0, real)
        yield partial(px.quantize_dynamic, np.zeros(1, real), codes)
    for source, codes in product(CODES[:2], repeat=2):
        yield partial(px.requantize, np.zeros(1, source), (1, 0), (1, 0), codes)
    for dtype in (*FILTERED_DTYPES, "int32", "int64"):
        yield partial(px.min_max, np.zeros(1, dtype))
        yield partial(px.min_max, np.zeros((2, 16), dtype), 1)
    for width in (0, 64):
        yield partial(px.pad, np.zeros((64, 64), np.uint8), width, mode="reflect")
    yield partial(px.pad, np.zeros((64, 64), np.uint8).T, 1)
    yield partial(px.pad, np.zeros((64, 8, 8), np.uint8), 1, value=1, layout="CHW")


def _preprocess_jobs() -> Iterator[Job]:
    dtypes, layouts = ("float32", "float16", "uint8", "int8"), ("NCHW", "NHWC")
    for dtype, layout, like, std in product(dtypes, layouts, (None, "pillow"), (0.229, 2 / 255)):
        quantization = None if "float" in dtype else (1, 0)
        yield partial(
            Preprocess((64, 64), like=like, mean=0.4, std=std, layout=layout, dtype=dtype, quantization=quantization),
            np.zeros((64, 64, 3), np.uint8),
        )
    yield partial(
        Preprocess((64, 64), layout="NHWC", dtype="int8", quantization=(1 / 255, -128)), np.zeros((64, 64, 3), np.uint8)
    )
    for source, like in product(YUV_SOURCES, (None, "opencv")):
        yield partial(Preprocess((64, 64), source=source, matrix="bt601", like=like), np.zeros((96, 64), np.uint8))


def warm_up(progress: Callable[[list[Job]], Iterable[Job]] = iter) -> int:
    """Run the jobs. Returns how many variants the process then has."""
    runtime_jobs: list[Job] = [lambda: worker().address, lambda: whole_plans().address, lambda: replayer().address]
    for job in progress([*runtime_jobs, *_resize_jobs(), *_other_jobs(), *_preprocess_jobs()]):
        job()
    return len(VARIANTS)
