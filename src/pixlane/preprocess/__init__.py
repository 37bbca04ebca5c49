"""From images to a model's input in one pass."""

from .geometry import Geometry
from .preprocess import Batch, Preprocess

__all__ = ["Batch", "Geometry", "Preprocess"]
