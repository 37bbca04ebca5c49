"""Image files and Pillow images as the picture that a viewer shows."""

import io
import os
import sys
from typing import Any

import numpy as np

from .runtime.checks import as_positive, as_stored, one_of, shown

_ORIENTATION, _BITS_PER_SAMPLE = 0x0112, 258  # EXIF and TIFF tags


def is_picture(value: Any) -> bool:
    """Whether it is a path or a Pillow image. If Pillow has not been imported, there is none of the latter."""
    pillow = sys.modules.get("PIL.Image")
    return isinstance(value, str | os.PathLike) or (pillow is not None and isinstance(value, pillow.Image))


def load_image(
    file: Any, *, mode: str = "rgb", exif: bool = True, alpha: Any = (255, 255, 255), max_value: float | None = None
) -> np.ndarray:
    """Read a path, a binary file or a Pillow image as uint8: (H, W, 3) for "rgb", or (H, W) for "gray".

    exif       turn the picture as its EXIF orientation says
    alpha      the colour behind transparent pixels, or "drop" to ignore transparency
    max_value  the value that is white in a grey file of more than 8 bits. 16-bit files default to
               their full range; float and 32-bit files have none, and raise without it

    A file that is damaged, truncated or past `PIL.Image.MAX_IMAGE_PIXELS` raises ValueError.
    """
    return np.array(read_pixels(file, mode, exif, alpha, max_value))


def read_pixels(
    file: Any, mode: str = "rgb", exif: bool = True, alpha: Any = (255, 255, 255), max_value: float | None = None
) -> np.ndarray:
    """As `load_image`, but read-only, which saves a copy."""
    from PIL import Image

    one_of("mode", mode, ("rgb", "gray"))
    background = None if isinstance(alpha, str) and alpha == "drop" else as_stored("alpha", alpha, np.dtype(np.uint8))
    if background is not None and background.shape not in ((), (3,)):
        raise ValueError(f"alpha is {shown(alpha)}; it must be 'drop', a grey level or (red, green, blue)")
    white = None if max_value is None else as_positive("max_value", max_value)
    if not is_picture(file) and not hasattr(file, "read"):
        raise TypeError(f"file is a {type(file).__name__}; it must be a path, a binary file or a Pillow image")
    name = (
        os.fspath(file)
        if isinstance(file, str | os.PathLike)
        else getattr(file, "filename", None) or getattr(file, "name", "the image")
    )
    try:
        if isinstance(file, Image.Image):
            return np.asarray(_as_seen(file, mode, exif, background, white))
        with Image.open(file) as image:
            if Image.MAX_IMAGE_PIXELS and image.width * image.height > Image.MAX_IMAGE_PIXELS:  # Pillow only warns
                raise ValueError(
                    f"its {image.height}x{image.width} pixels pass Pillow's limit of {Image.MAX_IMAGE_PIXELS}"
                )
            return np.asarray(_as_seen(image, mode, exif, background, white))
    except (FileNotFoundError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:  # decoders raise errors of many types for damaged files
        raise ValueError(f"{name} cannot be read: {error}") from error


def _as_seen(image: Any, mode: str, exif: bool, background: np.ndarray | None, white: float | None) -> Any:
    from PIL import Image, ImageOps

    image.load()
    if white is None and (image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")):
        white = 2 ** np.max(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, 16)) - 1
    if exif and image.getexif().get(_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _as_8_bits(image, white)
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        from PIL import ImageCms

        profile = io.BytesIO(image.info["icc_profile"])
        image = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB")
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode == "La" else "RGBA").convert("RGBA")
        if background is not None:
            image = Image.alpha_composite(
                Image.new("RGBA", image.size, (*np.broadcast_to(background, 3).tolist(), 255)), image
            )
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    wanted = "L" if mode == "gray" else "RGB"
    return image if image.mode == wanted else image.convert(wanted)


def _as_8_bits(image: Any, white: float | None) -> Any:
    """Pillow's own conversion clips at 255, which turns a 16-bit photograph white."""
    from PIL import Image

    if white is None:
        raise ValueError(f"its mode {image.mode} has no fixed range; pass load_image the max_value that is white")
    values = np.asarray(image)
    grey = Image.fromarray(np.rint(np.nan_to_num(values * (255 / white)).clip(0, 255)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey
