"""Prints, for each hot entry point, its innermost loops as the target's assembly. It runs none of them."""

import json
import re

from pixlane.kernels.fill_border.steps import border_filler
from pixlane.kernels.min_max.scan import scan_for, scanner
from pixlane.kernels.quantization.convert import conversion, converter
from pixlane.kernels.roi_align.backward import spread_gradients
from pixlane.kernels.roi_align.channels import pool_channels
from pixlane.kernels.roi_align.planes import PLANAR, pool_planes
from pixlane.kernels.roi_align.pooling import form_for
from pixlane.kernels.rows.pick import pick_bytes
from pixlane.kernels.rows.transpose import transposer
from pixlane.kernels.scale.arithmetic import form
from pixlane.kernels.scale.blend import blend
from pixlane.kernels.scale.corners import looked_up_corners
from pixlane.kernels.scale.dots import dot_taps
from pixlane.kernels.scale.ending import ending
from pixlane.kernels.scale.halving import halving
from pixlane.kernels.scale.neighbours import blend_neighbours, neighbour_corners
from pixlane.kernels.scale.pairs import pairs
from pixlane.kernels.scale.pixel_corners import pixel_corners
from pixlane.kernels.scale.pixels import blend_pixels
from pixlane.kernels.scale.runs import sum_runs
from pixlane.kernels.scale.stretches import blend_stretches, stretch_corners
from pixlane.kernels.scale.windows import blend_windows, window_corners
from pixlane.kernels.scale.yuv import yuv_to_rgb
from pixlane.simd.kinds import F16, F32, I16, I32, U8, U16
from pixlane.simd.target import TARGET

FLOATS, BYTES = form(F32, F32, F32, "even"), form(U8, I16, I16, "up", True)
VARIANTS = {
    "blend bytes": blend(BYTES),
    "blend words": blend(form(U8, I32, U8, "up", True)),
    "blend shorts": blend(form(I16, I16, U8, "even")),
    "blend floats": blend(FLOATS),
    "blend halves": blend(form(F16, F32, F32, "even")),
    "pixels": blend_pixels(FLOATS, 16),
    "corners": pixel_corners(FLOATS, 16, True),
    "looked-up corners": looked_up_corners(BYTES, form(I16, I16, U8, "even", False, 0), False),
    "halving": halving(form(I16, I16, U8, "even", False, 0), 1, False),
    "neighbours": blend_neighbours(FLOATS, 4),
    "neighbour corners": neighbour_corners(FLOATS, 4, 4, True),
    "pairs": pairs(BYTES),
    "runs": sum_runs(BYTES),
    "pick": pick_bytes(),
    "transpose words": transposer(U16),
    "transpose bytes": transposer(U8),
    "ending": ending(F32, 3, True, False),
    "yuv": yuv_to_rgb("nv12", True),
    "roi channels": pool_channels(form_for(F32, False), 32, False),
    "roi planes": pool_planes(form_for(F32, False), 8, PLANAR),
    "roi backward": spread_gradients(F32, 32),
    "quantize": converter(conversion(F32, U8, False)),
    "dequantize": converter(conversion(U8, F32, False)),
    "min_max floats": scanner(scan_for(F32, F32, False)),
    "min_max bytes": scanner(scan_for(U8, U8, False)),
    "border": border_filler(),
}
if TARGET.vector_bytes >= 32:
    VARIANTS["window corners"] = window_corners(FLOATS, 4, True)
    VARIANTS["windows"] = blend_windows(FLOATS)
if TARGET.vector_bytes == 32:
    VARIANTS["dots"] = dot_taps(form(U8, I32, U8, "up", True), 4)
    VARIANTS["stretch corners"] = stretch_corners(FLOATS)
    VARIANTS["stretches"] = blend_stretches(FLOATS)
if TARGET.vector_bytes == 64:
    VARIANTS["roi turned"] = pool_channels(form_for(F32, False), 128, True)


def innermost_loops(assembly):
    lines = [
        " ".join(re.split(r"//|# ", line)[0].split()) for line in assembly.splitlines() if not re.match(r"\s+\.", line)
    ]
    labels = {line[:-1]: index for index, line in enumerate(lines) if line.endswith(":")}
    jumps = [(labels.get(line.split()[-1], end), end) for end, line in enumerate(lines) if line]
    loops = [(start, end) for start, end in jumps if start < end]
    inner = [
        loop
        for loop in loops
        if not any(loop[0] <= other[0] and other[1] <= loop[1] and other != loop for other in loops)
    ]
    return [[line for line in lines[start : end + 1] if line and line[-1] != ":"] for start, end in inner]


print(json.dumps([TARGET.isa, {name: innermost_loops(variant.assembly()) for name, variant in VARIANTS.items()}]))
