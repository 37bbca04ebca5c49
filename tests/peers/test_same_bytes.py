"""`like` against the libraries themselves. Noise, because smooth images hide the differences."""

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
from helpers import assert_same_bytes, near_ties, noise, pick, side
from onnx import helper
from onnxruntime.quantization import quant_utils
from PIL import Image
from torch.ao.quantization import observer

import pixlane as px


def jobs(rng, count=150, dtype="uint8"):
    """Random sizes, and sizes in simple ratios, whose weights fall on ties."""
    for _ in range(count):
        source, size = [side(rng, 500), side(rng, 500)], [side(rng, 400), side(rng, 400)]
        for axis in range(2):
            if rng.random() < 0.4:
                unit = side(rng, 12)
                source[axis], size[axis] = unit * side(rng, 40), unit * pick(rng, [1, 2, 3, 8, 16, 32])
        src = noise(rng, (*source, pick(rng, [1, 3, 3, 4, 17])), dtype)
        yield (src & 1) * 255 if dtype == "uint8" and rng.random() < 0.3 else src, tuple(size)


def by_pillow(src, size, resample):
    planes = [Image.fromarray(plane).resize(size[::-1], resample) for plane in src.transpose(2, 0, 1)]
    return np.stack(planes, -1)


def by_torch(src, size, **options):
    return (
        torch.nn.functional.interpolate(torch.from_numpy(src)[None].permute(0, 3, 1, 2), size, **options)[0]
        .permute(1, 2, 0)
        .numpy()
    )


def ours(src, size, **options):
    return px.resize(src, size, layout="HWC", **options)


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "lanczos", "area"])
def test_pillow(rng, method):
    resample = Image.Resampling["BOX" if method == "area" else method.upper()]
    for src, size in jobs(rng):
        assert_same_bytes(ours(src, size, method=method, like="pillow"), by_pillow(src, size, resample))
        across_first = by_pillow(by_pillow(src, (len(src), size[1]), resample), size, resample)
        assert_same_bytes(ours(src, size, method=method, like="pillow12"), across_first)


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"method": "bilinear"}, cv2.INTER_LINEAR),
        ({"method": "nearest"}, cv2.INTER_NEAREST_EXACT),
        ({"method": "nearest", "coordinates": "asymmetric"}, cv2.INTER_NEAREST),
    ],
)
def test_opencv(rng, options, flag):
    for src, size in jobs(rng, 300):
        assert_same_bytes(
            ours(src, size, like="opencv", **options), np.atleast_3d(cv2.resize(src, size[::-1], interpolation=flag))
        )


def test_opencv_where_an_axis_keeps_its_size(rng):
    for shape, size in [((70, 1), (51, 1)), ((70, 9), (51, 9)), ((1, 70), (1, 51)), ((9, 70), (9, 151))]:
        src = noise(rng, (*shape, 4), "uint8")
        assert_same_bytes(px.resize(src, size, like="opencv"), cv2.resize(src, size[::-1]))


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("corners", [False, True])
def test_torch(rng, method, antialias, corners):
    for src, size in jobs(rng):
        got = ours(
            src,
            size,
            method=method,
            antialias=antialias,
            coordinates="align_corners" if corners else "half_pixel",
            like="torch",
        )
        assert_same_bytes(got, by_torch(src, size, mode=method, antialias=antialias, align_corners=corners))


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_torch_where_a_weight_comes_close_to_one(rng, method):
    """That costs the whole axis a bit. Torch finds it before merging taps, and from a floor in float32."""
    for n, m in [(192, 191), (193, 192), (257, 256), (513, 512), (4224, 4222), (4226, 4224), (150001, 90000)]:
        src = noise(rng, (n, 9, 3), "uint8")
        for image, size in ((src, (m, 9)), (src.swapaxes(0, 1).copy(), (9, m))):
            got = ours(image, size, method=method, antialias=False, like="torch")
            assert_same_bytes(got, by_torch(image, size, mode=method))


