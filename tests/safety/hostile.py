"""Hostile calls. Each must raise a clear error and write nothing, or equal the same call made tidily.

`python tests/safety/hostile.py 100000` runs that many, with tests/ on the path.
"""

import collections
import dis
import sys
import warnings

import numpy as np
from helpers import assert_same_bytes, noise, pick, scrambled, side

import pixlane as px
from pixlane import kernels
from pixlane.runtime import Hints, Scheduler, Tensor, TensorInfo, TensorPack, Window

JUNK = [
    None, -1, 0, 1, 2**31, -(2**63), 10**30, 10**400, 0.5, -0.0, 1e300, 1e-300, np.nan, np.inf, -np.inf,
    True, "", "x", b"x", (), (1,), (0, 0), (-3, 4), (2**40, 2**40), (np.nan, 1), (1, 2, 3),
    ((1, 2), (3,)), [], [[]], {}, 1j, object(), np.float32(2), np.uint8(3), np.array(2),
    np.zeros(0), np.ones((2, 2)), np.array(["a"]),
]  # fmt: skip
SPECIAL = [np.nan, np.inf, -np.inf, 6e4, -0.0, 1e-7]
LAYOUTS = ["HW", "HWC", "CHW", "NHWC", "NCHW"]


def image(rng, layout, dtypes):
    sides = {"N": rng.integers(0, 3), "C": pick(rng, [0, 1, 1, 3, 3, 4, 9, 33]), "H": side(rng, 24), "W": side(rng, 70)}
    array = noise(rng, [sides[axis] for axis in layout], pick(rng, dtypes))
    if array.dtype.kind == "f" and rng.random() < 0.3:
        array[rng.random(array.shape) < 0.1] = pick(rng, SPECIAL)
    return array


def awkward(rng, array):
    """An array of the same shape and dtype, perhaps with repeated values, in a hostile form."""
    if rng.random() < 0.15 and array.ndim:
        return np.broadcast_to(array[(slice(None),) * rng.integers(array.ndim) + (slice(1),)], array.shape)
    return scrambled(rng, array.astype(array.dtype.newbyteorder(">") if rng.random() < 0.15 else array.dtype))


def boxes(rng, columns):
    rois = rng.uniform(-10, 40, (rng.integers(4), columns)) * ([0] + [1] * 4)[-columns:]
    if rois.size and rng.random() < 0.4:
        rois.flat[rng.integers(rois.size)] = pick(rng, [*SPECIAL, 1e12, -1e12, 1e30, -1, 2])
    return rois


