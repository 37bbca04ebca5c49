"""No byte outside an array is touched, no input crashes, and memory stays in proportion."""

import os
import signal

import numpy as np
import pytest
from helpers import output_of, peak_memory, run_python, start_python

import pixlane as px

# With it, CPython checks the bytes around each block, scratch memory included, when the block is freed.
CHECKED_HEAP = {"PYTHONMALLOC": "debug"}


RESIZES = ["resize", "few_rows", "thin", "halving", "stretches", "dots", "small_planes", "deep_planes", "rotated"]


@pytest.mark.parametrize("family", [*RESIZES, "roi_align", "elementwise", "borders", "preprocess"])
def test_arrays_against_inaccessible_pages(family):
    assert int(run_python(f"import guarded; guarded.run({family!r})", **CHECKED_HEAP)) > 4000


@pytest.mark.parametrize(("offset", "status"), [(0, 0), (1, -signal.SIGSEGV), (-1, -signal.SIGSEGV)])
def test_the_pages_catch_a_kernel_that_is_one_byte_off(offset, status):
    process = start_python(f"import guarded; guarded.run_a_faulty_kernel({offset})")
    process.communicate()
    assert process.returncode == status


def test_hostile_arguments():
    right, _, refused, _ = run_python("import hostile; hostile.run(0, 4000)", **CHECKED_HEAP).split()
    assert int(right) > 1000 and int(refused) > 1000


def test_what_is_past_a_limit_is_refused_before_it_takes_memory():
    code = """
        import resource, numpy as np, pixlane as px
        image, boxes = np.zeros((8, 8, 3), np.uint8), [[0, 0, 0, 4, 4]]
        px.resize(image, (4, 4))
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for call in [
            lambda: px.resize(image, (1, 2**24 + 1)),
            lambda: px.resize(np.broadcast_to(image[:1, :1], (2**24 + 1, 1, 3)), (1, 1)),
            lambda: px.roi_align(image, boxes, (1, 4097)),
            lambda: px.roi_align(image, boxes, (1, 1), sampling_ratio=10**9),
            lambda: px.pad(image, 2**40),
            lambda: px.Preprocess((9, 9), fit="crop", shortest_edge=2**24)(image[:1]),
            lambda: px.resize(image, (2**24, 2**24)),
            lambda: px.pad(image, 2**22),
            lambda: px.Preprocess((2**24, 2**24))(image),
        ]:
            try:
                call()
            except (ValueError, MemoryError) as error:
                print("V" if isinstance(error, ValueError) else "M", end="")
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 50_000
    """
    assert run_python(code) == "VVVVVVMMM"


@pytest.mark.parametrize(
    "job",
    [
        lambda n: px.resize(np.zeros((1, 1000 * n), np.uint8), (1000 * n, 1)),
        lambda n: px.resize(np.zeros((1000 * n, 1), np.float32), (1, 1000 * n), method="lanczos"),
        lambda n: px.roi_align(np.zeros((8, 100 * n), np.float32), [[0, 0, 0, 100 * n, 8]], (2, 2), mode="max"),
    ],
)
def test_memory_grows_in_proportion(threads, job):
    threads(1)
    assert peak_memory(lambda: job(100)) < 11 * peak_memory(lambda: job(10))


@pytest.mark.parametrize(
    ("dtype", "method"), [("uint8", "bicubic"), ("uint16", "bilinear"), ("int16", "area"), ("float32", "area")]
)
def test_extreme_sizes_compile_few_variants(dtype, method):
    code = f"""
        import numpy as np
        from pixlane.kernels import ScaleInfo, ScaleKernel
        from pixlane.runtime import TensorInfo
        from pixlane.simd.language import VARIANTS
        sizes = np.exp(np.random.default_rng(0).uniform(0, 8.5, (3000, 4))).astype(int).tolist()
        for height, width, *size in [*sizes, (200, 300, 100, 150)]:
            src, dst = (TensorInfo((*sides, 3), "{dtype}", layout="HWC") for sides in ((height, width), size))
            ScaleKernel().configure(src, dst, ScaleInfo("{method}"))
        print(sum(not variant.name.endswith("()") for variant in VARIANTS))
    """
    assert 8 <= int(run_python(code)) <= 12


def test_many_sizes_compile_few_variants_and_leave_memory_flat():
    """PIXLANE_TEST_CALLS=1000000 is the long form."""
    code = """
        import os, resource, numpy as np, pixlane as px
        from pixlane.simd.language import VARIANTS
        rng, pixels, peaks = np.random.default_rng(0), np.zeros(700 * 700 * 3, np.uint8), []
        sizes = np.exp(rng.uniform(0, np.log(700), (20000, 4))).astype(int).tolist()
        for _ in range(int(os.environ.get("PIXLANE_TEST_CALLS", 60000)) // len(sizes)):
            for height, width, *size in sizes:
                px.resize(pixels[: height * width * 3].reshape(height, width, 3), tuple(size))
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(sum(not variant.name.endswith("()") for variant in VARIANTS), peaks[1] // 1024, peaks[-1] // 1024)
    """
    variants, early, late = map(int, output_of(start_python(code), timeout=1800).split())
    assert variants <= 12
    assert late <= early * 1.15


@pytest.mark.parametrize(("layout", "order"), [("HWC", (0, 1, 2)), ("CHW", (2, 0, 1))])
def test_deep_pixels_plan_few_variants(layout, order):
    code = f"""
        import numpy as np
        from pixlane.kernels.scale.planner import plan_resize
        from pixlane.runtime.plan import Spec
        from pixlane.simd.language import VARIANTS
        for h, w, *size in np.exp(np.random.default_rng(0).uniform(0, np.log(4000), (3000, 4))).astype(int).tolist():
            shape, strides = (tuple(each[axis] for axis in {order}) for each in [(h, w, 64), (64 * w, 64, 1)])
            options = tuple(size), {layout!r}, "bicubic", True, "half_pixel", None, 0, None, None, None
            plan_resize(Spec(shape, strides, np.dtype("uint8")), None, *options)
        print(sum(not variant.name.endswith("()") for variant in VARIANTS))
    """
    assert int(run_python(code)) <= 12


@pytest.mark.skipif(not os.environ.get("PIXLANE_TEST_HUGE"), reason="needs 12 GB; set PIXLANE_TEST_HUGE=1")
def test_arrays_past_two_billion_elements():
    side, last = 50_000, np.s_[-3:, -3:]
    big = px.resize(np.full((1, 1), 7, np.uint8), (side, side))
    assert big[-1, -1] == 7 and px.min_max(big) == (7, 7)
    big[-100:, -100:] = 207
    assert px.min_max(big) == (7, 207) and px.min_max(big, 0)[1][-1] == px.min_max(big, 1)[1][-1] == 207
    for method in ("nearest", "bilinear", "area"):
        assert np.all(px.resize(big, (5000, 5000), method=method)[last] == 207)
    assert px.roi_align(big, [[0, side - 9, side - 9, side, side]], (1, 1)).item() == 207
    assert np.all(px.Preprocess((5000, 5000), source="gray", dtype="uint8")(big)[0, 2][last] == 207)
    assert np.all(px.pad(big, 1, mode="reflect")[last] == 207)
    assert np.all(px.requantize(big, (1, 7), (2, 0))[last] == 100)
    halves = px.dequantize(big, 1, 7, "float16")
    assert np.all(halves[last] == 200) and np.all(px.quantize(halves, 2, out=big)[last] == 100)
    assert px.fill_border(big, 1, value=9)[-1, -1] == 9
