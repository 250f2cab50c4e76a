"""Loaded models."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeAlias

from . import _core, _nest, _options, _session, _task, _variable
from ._dtypes import DType, from_number
from ._graph import Graph
from ._nest import Nest
from ._operands import new_loans, results_of, to_handle, to_input
from ._options import RuntimeOptions
from ._session import Session
from ._task import Task
from ._tensor import Tensor, TensorLike, TensorSpec, from_handle
from ._variable import Variable

__all__ = ["CustomLayerCall", "Model", "ModelSummary", "Signature", "load", "load_from_memory"]

Path: TypeAlias = str | os.PathLike[str]
Inputs: TypeAlias = TensorLike | Mapping[str, TensorLike] | None


def _specs(entries: Mapping[str, _core.SignatureEntry]) -> Mapping[str, TensorSpec]:
    specs = {
        key: TensorSpec(entry.spec.shape, from_number(entry.spec.dtype), entry.tensor)
        for key, entry in entries.items()
    }
    return MappingProxyType(specs)


class Signature:
    """One way to call a model."""

    def __init__(self, model: _core.Model, key: str) -> None:
        native = model.signature(key)
        self._model = model
        self._key = key
        self.inputs = _specs(native.inputs)
        """What each input must be, by key."""
        self.outputs = _specs(native.outputs)
        """What is known of each output, by key."""

    def __call__(self, inputs: Inputs = None, /, **named: TensorLike) -> dict[str, Tensor]:
        """Gives the outputs by key.

        Inputs go by keyword or in a dictionary, and a sole one also by position. One that has a
        default or is not needed may be left out.
        """
        if inputs is not None:
            named = self._by_key(inputs, named)
        loans = new_loans()
        handles = {}
        for key, value in named.items():
            spec = self.inputs.get(key)  # The library's error for an unknown key lists the others.
            handles[key] = to_input(key, value, spec.dtype if spec else DType.invalid, loans)
        outputs = self._model.call(self._key, handles)
        return dict(zip(outputs, results_of(list(outputs.values()), loans), strict=True))

    def _by_key(self, inputs: Any, named: dict[str, TensorLike]) -> dict[str, TensorLike]:  # noqa: ANN401
        if not isinstance(inputs, Mapping):
            if len(self.inputs) != 1:
                raise TypeError(f"name the inputs, which are: {', '.join(self.inputs)}")
            inputs = dict.fromkeys(self.inputs, inputs)
        return dict(**inputs, **named)

    def __repr__(self) -> str:
        def listed(specs: Mapping[str, TensorSpec]) -> str:
            return ", ".join(f"{key!r}: {spec.dtype} {spec.shape}" for key, spec in specs.items())

        return f"<Signature {{{listed(self.inputs)}}} -> {{{listed(self.outputs)}}}>"


@dataclass(frozen=True)
class ModelSummary:
    """An overview of a model, for someone who meets it for the first time."""

    parameters: int
    """The elements of all variables, or of the floating constants if there are no variables."""
    ops: Mapping[str, int]
    """How many of the nodes that are needed use each op."""
    missing_ops: frozenset[str]
    """Those of `ops` that Rillet lacks."""
    likely_inputs: Mapping[str, TensorSpec]
    """For a model without signatures, its placeholders."""
    likely_outputs: Mapping[str, TensorSpec]
    """For a model without signatures, the results that no node uses."""


class Model:
    """A graph with its variables, as `load` gives it. Many threads may call it at once.

    A call can be differentiated by a tape and traced by `function`, like any other op.
    """

    def __init__(self, native: _core.Model) -> None:
        self._native = native
        self._default: Signature | None = None
        signatures = {key: Signature(native, key) for key in native.signatures()}
        self.signatures: Mapping[str, Signature] = MappingProxyType(signatures)
        """The ways to call it, by key. A GraphDef has none: see `run` and `submodel`."""
        self.session: Session = _session.from_native(native.session())
        """The session that holds its state."""

    def __call__(self, inputs: Inputs = None, /, **named: TensorLike) -> dict[str, Tensor]:
        """Calls the default signature, as in `model(image=pixels)["scores"]`."""
        return self.default_signature(inputs, **named)

    @property
    def default_signature(self) -> Signature:
        """The signature "serving_default", or else the only one."""
        if self._default is None:
            self._default = Signature(self._native, "")
        return self._default

    def run(self, fetches: Nest, feeds: Mapping[Any, TensorLike] | None = None) -> Nest:
        """Computes any tensors of the graph, like `Session.run`, but can also be traced."""
        feeds = feeds or {}
        return self.session.callable(fetches, list(feeds))(*feeds.values())

    def function(
        self, path: str, *, training: bool = False, **values: bool | int | float | str
    ) -> Callable[..., list[Tensor]]:
        """A `tf.function` of a TensorFlow 2 SavedModel, such as "__call__" or "encoder/embed".

        Its arguments and results are flat, in the order of `tf.nest.flatten`, and the arguments'
        own dtypes choose among its traces. A Keras 3 export has none for `training`. Other
        keywords give its Python arguments, which otherwise have their defaults.
        """
        native = self._native.function(path, training, values)

        def run(*arguments: TensorLike) -> list[Tensor]:
            loans = new_loans()
            return results_of(native([to_handle(one, None, loans) for one in arguments]), loans)

        return run

    def in_training_mode(
        self,
        signature: str = "",
        *,
        frozen: Sequence[Variable] = (),
        regularization_loss: bool = False,
    ) -> Model | None:
        """A model of one signature, with the same variables, that uses the file's training traces.

        Dropout is on, and a batch normalisation moves its averages unless they are in `frozen`.
        `regularization_loss` adds an output of that name if the file has Keras's regularisers.
        It is None if the file has no such trace, or if it would make no difference.
        """
        native = self._native.in_training_mode(
            signature, _variable.to_natives(frozen), regularization_loss
        )
        return None if native is None else Model(native)

    @property
    def graph(self) -> Graph:
        """The graph as it was loaded."""
        return self.session.graph

    @property
    def variables(self) -> list[Variable]:
        """Those that the checkpoint restored, or without one, all those of the graph."""
        return [_variable.from_native(native) for native in self._native.variables()]

    @property
    def trainable_variables(self) -> list[Variable]:
        """Those of `variables` that tapes watch and optimisers update."""
        return [variable for variable in self.variables if variable.trainable]

    def variable(self, name: str) -> Variable:
        """One of `variables`, by its name."""
        return _variable.from_native(self._native.variable(name))

    def freeze(self, prefix: str = "") -> None:
        """Stops training the variables whose names start with `prefix`. There must be one."""
        self._native.freeze(prefix)

    def submodel(self, outputs: str | Sequence[str], signature: str = "") -> Model:
        """A model of one signature's inputs that gives `outputs`, and shares their variables.

        An output is a key of the signature, a tensor of the graph, or the end of the name of one
        inside a function, such as "dense_1/Relu". Without a signature, placeholders are the inputs.
        """
        names = [outputs] if isinstance(outputs, str) else outputs
        return Model(self._native.submodel(names, signature))

    def variables_to_constants(self) -> Model:
        """A frozen copy, with the variables' present values as constants."""
        return Model(self._native.variables_to_constants())

    def constants_to_variables(self) -> Model:
        """A copy of a frozen model to train: each floating constant but scalars is a variable."""
        return Model(self._native.constants_to_variables())

    def save(self, folder: Path) -> None:
        """Writes a SavedModel with the present contents of the variables and tables.

        The files that were loaded are not needed. A failure or a kill leaves a whole model in the
        folder if there was one. A model from a Keras file also saves to a .keras or .h5 path.
        """
        self._native.save(os.fspath(folder))

    def check_savable(self, folder: Path) -> None:
        """Raises what `save` would raise after training, and writes nothing."""
        self._native.check_savable(os.fspath(folder))

    @property
    def task(self) -> Task:
        """What `fit` saved with the model, such as the names of its classes."""
        return _task.from_native(self._native.task())

    def with_task(self, task: Task) -> Model:
        """The same model, with the same variables, that is saved with another task."""
        return Model(self._native.with_task(_task.to_native(task)))

    def summary(self) -> ModelSummary:
        """Counts the parameters and the ops, and guesses the ends of a graph without signatures."""
        native = self._native.summary()
        likely = native.likely_signature
        missing = frozenset(native.missing_ops)
        inputs, outputs = _specs(likely.inputs), _specs(likely.outputs)
        return ModelSummary(native.parameters, native.ops, missing, inputs, outputs)

    def __repr__(self) -> str:
        return f"<Model signatures={list(self.signatures)} variables={len(self.variables)}>"


