"""The error for an optional library that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing(extra: str) -> Iterator[None]:
    """The extra has the name of its library."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != extra:
            raise
        message = f"pixlane.{extra} needs {extra}; install pixlane with the extra, as pixlane[{extra}]"
        raise ModuleNotFoundError(message, name=extra) from error
