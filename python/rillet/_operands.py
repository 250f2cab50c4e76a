"""How Python values become the inputs of a call.

Two rules live here. One says which dtype a value takes: that of a tensor beside it, or else of an
array, or else what the literals need. The other says when an array is read in place: only during a
call that keeps nothing, whose results are then moved out of the array's memory if they lie there.
"""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _arrays, _core
from ._arrays import Array, breadth
from ._dtypes import DType, DTypeLike, as_dtype, from_number, from_numpy
from ._state import local
from ._tensor import Tensor, TensorBase, TensorLike, View, from_handle, is_array

Loans: TypeAlias = list[_core.Tensor] | None
"""The arrays that a call reads in place. None if it must copy them."""

# How firmly a value holds on to its dtype.
LITERAL, ARRAY, TENSOR = range(3)
_NUMBERS = frozenset([bool, int, float, complex])
_INDICES = frozenset([DType.int32, DType.int64])


def new_loans() -> Loans:
    """A graph keeps its constants, and a tape the inputs of its ops, so those get copies."""
    return None if local.tapes or _core.building_graph() else []


def results_of(handles: Sequence[_core.Tensor], loans: Loans = None) -> list[Tensor]:
    """The results of a call, none of them in borrowed memory."""
    if loans:
        return [from_handle(handle.apart_from(loans)) for handle in handles]
    return [from_handle(handle) for handle in handles]


def firmness_of(value: object) -> int:
    """For a list, that of its firmest element. A NumPy scalar in a list counts as a number."""
    if isinstance(value, list | tuple):
        others = [item for item in value if type(item) not in _NUMBERS]
        kinds = [firmness_of(item) for item in others if not isinstance(item, np.generic)]
        return max(kinds, default=LITERAL)
    if isinstance(value, TensorBase):
        return TENSOR
    return ARRAY if is_array(value) or type(value).__name__ == "PyCapsule" else LITERAL


def _as_array(value: object) -> Array:
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise ValueError("a tensor has no mask: fill the masked elements first")
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        return np.asarray(value)
    try:
        return _arrays.from_dlpack(value)
    except TypeError:
        if not hasattr(value, "__array__"):
            raise
        return np.asarray(value)  # DLPack has no strings, and not every library has DLPack.


class Operand:
    """A value whose dtype may still be open."""

    __slots__ = ("_is_view", "_source", "dtype", "firmness")
    _source: _core.Tensor | Array

    def __init__(self, value: object) -> None:
        self.firmness = LITERAL if type(value) in _NUMBERS else firmness_of(value)
        self._is_view = isinstance(value, View)
        if self.firmness == LITERAL:
            self._source, self.dtype = _arrays.from_literal(value)
        elif self.firmness == ARRAY:
            self._source = _as_array(value)
            self.dtype = from_numpy(self._source.dtype)
        else:
            self._source = value._read() if isinstance(value, TensorBase) else _stacked(value)
            self.dtype = from_number(self._source.dtype)

    @property
    def is_empty_list(self) -> bool:
        return self.firmness == LITERAL and np.size(self._source) == 0  # type: ignore[arg-type]

    def shared(self, dtype: DType) -> _core.Tensor:
        """The value, in the caller's memory if it can be. A tensor keeps its own dtype."""
        if isinstance(self._source, _core.Tensor):
            return self._source
        return _arrays.wrap(self._source, self.dtype, dtype, self.firmness == LITERAL)

    def handle(self, dtype: DType, loans: Loans) -> _core.Tensor:
        """The same, but the caller's memory is either copied or added to `loans`."""
        handle = self.shared(dtype)
        if dtype is DType.string and self.firmness != TENSOR:
            return handle
        if self.firmness == TENSOR and not self._is_view:
            return handle
        if loans is None or self.firmness == LITERAL:
            return handle.copy()
        loans.append(handle)
        return handle


def _stacked(rows: Any) -> _core.Tensor:  # noqa: ANN401
    return _core.operation("Pack", to_handles(rows), []).outputs()[0]


def common_dtype(operands: Sequence[Operand]) -> DType:
    """That of the first tensor, or else of the broadest kind, where an array beats a literal."""
    for operand in operands:
        if operand.firmness == TENSOR:
            return operand.dtype
    broadest = max([breadth(operand.dtype) for operand in operands])
    candidates = [operand for operand in operands if breadth(operand.dtype) == broadest]
    return max(candidates, key=lambda one: (one.firmness, one.dtype.dtype.itemsize)).dtype


