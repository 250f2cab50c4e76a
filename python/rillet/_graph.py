"""Graphs, and the scopes that say how a thread builds them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Self, TypeVar

from . import _core
from ._dtypes import DTypeLike, as_dtype
from ._operation import Operation
from ._state import building, opened
from ._tensor import Tensor, as_shape, from_handle

__all__ = [
    "Graph", "building_graph", "control_dependencies", "device", "eager_scope", "formula",
    "group", "name_scope", "named", "placeholder",
]  # fmt: skip

Node = TypeVar("Node", Tensor, Operation)


class Graph:
    """A dataflow graph of TensorFlow ops.

    One thread builds it at a time, and not while a session is preparing a run of it.
    """

    __slots__ = ("_native",)

    def __init__(self) -> None:
        self._native = _core.Graph()

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Within the block, this thread's ops become nodes of the graph instead of running."""
        with building(lambda: _core.Scope.graph(self._native), bare_graph=True):
            yield self

    def tensor(self, name: str) -> Tensor:
        """The tensor named "node" or "node:index". The error for a wrong name lists the others."""
        return from_handle(self._native.tensor(name))

    def operation(self, name: str) -> Operation:
        """The node with this name."""
        return Operation(self._native.operation(name))

    def operations(self) -> list[Operation]:
        """All nodes, in the order in which they were added."""
        return [Operation(native) for native in self._native.operations()]

    def __contains__(self, name: str) -> bool:
        return self._native.contains(name)


def building_graph() -> bool:
    """Whether ops on this thread become nodes instead of running."""
    return _core.building_graph()


def eager_scope() -> AbstractContextManager[None]:
    """Within the block, ops run at once, even while a graph is being built or a function traced."""
    return opened(_core.Scope.eager)


def name_scope(name: str) -> AbstractContextManager[None]:
    """Within the block, new nodes and variables are named "name/...". Scopes nest."""
    return opened(lambda: _core.Scope.name(name))


def device(name: str) -> AbstractContextManager[None]:
    """Within the block, ops, traced functions and new nodes run on "cpu:0", "gpu:1" or the like."""
    return opened(lambda: _core.Scope.device(name))


@contextmanager
def control_dependencies(earlier: Iterable[Tensor | Operation]) -> Iterator[None]:
    """Within the block, new nodes run only after these. A trace keeps its order anyway."""
    nodes = list(earlier)
    operations = [node._native for node in nodes if isinstance(node, Operation)]
    tensors = [node._read() for node in nodes if not isinstance(node, Operation)]
    with (
        opened(lambda: _core.Scope.after_operations(operations)),
        opened(lambda: _core.Scope.after_tensors(tensors)),
    ):
        yield


def placeholder(
    dtype: DTypeLike, shape: Sequence[int | None] | None = None, name: str = ""
) -> Tensor:
    """An input of the graph being built. None stands for an unknown size or rank."""
    return from_handle(_core.placeholder(as_dtype(dtype).value, as_shape(shape), name))


def group(*earlier: Tensor | Operation) -> Operation:
    """One node that runs all of these."""
    with control_dependencies(earlier):
        return Operation(_core.operation("NoOp", [], []))


def named(node: Node, name: str) -> Node:
    """Renames a node, within the name scope, and returns it. A taken name gets a suffix."""
    if isinstance(node, Operation):
        _core.rename(node._native, name)
    else:
        _core.rename(node._read(), name)
    return node


def formula(tensor: Tensor) -> str:
    """A graph expression as a formula, such as "tanh(matmul(x, w) + b)"."""
    return tensor._read().formula()
