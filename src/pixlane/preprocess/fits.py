"""The rules by which an image of any size goes into the model's frame."""

import math
from typing import Any, NamedTuple

from ..runtime.checks import MAX_SIDE, as_flag, as_integer, as_size, one_of
from .geometry import Geometry

Size = tuple[int, int]

# The keywords that each fit makes use of.
KEYWORDS = {
    "stretch": (),
    "letterbox": ("stride", "scale_up"),
    "crop": ("shortest_edge", "resize_to", "crop_offset"),
    "pad": ("shortest_edge", "longest_edge"),
}


class Fit(NamedTuple):
    name: str
    size: Any  # None only for "pad"
    shortest_edge: int | None = None
    longest_edge: int | None = None
    resize_to: Size | None = None
    crop_offset: str = "floor"
    stride: int | None = None
    scale_up: bool = True

    def checked(self) -> "Fit":
        name = one_of("fit", self.name, KEYWORDS)
        for keyword, default in self._field_defaults.items():
            if getattr(self, keyword) != default and keyword not in KEYWORDS[name]:
                raise ValueError(f"{keyword} is {getattr(self, keyword)!r}; fit={name!r} has no use for it")
        if self.shortest_edge is not None and self.resize_to is not None:
            raise ValueError("shortest_edge and resize_to are both given; a crop takes one of them")
        if self.longest_edge is not None and self.shortest_edge is None:
            raise ValueError(f"longest_edge is {self.longest_edge}; it needs shortest_edge as well")
        lengths = {
            keyword: as_integer(keyword, value, 1, MAX_SIDE)
            for keyword in ("shortest_edge", "longest_edge", "stride")
            if (value := getattr(self, keyword)) is not None
        }
        return self._replace(
            size=None if self.size is None and name == "pad" else as_size("size", self.size),
            resize_to=None if self.resize_to is None else as_size("resize_to", self.resize_to),
            crop_offset=one_of("crop_offset", self.crop_offset, ("floor", "round")),
            scale_up=as_flag("scale_up", self.scale_up),
            **lengths,  # type: ignore[arg-type]
        )

    def resized(self, source: Size) -> Size:
        return as_size("the resized image", self._unchecked(source))

    def _unchecked(self, source: Size) -> Size:
        (height, width), short = source, min(source)
        if self.name == "stretch" or self.resize_to:
            return self.resize_to or self.size
        if self.name == "letterbox":
            ratio = min(self.size[0] / height, self.size[1] / width, MAX_SIDE if self.scale_up else 1)
            return max(1, round(height * ratio)), max(1, round(width * ratio))
        if self.shortest_edge:
            edge: float = self.shortest_edge
            if self.longest_edge and max(source) / short * edge > self.longest_edge:
                edge = self.longest_edge * short / max(source)
            if round(edge) == short:
                return source
            new_short, new_long = max(1, round(edge)), max(1, math.floor(edge * max(source) / short))
            return (new_long, new_short) if width < height else (new_short, new_long)
        if self.name == "pad":
            return source
        new_height, new_width = self.size  # just enough to cover
        return max(new_height, new_width * height // width), max(new_width, new_height * width // height)

    def frame(self, resized: list[Size]) -> Any:
        """The frame of a batch."""
        if self.size is None:
            return max((size[0] for size in resized), default=1), max((size[1] for size in resized), default=1)
        if self.stride and resized and resized.count(resized[0]) == len(resized):
            return tuple(new + (side - new) % self.stride for side, new in zip(self.size, resized[0], strict=True))
        return self.size

    def offset(self, resized: Size, frame: Size) -> Any:
        if self.name == "pad":
            if resized[0] > frame[0] or resized[1] > frame[1]:
                raise ValueError(f"size is {frame}; it must hold every resized image, and one is {resized}")
            return 0, 0
        spare = [side - new for side, new in zip(frame, resized, strict=True)]
        if self.name == "crop" and self.crop_offset == "floor":
            return tuple(-(-room // 2) for room in spare)
        return tuple(room // 2 if room >= 0 else round(room / 2) for room in spare)

    def sizes(self, sources: list[Size]) -> tuple[list[Size], Size]:
        """What the images are resized to, and their frame."""
        new = {source: self.resized(source) for source in dict.fromkeys(sources)}
        resized = [new[source] for source in sources]
        return resized, self.frame(resized)

    def geometries(self, sources: list[Size]) -> list[Geometry]:
        resized, frame = self.sizes(sources)
        return [
            Geometry(source, new, self.offset(new, frame), frame) for source, new in zip(sources, resized, strict=True)
        ]
