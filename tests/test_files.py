"""Files as cameras, scanners and editors save them."""

import io

import numpy as np
import pytest
from helpers import assert_same_bytes, noise
from PIL import Image

import pixlane as px


def saved(image, path, **options):
    image.save(path, **options)
    return path


def assert_loads_as(path, want):
    """By path, as an open file, as a Pillow image, and through Preprocess, where `source` is for arrays only."""
    pre = px.Preprocess(want.shape[:2], source="bgr", layout="NHWC", dtype="uint8")
    with Image.open(path) as image:
        for got in (
            px.load_image(path),
            px.load_image(io.BytesIO(path.read_bytes())),
            px.load_image(image),
            *pre([str(path), image]),
        ):
            assert_same_bytes(got, np.uint8(want))


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(rng, tmp_path, orientation, suffix):
    stored, exif = noise(rng, (4, 6, 3), "uint8"), Image.Exif()
    exif[0x0112] = orientation
    turned = stored.transpose(1, 0, 2) if orientation > 4 else stored
    want = turned[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    assert_loads_as(saved(Image.fromarray(stored), tmp_path / f"a.{suffix}", exif=exif, lossless=True), want)


def test_a_palette_gives_colours_and_its_transparency(tmp_path):
    image = Image.fromarray(np.uint8([[0, 1]]))
    image.putpalette([200, 10, 20, 1, 2, 3])
    assert_loads_as(saved(image, tmp_path / "a.png"), np.array([[[200, 10, 20], [1, 2, 3]]]))
    assert_loads_as(saved(image, tmp_path / "a.gif", transparency=1), np.array([[[200, 10, 20], [255, 255, 255]]]))


def test_alpha_lies_on_white_unless_told(tmp_path):
    path = saved(Image.fromarray(np.uint8([[[9, 9, 9, 0], [0, 100, 255, 51]]])), tmp_path / "a.png")
    assert_loads_as(path, np.array([[[255, 255, 255], [204, 224, 255]]]))
    assert px.load_image(path, alpha="drop").tolist() == [[[9, 9, 9], [0, 100, 255]]]
    assert px.load_image(path, alpha=(1, 2, 3))[0, 0].tolist() == [1, 2, 3]
    assert_loads_as(
        saved(Image.fromarray(np.uint8([[[9, 0], [9, 255]]])), tmp_path / "b.png"), np.array([[[255] * 3, [9] * 3]])
    )


@pytest.mark.parametrize(("suffix", "dtype"), [("png", "<u2"), ("tiff", "<u2"), ("tiff", ">u2"), ("pgm", "<u2")])
def test_16_bit_grey_is_scaled_not_clipped(tmp_path, suffix, dtype):
    path = saved(Image.fromarray(np.array([[0, 257, 32896, 65535]], dtype)), tmp_path / f"a.{suffix}")
    assert_loads_as(path, np.array([[0, 1, 128, 255]])[..., None].repeat(3, -1))
    assert px.load_image(path, mode="gray", max_value=514).tolist() == [[0, 128, 255, 255]]


def test_grey_bilevel_and_cmyk(tmp_path):
    assert_loads_as(saved(Image.new("L", (1, 1), 77), tmp_path / "a.png"), np.full((1, 1, 3), 77))
    assert_loads_as(saved(Image.new("1", (1, 1), 1), tmp_path / "b.png"), np.full((1, 1, 3), 255))
    assert_loads_as(
        saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), tmp_path / "c.jpg", quality=100),
        np.tile([255, 0, 0], (8, 8, 1)),
    )


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_range_is_never_guessed(tmp_path, dtype):
    path = saved(Image.fromarray(np.array([[0, 2]], dtype)), tmp_path / "depth.tiff")
    with pytest.raises(ValueError, match=r"depth\.tiff.*max_value"):
        px.Preprocess((1, 1))(path)
    assert px.load_image(path, mode="gray", max_value=2).tolist() == [[0, 255]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "bmp", "gif"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.6])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_named(rng, tmp_path, suffix, kept):
    path = saved(Image.fromarray(noise(rng, (90, 90, 3), "uint8")), tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"cut\.{suffix}"):
        px.load_image(path)


@pytest.mark.parametrize("limit", [99, 10])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_file_past_the_pixel_limit_is_named(tmp_path, monkeypatch, limit):
    path = saved(Image.new("RGB", (10, 10)), tmp_path / "huge.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    with pytest.raises(ValueError, match=r"huge\.png.*limit"):
        px.load_image(path)
