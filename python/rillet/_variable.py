"""Tensors that can change."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Self

from . import _core
from ._dtypes import DType, DTypeLike, from_number
from ._graph import eager_scope
from ._operands import to_handle
from ._operation import Operation
from ._state import local
from ._tensor import Shape, Tensor, TensorBase, TensorLike, from_handle
from .errors import FailedPreconditionError

__all__ = ["Variable"]

# One Python object for each variable, so that `is`, sets and dictionaries work.
_LIVE: weakref.WeakValueDictionary[int, Variable] = weakref.WeakValueDictionary()


class Variable(TensorBase):
    """A tensor that can change. It works alike in eager code, traced functions and graphs.

    It holds a copy of any array that it is given. In an expression it stands for its present value,
    and `+=`, `-=`, `*=` and `/=` assign to it. In a `Graph`, use `assign`, whose node can be run.
    """

    __slots__ = ("_native",)

    def __init__(
        self,
        initial_value: TensorLike,
        *,
        dtype: DTypeLike | None = None,
        name: str = "Variable",
        trainable: bool = True,
    ) -> None:
        self._native = _core.Variable(to_handle(initial_value, dtype), name, trainable)
        _LIVE[self._native.identity] = self

    def _read(self) -> _core.Tensor:
        return self._native.read()

    @property
    def name(self) -> str:
        """The name under which it is saved. It need not be unique."""
        return self._native.name

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return from_number(self._native.dtype)

    @property
    def shape(self) -> Shape:
        """The sizes of the present value."""
        return self._native.shape()

    @property
    def trainable(self) -> bool:
        """Whether tapes watch it and optimisers update it. A trace keeps what it found."""
        return self._native.trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self._native.trainable = trainable

    @property
    def handle(self) -> Tensor:
        """The scalar of dtype resource that ops such as ResourceGather take."""
        return from_handle(self._native.handle())

    def read(self) -> Tensor:
        """A snapshot, which later assignments do not change. In a graph, a node that reads."""
        return from_handle(self._native.read())

    def assign(self, value: TensorLike) -> Operation:
        """Replaces the value by one of its shape. In a `Graph`, the returned operation does."""
        handle = to_handle(value, self.dtype)
        old, new = self.shape, handle.shape
        if old is not None and new is not None and None not in old + new and old != new:
            raise ValueError(f"the variable {self.name!r} has the shape {old}, got {new}")
        return Operation(self._native.assign(handle))

    def assign_add(self, delta: TensorLike) -> Operation:
        """Adds a tensor of the same shape, in one atomic step."""
        return Operation(self._native.assign_add(to_handle(delta, self.dtype)))

    def assign_sub(self, delta: TensorLike) -> Operation:
        """Subtracts a tensor of the same shape, in one atomic step."""
        return Operation(self._native.assign_sub(to_handle(delta, self.dtype)))

    def _become(self, value: Tensor) -> Self:
        if local.in_bare_graph and _core.building_graph():
            raise TypeError("in a Graph, this assignment would never run: use `assign` and run it")
        self.assign(value)
        return self

    def __iadd__(self, other: TensorLike) -> Self:  # type: ignore[override]
        return self._become(self + other)

    def __isub__(self, other: TensorLike) -> Self:  # type: ignore[override]
        return self._become(self - other)

    def __imul__(self, other: TensorLike) -> Self:  # type: ignore[override]
        return self._become(self * other)

    def __itruediv__(self, other: TensorLike) -> Self:  # type: ignore[override]
        return self._become(self / other)

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (self.read(), self.name, self.trainable)

    def __repr__(self) -> str:
        try:
            with eager_scope():
                return self._describe("Variable", f"name={self.name!r}")
        except (FailedPreconditionError, TypeError):  # It has no value yet, or none to show.
            return f"<Variable {self.name!r} shape={self.shape} dtype={self.dtype}>"


def _restore(value: Tensor, name: str, trainable: bool) -> Variable:
    return Variable(value, name=name, trainable=trainable)


def from_native(native: _core.Variable) -> Variable:
    """The one Python object of the library's variable."""
    variable = object.__new__(Variable)
    variable._native = native
    return _LIVE.setdefault(native.identity, variable)


def to_natives(variables: Iterable[Variable]) -> list[_core.Variable]:
    """The library's variables. Anything else among them is a `TypeError`."""
    natives = []
    for variable in variables:
        if not isinstance(variable, Variable):
            raise TypeError(f"expected a Variable, got a {type(variable).__name__}")
        natives.append(variable._native)
    return natives
