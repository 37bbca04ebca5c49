"""ScaleKernel: Compute Library's results, and the life cycle that all kernels share."""

import copy
import pickle

import numpy as np
import pytest
from helpers import acl_cases, assert_matches_acl, assert_same_bytes, noise, partition, pick, scrambled, side

import pixlane as px
from pixlane.kernels import ScaleInfo, ScaleKernel, ScaleSelector
from pixlane.runtime import Hints, Scheduler, Tensor, TensorInfo, TensorPack, ThreadInfo, Window
from pixlane.simd.target import VECTOR


@pytest.mark.parametrize("case", acl_cases("scale"))
def test_gives_acl_results(case):
    sampling = {"CENTER": "half_pixel", "TOP_LEFT": "asymmetric"}[case["sampling"]]
    info = ScaleInfo(
        method=case["policy"].lower().removesuffix("_neighbor"),
        coordinates="align_corners" if case["align_corners"] else sampling,
        border=case["border_mode"].lower(),
        border_value=case["constant"],
        like="acl",
    )
    src = Tensor(case["src"], case["layout"], case.get("src_q"))
    dst = Tensor(np.zeros_like(case["dst"]), case["layout"], case.get("dst_q"))
    kernel = ScaleKernel()
    kernel.configure(src, dst, info)
    kernel.run(kernel.window)
    assert_matches_acl(dst.array, case)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "lanczos", "area"])
def test_any_partition_equals_one_run(rng, method, dtype):
    for _ in range(12):
        layout, like = pick(rng, ["NHWC", "NCHW"]), pick(rng, [None, None, "opencv", "pillow"])
        sides = {"N": 2, "C": pick(rng, [1, 3, 18]), "H": side(rng, 99), "W": side(rng, 99)}
        src = noise(rng, [sides[axis] for axis in layout], dtype)
        want = px.resize(src, (side(rng, 99), side(rng, 99)), method=method, layout=layout, like=like)
        kernel, got, expected = ScaleKernel(), np.zeros_like(want), np.zeros_like(want)
        kernel.configure(Tensor(src, layout), Tensor(got, layout), ScaleInfo(method, like=like))
        for part in partition(rng, kernel.window):
            kernel.run(part)
            expected[part.slices] = want[part.slices]
            assert_same_bytes(got, expected)  # and so nothing outside the part has changed
        assert_same_bytes(got, want)


@pytest.fixture
def job(rng):
    image = noise(rng, (90, 120, 3), "uint8")
    src, dst = Tensor(image, layout="HWC"), Tensor(np.zeros((40, 50, 3), "uint8"), layout="HWC")
    kernel = ScaleKernel()
    kernel.configure(src, dst, ScaleInfo(method="bicubic"))
    return kernel, src, dst, px.resize(image, (40, 50), method="bicubic")


@pytest.mark.parametrize(
    "hints", [None, Hints(0), Hints(1), Hints(-1), Hints(None, "dynamic", 7), Hints(1, "dynamic", 9)]
)
@pytest.mark.parametrize("count", [1, 2, 5])
def test_schedules(job, hints, count):
    kernel, _, dst, want = job
    Scheduler(threads=count).schedule(kernel, hints)
    assert_same_bytes(dst.array, want)


def test_runs_packs_of_any_strides_and_padding(rng, job):
    kernel, src, dst, want = job
    kernel = ScaleKernel()
    kernel.configure(src.info, dst.info, ScaleInfo(method="bicubic"))
    padded = Tensor(TensorInfo((40, 50, 3), "uint8", "HWC", padding=(1, 2, 3, 4))).allocate()
    kernel.run_op(TensorPack(src=Tensor(scrambled(rng, src.array)), dst=padded), kernel.window, ThreadInfo(1, 2))
    assert_same_bytes(padded.buffer, np.pad(want, ((1, 3), (4, 2), (0, 0))))
    with pytest.raises(ValueError, match="there is no tensor 'src'"):
        kernel.run()


def test_a_window_as_large_as_the_source_is_no_copy_of_it(rng):
    src, dst, kernel = noise(rng, (8, 9), "uint8"), np.zeros((16, 9), np.uint8), ScaleKernel()
    kernel.configure(Tensor(src), Tensor(dst), ScaleInfo("nearest"))
    for part in kernel.window.split(axis=0, parts=2):
        kernel.run(part)
    assert np.array_equal(dst, src.repeat(2, 0))


def test_run_nd_takes_a_locator(job):
    kernel, _, dst, want = job
    kernel.run_nd(kernel.window, ThreadInfo(), Window([(0, 1), (0, 1)]))
    assert_same_bytes(dst.array, want)


