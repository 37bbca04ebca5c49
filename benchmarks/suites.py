"""Which jobs are timed: the headline ones, each way in, and a sweep for slow corners."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import dask.array as da
import jobs
import numpy as np
import torch
import torchvision
from jobs import noise
from onnx.reference import ReferenceEvaluator
from PIL import Image
from timing import Job

import pixlane as px
import pixlane.dask
import pixlane.onnx
import pixlane.torch
from pixlane import cli
from pixlane.kernels import ScaleInfo, ScaleKernel
from pixlane.runtime import Tensor


def headline():
    frame, photo = noise((1080, 1920, 3), "uint8"), noise((427, 640, 3), "uint8")
    yield jobs.preprocess(frame, (384, 384), "bilinear", False)
    yield jobs.preprocess(photo, (224, 224), "bicubic", True)
    yield jobs.crops(frame, 64, (224, 224), fresh=False)
    yield jobs.crops(frame, 64, (224, 224), fresh=True)
    yield jobs.resize_like_pillow(photo, (256, 383))
    yield jobs.resize(frame, (384, 683), "bilinear", False)
    yield jobs.resize(photo, (800, 1199), "bilinear", False)
    yield jobs.resize(frame, (384, 683), "nearest")
    yield jobs.resize(frame, (320, 569), "area")
    yield jobs.resize(frame, (256, 455), "bilinear")
    yield jobs.resize(noise((3000, 4000, 3), "uint8"), (768, 1024), "lanczos")
    yield jobs.resize(noise((480, 640, 3), "float32"), (300, 400), "bilinear", False)
    yield jobs.resize(noise((1, 21, 64, 64), "float32"), (512, 512), "bilinear", False, "NCHW")
    yield jobs.resize_data_set((224, 224))
    yield jobs.roi_align(noise((1, 256, 100, 152), "float32"), "NCHW", 1000, 7, 2)
    yield jobs.roi_align(noise((1, 100, 152, 256), "float32"), "NHWC", 1000, 7, 2)
    yield jobs.quantize(noise((3, 224, 224), "float32"))
    yield jobs.min_max(frame, (0, 1))
    yield jobs.pad(noise((224, 224, 3), "uint8"), 32, "reflect")


def _pyramid(boxes, backward):
    maps = {str(level): torch.randn(1, 256, 200 >> level, 304 >> level, requires_grad=backward) for level in range(4)}
    job = maps, [torch.from_numpy(jobs.random_boxes(boxes, 800, 1216, 20, 600))], [(800, 1216)]
    grad = torch.randn(boxes, 256, 7, 7)

    def run(pooler):
        pooled = pooler(*job)
        return torch.autograd.grad(pooled, list(maps.values()), grad)[2] if backward else pooled

    ours, theirs = (
        partial(run, each.MultiScaleRoIAlign(list(maps), 7, 2)) for each in (pixlane.torch, torchvision.ops)
    )
    return Job(
        f"torch MultiScaleRoIAlign, {boxes} boxes, forward{' and backward' * backward}",
        ours,
        {"torchvision": theirs},
        1e-3,
    )


def _command(folder):
    for index in range(20):
        Image.fromarray(px.resize(noise((60, 80, 3), "uint8"), (600, 800))).save(folder / f"{index}.jpg")

    def ours():
        cli.main(
            [
                "preprocess",
                str(folder),
                "-o",
                str(folder / ".x.npy"),
                "--size",
                "224",
                "--like",
                "pillow",
                "--overwrite",
            ]
        )
        return np.load(folder / ".x.npy", "r")

    def theirs():
        images = [
            Image.open(path).resize((224, 224), Image.Resampling.BILINEAR) for path in sorted(folder.glob("*.jpg"))
        ]
        np.save(folder / ".y.npy", np.array(images, np.float32).transpose(0, 3, 1, 2) / 255)
        return np.load(folder / ".y.npy", "r")

    return Job("command: preprocess 20 JPEGs of 600x800", ours, {"Pillow + NumPy": theirs})


def ways_in():
    for source, size in [((48, 64), (32, 32)), ((720, 1280), (300, 533))]:
        picture, planes = noise((*source, 3), "uint8"), noise((1, 3, *source), "float32")
        label = f"{source[0]}x{source[1]} to {size[0]}x{size[1]}"
        function = jobs.resize(picture, size, "bilinear", False)
        kernel, dst = ScaleKernel(), Tensor(np.empty((*size, 3), np.uint8))
        kernel.configure(Tensor(picture), dst, ScaleInfo(antialias=False))
        yield function._replace(name=f"function: {label}")
        yield function._replace(
            name=f"kernel class: {label}", ours=lambda kernel=kernel, out=dst.array: kernel.run() or out
        )
        yield jobs.preprocess(picture, size, "bilinear", False)._replace(name=f"Preprocess: {label}")
        ours, theirs = (
            partial(each.interpolate, torch.from_numpy(planes), size, mode="bilinear")
            for each in (pixlane.torch, torch.nn.functional)
        )
        yield Job(f"torch interpolate: {label}", ours, {"torch": theirs}, 1e-3)
        model = jobs.onnx_model("Resize", planes, [None, None, np.array([1, 3, *size])], "float32", mode="linear")
        ours, theirs = (
            partial(ReferenceEvaluator(model, new_ops=ops).run, None, {"x": planes}) for ops in (pixlane.onnx.OPS, None)
        )
        yield Job(
            f"ONNX Resize: {label}",
            ours,
            {"its evaluator": theirs, "ONNX Runtime": jobs.by_onnxruntime(model, planes)},
            1e-3,
        )
    scene = da.from_array(noise((8192, 8192, 3), "uint8"), (2048, 2048, 3), name=False)
    ours = pixlane.dask.resize(scene, (1024, 1024), method="area")
    theirs = da.coarsen(np.mean, scene, {0: 8, 1: 8})
    yield Job(
        "Dask resize area: 8192x8192 to 1024x1024",
        partial(ours.compute, scheduler="sync"),
        {"dask coarsen": partial(theirs.compute, scheduler="sync")},
        1,
    )
    yield _pyramid(1000, backward=False)
    yield _pyramid(512, backward=True)
    with tempfile.TemporaryDirectory() as folder:
        yield _command(Path(folder))


METHODS = [
    ("nearest", False),
    ("bilinear", False),
    ("bilinear", True),
    ("bicubic", True),
    ("lanczos", True),
    ("area", False),
]


def sweep():
    for (method, antialias), dtype, layout in product(
        METHODS, ["uint8", "int8", "int16", "uint16", "float16", "float32", "float64"], ["HWC", "CHW"]
    ):
        yield jobs.resize(
            noise((301, 403, 3) if layout == "HWC" else (3, 301, 403), dtype), (173, 239), method, antialias, layout
        )
    for (method, antialias), dtype in product(METHODS[:4], ["uint8", "float32"]):
        for channels in (1, 2, 4, 5, 8, 21, 64, 600):
            yield jobs.resize(
                noise((53, 3000 // channels + 40, channels), dtype), (77, 2000 // channels + 20), method, antialias
            )
        for source, size in [
            ((2000, 2100), (20, 21)),
            ((1100, 1300), (57, 61)),
            ((31, 33), (620, 660)),
            ((900, 90), (110, 700)),
            ((90, 900), (700, 110)),
        ]:
            yield jobs.resize(noise((*source, 3), dtype), size, method, antialias, allocates=True)
        image = noise((500, 700, 4), dtype)
        for view in (
            image[50:450, 60:610],
            image[..., :3],
            image[..., 2::-1],
            image[::2, ::2],
            image.transpose(1, 0, 2),
        ):
            yield jobs.resize(view, (211, 223), method, antialias)
        yield jobs.resize(noise((300, 8, 8, 3), dtype), (14, 14), method, antialias, "NHWC")
        yield jobs.resize(noise((4, 256, 7, 7), dtype), (14, 14), method, antialias, "NCHW")
    for method, dtype, channels in product(["bilinear", "bicubic"], ["uint8", "float32"], (1, 3, 4)):
        for size in [(1150, 1460), (470, 600), (260, 330), (63, 80), (700, 90)]:
            yield jobs.resize(noise((520, 660, channels), dtype), size, method, antialias=False)
    for dtype, (source, size) in product(["uint8", "uint16"], [((480, 640), (240, 320)), ((1500, 30), (750, 15))]):
        yield jobs.resize(noise((*source, 1), dtype), size, "bilinear", False)
    for dtype, size in product(["uint8", "float32"], [(200, 660), (800, 660), (520, 250)]):  # one axis keeps its size
        yield jobs.resize(noise((520, 660, 3), dtype), size, "bicubic")
    yield jobs.resize(noise((2, 9000, 3), "float32"), (2, 700), "area")
    yield jobs.resize(noise((2, 32, 1, 4000), "float32"), (1, 1500), "bilinear", True, "NCHW")
    for source, size in [((9000, 1, 1), (14000, 1)), ((9000, 6, 1), (7000, 6)), ((9000, 12, 1), (11000, 2))]:  # thin
        yield jobs.resize(noise(source, "float32"), size, "bilinear", False)
    yield jobs.resize(noise((1080, 1920, 3), "uint8"), (540, 960), "area")
    yield jobs.resize(noise((2400, 3200, 1), "uint8"), (8, 9), "lanczos")
    for dtype, source in [("uint8", (3000, 4000, 3)), ("float32", (1500, 2000, 3))]:  # beyond the caches
        yield jobs.resize(noise(source, dtype), (143, 190), "area")
        yield jobs.resize(noise(source, dtype), (190, 254), "bilinear")
    for shape, dtype in [((700, 1024, 1), "float32"), ((1080, 1920, 3), "uint8")]:
        rotated = np.rot90(noise(shape, dtype))
        yield jobs.resize(rotated, (970, 650), "bilinear", False)
        yield jobs.pad(rotated, 8, "reflect")
    yield jobs.resize(noise((700, 1024, 4), "uint8"), (155, 227), "bilinear")  # all its rows share a cache set
    yield jobs.resize(noise((768, 1366, 3), "uint8"), (224, 224), "bicubic")  # or nearly
    for dtype in ("uint16", "float32"):
        yield jobs.resize(noise((1200, 1300, 4), dtype), (12, 13), "lanczos")
    yield jobs.resize(noise((427, 640, 3), "uint8"), (224, 335), "bicubic")
    yield jobs.resize(noise((400, 500, 3), "uint8"), (520, 700), "lanczos")
    yield jobs.resize(noise((70, 170, 3), "float32"), (140, 710), "bilinear", False)
    yield jobs.resize(noise((11, 3, 3), "int16"), (280, 740), "bicubic", False)
    for method, channels, like in product(["bilinear", "bicubic"], (3, 4), [None, "torch"]):
        for source, size in [((1000, 600), (370, 290)), ((2400, 3200), (224, 298))]:
            yield jobs.resize(noise((*source, channels), "uint8"), size, method, like=like)
    yield jobs.resize(noise((2, 64, 16, 16), "float32")[..., 1:15, 1:15], (7, 7), "bicubic", True, "NCHW")
    yield jobs.resize(noise((224, 224, 3), "uint8"), (224, 224), "bilinear", False)
    yield jobs.resize(noise((4, 128, 24, 8), "float32"), (72, 24), "bilinear", False, "NCHW")
    yield jobs.resize(noise((28, 28, 1), "uint8"), (224, 224), "nearest")
    yield jobs.resize(noise((4, 256, 11, 5), "float32"), (3, 1), "bilinear", False, "NCHW")
    deep = noise((1, 56, 56, 64), "float32")
    for size in [(28, 28), (112, 112)]:
        yield jobs.resize(deep.transpose(0, 3, 1, 2), size, "bilinear", False, "NCHW")
    for images in (tiny := noise((256, 28, 28, 3), "uint8"), list(tiny), list(tiny[:8])):
        yield jobs.preprocess_batch(images, (32, 32))
    yield jobs.preprocess_batch(tiny, (28, 28))
    for source, size in product(["nv12", "i420"], [(720, 1280), (360, 640), (96, 96)]):
        yield jobs.preprocess_yuv(source, (720, 1280), size)
    yield jobs.roi_align(noise((1, 200, 300, 3), "float32"), "NHWC", 30, 64, 0)
    yield jobs.roi_align(noise((2, 256, 100, 36), "float32"), "NCHW", 120, 1, 1)
    yield jobs.roi_align(noise((1, 256, 128, 128), "float32"), "NCHW", 100, 7, 2)  # all planes share a cache set
    yield jobs.roi_align(noise((1, 80, 50, 60), "float32"), "NCHW", 200, 7, 2)  # its last slab is thin
    for channels, layout, count in product((1, 3, 16, 600), ("NCHW", "NHWC"), (3, 200)):
        yield jobs.roi_align(
            noise([{"N": 1, "C": channels}.get(axis, 57) for axis in layout], "float32"), layout, count, 7, 0
        )
    for shape, axis in [((9,), None), ((301, 403, 3), 2), ((64, 300, 3, 3), 0), ((64, 300, 3, 3), 1), ((90, 5000), 1)]:
        yield jobs.quantize(noise(shape, "float32"), axis)
    picture = noise((301, 403, 3), "float32")
    for view, axis in [(picture[:, ::2], None), (picture[:, ::-1], 2), (picture.transpose(2, 0, 1), 0)]:
        yield jobs.quantize(view, axis)
    yield jobs.quantize(noise((3000, 40), "float32")[:, ::-1], None)
    yield jobs.quantize(noise((128, 200, 3, 3), "float32")[:, :, ::-1], 0)
    yield jobs.quantize(deep.transpose(0, 3, 1, 2), None)
    yield jobs.quantize(noise((2, 197, 12, 64), "float32").swapaxes(1, 2), None)  # attention heads
    yield jobs.quantize(noise((3, 3, 200, 160), "float32").transpose(3, 2, 0, 1), 0)
    yield jobs.quantize(noise((9000, 64), "float32"), 0)  # weights in groups
    for dtype, axis in product(["uint8", "int16", "int64", "float16", "float32", "float64"], [None, 0, 1, 2, (0, 1)]):
        yield jobs.min_max(noise((301, 403, 3), dtype), axis)
    for view, axis in [
        (noise((2048, 49), "float32"), 1),
        (noise((20000, 21), "uint8"), 1),
        (noise((500, 700, 3), "uint8")[..., 0], None),
        (noise((500, 700, 3), "uint8")[::2, ::2], (0, 1)),
        (noise((4, 40, 9, 100), "uint8"), 2),
        (noise((2, 200, 300), "float32"), 0),
        (noise((1800, 150), "uint8")[:, 20:130], None),
        (noise((3, 270, 900), "uint8").T, 2),
        (noise((3000, 11, 7), "float32"), 1),
        (noise((200, 256, 3, 3), "int8"), (0, 2, 3)),
        (noise(9, "float32"), None),
    ]:
        yield jobs.min_max(view, axis)
    for mode, width, dtype in product(["constant", "replicate", "reflect"], (1, 5), ["uint8", "float32"]):
        yield jobs.pad(noise((301, 403, 3), dtype), width, mode)
        yield jobs.pad(noise((6, 500, 8), dtype), width, mode, "CHW")
        yield jobs.pad(noise((4, 64, 14, 14), dtype), width, mode, "NCHW")
    yield jobs.pad(noise((4, 128, 64, 64), "float32"), 3, "reflect", "NCHW")
    yield jobs.pad(noise((1, 256, 28, 28), "float32"), 1, "reflect", "NCHW")
    yield jobs.pad(noise((64, 64, 3, 3), "uint8"), 1, "replicate", "NCHW")
    yield jobs.shortest_edge_data_set(256)
    yield jobs.pad_data_set(16)
    yield jobs.min_max_data_set()
