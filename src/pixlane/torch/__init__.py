"""torchvision's RoIAlign and torch's `interpolate` on pixlane's kernels, as registered torch ops."""

from ..extras import importing

with importing("torch"):
    from .pooling import MultiScaleRoIAlign, RoIAlign, roi_align
    from .resizing import interpolate

__all__ = ["MultiScaleRoIAlign", "RoIAlign", "interpolate", "roi_align"]
