"""Python functions, traced into graphs and compiled."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import inspect
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Generic, TypeVar, overload

import numpy as np

from . import _core, _nest, _options
from ._nest import Nest, Structure
from ._operands import Loans, new_loans, results_of, to_handle, to_input
from ._operation import Operation
from ._options import RuntimeOptions
from ._state import contained, weakly
from ._tensor import TensorSpec, from_handle, is_array
from ._variable import Variable

__all__ = ["Function", "function"]

Result = TypeVar("Result")

_MOST_TRACES = 64
_INPUT = object()  # Among a trace's arguments, marks the place of a tensor.


def flatten_results(results: Nest) -> tuple[list[Any], Structure]:
    """A trace runs all its ops anyway, so an `Operation` among its results becomes None."""
    return _nest.flatten(
        _nest.map_leaves(lambda r: None if isinstance(r, Operation) else r, results)
    )


class _Trace:
    """The function for one combination of arguments."""

    def __init__(self, function: Function[Any], leaves: list[Any], structure: Structure) -> None:
        self._body = function._body
        self._arguments = [_INPUT if isinstance(leaf, _core.Tensor) else leaf for leaf in leaves]
        self._structure = structure
        self._results: Structure = None
        specs = [spec._native() for spec in function.input_signature or ()]
        options = _options.to_native(function._options)
        self._native = _core.Function(weakly(self._record), specs, options)

    def _record(self, parameters: Sequence[_core.Tensor]) -> list[_core.Tensor]:
        tensors = map(from_handle, parameters)
        leaves = [next(tensors) if leaf is _INPUT else leaf for leaf in self._arguments]
        args, kwargs = _nest.pack(self._structure, leaves)
        with contained():
            results, self._results = flatten_results(self._body(*args, **kwargs))
            return [to_handle(result) for result in results]

    def run(self, inputs: list[_core.Tensor], loans: Loans) -> Nest:
        results = results_of(self._native(inputs), loans)
        return _nest.pack(self._results, results)


def _is_input(leaf: object) -> bool:
    return is_array(leaf) and not isinstance(leaf, Variable | type)


class _Same:
    """Equal only for one object, which it holds so that no other can take its id."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._value is self._value


def _key_of_constant(value: object, within: tuple[int, ...] = ()) -> Hashable:
    """Differs whenever the value does, even if it was changed in place. It may refer to itself."""
    if isinstance(value, float | complex):
        return type(value), repr(value)  # Tells 0.0 from -0.0.
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if is_array(value) or id(value) in within:
        return _Same(value)
    if (parts := _parts_of(value)) is not None:
        keys = tuple(_key_of_constant(part, (*within, id(value))) for part in parts)
        return _key_of_object(value), keys
    return _key_of_object(value)


def _key_of_object(value: object) -> Hashable:
    if type(value) in (tuple, list, dict, set):
        return type(value).__name__  # Their parts say all.
    try:
        hash(value)
    except TypeError:
        return _Same(value)
    return type(value), value


def _parts_of(value: object) -> Iterable[object] | None:
    """The contents of a container, or of a record that can change."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple | list | set | deque | bytearray):
        return value
    if isinstance(value, SimpleNamespace | Namespace):
        return vars(value).items()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return None


class Function(Generic[Result]):
    """What `function` returns. Many threads may call it at once."""

    def __init__(
        self,
        body: Callable[..., Result],
        *,
        input_signature: Sequence[TensorSpec] | None = None,
        options: RuntimeOptions | None = None,
    ) -> None:
        functools.update_wrapper(self, body, updated=())
        self._body = body
        self._options = options
        self._traces: dict[Hashable, _Trace] = {}
        self.input_signature = None if input_signature is None else tuple(input_signature)
        """What the first arguments must fit, if that was given."""
        if not all(isinstance(spec, TensorSpec) for spec in self.input_signature or ()):
            raise TypeError(f"an input signature is a list of TensorSpec, got {input_signature}")

    def __call__(self, *args: object, **kwargs: object) -> Result:
        loans = new_loans()
        if self.input_signature is None:
            leaves, structure = _nest.flatten((args, kwargs))
            leaves = [to_handle(leaf, None, loans) if _is_input(leaf) else leaf for leaf in leaves]
        else:
            leaves, structure = _nest.flatten(self._fit_signature(args, kwargs, loans))
        key = (structure, *map(self._key_of, leaves))
        trace = self._traces.get(key)
        if trace is None:
            for oldest in list(self._traces)[: 1 - _MOST_TRACES]:
                self._traces.pop(oldest, None)
            trace = self._traces.setdefault(key, _Trace(self, leaves, structure))
        result: Result = trace.run([x for x in leaves if isinstance(x, _core.Tensor)], loans)
        return result

    def _key_of(self, leaf: object) -> Hashable:
        if not isinstance(leaf, _core.Tensor):
            return _key_of_constant(leaf)
        return (leaf.dtype, leaf.shape) if self.input_signature is None else None

    def _fit_signature(
        self, args: tuple[object, ...], kwargs: dict[str, object], loans: Loans
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        specs = self.input_signature or ()
        if len(args) < len(specs):
            bound = inspect.signature(self._body).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        rest = args[len(specs) :]
        if len(args) < len(specs) or any(map(_is_input, _nest.flatten((rest, kwargs))[0])):
            raise TypeError(f"the function takes the {len(specs)} tensors of its input signature")
        inputs = [
            to_input(spec.name or str(position), value, spec.dtype, loans)
            for position, (spec, value) in enumerate(zip(specs, args, strict=False))
        ]
        return (*inputs, *rest), kwargs

    def __get__(self, instance: object, owner: type | None = None) -> Function[Result]:
        """As a method, it gives each instance a function with traces of its own."""
        if instance is None or not inspect.isfunction(self._body):
            return self
        methods = vars(instance).setdefault("_rillet_functions", _Methods())
        key = (self, id(instance))  # A shallow copy of the instance shares the dictionary.
        if key not in methods:
            method = self._body.__get__(instance, owner)
            signature = self.input_signature
            methods[key] = Function(method, input_signature=signature, options=self._options)
        found: Function[Result] = methods[key]
        return found


class _Methods(dict[Hashable, Function[Any]]):
    """An instance's traced methods, which a pickle or a deep copy of it leaves behind."""

    def __reduce__(self) -> tuple[type[_Methods], tuple[()]]:
        return _Methods, ()


@overload
def function(
    body: Callable[..., Result],
    /,
    *,
    input_signature: Sequence[TensorSpec] | None = None,
    options: RuntimeOptions | None = None,
) -> Function[Result]: ...
@overload
def function(
    *, input_signature: Sequence[TensorSpec] | None = None, options: RuntimeOptions | None = None
) -> Callable[[Callable[..., Result]], Function[Result]]: ...
def function(
    body: Callable[..., Result] | None = None,
    /,
    *,
    input_signature: Sequence[TensorSpec] | None = None,
    options: RuntimeOptions | None = None,
) -> Function[Result] | Callable[[Callable[..., Result]], Function[Result]]:
    """Runs `body` once on symbolic tensors, and compiles what it did. It is also a decorator.

    Tensors and arrays among the arguments, however nested, are the inputs. A new dtype or shape
    traces again, unless an `input_signature` describes the first arguments. So does a new value of
    any other argument, such as a Python number. Python's own effects, branches and loops happen
    only while tracing. Ops with effects, such as assignments, happen in every call and in order.
    """

    def decorate(traced: Callable[..., Result]) -> Function[Result]:
        return Function(traced, input_signature=input_signature, options=options)

    return decorate if body is None else decorate(body)