@pytest.mark.parametrize(
    ("method", "flag"), [("bicubic", cv2.INTER_CUBIC), ("lanczos", cv2.INTER_LANCZOS4), ("area", cv2.INTER_AREA)]
)
def test_opencv_elsewhere_within_the_documented_bound(rng, method, flag):
    for dtype, bound in (("uint8", 1), ("float32", 5e-4)):
        for src, size in jobs(rng, 40, dtype):
            src = src[..., :3].copy()
            want = np.atleast_3d(cv2.resize(src, size[::-1], interpolation=flag))
            if method != "area" or dtype == "uint8":  # its area drops overlaps below 0.001
                np.testing.assert_allclose(
                    np.float64(ours(src, size, method=method, like="opencv")), want, rtol=0, atol=bound
                )


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "area"])
@pytest.mark.parametrize("antialias", [False, True])
def test_floats_within_the_documented_bound(rng, method, antialias):
    for src, size in jobs(rng, 40, "float32"):
        size = size[0], max(size[1], 2)  # antialiased to one column, torch repeats the first row
        antialias = antialias and method != "area"
        got = ours(src, size, method=method, antialias=antialias, like="torch")
        np.testing.assert_allclose(got, by_torch(src, size, mode=method, antialias=antialias), rtol=0, atol=5e-4)
        if antialias:
            want = by_pillow(src, size, Image.Resampling[method.upper()])
            np.testing.assert_allclose(ours(src, size, method=method, like="pillow"), want, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("source", "code"),
    [("nv12", cv2.COLOR_YUV2RGB_NV12), ("nv21", cv2.COLOR_YUV2RGB_NV21), ("i420", cv2.COLOR_YUV2RGB_I420)],
)
def test_yuv_as_opencv(rng, source, code):
    for _ in range(40):
        frame, size = noise(rng, (3 * side(rng), 2 * side(rng)), "uint8"), (side(rng), side(rng))
        options = {
            "like": "opencv",
            "fit": pick(rng, ["stretch", "crop", "letterbox"]),
            "method": pick(rng, ["bilinear", "nearest", "bicubic"]),
        }
        pre = px.Preprocess(size, layout="NHWC", dtype="uint8", **options)
        assert_same_bytes(pre.replace(source=source, matrix="bt601")(frame), pre(cv2.cvtColor(frame, code)))


def test_yolo_is_opencv_resize_and_border(rng):
    image = noise(rng, (427, 640, 3), "uint8")
    boxed = cv2.copyMakeBorder(cv2.resize(image, (320, 214)), 5, 5, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
    want = np.float32(boxed[..., ::-1].transpose(2, 0, 1)[None]) / 255
    assert_same_bytes(px.Preprocess.yolo(320, stride=32, source="bgr")(image), want)


def run_in_onnxruntime(op, inputs, outputs, **attributes):
    def described(name, dtype):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)

    node = helper.make_node(op, list(inputs), list(outputs), **attributes)
    graph = helper.make_graph(
        [node], op, [described(n, a.dtype) for n, a in inputs.items()], [described(*o) for o in outputs.items()]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_quantize_equals_onnxruntime_on_near_ties(rng, dtype):
    scales, zero_points = np.float32(np.exp(rng.uniform(-9, 3, 300))), noise(rng, 300, dtype)
    src = np.array([near_ties(rng, scale, reach=np.iinfo(dtype).max) for scale in scales])
    (want,) = run_in_onnxruntime("QuantizeLinear", {"x": src, "s": scales, "z": zero_points}, {"y": dtype}, axis=0)
    assert_same_bytes(px.quantize(src, scales, zero_points, dtype, axis=0), want)
    assert_same_bytes(px.quantize(src.T.copy(), scales, zero_points, dtype, axis=1), want.T)


def test_quantize_dynamic_equals_onnxruntime(rng):
    for _ in range(40):
        src = np.float32(noise(rng, 5000, "float32") * rng.uniform(0.01, 9) + rng.normal())
        want = run_in_onnxruntime("DynamicQuantizeLinear", {"x": src}, {"y": "uint8", "s": "float32", "z": "uint8"})
        for got, expected in zip(px.quantize_dynamic(src), want, strict=True):
            assert_same_bytes(got, expected)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_observers_equal_their_libraries(rng, dtype, symmetric):
    for _ in range(200):
        values = np.float32(rng.normal(size=2) * np.exp(rng.uniform(-20, 5)))
        ours, kind = px.MinMaxObserver().update(values), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        limits = quant_utils.get_qmin_qmax_for_qType(kind, symmetric=symmetric)
        zero_point, scale = quant_utils.compute_scale_zp(
            np.array(values.min()), np.array(values.max()), *limits, symmetric
        )
        assert ours.qparams(dtype, symmetric=symmetric) == (scale, zero_point)
        theirs = observer.MinMaxObserver(
            getattr(torch, dtype), torch.per_tensor_symmetric if symmetric else torch.per_tensor_affine
        )
        theirs(torch.from_numpy(values))
        assert ours.qparams(dtype, symmetric=symmetric, like="torch") == tuple(
            part.item() for part in theirs.calculate_qparams()
        )


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_equals_torchvision(rng, aligned, ratio):
    src = noise(rng, (2, 5, 90, 130), "float32")
    corners = np.sort(rng.integers(-60, 500, (400, 2, 2)), 1).reshape(-1, 4) / pick(rng, [1, 10])
    rois = np.float32(np.c_[rng.integers(0, 2, 400), corners])
    want = torchvision.ops.roi_align(torch.from_numpy(src), torch.from_numpy(rois), (7, 3), 0.3, ratio, aligned).numpy()
    got = px.roi_align(
        src, rois, (7, 3), spatial_scale=0.3, sampling_ratio=ratio, aligned=aligned, layout="NCHW", like="torchvision"
    )
    np.testing.assert_allclose(got, want, rtol=0, atol=2e-6)
