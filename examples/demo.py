"""A photograph to a model's input, timed beside the usual way, and a picture of all five kernels at work.

The photograph is NASA's portrait of Eileen Collins, in the public domain, as scikit-image ships it.
"""

import sys
import timeit
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw

import pixlane as px
from pixlane.kernels import ScaleInfo, ScaleKernel
from pixlane.runtime import TensorInfo

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
TILE, CAPTION = 192, 24
photo = skimage.data.astronaut()
picture = Image.fromarray(photo)


def microseconds(call):
    call()
    return min(timeit.repeat(call, number=10, repeat=15)) * 1e5


def the_usual_way():
    pixels = np.asarray(picture.resize((256, 256), Image.Resampling.BICUBIC).crop((16, 16, 240, 240)))
    return np.ascontiguousarray(((np.float32(pixels) / 255 - MEAN) / STD).transpose(2, 0, 1)[None])


def time_preprocess():
    pre = px.Preprocess((224, 224), fit="crop", shortest_edge=256, method="bicubic", like="pillow", mean=MEAN, std=STD)
    ours, theirs = microseconds(lambda: pre(photo)), microseconds(the_usual_way)
    print(
        f"A {photo.shape} photograph to a float32 {pre(photo).shape} model input, on {px.get_num_threads()} thread(s)"
    )
    print(f"  pixlane {ours:.0f} us, Pillow and NumPy {theirs:.0f} us: {theirs / ours:.1f}x")
    print(f"  values that differ: {np.count_nonzero(pre(photo) != the_usual_way())}\n")


def time_resize(method):
    kernel, resample = ScaleKernel(), Image.Resampling["BOX" if method == "area" else method.upper()]
    kernel.configure(TensorInfo(photo.shape, "uint8"), TensorInfo((224, 224, 3), "uint8"), ScaleInfo(method))
    ours = microseconds(lambda: px.resize(photo, (224, 224), method=method))
    theirs = microseconds(lambda: picture.resize((224, 224), resample))
    print(f"  {method:9}{kernel.name:36}{ours:6.0f} us, Pillow {theirs:5.0f} us")


def shrunk(method, antialias=True):
    """To 64 pixels, and shown with each of those enlarged."""
    return px.resize(px.resize(photo, (64, 64), method=method, antialias=antialias), (TILE, TILE), method="nearest")


def tiles():
    """Three rows of six."""
    yield from (
        (f"shrink: {method}", shrunk(method)) for method in ("nearest", "bilinear", "bicubic", "lanczos", "area")
    )
    yield "bilinear, no antialiasing", shrunk("bilinear", antialias=False)
    eye = photo[88:112, 192:216]
    yield from (
        (f"enlarge: {m}", px.resize(eye, (TILE, TILE), method=m)) for m in ("nearest", "bilinear", "bicubic", "lanczos")
    )
    face, patch = px.roi_align(photo, [[0, 150.5, 30.5, 300.5, 180.5], [0, 125, 305, 215, 395]], (TILE, TILE))
    yield from (("roi_align: box 1", face), ("roi_align: box 2", patch))

    small = px.resize(photo, (TILE, TILE))
    yield "quantize: 4 levels", np.uint8(px.dequantize(px.quantize(np.float32(small), 85), 85))
    faded = small // 3 + np.uint8([120, 90, 40])
    low, high = px.min_max(faded, axis=(0, 1))
    yield "a faded copy", faded
    yield "stretched by its min_max", px.quantize(px.dequantize(faded, 1, low, axis=2), (high - low) / 255, axis=2)
    yield "pad: reflect", px.pad(px.resize(photo, (TILE - 80, TILE - 80)), 40, mode="reflect")
    yield "fill_border: replicate", px.fill_border(small.copy(), 32, mode="replicate")
    yield "Preprocess: letterbox", px.Preprocess.yolo(TILE, layout="NHWC", dtype="uint8", like=None)(photo[:300])[0]


def draw(path):
    sheet = Image.new("RGB", (6 * (TILE + 6) + 6, 3 * (TILE + CAPTION) + 6), "white")
    for index, (caption, pixels) in enumerate(tiles()):
        x, y = 6 + index % 6 * (TILE + 6), 6 + index // 6 * (TILE + CAPTION)
        sheet.paste(Image.fromarray(pixels), (x, y))
        ImageDraw.Draw(sheet).text((x, y + TILE + 3), caption, fill="black", font_size=14)
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)
    print(f"\nWrote {path}")


time_preprocess()
print("Resize to 224x224")
for name in ("nearest", "bilinear", "bicubic", "lanczos", "area"):
    time_resize(name)
draw(Path(sys.argv[1] if sys.argv[1:] else "build/demo.png"))
