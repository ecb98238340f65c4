"""Named stretches of a program, and the steps of its main loop."""

import functools
import inspect
import itertools
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from ._native import RECORDED, encode, library

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Tokens let scopes end out of order, as those of tasks and generators do. An end closes its own thread's
# latest range with that token, so threads may share a scope. Other sources use addresses and small numbers,
# so these start far from both.
_tokens = itertools.count(0x5079 << 48)


class scope:
    """A named phase of the program: `with scope("load"):`, or `@scope("load")` on a function.

    Reports give each name's calls, time and allocations. On a coroutine or a generator, the scope lasts until
    that has finished.
    """

    def __init__(self, name: str) -> None:
        if callable(name):
            raise TypeError('a scope needs a name: write @memtally.scope("name")')
        self._name = name
        self._encoded = encode("a scope's name", name)
        self._token = next(_tokens)

    def __enter__(self) -> None:
        if RECORDED:
            library.begin_scope(self._encoded, self._token)

    def __exit__(self, *exception: object) -> None:
        if RECORDED:
            library.end_scope(self._token)

    def __call__(self, function: _Function) -> _Function:
        if inspect.isasyncgenfunction(function):
            raise TypeError("a scope cannot decorate an async generator: use `with` inside it")
        name = self._name

        def scoped(*args: Any, **kwargs: Any) -> Any:
            if not RECORDED:
                return function(*args, **kwargs)
            with scope(name):
                return function(*args, **kwargs)

        async def scoped_coroutine(*args: Any, **kwargs: Any) -> Any:
            with scope(name):
                return await function(*args, **kwargs)

        def scoped_generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with scope(name):
                return (yield from function(*args, **kwargs))

        wrapper: Callable[..., Any] = scoped
        if inspect.iscoroutinefunction(function):
            wrapper = scoped_coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = scoped_generator
        return cast(_Function, functools.wraps(function)(wrapper))


def step() -> None:
    """Marks the end of one iteration of the main loop. A PyTorch optimizer's step already counts as one."""
    if RECORDED:
        library.end_step()
