"""The compile cache never runs stale code, never fails a call, and trusts only a private folder."""

import os
import shutil
from pathlib import Path

import numba
import pytest
from helpers import output_of, run_python, start_python

import pixlane

# Prints a result, and whether anything had to be compiled.
PROBE = "import sys, pixlane as px; print(px.quantize([1.0, 2.6], 1, dtype={!r}).tolist(), 'numba' in sys.modules)"
HIT, MISS = "[1, 3] False", "[1, 3] True"


def probe(folder, setup="", **environment):
    return run_python(setup + PROBE.format("uint8"), PIXLANE_CACHE_DIR=folder, **environment)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache") / "new"
    assert (probe(folder), probe(folder), folder.stat().st_mode & 0o777) == (MISS, HIT, 0o700)
    return folder


@pytest.fixture
def warm(filled, tmp_path):
    return Path(shutil.copytree(filled, tmp_path / "cache"))


def test_eight_processes_race_from_cold(tmp_path):
    dtypes = ["uint8", "int8", "uint16", "int16"] * 2
    racers = [start_python(PROBE.format(dtype), PIXLANE_CACHE_DIR=tmp_path) for dtype in dtypes]
    assert {output_of(racer)[:6] for racer in racers} == {"[1, 3]"}
    assert {run_python(PROBE.format(dtype), PIXLANE_CACHE_DIR=tmp_path) for dtype in dtypes[:4]} == {HIT}
    assert not list(tmp_path.glob("*.*"))


def test_damaged_entries_heal(warm):
    cut, empty, flipped, swapped, other = sorted(warm.iterdir())[:5]
    cut.write_bytes(cut.read_bytes()[:500])
    empty.write_bytes(b"")
    flipped.write_bytes(flipped.read_bytes()[:-9] + b"\xff" + flipped.read_bytes()[-8:])
    swapped.write_bytes(other.read_bytes())
    assert (probe(warm), probe(warm)) == (MISS, HIT)


def test_nowhere_to_write_is_no_error(tmp_path):
    assert probe("", XDG_CACHE_HOME="", HOME=os.devnull) == MISS
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    assert probe(tmp_path, no_room, PYTHONDONTWRITEBYTECODE=1) == MISS
    assert not list(tmp_path.iterdir())


def test_a_read_only_cache_is_used(warm):
    for path in (*warm.iterdir(), warm):
        path.chmod(path.stat().st_mode & 0o555)
    assert probe(warm, HOME=os.devnull) == HIT


def test_an_edited_source_runs_as_edited(warm, tmp_path):
    package = Path(shutil.copytree(Path(pixlane.__file__).parent, tmp_path / "site" / "pixlane"))
    assert probe(warm, PYTHONPATH=package.parent) == HIT  # a copy is the same code
    helper = package / "kernels" / "rows" / "walk.py"
    helper.write_text(helper.read_text().replace(".load(lanes), F64)", ".load(lanes), F64) + 4"))
    assert probe(warm, PYTHONPATH=package.parent) == "[4, 5] True"  # the scale is 5, and the zero point 4


def test_another_numba_misses(warm, tmp_path):
    installed, upgraded = Path(numba.__file__).parent, tmp_path / "site" / "numba"
    upgraded.mkdir(parents=True)
    for path in installed.iterdir():
        if path.name not in ("_version.py", "__pycache__"):
            (upgraded / path.name).symlink_to(path)
    (upgraded / "_version.py").write_text((installed / "_version.py").read_text().replace(numba.__version__, "0.68.99"))
    assert probe(warm, PYTHONPATH=upgraded.parent) == MISS


def test_another_cpu_misses(warm):
    assert probe(warm, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == MISS


@pytest.mark.parametrize("exposure", ["group", "others", "file", "owner"])
def test_nothing_is_loaded_from_where_others_can_write(warm, exposure):
    if exposure == "file":
        next(warm.iterdir()).chmod(0o666)
    elif exposure != "owner":
        warm.chmod(0o770 if exposure == "group" else 0o1707)
    elif os.geteuid() == 0:
        os.chown(warm, 12345, 12345)
    else:
        pytest.skip("only root can give a folder away")
    assert probe(warm) == MISS


def test_after_warmup_ordinary_calls_compile_nothing():
    code = """
        import sys, numpy as np, pixlane as px
        image = np.zeros((480, 640, 3), np.uint8)
        for method in ("nearest", "bilinear", "bicubic", "lanczos", "area"):
            for size in ((224, 224), (17, 900), (1000, 1300)):
                px.resize(image, size, method=method), px.resize(np.float32(image), size, method=method)
        batch = px.Preprocess.from_config({}, processor="CLIPImageProcessor")([image] * 9)
        px.Preprocess.yolo(source="bgr")(image), px.quantize_dynamic(batch), px.min_max(batch, (0, 2, 3))
        px.roi_align(np.zeros((1, 256, 50, 50), np.float32), np.zeros((300, 5)), (7, 7), layout="NCHW")
        px.resize(image, (240, 320), method="area"), px.Preprocess((224, 224), layout="NHWC")(image)
        px.Preprocess((224, 224), layout="NHWC", dtype="int8", quantization=(1 / 255, -128))(image)
        px.pad(np.zeros((1, 512, 7, 7), np.uint8), 1, value=128, layout="NCHW")
        [px.min_max(image[:rows]) for rows in range(100, 120)]
        print("numba" in sys.modules)
    """
    assert "variants are ready" in run_python("from pixlane.cli import main; main(['warmup'])")
    assert run_python(code) == "False"
