"""Each kind of job, for pixlane and for the peers that can do it, each in its fastest documented form."""

import itertools
from functools import partial

import cv2
import cykooz_resizer as fir
import numpy as np
import onnxruntime
import torch
import torchvision
from onnx import helper, numpy_helper
from PIL import Image
from timing import Job

import pixlane as px

RNG = np.random.default_rng(0)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
CV_METHODS = {
    "nearest": cv2.INTER_NEAREST_EXACT,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}
FIR_FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}


def noise(shape, dtype):
    """Integers keep clear of their limits, where peers that clip between passes would differ."""
    if np.dtype(dtype).kind == "f":
        return RNG.standard_normal(shape, np.float32).astype(dtype)
    return (RNG.integers(40, 90, shape, np.uint8)).astype(dtype)


def describe(array):
    return f"{array.dtype} {'x'.join(map(str, array.shape))}{'' if array.flags.c_contiguous else ' view'}"


def as_nchw(array, layout):
    tensor = torch.from_numpy(array if len(layout) == 4 else array[None])
    return tensor.permute(0, 3, 1, 2) if layout.endswith("C") else tensor


def in_layout(tensor, layout):
    return tensor.permute(0, 2, 3, 1) if layout.endswith("C") else tensor


def onnx_model(op, x, constants, dtype, **attributes):
    def value(name, of):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(of)), None)

    names = ["" if constant is None else f"c{index}" for index, constant in enumerate(constants)]
    tensors = [numpy_helper.from_array(np.asarray(c), name) for c, name in zip(constants, names, strict=True) if name]
    node = helper.make_node(op, ["x", *names], ["y"], **attributes)
    graph = helper.make_graph([node], op, [value("x", x.dtype)], [value("y", dtype)], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def by_onnxruntime(model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return partial(onnxruntime.InferenceSession(model.SerializeToString(), options).run, None, {"x": x})


def by_fast_image_resize(src, size, method):
    kind = {1: fir.PixelType.U8, 3: fir.PixelType.U8x3, 4: fir.PixelType.U8x4}[src.shape[2]]
    source = fir.ImageData(src.shape[1], src.shape[0], kind, src.tobytes())
    target = fir.ImageData(*size[::-1], kind)
    options = fir.ResizeOptions(fir.ResizeAlg.convolution(fir.FilterType[FIR_FILTERS[method]]), use_alpha=False)
    return partial(fir.Resizer().resize, source, target, options)


def resize(src, size, method, antialias=True, layout="HWC", allocates=False, like=None):
    is_sharper = method == "bicubic" and not antialias  # the peers' cubic is then another
    options = {"method": method, "antialias": antialias, "layout": layout, "like": "opencv" if is_sharper else like}
    result, peers, antialias = px.resize(src, size, **options), {}, antialias and method in FIR_FILTERS
    out, is_picture = None if allocates else result, layout == "HWC" and src.dtype == np.uint8
    if method != "area" and src.dtype.name in ("uint8", "float32", "float64", "float16") and min(src.strides) > 0:
        tensor, mode = as_nchw(src, layout), method.replace("nearest", "nearest-exact")
        if src.dtype != np.float16 or not antialias:
            peers["torch"] = lambda: in_layout(
                torch.nn.functional.interpolate(tensor, size, mode=mode, antialias=antialias), layout
            )
    if (
        layout == "HWC"
        and not antialias
        and method in CV_METHODS
        and src.dtype.name not in ("int8", "float16")
        and src.shape[2] <= 4
    ):
        peers["OpenCV"] = partial(cv2.resize, src, size[::-1], out, interpolation=CV_METHODS[method])
    if is_picture and antialias and src.shape[2] in (1, 3, 4) and src.flags.c_contiguous and not like:
        peers["fast_image_resize"] = by_fast_image_resize(src, size, method)
    name = f"resize {method}{' antialiased' * antialias} {layout} {describe(src)} to {size[0]}x{size[1]}"
    name += ", no out" * allocates + f", like {like}" * bool(like)
    return Job(
        name,
        partial(px.resize, src, size, out=out, **options),
        peers,
        2 if src.dtype.kind != "f" else 0.02,
        src.nbytes + result.nbytes,
        f"resize {method} {antialias} {src.dtype}",
    )


def resize_like_pillow(src, size):
    theirs = partial(Image.fromarray(src).resize, size[::-1], Image.Resampling.BICUBIC)
    ours = partial(px.resize, src, size, method="bicubic", like="pillow")
    return Job(f"resize bicubic like Pillow {describe(src)} to {size[0]}x{size[1]}", ours, {"Pillow": theirs})


def on_new_sizes(name, ours, peer, theirs, tolerance=0, checked=slice(None)):
    """Every call brings another size, so planning counts. The `checked` results must have one shape."""
    pixels = noise(700 * 700 * 3, "uint8")
    images = [pixels[: h * w * 3].reshape(h, w, 3) for h, w in RNG.integers(250, 700, (9000, 2))]

    def streaming(function):
        stream = itertools.cycle(images)
        return lambda: [function(next(stream)) for _ in range(32)][checked]

    name = f"{name}, 32 uint8 images of new sizes"
    return Job(name, streaming(ours), {peer: streaming(theirs)}, tolerance, 32 * 475 * 475 * 3, "new sizes")


def resize_data_set(size):
    ours, theirs = partial(px.resize, size=size, antialias=False), partial(cv2.resize, dsize=size[::-1])
    return on_new_sizes(f"resize bilinear to {size[0]}x{size[1]}", ours, "OpenCV", theirs, 2)


def shortest_edge_data_set(edge):
    """The result's width varies too, so few images share their tables."""

    def size(image):
        return tuple(edge * side // min(image.shape[:2]) for side in image.shape[:2])

    def ours(image):
        return px.resize(image, size(image), antialias=False)

    def theirs(image):
        return cv2.resize(image, size(image)[::-1])

    return on_new_sizes(f"resize bilinear to a shortest edge of {edge}", ours, "OpenCV", theirs, 2, checked=-1)


def pad_data_set(width):
    theirs = partial(
        cv2.copyMakeBorder, top=width, bottom=width, left=width, right=width, borderType=cv2.BORDER_CONSTANT
    )
    return on_new_sizes(f"pad constant {width}", partial(px.pad, width=width), "OpenCV", theirs, checked=-1)


def min_max_data_set():
    return on_new_sizes("min_max", px.min_max, "NumPy", lambda image: (image.min(), image.max()))


def random_boxes(count, height, width, least, most):
    sides = np.minimum(
        np.exp(RNG.uniform(np.log(least), np.log(most), (count, 1))) * RNG.uniform(0.7, 1.4, (count, 2)),
        (width, height),
    )
    corners = RNG.random((count, 2)) * ((width, height) - sides)
    return np.float32(np.c_[corners, corners + sides])


def roi_align(src, layout, count, side, ratio):
    tensor = as_nchw(src, layout)
    rois = np.insert(random_boxes(count, *tensor.shape[2:], 4, 32), 0, 0, axis=1)
    ours = partial(px.roi_align, src, rois, (side, side), sampling_ratio=ratio, layout=layout)
    theirs = partial(torchvision.ops.roi_align, tensor, torch.from_numpy(rois), side, 1.0, ratio, True)
    name = f"roi_align {layout} {describe(src)}, {count} boxes to {side}x{side}"
    out, peers = ours(), {"torchvision": lambda: in_layout(theirs(), layout)}
    covered = np.prod(rois[:, 3:] - rois[:, 1:3] + 1, axis=1).sum() * tensor.shape[1] * src.itemsize
    return Job(name, partial(ours, out=out), peers, 1e-3, covered + out.nbytes, "roi_align")


def quantize(src, axis=None):
    scale = np.float32(0.03 if axis is None else RNG.uniform(0.02, 0.04, src.shape[axis]))
    zero_point, out = np.zeros(scale.shape, np.int8), np.empty(src.shape, np.int8)
    model = onnx_model("QuantizeLinear", src, [scale.astype(src.dtype), zero_point], "int8", axis=axis or 0)
    ours = partial(px.quantize, src, scale, zero_point, "int8", axis=axis, out=out)
    return Job(
        f"quantize {describe(src)} to int8, axis {axis}",
        ours,
        {"ONNX Runtime": by_onnxruntime(model, src)},
        1,
        src.nbytes + out.nbytes,
        "quantize",
    )


def min_max(src, axis=None):
    peers = {"NumPy": lambda: (src.min(axis), src.max(axis))}
    if not isinstance(axis, tuple) and src.dtype.name not in ("uint16", "uint32", "uint64"):
        peers["torch"] = partial(torch.aminmax, torch.from_numpy(src), dim=axis)
    elif axis == (0, 1) and src.flags.c_contiguous:
        peers["torch"] = partial(torch.aminmax, torch.from_numpy(src).flatten(0, 1), dim=0)
    ours = partial(px.min_max, src, axis)
    nbytes = src.nbytes + np.array(ours()).nbytes
    return Job(f"min_max {describe(src)}, axis {axis}", ours, peers, 0, nbytes, "min_max")


def pad(src, width, mode, layout="HWC"):
    out = px.pad(src, width, layout=layout)
    widths = [(width, width) if axis in "HW" else (0, 0) for axis in layout]
    peers = {"NumPy": partial(np.pad, src, widths, mode.replace("replicate", "edge"))}
    if layout == "HWC" and src.shape[2] <= 4:
        kind = {"constant": cv2.BORDER_CONSTANT, "replicate": cv2.BORDER_REPLICATE, "reflect": cv2.BORDER_REFLECT_101}[
            mode
        ]
        peers["OpenCV"] = partial(cv2.copyMakeBorder, src, *[width] * 4, kind, out)
    else:
        peers["torch"] = partial(torch.nn.functional.pad, as_nchw(src, layout), [width] * 4, mode)
    ours = partial(px.pad, src, width, mode=mode, layout=layout, out=out)
    return Job(f"pad {mode} {width} {layout} {describe(src)}", ours, peers, 0, src.nbytes + out.nbytes, "pad")


def with_tables(resizers, size):
    """Each resizer's pixels, normalized into a ready NCHW batch by OpenCV's table lookup."""
    out = np.empty((len(resizers), 3, *size), np.float32)
    tables = (np.arange(256, dtype=np.float32) / 255 - MEAN[:, None]) / STD[:, None]

    def call():
        for resizer, planes in zip(resizers, out, strict=True):
            for pixels, table, plane in zip(
                cv2.split(np.asarray(resizer()).reshape(*size, 3)), tables, planes, strict=True
            ):
                cv2.LUT(pixels, table, plane)
        return out

    return call


def preprocess(src, size, method, antialias):
    pre = px.Preprocess(size, method=method, antialias=antialias, mean=MEAN, std=STD)
    resizers = resize(src, size, method, antialias).peers
    peers = {
        f"{name} + tables": with_tables([call], size) for name, call in resizers.items() if name != "fast_image_resize"
    }
    name = f"Preprocess {method}{' antialiased' * antialias} {describe(src)} to {size[0]}x{size[1]}"
    return Job(name, partial(pre, src, pre(src)), peers, 0.04)


def preprocess_batch(images, size):
    pre = px.Preprocess(size, antialias=False, mean=MEAN, std=STD)
    peer = with_tables([partial(cv2.resize, image, size[::-1]) for image in images], size)
    name = f"Preprocess {len(images)} of {describe(images[0])} in one {type(images).__name__} to {size[0]}x{size[1]}"
    nbytes = np.size(images) + (out := pre(images)).nbytes
    return Job(name, partial(pre, images, out), {"OpenCV + tables": peer}, 0.04, nbytes, "Preprocess")


def preprocess_yuv(source, frame, size):
    """In OpenCV's arithmetic, which converts before it resizes."""
    src, pixels = noise((frame[0] * 3 // 2, frame[1]), "uint8"), np.empty((1, *frame, 3), np.uint8)
    pre = px.Preprocess(size, source=source, matrix="bt601", like="opencv", layout="NHWC", dtype="uint8")
    code, out, resized = getattr(cv2, f"COLOR_YUV2RGB_{source.upper()}"), pre(src), np.empty((1, *size, 3), np.uint8)

    def peer():
        cv2.cvtColor(src, code, pixels[0])
        if size == frame:
            return pixels
        cv2.resize(pixels[0], size[::-1], resized[0])
        return resized

    name = f"Preprocess {source} {frame[0]}x{frame[1]} to {size[0]}x{size[1]}"
    return Job(name, partial(pre, src, out), {"OpenCV": peer}, 0, src.nbytes + out.nbytes, "YUV")


def crops(src, count, size, fresh):
    """With `fresh`, every call has other boxes, as behind a detector."""
    sets = [np.rint(random_boxes(count, *src.shape[:2], 40, 400)).astype(int) for _ in range(300 if fresh else 1)]
    pre = px.Preprocess(size, antialias=False, mean=MEAN, std=STD)
    mine = itertools.cycle(sets)
    theirs = itertools.cycle(sets)
    boxes = []

    def one(index):
        left, top, right, bottom = boxes[index]
        return cv2.resize(src[top:bottom, left:right], size[::-1])

    loop = with_tables([partial(one, index) for index in range(count)], size)
    out = pre.crops(src, sets[0])

    for seen in sets[-30:]:  # as in a running service, most widths and heights have come up before
        pre.crops(src, seen, out)

    def peer():
        boxes[:] = next(theirs).tolist()
        return loop()

    name = f"crops, {count} {'new' if fresh else 'known'} boxes to {size[0]}x{size[1]}"
    return Job(name, lambda: pre.crops(src, next(mine), out), {"OpenCV + tables": peer}, 0.04)