def _number_beside(value: object, tensor: _core.Tensor) -> _core.Tensor | None:
    """A Python number in the tensor's dtype, if it is plain to see that it fits."""
    dtype = from_number(tensor.dtype)
    if type(value) is float and dtype.is_floating:
        return _core.number(value, tensor.dtype)
    if type(value) is int and abs(value) < 2**31 and (dtype.is_floating or dtype in _INDICES):
        return _core.number(value, tensor.dtype)
    return None


def to_handles(
    values: Sequence[object], loans: Loans = None, allowed: Sequence[DType] = ()
) -> list[_core.Tensor]:
    """Values that must have one dtype. If no tensor decides, it is among the `allowed`, if any."""
    handles = [value._handle for value in values if type(value) is Tensor]
    if len(handles) == len(values):
        return handles
    if len(handles) == 1 and len(values) == 2:  # A shortcut for the likes of `x * 2`.
        is_first = type(values[0]) is Tensor
        if number := _number_beside(values[is_first], handles[0]):
            return [handles[0], number] if is_first else [number, handles[0]]
    operands = [Operand(value) for value in values]
    dtype = common_dtype(operands)
    if allowed and dtype not in allowed and all(one.firmness != TENSOR for one in operands):
        dtype = allowed[0]
    return [operand.handle(dtype, loans) for operand in operands]


def to_handle(value: object, dtype: DTypeLike | None = None, loans: Loans = None) -> _core.Tensor:
    """One value. A tensor must have the `dtype` already."""
    if dtype is None and type(value) is Tensor:
        return value._handle
    operand = Operand(value)
    return operand.handle(dtype_for(operand, dtype), loans)


def dtype_for(operand: Operand, wanted: DTypeLike | None) -> DType:
    """The `wanted` dtype, or else the operand's own."""
    dtype = operand.dtype if wanted is None else as_dtype(wanted)
    if operand.firmness == TENSOR and dtype is not operand.dtype:
        raise TypeError(f"a {operand.dtype} tensor cannot stand in for {dtype}: cast it")
    return dtype


def to_input(name: str, value: object, dtype: DType, loans: Loans) -> _core.Tensor:
    """An argument of a model, a session or a function. The library checks a tensor's dtype."""
    try:
        return to_handles([value], loans, [] if dtype is DType.invalid else [dtype])[0]
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"the input {name!r}: {error}") from None


def to_tensor(value: object) -> Tensor:
    """A tensor that later writes to `value` do not change."""
    return value if type(value) is Tensor else from_handle(to_handle(value))


def to_views(*values: object) -> list[Tensor]:
    """Values of one dtype, to look at and to pass on within one call, without a copy."""
    loans: list[_core.Tensor] = []
    handles = to_handles(values, loans)
    return [from_handle(handle, View if handle in loans else Tensor) for handle in handles]


def _to_parameter(value: object, loans: Loans) -> _core.Tensor:
    operand = Operand(value)
    return operand.handle(DType.int32 if operand.is_empty_list else operand.dtype, loans)


def routines(
    name: str,
    alike: Sequence[TensorLike],
    others: Sequence[TensorLike] = (),
    /,
    **options: Any,  # noqa: ANN401
) -> list[Tensor]:
    """Calls a function of native/routines.cc on inputs of one dtype, followed by any others."""
    loans = new_loans()
    inputs = to_handles(alike, loans) + [_to_parameter(value, loans) for value in others]
    return results_of(_core.routine(name, inputs, options), loans)


def routine(
    name: str,
    alike: Sequence[TensorLike],
    others: Sequence[TensorLike] = (),
    /,
    **options: Any,  # noqa: ANN401
) -> Tensor:
    """The same for a function with one result."""
    return routines(name, alike, others, **options)[0]


def choice(what: str, given: str, names: Sequence[str]) -> int:
    """The number of a C++ enumerator, whose `names` are in order."""
    if given not in names:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, names))}, got {given!r}")
    return names.index(given)


def integers(value: int | Sequence[int]) -> list[int]:
    """One integer or several, as a list."""
    return [operator.index(item) for item in np.ravel(value)]