@dataclass(frozen=True)
class CustomLayerCall:
    """One call of a Keras layer that the user implements."""

    name: str
    config: Mapping[str, Any]
    inputs: list[Tensor]
    masks: list[Tensor | None]
    #: The arrays that the file has for the layer: its own, and then those of layers inside it.
    weights: list[Variable]
    training: bool


CustomLayer: TypeAlias = Callable[[CustomLayerCall], Nest]


def _native_layer(layer: CustomLayer) -> Callable[[_core.CustomLayerCall], list[_core.Tensor]]:
    def run(native: _core.CustomLayerCall) -> list[_core.Tensor]:
        call = CustomLayerCall(
            native.name,
            json.loads(native.config or "{}"),
            [from_handle(handle) for handle in native.inputs()],
            [None if handle is None else from_handle(handle) for handle in native.masks()],
            [_variable.from_native(weight) for weight in native.weights()],
            native.training,
        )
        return [to_handle(result) for result in _nest.flatten(layer(call))[0]]

    return run


def load(
    path: Path,
    *,
    tags: str | Sequence[str] = (),
    checkpoint: Path = "",
    initialize: bool = True,
    options: RuntimeOptions | None = None,
    max_memory: int | None = None,
    readable: Path | Sequence[Path] = (),
    custom_layers: Mapping[str, CustomLayer] | None = None,
    dequantize: bool = False,
) -> Model:
    """Loads a SavedModel, MetaGraph, GraphDef, .keras, .h5 or .tflite file, or an archive of one.

    `tags` choose among the graphs of a SavedModel. `checkpoint` holds the variables of a MetaGraph
    or a GraphDef, or replaces a SavedModel's own. Without `initialize`, no weights are read, which
    is enough to look at a model. An op that Rillet lacks is an error only for a run that needs it.

    `max_memory` bounds the bytes that the model takes. Its ops may read only its own assets and
    variables, and the files and folders in `readable`.

    `custom_layers` implement a Keras file's Lambda layers, custom layers and custom activations, by
    the name of the layer, its class or the function. `dequantize` makes a quantised LiteRT model
    one of float32, which can be differentiated and tuned.
    """
    tags = [tags] if isinstance(tags, str) else tags
    readable = [readable] if isinstance(readable, str | os.PathLike) else readable
    native = _core.LoadOptions(
        tags,
        os.fspath(checkpoint),
        initialize,
        _options.to_native(options),
        max_memory,
        [os.fspath(one) for one in readable],
        {name: _native_layer(layer) for name, layer in (custom_layers or {}).items()},
        dequantize,
    )
    return Model(_core.load(os.fspath(path), native))


def load_from_memory(contents: bytes, *, options: RuntimeOptions | None = None) -> Model:
    """Loads the contents of any model that is one file."""
    native = _core.LoadOptions([], "", True, _options.to_native(options), None, [], {}, False)
    return Model(_core.load_from_memory(contents, native))
