"""Exports a model and records what TensorFlow computes from it.

A model's folder holds the model, and a subfolder for each case: `case.json` says what to run,
`inputs.npz` holds the feeds and `expected.npz` the results.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tensorflow as tf

Array = np.ndarray[Any, Any]
Arrays = dict[str, Array]
Tensors = dict[str, tf.Tensor]
v1 = tf.compat.v1


def normal(*shape: int) -> Array:
    return np.random.standard_normal(shape).astype(np.float32)


def integers(high: int, *shape: int) -> Array:
    return np.random.randint(0, high, shape, dtype=np.int32)


def strings(*values: str | bytes) -> Array:
    return np.array([tf.compat.as_bytes(value) for value in values], dtype=object)


def weights(*shape: int) -> tf.Variable:
    """A variable whose product with a unit-sized input is unit-sized too."""
    return tf.Variable(normal(*shape) / np.float32(np.sqrt(np.prod(shape[:-1]))))


def calibrated(model: tf.Module, sample: Array) -> tf.Module:
    """Gives a Keras model's batch norms the statistics of `sample`, as training would."""
    for layer in model.layers:
        if hasattr(layer, "moving_mean"):
            layer.momentum = 0.0
    model(sample, training=True)
    return model


def write_case(folder: Path, case: dict[str, Any], inputs: Arrays, expected: Arrays) -> None:
    folder.mkdir()
    for file, arrays in (("inputs.npz", inputs), ("expected.npz", expected)):
        plain: dict[str, Any] = {key: np.asarray(value) for key, value in arrays.items()}
        plain |= {key: value.astype("S") for key, value in plain.items() if value.dtype.kind == "O"}
        np.savez(folder / file, **plain)
    (folder / "case.json").write_text(json.dumps(case))


@dataclass
class Served:
    """A function that becomes the default signature of a TensorFlow 2 SavedModel."""

    function: Callable[..., Tensors]
    inputs: Arrays
    # The lookup tables that the function uses, or the layers that hold them.
    tables: Sequence[object] = ()
    # The signature leaves this many leading dimensions of each input unknown.
    unknown_dims: int = 1
    # Calls that precede the recorded one.
    earlier_calls: int = 0
    wrt: Sequence[str] = ()
    # What to save. By default, an object that holds only the function's variables and tables.
    root: object = None
    tolerance: float = 1e-3
    gradient_tolerance: float = 1e-3

    def record(self, folder: Path) -> None:
        specs = {key: self.spec(key) for key in self.inputs}
        signature = tf.function(self.function).get_concrete_function(**specs)
        state = tf.train.Checkpoint(weights=list(signature.variables), tables=list(self.tables))
        tf.saved_model.save(self.root or state, str(folder / "model"), signature)

        inputs = {key: tf.constant(value) for key, value in self.inputs.items()}
        for _ in range(self.earlier_calls):
            signature(**inputs)
        results = signature(**inputs)
        case = {
            "model": "../model",
            "before": ["serving_default"] * self.earlier_calls,
            "fetch": list(results),
            "tolerance": self.tolerance,
        }
        write_case(folder / "forward", case, self.inputs, results)
        if self.wrt:
            case |= {"wrt": self.wrt, "tolerance": self.gradient_tolerance}
            write_case(folder / "gradient", case, self.inputs, self.gradients(inputs))

    def spec(self, key: str) -> tf.TensorSpec:
        value = tf.constant(self.inputs[key])
        shape = [None if axis < self.unknown_dims else n for axis, n in enumerate(value.shape)]
        return tf.TensorSpec(shape, value.dtype, key)

    def gradients(self, inputs: Tensors) -> Tensors:
        sources = {f"grad/{key}": inputs[key] for key in self.wrt}
        with tf.GradientTape() as tape:
            tape.watch(sources)
            targets = [y for y in self.function(**inputs).values() if y.dtype.is_floating]
        gradients = tape.gradient(targets, sources)
        return {key: tf.convert_to_tensor(value) for key, value in gradients.items()}


@dataclass
class Version1:
    """What to run in the TensorFlow 1 graph that is being built."""

    feeds: dict[tf.Tensor, Array]
    fetches: Sequence[tf.Tensor]
    before: Sequence[tf.Operation] = ()
    wrt: Sequence[tf.Tensor] = ()
    format: Literal["checkpoint", "frozen", "saved_model"] = "checkpoint"
    tolerance: float = 1e-3

    def record(self, folder: Path) -> None:
        inputs = {tensor.name: value for tensor, value in self.feeds.items()}
        fetches = {tensor.name: tensor for tensor in self.fetches}
        with v1.Session() as session:
            session.run([v1.global_variables_initializer(), v1.tables_initializer()])
            case = self.save(session, folder) | {
                "before": [op.name for op in self.before],
                "fetch": list(fetches),
                "tolerance": self.tolerance,
            }
            # These are added after saving, so that Rillet has to derive its own.
            targets = [y for y in self.fetches if y.dtype.is_floating]
            found = tf.gradients(targets, self.wrt) if self.wrt else []
            gradients = {
                f"grad/{x.name}": tf.convert_to_tensor(gradient)
                for x, gradient in zip(self.wrt, found, strict=True)
            }
            for op in self.before:
                session.run(op, self.feeds)
            write_case(folder / "forward", case, inputs, session.run(fetches, self.feeds))
            if gradients:
                case["wrt"] = [x.name for x in self.wrt]
                write_case(folder / "gradient", case, inputs, session.run(gradients, self.feeds))

    def save(self, session: tf.compat.v1.Session, folder: Path) -> dict[str, Any]:
        if self.format == "checkpoint":
            v1.train.Saver().save(session, str(folder / "model"))
            return {"model": "../model.meta", "checkpoint": "../model"}
        if self.format == "frozen":
            kept = [tensor.op.name for tensor in self.fetches]
            graph = v1.graph_util.convert_variables_to_constants(session, session.graph_def, kept)
            (folder / "model.pb").write_bytes(graph.SerializeToString())
            return {"model": "../model.pb"}
        inputs, outputs = ({x.op.name: x for x in side} for side in (self.feeds, self.fetches))
        v1.saved_model.simple_save(
            session, str(folder / "model"), inputs, outputs, v1.tables_initializer()
        )
        return {"model": "../model"}


# Each entry builds a model and records it in the given folder.
MODELS: dict[str, Callable[[Path], None]] = {}


def served(build: Callable[[], Served]) -> None:
    """Adds a TensorFlow 2 model, under the function's name."""
    MODELS[build.__name__] = lambda folder: build().record(folder)


def version1(build: Callable[[], Version1]) -> None:
    """Adds a TensorFlow 1 model, with reference variables and Switch and Merge nodes."""

    def record(folder: Path) -> None:
        v1.disable_control_flow_v2()
        v1.disable_resource_variables()
        try:
            with tf.Graph().as_default():
                v1.set_random_seed(0)
                build().record(folder)
        finally:
            v1.enable_resource_variables()
            v1.enable_control_flow_v2()

    MODELS[build.__name__] = record
