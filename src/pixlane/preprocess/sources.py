"""What Preprocess takes as an image, brought to one form: the name of a pixel format, and its planes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..files import is_picture, read_pixels
from ..kernels.scale.yuv import LANES
from ..runtime.checks import MAX_SIDE, as_array, as_layout

YUV_SOURCES = ("nv12", "nv21", "i420")
PIXEL_SHAPES = {"rgb": (3,), "bgr": (3,), "gray": ()}
SOURCES = (*PIXEL_SHAPES, *YUV_SOURCES)
PLANES = dict.fromkeys(PIXEL_SHAPES, 1) | {"nv12": 2, "nv21": 2, "i420": 3}

Image = tuple[str, tuple[np.ndarray, ...]]


def is_stack(images: Any) -> bool:
    return getattr(images, "ndim", 0) == 4


def are_arrays(images: Any) -> bool:
    """Whether it is a list of nothing but arrays."""
    return type(images) in (list, tuple) and {*map(type, images)} == {np.ndarray}


def as_images(images: Any, source: str) -> list[Image]:
    """One image, a list of them, or an (N, H, W, C) array. For YUV, a tuple is the planes of one frame."""
    if not isinstance(images, list) and (source in YUV_SOURCES or not isinstance(images, tuple)):
        stack = as_array("images", images) if is_stack(images) else [images]
        return [as_image("images", image, source) for image in stack]
    return [as_image(f"images[{index}]", image, source) for index, image in enumerate(images)]


def is_plain(image: Any, source: str) -> bool:
    """A quick test for an array that needs no other check: no side of it can be too long."""
    has_pixels = type(image) is np.ndarray and image.shape[2:] == PIXEL_SHAPES.get(source) and image.ndim > 1
    return has_pixels and image.dtype.char == "B" and 0 < image.size <= MAX_SIDE


def _is_whole_frame(frame: np.ndarray) -> bool:
    return frame.ndim == 2 and frame.shape[0] % 3 == frame.shape[1] % 2 == 0


def _can_decode(luma: np.ndarray) -> bool:
    return luma.shape[1] % 2 == 0 and luma.shape[1] >= LANES and luma.strides[1] == 1


def is_plain_frame(image: Any, source: str) -> bool:
    """As `is_plain`, for YUV in one array. Its planes are `decodable` as they are."""
    return source in YUV_SOURCES and is_plain(image, "gray") and _is_whole_frame(image) and _can_decode(image)


def planes_of(frame: np.ndarray, source: str) -> tuple[np.ndarray, ...]:
    height, width = len(frame) // 3 * 2, frame.shape[1]
    if source != "i420":
        return frame[:height], frame[height:].reshape(height // 2, width // 2, 2)
    chroma = frame[height:].reshape(2, height // 2, width // 2)
    return frame[:height], chroma[0], chroma[1]


def as_image(name: str, image: Any, source: str) -> Image:
    if is_plain(image, source):
        return source, (image,)
    if is_plain_frame(image, source):
        return source, planes_of(image, source)
    if is_picture(image):  # these know their own colours
        return "gray" if source == "gray" else "rgb", (read_pixels(image, "gray" if source == "gray" else "rgb"),)
    if source in YUV_SOURCES:
        planes = (
            [_as_bytes(name, plane) for plane in image] if isinstance(image, tuple) else _split(name, image, source)
        )
        return source, _checked_planes(name, planes, source)
    pixels = _as_bytes(name, image)
    if source == "gray" and pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] != PIXEL_SHAPES[source]:
        wanted = "(H, W)" if source == "gray" else "(H, W, 3); a grey one needs source='gray'"
        raise ValueError(f"{name} has shape {pixels.shape}; for source={source!r} it must be {wanted}")
    as_layout(None, pixels.shape, name)
    return source, (pixels,)


def _as_bytes(name: str, given: Any) -> np.ndarray:
    array = as_array(name, given)
    if array.dtype != np.uint8:
        raise TypeError(f"{name} has dtype {array.dtype}; it must be uint8, a Pillow image or a path")
    return array


def _split(name: str, given: Any, source: str) -> Sequence[np.ndarray]:
    frame = _as_bytes(name, given)
    if not _is_whole_frame(frame):
        raise ValueError(
            f"{name} has shape {frame.shape}; as one array, {source} must be (H * 3 / 2, W) with H and W even. "
            "Other frames come as a tuple of planes"
        )
    return planes_of(frame, source)


def _checked_planes(name: str, planes: Sequence[np.ndarray], source: str) -> tuple[np.ndarray, ...]:
    """Luma, and chroma as (h, w) twice or as (h, w, 2)."""
    if planes and planes[0].ndim == 2:
        as_layout(None, planes[0].shape, name)
        height, width = (-(-side // 2) for side in planes[0].shape)
        shapes = [plane.shape for plane in planes[1:]]
        if source == "i420" and shapes == [(height, width)] * 2:
            return tuple(planes)
        if source != "i420" and shapes in ([(height, width, 2)], [(height, 2 * width)]):
            return planes[0], planes[1].reshape(height, width, 2)
    chroma = "U and V, each (h, w)" if source == "i420" else "chroma, (h, w, 2) or (h, 2 * w)"
    raise ValueError(
        f"{name} has planes of shapes {[plane.shape for plane in planes]}; {source} needs Y, (H, W), "
        f"and {chroma}, where h and w are H / 2 and W / 2 rounded up"
    )


def decodable(planes: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """YUV planes that can be converted in place: dense rows of an even number of pixels, at least a vector."""
    if _can_decode(planes[0]) and all(plane[0].flags.c_contiguous for plane in planes[1:]):
        return planes
    width = planes[0].shape[1]
    wide = max(width + width % 2, LANES)
    copies = [
        np.zeros((len(plane), wide // 2 if index else wide, *plane.shape[2:]), np.uint8)
        for index, plane in enumerate(planes)
    ]
    for copy, plane in zip(copies, planes, strict=True):
        copy[:, : plane.shape[1]] = plane
    return tuple(copy[:, : plane.shape[1]] for copy, plane in zip(copies, planes, strict=True))


def cropped(image: Image, boxes: Any) -> list[Image]:
    """The pixels of each (x1, y1, x2, y2) box, rounded to whole pixels and clipped to the image."""
    (source, planes), given = image, as_array("boxes", boxes)
    given = given.reshape(0, 4) if given.shape == (0,) else given
    if given.ndim != 2 or given.shape[1] != 4 or given.dtype.kind not in "iuf":
        raise ValueError(f"boxes is {given.dtype} {given.shape}; it must be real numbers of shape (N, 4)")
    (height, width), (pixels, *chroma) = planes[0].shape[:2], planes
    is_finite = np.isfinite(given)
    corners = np.rint(np.where(is_finite, given, 0), dtype=np.float64).clip(0, (width, height) * 2).astype(int)
    for row in np.flatnonzero(~is_finite.all(1) | (corners[:, 2:] <= corners[:, :2]).any(1)):
        raise ValueError(
            f"boxes row {row} is {given[row].tolist()}; it must be finite and cover a pixel of {height}x{width}"
        )
    if not chroma:
        return [(source, (pixels[y1:y2, x1:x2],)) for x1, y1, x2, y2 in corners.tolist()]
    corners[:, :2] &= -2  # a crop must start where a chroma sample does
    return [
        (source, (pixels[y1:y2, x1:x2], *(plane[y1 // 2 : (y2 + 1) // 2, x1 // 2 : (x2 + 1) // 2] for plane in chroma)))
        for x1, y1, x2, y2 in corners.tolist()
    ]
