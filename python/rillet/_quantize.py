"""Storing a model's weights in fewer bits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from . import _core
from ._dtypes import DType
from ._model import Model
from ._operands import to_input
from ._tensor import TensorLike

__all__ = ["QuantizedModel", "quantize"]

_TYPES = ("int4", "int8", "float16", "float32")


@dataclass(frozen=True)
class QuantizedModel:
    """What `quantize` has made."""

    model: Model
    #: What became of each weight that a product or a lookup uses, such as "int8".
    weights: Mapping[str, str]
    integer_products: int
    bytes_before: int
    bytes_after: int
    #: The root mean square of an output's error over that of its values, where that is largest.
    change: float | None


def quantize(
    model: Model,
    weights: str = "int8",
    *,
    activations: bool = False,
    examples: Iterable[Mapping[str, TensorLike]] = (),
    tolerance: float | None = None,
    signature: str = "",
    group_size: int = 32,
) -> QuantizedModel:
    """A copy of standard ops, whose `weights` are "int4", "int8" or "float16".

    `examples` are batches of inputs for the `signature`. With them, `activations` takes products in
    int8 too, and the most sensitive weights stay wider so that the change is within `tolerance`.
    """
    if weights not in _TYPES:
        raise ValueError(f"weights must be one of {_TYPES}, got {weights!r}")
    specs = (model.signatures[signature] if signature else model.default_signature).inputs
    batches = [
        {
            key: to_input(key, value, specs[key].dtype if key in specs else DType.invalid, None)
            for key, value in batch.items()
        }
        for batch in examples
    ]
    native, types, products, before, after, change = _core.quantize(
        model._native, _TYPES.index(weights), activations, batches, tolerance, signature, group_size
    )
    named = {name: _TYPES[number] for name, number in types.items()}
    return QuantizedModel(Model(native), named, products, before, after, change)
