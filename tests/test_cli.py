import json

import numpy as np
import pytest
from helpers import assert_same_bytes, noise
from PIL import Image

import pixlane as px
from pixlane.cli import main

NAMES = ["A photo.PNG", "caf\u00e9 =1+1.png", "more/deeper.bmp"]


@pytest.fixture
def folder(rng, tmp_path):
    (tmp_path / "in" / "more").mkdir(parents=True)
    for index, name in enumerate(NAMES):
        Image.fromarray(noise(rng, (30 + index, 50, 3), "uint8")).save(tmp_path / "in" / name)
    for stray in ("notes.txt", "._A photo.PNG", "Thumbs.db"):
        (tmp_path / "in" / stray).write_text("not a picture")
    return tmp_path / "in"


def run(*arguments):
    return main(list(map(str, arguments)))


def test_info(capsys):
    assert run("info") == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        "pixlane",
        "cpu",
        "isa",
        "threads",
        "cache",
    ]


def test_resize_mirrors_a_folder_and_keeps_what_exists(folder, capsys):
    out = folder / "small"
    assert run("resize", folder, out, "--size", "10x20", "--method", "bicubic") == 0
    assert run("resize", folder, out, "--size", "5") == 1 and "--overwrite" in capsys.readouterr().err
    for name in NAMES:
        assert_same_bytes(
            px.load_image(out / name), px.resize(px.load_image(folder / name), (10, 20), method="bicubic")
        )
    assert run("resize", folder / NAMES[0], out / NAMES[0], "--size", "5", "--overwrite") == 0
    assert px.load_image(out / NAMES[0]).shape == (5, 5, 3)
    assert sum(path.is_file() for path in out.rglob("*")) == 3


def test_preprocess_writes_the_batch_and_its_files(folder, tmp_path):
    options = [
        "--size",
        "16x24",
        "--fit",
        "letterbox",
        "--mean",
        "0.5",
        "--dtype",
        "int8",
        "--quantization",
        "0.01",
        "-3",
    ]
    assert run("preprocess", folder, "-o", tmp_path / "x.npy", *options) == 0
    files = json.loads((tmp_path / "x.files.json").read_bytes())
    assert files == [str(folder / name) for name in NAMES]
    assert_same_bytes(
        np.load(tmp_path / "x.npy"),
        px.Preprocess((16, 24), fit="letterbox", mean=0.5, dtype="int8", quantization=(0.01, -3))(files),
    )
    assert run("preprocess", folder, "-o", tmp_path / "x.npy", "--size", "4") == 1
    assert np.load(tmp_path / "x.npy").shape == (3, 3, 16, 24)


def test_calibrate_reports_the_range(folder, tmp_path, capsys):
    (tmp_path / "c.json").write_text('{"image_processor_type": "ViTImageProcessor", "size": 20}')
    assert run("calibrate", folder, "--config", tmp_path / "c.json", "--dtype", "int8") == 0
    report, batch = (
        json.loads(capsys.readouterr().out),
        px.Preprocess.from_config(tmp_path / "c.json")([folder / name for name in NAMES]),
    )
    assert (report["scale"], report["zero_point"]) == px.MinMaxObserver().update(batch).qparams("int8")
    assert (report["min"], report["max"], report["images"]) == (batch.min(), batch.max(), 3)


@pytest.mark.parametrize("command", ["preprocess", "calibrate"])
def test_bad_files_are_all_named_and_nothing_is_written(folder, tmp_path, capsys, command):
    (folder / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    assert run(command, folder, tmp_path / "missing.png", "-o", tmp_path / "x.npy", "--size", "8") == 1
    errors = capsys.readouterr().err
    assert "broken.jpg" in errors and "missing.png" in errors and "Traceback" not in errors
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
