"""Fast, exact resize, RoIAlign, quantization and preprocessing for vision networks."""

from .functions import resize
from .runtime.threads import get_num_threads, set_num_threads

__all__ = ["get_num_threads", "resize", "set_num_threads"]