def some_call(rng):
    """A function, and arguments that are mostly good."""
    layout, size = pick(rng, LAYOUTS), (side(rng, 20), side(rng, 70))
    scale, codes = float(np.exp(rng.uniform(-20, 20))), pick(rng, ["uint8", "int8", "int16"])
    resizing = {
        "method": pick(rng, ["nearest", "bilinear", "bicubic", "lanczos", "area"]),
        "antialias": bool(rng.integers(2)),
        "like": pick(rng, [None, None, "pillow", "opencv", "torch", "acl"]),
    }
    pooling = {
        "rois": boxes(rng, 5),
        "size": (side(rng, 5), side(rng, 9)),
        "sampling_ratio": pick(rng, [0, 2]),
        "mode": pick(rng, ["avg", "max"]),
        "like": pick(rng, [None, "acl", "onnx", "torchvision"]),
        "aligned": None,
        "layout": layout,
    }
    border = {
        "width": pick(rng, [side(rng, 9), ((0, 2), (side(rng, 50), 1))]),
        "mode": pick(rng, ["constant", "reflect", "wrap"]),
        "value": 1,
        "layout": layout,
    }
    floats, any_kind = image(rng, layout, ["float32"]), image(rng, layout, ["uint8", "uint8", "int16", "float32"])
    geometry = {
        "coordinates": pick(rng, ["half_pixel", "asymmetric", "align_corners"]),
        "border": pick(rng, [None, "constant", "replicate"]),
        "border_value": 3,
        "quantization": None,
        "out_quantization": None,
    }
    fitting = {
        "fit": pick(rng, ["stretch", "letterbox", "crop", "pad"]),
        "fill": 0,
        "mean": 0.5,
        "std": scale,
        "shortest_edge": None,
        "stride": None,
        "layout": pick(rng, ["NCHW", "NHWC"]),
    }
    rgb = noise(rng, (side(rng, 24), side(rng, 70), 3), "uint8")
    return pick(
        rng,
        [
            *[(px.resize, {"src": any_kind, "size": size, "layout": layout, **resizing, **geometry})] * 4,
            (px.roi_align, {"src": floats, "spatial_scale": pick(rng, [1, 0.3, scale]), **pooling}),
            (
                pyramid,
                {"src": floats, "spatial_scales": (0.5, 0.25), "canonical_scale": 9, "canonical_level": 2, **pooling},
            ),
            (
                px.quantize,
                {
                    "src": floats,
                    "scale": scale,
                    "zero_point": 3,
                    "dtype": codes,
                    "axis": pick(rng, [None, -1]),
                    "like": None,
                },
            ),
            (
                px.dequantize,
                {
                    "src": any_kind,
                    "scale": rng.random(any_kind.shape[0]),
                    "zero_point": 3,
                    "dtype": "float32",
                    "axis": 0,
                },
            ),
            (
                px.requantize,
                {"src": any_kind, "quantization": (scale, 1), "out_quantization": (0.3, 2), "dtype": codes},
            ),
            (dynamic, {"src": floats, "dtype": codes}),
            (extremes, {"src": any_kind, "axis": pick(rng, [None, 0, -1, (0, 1)]), "skip_nan": bool(rng.integers(2))}),
            (calibrated, {"src": floats, "axis": pick(rng, [None, 0]), "dtype": codes, "symmetric": False}),
            (px.pad, {"src": any_kind, **border}),
            (filled, {"src": any_kind, **border}),
            (preprocessed, {"src": rgb, "size": size, **resizing, **fitting}),
            (
                preprocessed,
                {"src": rgb[..., 0], "size": size, "source": "nv12", "matrix": "bt709", **resizing, **fitting},
            ),
            (preprocessed, {"src": rgb, "size": size, "boxes": boxes(rng, 4)}),
        ],
    )


def pyramid(src, **options):
    return px.multiscale_roi_align([src, src], **options)


def dynamic(**arguments):
    return px.quantize_dynamic(**arguments)[0]


def extremes(out=None, **arguments):
    return np.array(px.min_max(**arguments))


def calibrated(src, axis, out=None, **options):
    return np.array(px.MinMaxObserver(axis).update(src).qparams(**options))


def filled(src, out=None, **options):
    buffer = px.fill_border(src.copy("K") if isinstance(src, np.ndarray) else src, **options)
    return buffer.astype(buffer.dtype.newbyteorder("="))


def preprocessed(src, boxes=None, out=None, **options):
    pre = px.Preprocess(**options)
    return pre(src, out) if boxes is None else pre.crops(src, boxes, out)


def outcome(call):
    """The result, or None after an error that one of pixlane's own checks raised."""
    try:
        return call()
    except (ValueError, TypeError) as error:
        frame = error.__traceback__
        while frame.tb_next:
            frame = frame.tb_next
        opcode = frame.tb_frame.f_code.co_code[frame.tb_lasti]
        if "pixlane" not in frame.tb_frame.f_globals["__name__"] or dis.opname[opcode] != "RAISE_VARARGS":
            raise
    except (MemoryError, FileNotFoundError):
        pass
    return None


def tidy(value):
    return np.array(value, value.dtype.newbyteorder("="), order="C") if isinstance(value, np.ndarray) else value


def try_a_function(rng):
    function, arguments = some_call(rng)
    arguments = {
        name: awkward(rng, value) if isinstance(value, np.ndarray) else value for name, value in arguments.items()
    }
    if rng.random() < 0.5:
        name = pick(rng, list(arguments))
        is_pair = isinstance(arguments[name], tuple) and rng.integers(2)
        arguments[name] = (arguments[name][0], pick(rng, JUNK)) if is_pair else pick(rng, JUNK)
    want = outcome(lambda: function(**{name: tidy(value) for name, value in arguments.items()}))
    src, out = arguments["src"], np.zeros((2, 3), np.uint8) if want is None else scrambled(rng, np.zeros_like(want))
    if want is not None and isinstance(src, np.ndarray) and src.size and want.size and rng.random() < 0.2:
        shared = np.zeros(max(src.nbytes, want.nbytes) + 8, np.uint8)
        arguments["src"], out = (
            shared[: src.nbytes].view(src.dtype).reshape(src.shape),
            shared[8:][: want.nbytes].view(want.dtype).reshape(want.shape),
        )
        arguments["src"][...] = src
    got = outcome(lambda: function(**arguments, out=out))
    if want is None:
        assert got is None and not out.any()
        return "refused"
    assert_same_bytes(np.where(got != got, 0, got), np.where(want != want, 0, want))
    assert np.array_equal(got != got, want != want)
    return "right"


