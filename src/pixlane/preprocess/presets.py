"""The arguments of Preprocess that other libraries' configurations come to."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.checks import as_flag, as_integer, as_positive, one_of, shown

IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_HALVES = {"image_mean": 0.5, "image_std": 0.5}
_CLIP = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
    "size": {"shortest_edge": 224},
    "do_center_crop": True,
}
_COMMON = {
    "do_resize": True, "size": 224, "resample": 3, "do_center_crop": False, "crop_size": 224, "do_rescale": True,
    "rescale_factor": 1 / 255, "do_normalize": True, "do_pad": False, "default_to_square": False,
}  # fmt: skip
# What each processor class supplies for keys that a file leaves out. `default_to_square` says what a lone size means.
_PROCESSORS: dict[str, dict[str, Any]] = {
    "ViT": {**_HALVES, "resample": 2, "default_to_square": True},
    "DeiT": {**_HALVES, "size": 256, "do_center_crop": True, "default_to_square": True},
    "Siglip": {**_HALVES, "size": {"height": 224, "width": 224}},
    "ConvNext": {**_HALVES, "size": 384, "crop_pct": 0.875},
    "Bit": _CLIP,
    "CLIP": _CLIP,
    "Detr": {**IMAGENET, "resample": 2, "size": 800, "max_size": 1333, "do_pad": True, "pad_size": None},
}
_MODEL_TYPES = {name.lower(): name for name in _PROCESSORS} | {"resnet": "ConvNext", "dinov2": "Bit"}
_NAMING_KEYS = ("image_processor_type", "feature_extractor_type")
# ViT's files date from before classes were named in them. Other classes of that time add a key for their crop.
_FIRST_VIT_KEYS = {"do_normalize", "do_resize", "image_mean", "image_std", "resample", "size"}
_HARMLESS_KEYS = {
    *_NAMING_KEYS, "processor_class", "_processor_class", "_valid_processor_keys", "do_convert_rgb", "format",
    "do_convert_annotations", "return_segmentation_masks", "return_tensors", "device", "disable_grouping",
    "transformers_version",
}  # fmt: skip
_RESAMPLE = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "area"}  # Pillow's numbers


def read_config(config: Any) -> dict[str, Any]:
    """A mapping, or the path of a JSON file that holds one."""
    name, found = "config", config
    if isinstance(config, str | os.PathLike):
        try:
            name, found = os.fspath(config), json.loads(Path(config).read_bytes())
        except ValueError as error:
            raise ValueError(f"{os.fspath(config)} is not valid JSON: {error}") from error
    if not isinstance(found, Mapping):
        raise TypeError(f"{name} holds {shown(found)}; it must be a mapping or a JSON file of one")
    return dict(found)


def _with_defaults(config: dict[str, Any], given: str | None) -> tuple[str, dict[str, Any]]:
    if given is None and not {"size", "image_mean", "image_std"} <= set(config) <= _FIRST_VIT_KEYS:
        raise ValueError("config has no image_processor_type; name its class, as in processor='CLIPImageProcessor'")
    given = given or "ViTImageProcessor"
    name = (
        str(given)
        .removesuffix("Fast")
        .removesuffix("Pil")
        .removesuffix("ImageProcessor")
        .removesuffix("FeatureExtractor")
    )
    if name not in _PROCESSORS:
        raise ValueError(f"the processor is {given!r}; it must be the ImageProcessor of {', '.join(_PROCESSORS)}")
    defaults = _COMMON | _PROCESSORS[name]
    for key, value in config.items():
        is_plain = value is None or (key, value) == ("data_format", "channels_first")
        if key not in defaults and key not in _HARMLESS_KEYS and not is_plain:
            raise ValueError(f"config has {key}={shown(value)}, which may change pixels; {given} is known without it")
    if config.get("default_to_square") not in (None, defaults["default_to_square"]):
        raise ValueError(f"config has default_to_square={config['default_to_square']}; {given} is known without it")
    return name, defaults | {key: value for key, value in config.items() if value is not None}


def _sides(key: str, value: Any, is_square: bool = True, longest: Any = None) -> dict[str, Any]:
    """A size in one of its spellings, as {height, width} or {shortest_edge[, longest_edge]}."""
    if isinstance(value, list | tuple) and len(value) == 2:
        value = dict(zip(("height", "width"), value, strict=True))
    elif not isinstance(value, Mapping):
        value = {"height": value, "width": value} if is_square else {"shortest_edge": value, "longest_edge": longest}
    sides = {name: as_integer(f"{key}'s {name}", side, 1, 1 << 24) for name, side in value.items() if side is not None}
    if set(sides) not in ({"height", "width"}, {"shortest_edge"}, {"shortest_edge", "longest_edge"}):
        raise ValueError(f"config has {key}={shown(value)}; it must give height and width, or shortest_edge")
    return sides


def _exact_size(key: str, value: Any) -> tuple[int, int]:
    if "height" not in (sides := _sides(key, value)):
        raise ValueError(f"config has {key}={shown(value)}; it must give height and width")
    return sides["height"], sides["width"]


def _geometry(name: str, config: dict[str, Any]) -> dict[str, Any]:
    resizes, crops, pads = (as_flag(key, config[key]) for key in ("do_resize", "do_center_crop", "do_pad"))
    sides = _sides("size", config["size"], config["default_to_square"], config.get("max_size"))
    if (pads and name != "Detr") or (
        crops and (name in ("ConvNext", "Detr") or not resizes or "longest_edge" in sides)
    ):
        raise ValueError(
            f"config has {'do_center_crop' if crops else 'do_pad'}=True; with these settings it must be False"
        )
    frame = _exact_size("pad_size", config["pad_size"]) if pads and config.get("pad_size") else None
    if not resizes:
        return {"size": frame, "fit": "pad"}
    if name == "ConvNext":
        if set(sides) != {"shortest_edge"}:
            raise ValueError(f"config has size={shown(config['size'])}; ConvNext needs just shortest_edge")
        edge, share = sides["shortest_edge"], as_positive("crop_pct", config["crop_pct"])
        return {"size": (edge, edge)} | ({"fit": "crop", "shortest_edge": int(edge / share)} if edge < 384 else {})
    if "height" in sides and frame:
        raise ValueError("config has both pad_size and a size with height and width; it must have only one")
    resizing = {"resize_to": (sides["height"], sides["width"])} if "height" in sides else sides
    if crops:
        return {"size": _exact_size("crop_size", config["crop_size"]), "fit": "crop", **resizing}
    return {"size": resizing["resize_to"]} if "height" in sides else {"size": frame, "fit": "pad", **sides}


def _processor_of_model(config: Any) -> str | None:
    """The class that goes with the model's own config.json, if one lies beside the file."""
    beside = Path(config).with_name("config.json") if isinstance(config, str | os.PathLike) else None
    model = read_config(beside).get("model_type") if beside and beside.is_file() else None
    return _MODEL_TYPES.get(model, model)  # type: ignore[arg-type]