def test_refuses_what_does_not_fit_the_configuration(job):
    kernel, src, dst, _ = job
    with pytest.raises(ValueError, match="must lie inside"):
        kernel.run(kernel.window.replace(0, (0, 41)))
    with pytest.raises(ValueError, match="src has shape"):
        kernel.run_op(TensorPack(src=Tensor(src.array[1:]), dst=dst))
    with pytest.raises(ValueError, match="src has layout CHW"):
        kernel.run_op(TensorPack(src=Tensor(src.array, "CHW"), dst=dst))
    pack = TensorPack(src=src)
    pack.add_const_tensor("dst", dst)
    with pytest.raises(ValueError, match="no writable tensor 'dst'"):
        kernel.run_op(pack)
    assert not dst.array.any()


def test_is_inert_until_configured():
    kernel = ScaleKernel()
    assert (kernel.name, kernel.is_window_configured, kernel.window.size) == ("ScaleKernel", False, 0)
    assert kernel.is_parallelisable and kernel.border_size.empty() and kernel.get_mws() == kernel.default_mws == 1
    for run in (kernel.run, lambda: Scheduler().schedule(kernel), lambda: kernel.offsets):
        with pytest.raises(ValueError, match="not configured"):
            run()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_cannot_be_copied(job, duplicate):
    with pytest.raises(TypeError, match="cannot be copied"):
        duplicate(job[0])


@pytest.mark.parametrize(
    ("dst", "message"),
    [
        (TensorInfo((2, 3, 4, 4), "int8", "NCHW"), "dst has dtype int8"),
        (TensorInfo((2, 2, 4, 4), "uint8", "NCHW"), "dst has shape"),
        (TensorInfo((1, 3, 4, 4), "uint8", "NCHW"), "dst has shape"),
        (TensorInfo((2, 3, 0, 4), "uint8", "NCHW"), "height and width"),
        (TensorInfo((2, 4, 4, 3), "uint8", "NHWC"), "dst has layout NHWC"),
        (TensorInfo(), "dst has no shape"),
        (None, "dst is a NoneType"),
    ],
)
def test_validate_and_configure_agree(dst, message):
    src = TensorInfo((2, 3, 8, 8), "uint8", "NCHW")
    status = ScaleKernel.validate(src, dst, ScaleInfo())
    assert not status and message in status.message
    with pytest.raises((ValueError, TypeError), match=message):
        ScaleKernel().configure(src, dst, ScaleInfo())
    assert not ScaleKernel.validate(src, src)
    assert ScaleKernel.validate(src, TensorInfo((2, 3, 4, 4), "uint8", "NCHW"))


def test_computes_its_tables_on_request():
    kernel = ScaleKernel()
    kernel.configure(TensorInfo((2, 2)), TensorInfo((3, 4)))
    assert kernel.offsets.tolist() == [[-1, 0, 0, 1]] * 3
    assert kernel.dx.tolist() == [[0.75, 0.25, 0.75, 0.25]] * 3
    np.testing.assert_allclose(kernel.dy[:, 0], [5 / 6, 1 / 2, 1 / 6], rtol=1e-6)
    assert not any(table.flags.writeable for table in (kernel.offsets, kernel.dx, kernel.dy))
    kernel.configure(TensorInfo((1, 7)), TensorInfo((1, 3)), ScaleInfo("nearest"))
    assert kernel.offsets.tolist() == [[1, 3, 5]]


def test_every_micro_kernel_is_chosen_for_some_job():
    jobs = {
        "nearest": ScaleSelector(info=ScaleInfo("nearest")),
        "corners": ScaleSelector("float32", ScaleInfo(antialias=False)),
        "stretches": ScaleSelector("float32", size=(600, 800)),
        "windows": ScaleSelector("float32", channels=1, size=(600, 800)),
        "neighbours": ScaleSelector("float32", ScaleInfo("bicubic", antialias=False), size=(600, 80)),
        "pixels": ScaleSelector(channels=64),
        "pairs": ScaleSelector(size=(600, 800)),
        "runs": ScaleSelector(size=(400, 500)),
        "dots": ScaleSelector(info=ScaleInfo(antialias=True, like="torch"), size=(40, 50)),
        "transposed": ScaleSelector(size=(40, 50)),
    }
    assert [entry.name for entry in ScaleKernel.get_available_kernels()] == list(jobs)
    if VECTOR != 32:
        del jobs["stretches"], jobs["dots"]
    if VECTOR < 32:
        del jobs["windows"]
    for name, job in jobs.items():
        assert ScaleKernel.get_implementation(job).name == ScaleKernel.get_implementation(job, "preferred").name == name
        kernel = ScaleKernel()
        kernel.configure(
            *(TensorInfo((*size, job.channels), job.dtype, "HWC") for size in (job.source, job.size)), job.info
        )
        assert kernel.name.startswith("ScaleKernel/") and kernel.name.endswith(name)
