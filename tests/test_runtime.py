"""Windows, tensors, packs and the scheduler's arithmetic."""

import numpy as np
import pytest
from helpers import run_python

import pixlane as px
from pixlane.kernels import ScaleKernel
from pixlane.runtime import (
    BorderSize,
    Hints,
    MicroKernel,
    Scheduler,
    Tensor,
    TensorInfo,
    TensorPack,
    Window,
    pool,
    threads,
)
from pixlane.simd.kinds import I64
from pixlane.simd.language import native
from pixlane.simd.ops import at
from pixlane.simd.records import invoke


def test_split_gives_the_first_parts_the_extra_iterations():
    window = Window([(0, 2), (4, 26, 2)])
    assert [part[1] for part in window.split(1, 3)] == [(4, 12, 2), (12, 20, 2), (20, 26, 2)]
    assert [part.size for part in window.split(axis=0, parts=4)] == [11, 11, 0, 0]
    assert all(part.is_subwindow_of(window) for part in window.split(-1, 20))


@pytest.mark.parametrize("other", [[(0, 3), (4, 26, 2)], [(0, 2), (5, 25, 2)], [(0, 2), (4, 26)], [(0, 2)]])
def test_a_subwindow_keeps_bounds_step_and_phase(other):
    assert not Window(other).is_subwindow_of(Window([(0, 2), (4, 26, 2)]))


@pytest.mark.parametrize("dimension", [(3, 2), (0, 4, 0), (0, 5, 2), (0, 4, -1)])
def test_a_window_must_be_well_formed(dimension):
    with pytest.raises(ValueError, match="whole steps"):
        Window([dimension])


def test_a_shape_is_rounded_up_to_whole_steps():
    assert Window.from_shape((3, 10), steps=(1, 4)) == Window([(0, 3), (0, 12, 4)])


def test_only_whole_axes_collapse():
    full = Window.from_shape((2, 3, 4, 5))
    assert full.replace(3, (1, 2)).collapse(full, 0, 2) == Window([(0, 1), (0, 1), (0, 24), (1, 2)])
    for axis in range(3):
        part = full.split(axis, 2)[0]
        assert part.collapse_if_possible(full, 0, 2) == part
        with pytest.raises(ValueError, match=f"axis {axis}"):
            part.collapse(full, 0, 2)


def test_border_size():
    assert [tuple(BorderSize(*sides)) for sides in [(), (2,), (1, 2)]] == [(0,) * 4, (2,) * 4, (1, 2, 1, 2)]
    border = BorderSize(1, 2, 3, 4)
    assert (border.top, border.right, border.bottom, border.left) == (1, 2, 3, 4)
    assert border * 1.5 == BorderSize(1, 3, 4, 6) and not border.uniform() and not border.empty()
    border.limit(BorderSize(2))
    assert border == BorderSize(1, 2, 2, 2)


@pytest.mark.parametrize(
    ("layout", "padded"), [("NCHW", (2, 3, 8, 11)), ("NHWC", (2, 7, 10, 5)), (None, (2, 3, 8, 11))]
)
def test_padding_surrounds_height_and_width(layout, padded):
    info = TensorInfo((2, 3, 4, 5), "int16", layout)
    assert info.extend_padding((1, 2, 3, 4)) and not info.extend_padding(1)
    tensor = Tensor(info).allocate()
    assert (tensor.buffer.shape, tensor.array.shape, tensor.array.strides) == (padded, info.shape, info.strides)
    assert Tensor(tensor.buffer, layout, padding=(1, 2, 3, 4)).array.ctypes.data == tensor.array.ctypes.data
    with pytest.raises(ValueError, match="already has memory"):
        info.extend_padding(9)


def test_auto_padding():
    plane, line = TensorInfo((4, 5)), TensorInfo((5,))
    assert plane.auto_padding() and line.auto_padding()
    assert (tuple(plane.padding), tuple(line.padding), line.padded_shape) == ((4, 36, 4, 4), (0, 36, 0, 4), (45,))


def test_setting_the_shape_resets_the_valid_region():
    info = TensorInfo((4, 5), valid_region=((1, 1), (2, 3)))
    with pytest.raises(ValueError, match="inside the shape"):
        info.valid_region = ((3, 0), (2, 5))
    info.shape = (6, 7)
    assert info.valid_region == ((0, 0), (6, 7))


def test_a_pack_replaces_and_protects():
    one, two = Tensor(np.zeros(1)), Tensor(np.zeros(2))
    pack = TensorPack(src=one)
    pack.add_const_tensor("src", two)
    assert (pack.get_tensor("src"), pack.get_const_tensor("src"), pack.get_tensor("dst"), len(pack)) == (
        None,
        two,
        None,
        1,
    )
    pack.remove_tensor("src")
    assert not pack


def test_the_scheduler_splits_by_hints_and_least_work():
    class Coarse(ScaleKernel):
        default_mws = 4

    def sizes(kernel, threads, *hints):
        kernel.configure(TensorInfo((5, 5)), TensorInfo((10, 3)))
        return [part.shape for part in Scheduler(threads).split(kernel, Hints(*hints))]

    assert sizes(ScaleKernel(), 3) == [(4, 3), (3, 3), (3, 3)]
    assert sizes(ScaleKernel(), 8, 1) == [(10, 1)] * 3
    assert sizes(ScaleKernel(), 2, 0, "dynamic", 5) == [(2, 3)] * 5
    assert sizes(ScaleKernel(), 1, 0, "dynamic", 5) == [(10, 3)]
    assert sizes(Coarse(), 8) == [(5, 3)] * 2


def test_supported_skips_absent_micro_kernels():
    class Sparse(ScaleKernel):
        micro_kernels = (MicroKernel("absent", bool, None), MicroKernel("present", bool, print))

    assert Sparse.get_implementation(1).name == "present"
    assert Sparse.get_implementation(1, "preferred").name == "absent"
    assert Sparse.get_implementation(0) is None


@pytest.mark.parametrize("count", [0, 257, 1.5, None])
def test_thread_counts_are_checked(count):
    with pytest.raises((TypeError, ValueError), match="from 1 to 256"):
        px.set_num_threads(count)


@pytest.mark.parametrize(("own", "openmp", "want"), [("5", "3", "5"), ("", "3,2", "3"), ("none", "7", "7")])
def test_the_environment_sets_the_default_threads(own, openmp, want):
    code = "import pixlane; print(pixlane.get_num_threads())"
    assert run_python(code, PIXLANE_NUM_THREADS=own, OMP_NUM_THREADS=openmp) == want


def test_brief_calls_are_shared_only_in_a_streak():
    @native
    def decision():
        def decide(words, parts, microseconds, least_streak):
            return int(pool.worth_sharing(at(words, I64), parts, float(microseconds) * 1e-6, least_streak))

        return decide

    words = np.zeros(pool.WORKERS)
    words[pool.LAST_END] = 10.0

    def is_shared(parts, now):
        return invoke(decision(), words, parts, round(now * 1e6), threads.LEAST_STREAK)

    assert (is_shared(14, 11.0), is_shared(13, 11.0)) == (True, False)
    assert [is_shared(2, 10.00001) for _ in range(6)] == [False] * 3 + [True] * 3
    assert not is_shared(2, 10.001)
