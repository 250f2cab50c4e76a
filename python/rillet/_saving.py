"""Writing what was built in Python in TensorFlow's formats, and reading checkpoints."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from . import _core, _nest
from ._function import Function
from ._graph import Graph, eager_scope
from ._model import Path
from ._operands import new_loans, to_handle
from ._tensor import Tensor, TensorLike, from_handle

__all__ = ["load_checkpoint", "save_checkpoint", "save_graph", "save_model"]

_Handles: TypeAlias = Mapping[str, _core.Tensor]


def _signature(
    key: str, function: Function[Any]
) -> tuple[dict[str, _core.TensorSpec], Callable[[_Handles], _Handles]]:
    if not isinstance(function, Function) or function.input_signature is None:
        raise TypeError(f"the signature {key!r} must be a rillet.function with an input_signature")
    parameters = list(inspect.signature(function).parameters)
    keys = [
        spec.name or (parameters[place] if place < len(parameters) else f"input_{place}")
        for place, spec in enumerate(function.input_signature)
    ]
    if len(set(keys)) != len(keys):
        raise ValueError(f"the inputs of the signature {key!r} need distinct names, got {keys}")

    def body(inputs: _Handles) -> _Handles:
        results = function(*[from_handle(inputs[name]) for name in keys])
        if not isinstance(results, dict):
            results = {f"output_{i}": leaf for i, leaf in enumerate(_nest.flatten(results)[0])}
        return {str(name): to_handle(result) for name, result in results.items()}

    specs = [spec._native() for spec in function.input_signature]
    return dict(zip(keys, specs, strict=True)), body


def save_model(folder: Path, signatures: Function[Any] | Mapping[str, Function[Any]]) -> None:
    """Writes a SavedModel with these signatures and the variables, tables and assets they use.

    Each is a `function` with an `input_signature`, and a sole one is "serving_default". An input's
    key is the name of its `TensorSpec`, or else of its parameter. Outputs have the keys of the
    returned dictionary, or else "output_0" and so on. A failure leaves an earlier save whole.
    """
    if not isinstance(signatures, Mapping):
        signatures = {"serving_default": signatures}
    traced = {key: _signature(key, function) for key, function in signatures.items()}
    _core.save_model(os.fspath(folder), traced)


def save_graph(path: Path, graph: Graph, *, text: bool = False, checkpoint: Path = "") -> None:
    """Writes a GraphDef, and under the prefix `checkpoint` the values of its `Variable`s."""
    _core.save_graph(os.fspath(path), graph._native, text, os.fspath(checkpoint))


def save_checkpoint(prefix: Path, tensors: Mapping[str, TensorLike]) -> None:
    """Writes tensors or variables as a V2 checkpoint. A failure leaves an earlier one whole."""
    with eager_scope():
        loans = new_loans()
        handles = {key: to_handle(value, None, loans) for key, value in tensors.items()}
    _core.save_checkpoint(os.fspath(prefix), handles)


def load_checkpoint(prefix: Path) -> dict[str, Tensor]:
    """The tensors in a V1 or V2 checkpoint, by key, other than those of dtype variant."""
    return {key: from_handle(one) for key, one in _core.load_checkpoint(os.fspath(prefix)).items()}
