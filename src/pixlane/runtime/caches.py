"""Caches that are bounded in bytes. They start afresh when they are full.

That costs a few microseconds of planning for each entry still in use. In return a hit is a plain
dictionary look-up, and there is no lock for a fork to catch held.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from .symbols import looked_up

CACHE_BYTES = 64 << 20
Value = TypeVar("Value")


class Budget:
    """The bytes that some dictionaries share. Their values must have `nbytes`."""

    def __init__(self, *caches: dict[Any, Any]) -> None:
        self.caches, self.nbytes = [*caches], 0

    def clear(self) -> None:
        for cache in self.caches:
            cache.clear()
        self.nbytes = 0

    def keep(self, cache: dict[Any, Any], key: Hashable, value: Any, key_bytes: int = 0) -> None:
        size = value.nbytes + key_bytes + 1024  # for the Python objects around them
        if size <= CACHE_BYTES:
            if self.nbytes + size > CACHE_BYTES:
                self.clear()
            cache[key] = value
            self.nbytes += size


TABLES = Budget()


class Remembered(dict[tuple[Any, ...], Value]):
    """A decorator for the parts that plans share, such as the tables of one axis."""

    def __init__(self, function: Callable[..., Value]) -> None:
        self.function = function
        TABLES.caches.append(self)

    def __call__(self, *arguments: Any) -> Value:
        try:
            return self[arguments]
        except TypeError:  # a planner is being traced
            return looked_up(self, arguments)  # type: ignore[no-any-return]

    def __missing__(self, arguments: tuple[Any, ...]) -> Value:
        value = self.function(*arguments)
        TABLES.keep(self, arguments, value)
        return value
