"""Runs every kernel on arrays that touch inaccessible pages. A stray access kills the process."""

import ctypes
import mmap
from functools import partial
from itertools import product

import numpy as np
from helpers import noise, pick

import pixlane as px

ROOM = 128 * mmap.PAGESIZE
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced_bytes():
    """Memory with a page that cannot be read or written on each side."""
    whole = np.frombuffer(mmap.mmap(-1, ROOM + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (0, ROOM + mmap.PAGESIZE):
        assert _protect(whole.ctypes.data + fence, mmap.PAGESIZE, 0) == 0
    return whole[mmap.PAGESIZE : -mmap.PAGESIZE]


FENCED = [fenced_bytes() for _ in range(5)]


def against_a_fence(array, slot, at_end):
    start = ROOM - array.nbytes if at_end else 0
    placed = FENCED[slot][start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    placed[...] = array
    return placed


def check(function, *inputs, has_out=True):
    """At each end, forwards and mirrored. Returns how many guarded calls it made."""
    want = function(*inputs)
    for at_end, step in product((False, True), (1, -1)):
        flip = (slice(None, None, step),) * 2
        placed = [
            against_a_fence(array[flip[: array.ndim]], slot, at_end)[flip[: array.ndim]]
            for slot, array in enumerate(inputs, 1)
        ]
        got = function(*placed, out=against_a_fence(0 * want, 0, at_end)) if has_out else function(*placed)
        assert np.array_equal(got, want, equal_nan=True)
    return 4


def resize(rng, width):
    for dtype, channels in product(
        ["uint8", "int8", "int16", "uint16", "float16", "float32", "float64"], [1, 2, 3, 4, 9, 17]
    ):
        method = pick(rng, ["nearest", "bilinear", "bilinear", "bicubic", "bicubic", "area"])
        antialias = rng.random() < 0.4
        like = pick(rng, [None, None, "pillow", "opencv", "torch"])
        widths = [width, 2 * width, 1 + width // 3, 1 + width // 11, int(rng.integers(1, 70))]
        size = int(rng.integers(1, 12)), pick(rng, widths)
        options = {"method": method, "antialias": antialias, "like": like, "layout": "HWC"}
        yield check(
            lambda src, out=None, size=size, options=options: px.resize(src, size, out=out, **options),
            noise(rng, (rng.integers(1, 12), width, channels), dtype),
        )


def few_rows(rng, width):
    for dtype, channels in product(["uint8", "int8", "uint16", "float16", "float32", "float64"], [1, 3, 4, 7]):
        height, pixels = pick(rng, [1, 2]), 8000 // channels + width
        resize = partial(px.resize, size=(height, pixels // pick(rng, [3, 11])), method="lanczos", layout="HWC")
        yield check(resize, noise(rng, (height, pixels, channels), dtype))


def thin(rng, width):
    for dtype, channels in product(["uint8", "int8", "uint16", "float16", "float32", "float64"], [1, 2, 3, 4]):
        pixels, method = 1 + width % 9, pick(rng, ["bilinear", "lanczos"])
        size = 64 + width, pick(rng, [pixels, pixels, 1, 3])
        yield check(
            partial(px.resize, size=size, method=method), noise(rng, (rng.integers(1, 200), pixels, channels), dtype)
        )


def halving(rng, width):
    for dtype, channels in product(["uint8", "int16", "uint16", "float16", "float32", "float64"], [1, 2, 3, 4]):
        halve = partial(px.resize, size=(3, width), method="area")
        yield check(halve, noise(rng, (6, 2 * width, channels), dtype))


def stretches(rng, width):
    for channels, method, height in product([3, 5, 7, 9], ["bilinear", "bicubic", "area"], [2, 5]):
        size = height, 1 + int(width * rng.uniform(0.5, 2.5))
        resize = partial(px.resize, size=size, method=method, antialias=False, layout="HWC")
        yield check(resize, noise(rng, (3, width, channels), "float32"))


def dots(rng, width):
    for channels, like, method, outputs in product([3, 4], ["pillow", "torch"], ["bilinear", "bicubic"], [2, 3, 4]):
        resize = partial(px.resize, size=(pick(rng, [2, 5]), outputs), method=method, antialias=True, like=like)
        yield check(resize, noise(rng, (5, 7 + width, channels), "uint8"))


def small_planes(rng, width):
    for dtype, mode in product(["uint8", "int16", "float32"], ["constant", "replicate", "reflect", "wrap"]):
        src, size = noise(rng, (17, rng.integers(1, 6), width), dtype), tuple(rng.integers(1, 20, 2).tolist())
        pad = partial(px.pad, width=pick(rng, [2, 5]), mode=mode, value=pick(rng, [0, 9]), layout="CHW")
        yield check(pad, src)
        yield check(lambda src, out=None, pad=pad: pad(src[..., ::-2], out=out), src)
        yield check(pad, noise(rng, (1, 150, width), dtype))
        options = {"size": size, "method": pick(rng, ["nearest", "bilinear", "bicubic"]), "layout": "CHW"}
        yield check(lambda src, out=None, options=options: px.resize(src, out=out, **options), src)
        yield check(lambda src, out=None, options=options: px.resize(src.swapaxes(1, 2), out=out, **options), src)
        for layout in ("CHW", "HWC"):
            stepped = options | {"layout": layout}
            yield check(lambda src, out=None, options=stepped: px.resize(src[..., ::2], out=out, **options), src)
        yield check(lambda src: px.min_max(src, 1), noise(rng, (rng.integers(128, 300), width), dtype), has_out=False)
        blocks = noise(rng, (pick(rng, [1, 9]), 20, pick(rng, [2, 5]), width), dtype)
        yield check(lambda src: px.min_max(src, (0, 2)), blocks, has_out=False)
        yield check(lambda src: px.min_max(src[:, 1::2], 2), blocks, has_out=False)
        yield check(lambda src: px.min_max(src[..., :-1], (0, 1)), noise(rng, (2, 40, width + 1), dtype), has_out=False)


def deep_planes(rng, width):
    turns = [((2, 0, 1), "CHW"), ((1, 2, 0), "HWC")]
    for dtype, (order, layout) in product(["uint8", "int8", "int16", "float16", "float32", "float64"], turns):
        depth, size = pick(rng, [8, 17, 33]), (2, int(rng.integers(1, 50)))
        src = noise(rng, (3, width, depth) if layout == "CHW" else (depth, 3, width), dtype)
        for call in (
            partial(px.resize, size=size, method=pick(rng, ["nearest", "bilinear"]), layout=layout),
            partial(px.pad, width=2, mode=pick(rng, ["constant", "reflect"]), layout=layout),
        ):
            yield check(lambda src, out=None, call=call, order=order: call(src.transpose(order), out=out), src)


def rotated(rng, width):
    for (dtype, channels), length in product(
        [("uint8", 1), ("uint8", 3), ("uint8", 4), ("int16", 1), ("int16", 3), ("float32", 3), ("float64", 1)], [64, 81]
    ):
        size = int(rng.integers(40, 90)), 1 + int(width * rng.uniform(0.6, 1.5))
        for call in (
            partial(px.resize, size=size, method=pick(rng, ["nearest", "bilinear"])),
            partial(px.pad, width=pick(rng, [2, 35]), mode=pick(rng, ["constant", "reflect"])),
            partial(px.quantize if "float" in dtype else px.dequantize, scale=0.1),
        ):
            src = noise(rng, (width, length, channels), dtype)
            yield check(lambda src, out=None, call=call: call(src.swapaxes(0, 1), out=out), src)
            yield check(lambda src, out=None, call=call: call(src.swapaxes(0, 1)[..., ::-1], out=out), src)
            yield check(lambda src, out=None, call=call: call(src.T, out=out), src.transpose(2, 0, 1).copy())


def roi_align(rng, width):
    for dtype, layout, channels in product(
        ["float16", "float32", "float64", "uint8", "int8"], ["CHW", "HWC"], [1, 3, 4, 5, 9, 33, 131]
    ):
        src = noise(rng, [{"C": channels, "H": 3, "W": width}[axis] for axis in layout], dtype)
        rois = np.float32([[0, -2, -2, width + 2, 5], [0, width - 1, 2, width, 3], [0, 0, 0, 1, 1]])[
            : pick(rng, [1, 3])
        ]
        size, options = (
            (int(rng.integers(1, 7)), int(rng.integers(1, 11))),
            {"layout": layout, "like": pick(rng, [None, "acl"])},
        )
        yield check(
            lambda src, rois, out=None, size=size, options=options: px.roi_align(src, rois, size, out=out, **options),
            src,
            rois,
        )


def elementwise(rng, width):
    for real, codes in product(["float16", "float32", "float64"], ["uint8", "int8", "uint16", "int16"]):
        shape, axis = (pick(rng, [1, 3]), width), int(rng.integers(2))
        parameters = np.float32(rng.uniform(0.1, 1, shape[axis])), noise(rng, shape[axis], codes)
        yield check(
            lambda *arrays, out=None, codes=codes, axis=axis: px.quantize(*arrays, codes, axis=axis, out=out),
            noise(rng, shape, real),
            *parameters,
        )
        yield check(
            lambda src, out=None, real=real: px.dequantize(src, 0.1, 3, real, out=out), noise(rng, shape, codes)
        )
        yield check(
            lambda src, out=None: px.requantize(src, (0.1, 3), (0.2, 1), "int8", out=out), noise(rng, shape, codes)
        )
        yield check(
            lambda src, out=None, codes=codes: px.quantize_dynamic(src, codes, out=out)[0], noise(rng, shape, real)
        )
    for dtype, axis in product(
        ["uint8", "int16", "int32", "uint64", "float16", "float32", "float64"], [None, 0, 1, (0, 1), 2]
    ):
        yield check(
            lambda src, axis=axis: px.min_max(src, axis),
            noise(rng, (3, width, pick(rng, [1, 3])), dtype),
            has_out=False,
        )


def borders(rng, width):
    for dtype, mode, channels in product(
        ["uint8", "int16", "float32", "complex128"], ["constant", "replicate", "reflect", "wrap"], [1, 3]
    ):
        src, border = noise(rng, (2, width, channels), dtype), ((1, 0), tuple(rng.integers(0, 40, 2).tolist()))
        yield check(lambda src, out=None, border=border, mode=mode: px.pad(src, border, mode=mode, out=out), src)
        yield check(lambda src, out=None, mode=mode: px.pad(src, 0, mode=mode, out=out), src)
        yield check(
            lambda buffer, border=border, mode=mode: px.fill_border(buffer, border, mode=mode),
            px.pad(src, border),
            has_out=False,
        )


def preprocess(rng, width):
    for source, like, dtype in product(
        ["rgb", "gray", "nv12", "i420"], [None, "opencv"], ["float32", "float16", "uint8", "int8"]
    ):
        half = 3, -(-width // 2)
        shapes = {
            "rgb": [(5, width, 3)],
            "gray": [(5, width)],
            "nv12": [(5, width), (*half, 2)],
            "i420": [(5, width), half, half],
        }[source]
        options = {
            "fit": pick(rng, ["stretch", "crop", "letterbox"]),
            "layout": pick(rng, ["NCHW", "NHWC"]),
            "method": pick(rng, ["nearest", "bilinear"]),
        }
        pre = px.Preprocess(
            (4, int(rng.integers(1, 70))),
            source=source,
            matrix="bt601" if shapes[1:] else None,
            like=like,
            dtype=dtype,
            quantization=(0.01, -3) if dtype == "int8" else None,
            **options,
        )
        yield check(
            lambda *planes, out=None, pre=pre: pre([planes if planes[1:] else planes[0]], out=out),
            *(noise(rng, shape, "uint8") for shape in shapes),
        )


def run(family):
    rng = np.random.default_rng(5)
    print(
        sum(sum(globals()[family](rng, width)) for width in [*range(1, 36), 47, 48, 49, 63, 64, 65, 66, 127, 128, 129])
    )


def run_a_faulty_kernel(offset):
    """A copy of 32 bytes that reads them `offset` bytes off."""
    from pixlane.runtime import dispatch
    from pixlane.runtime.plan import Plan, dense
    from pixlane.runtime.pool import Step
    from pixlane.simd.kinds import I64, U8
    from pixlane.simd.language import native
    from pixlane.simd.ops import at, load, store

    @native
    def faulty_copy(offset):
        def task(args, operands, begin, end, scratch, workspace):
            store(at(at(operands, I64)[1], U8), load(at(at(operands, I64)[0] + offset, U8), 32))

        return task

    plan = Plan([Step(faulty_copy(offset).address, 0, 1, 1)], dense((32,), np.dtype("uint8")))
    for at_end in (False, True):
        dispatch.launch(plan, (against_a_fence(np.zeros(32, np.uint8), 1, at_end), None))
