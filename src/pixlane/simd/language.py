"""The three ways to mark compiled code, none of which imports Numba.

`op`      straight-line code, run at compile time on `Vec` and `Ptr`; Python loops in it unroll
`inline`  a function with run-time loops and branches, compiled by Numba into its callers
`native`  a factory of entry points: one body, one compiled variant for each set of arguments

Entry points take and return int64 only, so any of them can be called through its address.
"""

from collections.abc import Callable
from functools import cache, update_wrapper, wraps
from typing import Any, TypeVar

from . import loader
from .kinds import Static, once

Result = TypeVar("Result")


class Op(Static):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class Inline(Op):
    pass


def op(function: Callable[..., Any]) -> Callable[..., Any]:
    return Op(function)


def inline(function: Callable[..., Result]) -> Callable[..., Result]:
    return Inline(function)


class Variant:
    """One entry point, loaded from the cache or compiled when its address is first needed."""

    def __init__(self, factory: Callable[..., Callable[..., Any]], parameters: tuple[Any, ...]) -> None:
        self.name = f"{factory.__name__}({', '.join(map(repr, parameters))})"
        self.module, self.body = factory.__module__, factory(*parameters)

    @once
    def address(self) -> int:
        return loader.load(f"{self.module}.{self.name}", self.body)

    def assembly(self) -> str:
        from .backend import assembly

        return assembly(self.body)


VARIANTS: list[Variant] = []  # all that this process has asked for


def native(factory: Callable[..., Callable[..., Any]]) -> Callable[..., Variant]:
    """The `repr` of the factory's arguments names the variant in the disk cache, so it must be exact."""

    @cache
    @wraps(factory)
    def variant(*parameters: Any) -> Variant:
        VARIANTS.append(made := Variant(factory, parameters))
        return made

    return variant
