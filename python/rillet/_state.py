"""What each thread has open, and callbacks that the library may hold."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import ParamSpec, TypeVar

from . import _core

P = ParamSpec("P")
R = TypeVar("R")


class _Local(threading.local):
    def __init__(self) -> None:
        self.scopes: list[_core.Scope] = []
        # The library has only the addresses of the tapes that record, so this keeps them alive.
        self.tapes: list[_core.GradientTape] = []
        # In a `Graph` but outside any trace, a node runs only if a fetch needs it.
        self.in_bare_graph = False


local = _Local()


@contextmanager
def opened(open_scope: Callable[[], _core.Scope]) -> Iterator[None]:
    """Scopes must close in reverse order, so this also closes any that a generator left open."""
    scope = open_scope()
    local.scopes.append(scope)
    try:
        yield
    finally:
        while scope in local.scopes:
            local.scopes.pop().close()


@contextmanager
def building(open_scope: Callable[[], _core.Scope], *, bare_graph: bool) -> Iterator[None]:
    """`opened`, for a scope that changes where nodes go."""
    outer, local.in_bare_graph = local.in_bare_graph, bare_graph
    try:
        with opened(open_scope):
            yield
    finally:
        local.in_bare_graph = outer


def contained() -> AbstractContextManager[None]:
    """For a callback: no scope that it opens outlives the trace around it."""
    return building(lambda: _core.Scope.after_tensors([]), bare_graph=False)


def weakly(method: Callable[P, R]) -> Callable[P, R]:
    """A method for the library to hold on behalf of its object.

    The collector cannot see into the library, so a strong reference would leak that object.
    """
    reference = weakref.WeakMethod(method)

    def forward(*args: P.args, **kwargs: P.kwargs) -> R:
        alive = reference()
        assert alive is not None
        return alive(*args, **kwargs)

    return forward
