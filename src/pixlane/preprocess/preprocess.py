"""Preprocess: resize, fit, reorder, normalize and quantize in one pass."""

from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..kernels.scale.info import make_recipe
from ..runtime import dispatch
from ..runtime.checks import as_array, as_size, frozen, one_of
from . import presets
from .fits import Fit
from .geometry import Geometry
from .planner import Settings, plan_image, plan_images, plan_list, plan_stack
from .settings import colours_of, fill_for, normalization_for
from .sources import (
    PIXEL_SHAPES,
    YUV_SOURCES,
    Image,
    are_arrays,
    as_image,
    as_images,
    cropped,
    decodable,
    is_plain,
    is_plain_frame,
    is_stack,
    planes_of,
)


class Batch(NamedTuple):
    """A model's input, and where each image lies in it."""

    values: np.ndarray
    geometries: list[Geometry]

    @property
    def mask(self) -> np.ndarray:
        """int64 (N, H, W): 1 on the images and 0 on padding, as DETR's `pixel_mask`."""
        mask = np.zeros((len(self.geometries), *(self.geometries[0].frame if self.geometries else (0, 0))), np.int64)
        for plane, geometry in zip(mask, self.geometries, strict=True):
            plane[geometry.overlap()[1]] = 1
        return mask


class Preprocess:
    """Turns images into a batch of (pixel / 255 - mean) / std, quantized if asked. Immutable and picklable.

    size           (height, width) of the model's input
    fit            "stretch"; "letterbox", centred on `fill`; "crop", the centre; or "pad", at the top left
                   on zeros, where `size=None` is the largest image of each batch
    shortest_edge  for "crop" and "pad": resize the short side to this. A crop's default is just to cover
    longest_edge   for "pad": shrink further if the long side would pass this
    resize_to      for "crop": stretch to this (height, width) first
    crop_offset    an odd margin is halved by "floor" (transformers) or "round" (torchvision, timm)
    stride         for "letterbox": cut the frame down to the least multiple, if the images share one shape
    scale_up       for "letterbox": whether small images grow
    method, antialias, like    as for `resize`
    source         what arrays hold: "rgb", "bgr", "gray", "nv12", "nv21" or "i420"
    matrix, full_range         for YUV: "bt601" or "bt709", and whether luma runs 0..255 instead of 16..235
    order          the model's channels: "rgb", "bgr", or "gray" for a grey source. `mean`, `std` and `fill` follow it
    layout         "NCHW" or "NHWC"
    dtype          "float32" or "float16"; an 8- or 16-bit integer with `quantization`; or plain "uint8" pixels

    >>> Preprocess((1, 1), mean=(0.5, 0.25, 0.1), std=(0.5, 0.25, 0.2))(np.uint8([[[255, 0, 51]]])).ravel().round(6)
    array([ 1. , -1. ,  0.5], dtype=float32)
    """

    __slots__ = ("_arguments", "_options", "_settings")
    _arguments: dict[str, Any]
    _options: tuple[Any, ...]  # of the plan for a lone image
    _settings: Settings

    def __init__(
        self,
        size: tuple[int, int] | None,
        *,
        fit: str = "stretch",
        shortest_edge: int | None = None,
        fill: Any = 0,
        method: str = "bilinear",
        antialias: bool | None = None,
        like: str | None = None,
        source: str = "rgb",
        matrix: str | None = None,
        full_range: bool = False,
        order: str = "rgb",
        mean: Any = 0,
        std: Any = 1,
        layout: str = "NCHW",
        dtype: Any = "float32",
        quantization: tuple[float, int] | None = None,
        longest_edge: int | None = None,
        resize_to: tuple[int, int] | None = None,
        crop_offset: str = "floor",
        stride: int | None = None,
        scale_up: bool = True,
    ) -> None:
        arguments = {name: frozen(value) for name, value in locals().items() if name != "self"}
        fitting = Fit(
            fit, *frozen((size, shortest_edge, longest_edge, resize_to, crop_offset, stride, scale_up))
        ).checked()
        recipe = make_recipe(np.dtype(np.uint8), method, antialias, "half_pixel", None, 0, None, None, like)
        how = normalization_for(source, order, mean, std, dtype, frozen(quantization), like)
        one_of("layout", layout, ("NCHW", "NHWC"))
        settings = Settings(
            fitting, recipe, how, order, layout, fill_for(fit, fill, how), colours_of(source, matrix, full_range, like)
        )
        for name, value in zip(self.__slots__, (arguments, (settings, source), settings), strict=True):
            object.__setattr__(self, name, value)

    @classmethod
    def from_config(cls, config: Any, *, processor: str | None = None, **changes: Any) -> "Preprocess":
        """What a Hugging Face preprocessor_config.json (a path or a dict) does with the Pillow backend.

        `processor` names the class where the file does not. An unknown class or key raises.
        """
        return cls(**presets.hugging_face(config, processor) | changes)

    @classmethod
    def from_timm(cls, config: Any, *, test: bool = False, **changes: Any) -> "Preprocess":
        """timm's evaluation transform, from a config.json, a `pretrained_cfg` or a data config.

        `test` takes the config's larger test-time size, where it has one.
        """
        return cls(**presets.timm(config, test) | changes)

    @classmethod
    def yolo(cls, size: int | tuple[int, int] = 640, *, stride: int | None = None, **changes: Any) -> "Preprocess":
        """YOLO's letterbox, with OpenCV's pixels. Arrays from OpenCV need `source="bgr"`."""
        frame: Any = size if np.ndim(size) else (size, size)
        return cls(frame, **{"fit": "letterbox", "fill": 114, "like": "opencv", "stride": stride} | changes)  # type: ignore[arg-type]

    def replace(self, **changes: Any) -> "Preprocess":
        """A Preprocess with some arguments changed."""
        return type(self)(**self._arguments | changes)

    def __getattr__(self, name: str) -> Any:
        """Each argument can be read as an attribute."""
        if name.startswith("_") or name not in self._arguments:
            raise AttributeError(f"a Preprocess has no attribute {name!r}")
        return self._arguments[name]

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"a Preprocess cannot be changed; use replace({name}=...)")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._arguments), ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Preprocess) and self._arguments == other._arguments

    def __hash__(self) -> int:
        return hash(tuple(self._arguments.values()))

    def __repr__(self) -> str:
        defaults = Preprocess.__init__.__kwdefaults__ or {}
        changed = (f"{name}={value!r}" for name, value in self._arguments.items() if value != defaults.get(name, ...))
        return f"Preprocess({', '.join(changed)})"

    @property
    def output_spec(self) -> tuple[tuple[int | None, ...], np.dtype[Any]]:
        """The shape of one image's result, with None for sides that depend on the images, and its dtype."""
        fit = self._settings.fit
        frame: Any = fit.size if fit.size and not fit.stride else (None, None)
        return self._settings.shape(1, frame)[1:], self._settings.normalization.dtype

    def geometry(self, size: tuple[int, int]) -> Geometry:
        """Where an image of this (height, width) lies in the result, when it is given alone."""
        return self._settings.fit.geometries([as_size("size", frozen(size))])[0]

    def __call__(self, images: Any, out: np.ndarray | None = None) -> np.ndarray:
        """The batch for one image or a list. An image is a uint8 array, a Pillow image or a path."""
        source = self._options[1]
        lone = images[0] if type(images) is list and len(images) == 1 else images
        if is_plain(lone, source):
            return dispatch.call(plan_image, self._options, (lone, out))
        if is_plain_frame(lone, source):
            return dispatch.call(plan_image, self._options, (*planes_of(lone, source), out))
        if source in PIXEL_SHAPES and are_arrays(images):
            return dispatch.call(plan_list, self._options, (*images, out))
        if source in PIXEL_SHAPES and is_stack(images) and len(stack := as_array("images", images)):
            return dispatch.call(plan_stack, self._options, (stack, out))
        return self._run(as_images(images, source), out)

    def batch(self, images: Any, out: np.ndarray | None = None) -> Batch:
        """As a call, but with each image's geometry, and the mask of the padding."""
        found = as_images(images, self._options[1])
        return Batch(self._run(found, out), self._settings.fit.geometries([planes[0].shape[:2] for _, planes in found]))

    def crops(self, image: Any, boxes: Any, out: np.ndarray | None = None) -> np.ndarray:
        """The batch for (N, 4) boxes of one image, as (x1, y1, x2, y2).

        A box is rounded to whole pixels, with ties to even, and clipped to the image. What remains is
        treated as an image of its own, so no tap reads outside it. A box with no pixels left raises.
        """
        return self._run(cropped(as_image("image", image, self._options[1]), boxes), out)

    def _run(self, images: list[Image], out: np.ndarray | None) -> np.ndarray:
        if self._settings.recipe.like == "opencv":
            images = [(source, decodable(planes) if source in YUV_SOURCES else planes) for source, planes in images]
        sources, arrays = tuple([source for source, _ in images]), [plane for _, planes in images for plane in planes]
        if len(images) == 1:  # its planner is traceable
            return dispatch.call(plan_image, (self._settings, *sources), (*arrays, out))
        return dispatch.call(plan_images, (self._settings, sources), (*arrays, out))