def hugging_face(config: Any, processor: str | None) -> dict[str, Any]:
    keys = read_config(config)
    named = processor or next((keys[key] for key in _NAMING_KEYS if keys.get(key)), None)
    name, settings = _with_defaults(keys, named or _processor_of_model(config))
    mean, std = (
        (settings["image_mean"], settings["image_std"]) if as_flag("do_normalize", settings["do_normalize"]) else (0, 1)
    )
    factor = (
        as_positive("rescale_factor", settings["rescale_factor"])
        if as_flag("do_rescale", settings["do_rescale"])
        else 1
    )
    if not math.isclose(factor, 1 / 255, rel_tol=1e-9):  # fold another factor into the mean and the std
        mean, std = ([value / (255 * factor) for value in np.ravel(values).tolist()] for values in (mean, std))
    method = _RESAMPLE[as_integer("resample", settings["resample"], 0, 4)]
    return {**_geometry(name, settings), "method": method, "mean": mean, "std": std, "like": "pillow"}


def timm(config: Any, test: bool) -> dict[str, Any]:
    whole = read_config(config)
    settings = {
        key: value for key, value in read_config(whole.get("pretrained_cfg", whole)).items() if value is not None
    }
    if "input_size" not in settings:
        raise ValueError("config has no input_size; it must be a timm config.json, pretrained_cfg or data config")
    if test:
        settings |= {key.removeprefix("test_"): value for key, value in settings.items() if key.startswith("test_")}
    if settings.get("crop_border_pixels"):
        raise ValueError(f"config has crop_border_pixels={settings['crop_border_pixels']}; it must be 0 or absent")
    if not isinstance(settings["input_size"], list | tuple) or list(settings["input_size"])[:-2] != [3]:
        raise ValueError(f"config has input_size={shown(settings['input_size'])}; it must be (3, height, width)")
    size = _exact_size("input_size", settings["input_size"][1:])
    share = as_positive("crop_pct", settings.get("crop_pct", 0.875))
    scaled = math.floor(size[0] / share), math.floor(size[1] / share)
    squashes = one_of("crop_mode", settings.get("crop_mode", "center"), ("center", "squash")) == "squash"
    if not squashes and size[0] != size[1]:
        raise ValueError(f"config has input_size={settings['input_size']}; a centre crop must be square")
    return {
        "size": size,
        "fit": "crop",
        **({"resize_to": scaled} if squashes else {"shortest_edge": scaled[0]}),
        "crop_offset": "round",
        "method": one_of(
            "interpolation", settings.get("interpolation", "bicubic"), ("nearest", "bilinear", "bicubic", "lanczos")
        ),
        "mean": settings.get("mean", IMAGENET["image_mean"]),
        "std": settings.get("std", IMAGENET["image_std"]),
        "like": "pillow",
    }
