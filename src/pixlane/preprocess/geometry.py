"""Where an image lies in the model's frame, and the way between the two for boxes, points and masks."""

from typing import Any, NamedTuple

import numpy as np

from ..functions import resize
from ..runtime.checks import as_array


class Geometry(NamedTuple):
    """The `source` image is resized to `resized`, and its corner put at `offset` in a `frame`.

    All four are (y, x) pairs; a crop has a negative offset. Coordinates are continuous: pixel i covers i..i + 1.
    """

    source: tuple[int, int]
    resized: tuple[int, int]
    offset: tuple[int, int]
    frame: tuple[int, int]

    @property
    def scale(self) -> tuple[float, float]:
        """From the source to the frame, as (y, x). Whole pixels make the two differ a little even in a letterbox."""
        return self.resized[0] / self.source[0], self.resized[1] / self.source[1]

    def overlap(self) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """What the frame shows of the image: its index in the resized image, and its index in the frame."""
        (top, left), (height, width) = self.offset, self.resized
        rows = slice(max(top, 0), min(top + height, self.frame[0]))
        columns = slice(max(left, 0), min(left + width, self.frame[1]))
        return (slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)), (
            rows,
            columns,
        )

    def points_to_model(self, points: Any) -> np.ndarray:
        """(..., 2) points as (x, y). Further columns, such as scores, pass through."""
        return self._mapped("points", points, 1, to_model=True, clip=False)

    def points_to_source(self, points: Any) -> np.ndarray:
        return self._mapped("points", points, 1, to_model=False, clip=False)

    def boxes_to_model(self, boxes: Any, clip: bool = True) -> np.ndarray:
        """(..., 4) boxes as (x1, y1, x2, y2), clipped to the frame. Further columns pass through."""
        return self._mapped("boxes", boxes, 2, to_model=True, clip=clip)

    def boxes_to_source(self, boxes: Any, clip: bool = True) -> np.ndarray:
        """Boxes back in the source, clipped to it."""
        return self._mapped("boxes", boxes, 2, to_model=False, clip=clip)

    def _mapped(self, name: str, given: Any, corners: int, to_model: bool, clip: bool) -> np.ndarray:
        array, columns = as_array(name, given), 2 * corners
        array = array.reshape(0, columns) if array.shape == (0,) else array
        if array.dtype.kind not in "iuf" or not array.ndim or array.shape[-1] < columns:
            raise ValueError(
                f"{name} is {array.dtype} {array.shape}; it must be real numbers of shape (..., {columns})"
            )
        source, resized, offset, frame = (np.tile(pair[::-1], corners) for pair in self)
        values = array[..., :columns].astype(np.float64)
        values = values * resized / source + offset if to_model else (values - offset) * source / resized
        result = array.astype(np.float32 if array.dtype.char in "ef" else np.float64)
        result[..., :columns] = values.clip(0, frame if to_model else source) if clip else values
        return result

    def masks_to_model(self, masks: Any, *, method: str = "nearest", fill: Any = 0) -> np.ndarray:
        """(..., H, W) masks of the source's size. Nearest keeps labels; pass "bilinear" for scores."""
        shown, place = self.overlap()
        return _placed(
            _resized(_checked(masks, self.source), self.resized, method)[(..., *shown)], self.frame, place, fill
        )

    def masks_to_source(self, masks: Any, *, method: str = "nearest", fill: Any = 0) -> np.ndarray:
        """(..., H, W) masks of the frame's size. What a crop left out gets `fill`."""
        shown, place = self.overlap()
        return _resized(
            _placed(_checked(masks, self.frame)[(..., *place)], self.resized, shown, fill), self.source, method
        )


def _checked(given: Any, size: tuple[int, int]) -> np.ndarray:
    masks = as_array("masks", given)
    if masks.shape[-2:] != size:
        raise ValueError(f"masks has shape {masks.shape}; it must end in {size}")
    return masks


def _resized(masks: np.ndarray, size: tuple[int, int], method: str) -> np.ndarray:
    return resize(masks.reshape(-1, *masks.shape[-2:]), size, method=method, layout="CHW").reshape(
        *masks.shape[:-2], *size
    )


def _placed(masks: np.ndarray, size: tuple[int, int], place: tuple[slice, slice], fill: Any) -> np.ndarray:
    if masks.shape[-2:] == size:
        return masks
    whole = np.full((*masks.shape[:-2], *size), fill, masks.dtype)
    whole[(..., *place)] = masks
    return whole
