"""Prints the instruction set, and a digest of the integer results of each function on fixed inputs."""

import hashlib
import json
from collections import defaultdict
from itertools import product

import numpy as np
from helpers import near_ties, noise, pick, side

import pixlane as px
from pixlane.simd.target import TARGET

METHODS = ["nearest", "bilinear", "bicubic", "lanczos", "area"]


def results(rng):
    for _ in range(400):
        dtype, like = pick(
            rng,
            [("uint8", like) for like in (None, None, "pillow", "opencv", "torch")]
            + [("int8", None), ("int16", None), ("uint16", None)],
        )
        src, method = noise(rng, (side(rng, 300), side(rng, 300), pick(rng, [1, 3, 4, 20])), dtype), pick(rng, METHODS)
        antialias, border = method == "lanczos" or bool(rng.integers(2)), pick(rng, [None, None, "constant"])
        options = {"method": method, "antialias": antialias, "border": border, "border_value": 9, "like": like}
        yield "resize", px.resize(src, (side(rng), side(rng)), layout="HWC", **options)
    for size in [(2, 3), (40, 50)]:
        yield "resize", px.resize(noise(rng, (1500, 900), "uint8"), size, method="lanczos")
        yield (
            "resize",
            px.resize(noise(rng, (30, 90), "uint8"), size, quantization=(0.1, 3), out_quantization=(0.07, 9)),
        )
    for _ in range(40):
        layout, channels = pick(rng, ["CHW", "HWC"]), pick(rng, [3, 64])
        src, rois = (
            noise(rng, [channels if axis == "C" else 20 for axis in layout], "uint8"),
            rng.uniform(-3, 23, (9, 5)) * [0, 1, 1, 1, 1],
        )
        yield "roi_align", px.roi_align(src, rois, (5, 7), layout=layout, mode=pick(rng, ["avg", "max"]))
    for dtype in ["uint8", "int8", "int16"] * 10:
        src = np.append(
            near_ties(rng, scale := rng.uniform(0.001, 3)), np.float32([np.nan, np.inf, -1e30])[: rng.integers(4)]
        )
        yield "quantize", (codes := px.quantize(src, scale, 5, dtype))
        yield "quantize", px.requantize(codes, (scale, 5), (0.7, 1))
        yield "quantize", px.quantize_dynamic(src[:3000], dtype)[0]
        yield "min_max", np.array(px.min_max(codes[:3000].reshape(-1, 3), 0))
        yield "pad", px.pad(codes[:3000].reshape(20, 50, 3), side(rng), mode="reflect")
    for _ in range(60):
        source, like = pick(rng, ["rgb", "nv12", "i420"]), pick(rng, [None, "opencv"])
        options = {
            "source": source,
            "matrix": None if source == "rgb" else "bt709",
            "layout": pick(rng, ["NCHW", "NHWC"]),
        }
        pre = px.Preprocess(
            (side(rng), side(rng)),
            fit="letterbox",
            like=like,
            mean=0.4,
            std=0.2,
            dtype="int8",
            quantization=(pick(rng, [0.02, 2 / 51]), 1),
            **options,
        )
        yield "preprocess", pre(noise(rng, (3 * side(rng), 2 * side(rng), *[3][: source == "rgb"]), "uint8"))
    for dtype, channels, width in product(["uint8", "int16", "uint16"], [1, 3], [5, 100]):
        yield "halving", px.resize(noise(rng, (20, 2 * width, channels), dtype), (10, width), method="area")
    for shape, size in [((300, 4001), (4, 2)), ((90_001, 40), (2, 30))]:  # one pass, and then both, in floats
        yield "resize", px.resize(noise(rng, shape, "uint8"), size)
    for shape, size in [((900, 700), (7, 600)), ((20, 2000, 3), (30, 11))]:
        yield "blocks", px.resize(noise(rng, shape, "uint16"), size, method="bicubic")


digests = defaultdict(hashlib.sha256)
for name, result in results(np.random.default_rng(0)):
    digests[name].update(result.tobytes())
print(json.dumps([TARGET.isa, {name: digest.hexdigest()[:16] for name, digest in digests.items()}]))
