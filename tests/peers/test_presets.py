"""The presets against transformers and timm, on photographs. It downloads five models' configuration files."""

import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import timm.data
import transformers
from helpers import run_python
from huggingface_hub import hf_hub_download
from PIL import Image

import pixlane as px

FOLDER = Path(skimage.data.data_dir)
NAMES = [
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "rocket.jpg",
    "retina.jpg",
    "hubble_deep_field.jpg",
    "camera.png",
    "text.png",
]
MODELS = ["microsoft/resnet-50", "google/vit-base-patch16-224", "facebook/dinov2-small", "facebook/detr-resnet-50"]
TIMM_MODEL = "timm/resnet18.a1_in1k"


@pytest.fixture(scope="module")
def folders():
    """All are fetched over one connection. With a timeout of over 24 days, httpcore2 fails to open a later one."""
    for model in MODELS:
        hf_hub_download(model, "preprocessor_config.json")
    return {model: Path(hf_hub_download(model, "config.json")).parent for model in [*MODELS, TIMM_MODEL]}


@pytest.fixture(scope="module")
def photographs():
    """Upright, on their side, and cut to odd sizes."""
    images = [Image.open(FOLDER / name).convert("RGB") for name in NAMES]
    return images + [
        image.transpose(Image.Transpose.ROTATE_90).crop((0, 0, 171 + 23 * k, 400 - k)) for k, image in enumerate(images)
    ]


def assert_same_as(theirs, ours, photographs):
    for image in photographs:
        np.testing.assert_allclose(ours(image), theirs(image, return_tensors="np")["pixel_values"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_hugging_face_models(photographs, folders, model):
    ours = px.Preprocess.from_config(folders[model] / "preprocessor_config.json")
    assert_same_as(transformers.AutoImageProcessor.from_pretrained(folders[model], backend="pil"), ours, photographs)


def test_detr_pads_a_batch_and_masks_it(photographs):
    theirs = transformers.DetrImageProcessorPil()
    want, got = (
        theirs(photographs[6:11], return_tensors="np"),
        px.Preprocess.from_config(theirs.to_dict()).batch(photographs[6:11]),
    )
    np.testing.assert_allclose(got.values, want["pixel_values"], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(got.mask, want["pixel_mask"], strict=True)


@pytest.mark.parametrize(
    ("name", "config"),
    [(name, {}) for name in ("ViT", "DeiT", "Siglip", "ConvNext", "Bit", "CLIP", "Detr")]
    + [
        ("ViT", {"size": [100, 130], "resample": 1, "do_normalize": False}),
        ("ViT", {"size": {"shortest_edge": 90}, "do_resize": True, "resample": 0}),
        ("ViT", {"do_resize": False}),
        ("CLIP", {"size": 101, "crop_size": {"height": 120, "width": 90}}),
        ("Bit", {"size": {"shortest_edge": 100, "longest_edge": 120}, "do_center_crop": False}),
        ("Detr", {"size": 100, "max_size": 150, "pad_size": {"height": 160, "width": 170}}),
        ("ConvNext", {"size": 111, "crop_pct": 0.9, "rescale_factor": 1 / 256}),
    ],
)
def test_processor_classes_and_their_keys(photographs, name, config):
    theirs = getattr(transformers, f"{name}ImageProcessorPil")(**config)
    assert_same_as(theirs, px.Preprocess.from_config(config, processor=f"{name}ImageProcessor"), photographs[6:12])
    assert_same_as(theirs, px.Preprocess.from_config(json.loads(theirs.to_json_string())), photographs[6:8])


@pytest.mark.parametrize(
    ("test", "change"), [(False, {}), (True, {}), (False, {"crop_mode": "squash", "interpolation": "bilinear"})]
)
def test_timm(photographs, folders, test, change):
    config = json.loads((folders[TIMM_MODEL] / "config.json").read_text())
    config["pretrained_cfg"] |= change
    theirs = timm.data.create_transform(
        **timm.data.resolve_data_config(pretrained_cfg=config["pretrained_cfg"], use_test_size=test)
    )
    for image in photographs:
        np.testing.assert_allclose(
            px.Preprocess.from_timm(config, test=test)(image)[0], theirs(image), rtol=0, atol=1e-6
        )


def test_the_classifier_example_matches_timm():
    example = Path(__file__).parents[2] / "examples" / "classify.py"
    assert "largest logit difference from timm's own pipeline: 0.0" in run_python(
        f"import runpy; runpy.run_path({str(example)!r})"
    )