def try_a_kernel(rng):
    """Configured with tensors that may not fit, then run on a window and a pack that may not either."""
    src, name = (
        image(rng, "NCHW", ["float32"]),
        pick(rng, ["Scale", "RoiAlign", "Quantization", "MinMax", "FillBorder"]),
    )
    tensors, rest, expect = {
        "Scale": (
            {"src": Tensor(src, "NCHW"), "dst": Tensor(np.zeros((*src.shape[:2], 5, 9), "f4"))},
            [kernels.ScaleInfo()],
            lambda: px.resize(src, (5, 9), layout="NCHW"),
        ),
        "RoiAlign": (
            {"src": Tensor(src, "NCHW"), "rois": Tensor(rois := boxes(rng, 5)), "dst": Tensor()},
            [kernels.RoiAlignInfo((2, 3))],
            lambda: px.roi_align(src, rois, (2, 3), layout="NCHW"),
        ),
        "Quantization": (
            {"src": Tensor(src), "dst": Tensor(np.zeros(src.shape, "u1"), None, (0.1, 3))},
            [],
            lambda: px.quantize(src, 0.1, 3),
        ),
        "MinMax": ({"src": Tensor(src), "dst": Tensor()}, [], None),
        "FillBorder": ({"src_dst": Tensor(np.zeros((3, 9, 9), "u1"), padding=2)}, [1, "wrap"], None),
    }[name]
    kernel, arguments, last = (
        getattr(kernels, f"{name}Kernel")(),
        [*tensors.values(), *rest],
        list(tensors.values())[-1],
    )
    assert outcome(lambda: kernel.run() or True) is None
    if is_spoilt := rng.random() < 0.3:
        arguments[rng.integers(len(arguments))] = pick(
            rng,
            [
                pick(rng, JUNK),
                Tensor(image(rng, pick(rng, LAYOUTS), ["uint8", "float32"])),
                TensorInfo(),
                TensorInfo((2**14,) * 4),
            ],
        )
    is_valid, is_configured = kernel.validate(*arguments), outcome(lambda: kernel.configure(*arguments) or True)
    assert is_valid or not is_configured
    if not is_configured or not outcome(lambda: [tensor.allocate() for tensor in tensors.values()]):
        return "refused"
    window, pack = kernel.window, TensorPack(**tensors)
    if is_cut := rng.random() < 0.4:
        window = pick(
            rng,
            [
                window.replace(int(rng.integers(len(window))), sorted(rng.integers(-1, 9, 2).tolist())),
                Window([(0, 4, 2)] * len(window)),
                Window(),
                pick(rng, JUNK),
            ],
        )
    if is_mixed := rng.random() < 0.3:
        pack[pick(rng, list(pack))] = Tensor(tidy(awkward(rng, image(rng, pick(rng, LAYOUTS), ["uint8", "float32"]))))
    hints, before = (
        pick(
            rng,
            [None, Hints(-1), Hints(0, "dynamic", 3), Hints(pick(rng, JUNK)), Hints(None, "dynamic", pick(rng, JUNK))],
        ),
        last.buffer.copy(),
    )
    run = pick(
        rng, [lambda: kernel.run_op(pack, window), lambda: Scheduler(3).schedule_op(kernel, hints, window, pack)]
    )
    if not outcome(lambda: run() or True):
        assert_same_bytes(last.buffer, before)
        return "refused"
    if expect and (window or kernel.window).size and not (is_spoilt or is_mixed):
        part = window.slices if is_cut and window else ...
        np.testing.assert_array_equal(last.array[part], expect()[part])
    return "right"


def run(first, count):
    outcomes = collections.Counter()
    for seed in range(first, first + count):
        rng = np.random.default_rng(seed)
        try:
            with warnings.catch_warnings(action="error"):
                outcomes[(try_a_kernel if seed % 5 == 0 else try_a_function)(rng)] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    print(outcomes["right"], "right,", outcomes["refused"], "refused")


if __name__ == "__main__":
    run(0, int(sys.argv[1]))
