"""TensorFlow loads what Rillet saves, and trains as Rillet does.

The tests run the programs in build/bin, or in the folder that RILLET_BIN names.
"""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from types import ModuleType
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from google.protobuf import text_format
from numpy.typing import NDArray

Array = NDArray[Any]

BIN = Path(os.environ.get("RILLET_BIN", Path(__file__).parents[2] / "build/bin"))
STEPS = 20
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(8, 6, 6, 2)).astype(np.float32)
SERIES = RANDOM.normal(size=(8, 5, 3)).astype(np.float32)
TOKENS = RANDOM.integers(0, 20, size=(8, 4), dtype=np.int32)
LABEL = RANDOM.normal(size=(8, 2)).astype(np.float32)


def make_model(library: ModuleType, x: Array) -> keras.Model:
    """A convolutional, an LSTM or an embedding model, whichever suits `x`."""
    library.utils.set_random_seed(1)
    layers = library.layers
    if x is IMAGES:
        base = [layers.Conv2D(3, 3, use_bias=False), layers.BatchNormalization(), layers.Flatten()]
    elif x is SERIES:
        base = [layers.LSTM(4)]
    else:
        base = [layers.Embedding(20, 3), layers.Flatten()]
    first = library.Input(x.shape[1:], dtype=x.dtype.name, name="x")
    hidden = layers.Dense(6, activation="tanh", name="hidden")
    return library.Sequential([first, *base, hidden, layers.Dense(2)])


def loss_curve(library: ModuleType, model: keras.Model, x: Array, training: bool) -> list[float]:
    adam = library.optimizers.Adam(0.01)

    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=training) - LABEL))
        variables = model.trainable_variables
        # Dense, since Keras 3 squares a sparse gradient before it adds up repeated rows.
        gradients = [tf.convert_to_tensor(g) for g in tape.gradient(loss, variables)]
        adam.apply_gradients(zip(gradients, variables, strict=True))
        return loss

    traced = tf.function(step, autograph=False)
    return [float(traced()) for _ in range(STEPS)]


def run_in_session(folder: Path, x: Array) -> Array:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        meta = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        signature = meta.signature_def["serving_default"]
        (output,) = signature.outputs.values()
        return np.asarray(session.run(output.name, {signature.inputs["x"].name: x}))


class SavingTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.original = str(self.folder / "original")

    def rillet(self, command: str, x: Array, *names: str) -> dict[str, Array]:
        np.savez(self.folder / "data.npz", x=x, label=LABEL)
        arguments = [str(BIN / "tensorflow_driver"), command, str(self.folder), *names]
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return dict(np.load(self.folder / "results.npz"))

    def export(self, library: ModuleType, x: Array) -> keras.Model:
        model = make_model(library, x)
        if library is keras:
            model.export(self.original, verbose=False)
        else:
            model.save(self.original)
        return model

    def check_both_loaders(self, x: Array, expected: Array) -> tf.Module:
        saved = self.folder / "saved"
        loaded = tf.saved_model.load(str(saved))
        (output,) = loaded.signatures["serving_default"](x=tf.constant(x)).values()
        np.testing.assert_allclose(output, expected, atol=1e-4)
        np.testing.assert_allclose(run_in_session(saved, x), expected, atol=1e-4)
        return loaded

    def check_fine_tuning(
        self, library: ModuleType, x: Array, *function: str, how: str = "tune"
    ) -> None:
        model = self.export(library, x)
        results = self.rillet(how, x, *function)
        expected = loss_curve(library, model, x, training=bool(function))
        self.assertLess(expected[-1], 0.9 * expected[0])
        np.testing.assert_allclose(results["losses"], expected, atol=1e-3)
        np.testing.assert_allclose(results["y"], model(x), atol=1e-3)
        self.check_both_loaders(x, results["y"])

    def test_network_built_in_cxx(self) -> None:
        loaded = self.check_both_loaders(IMAGES, self.rillet("network", IMAGES)["y"])
        with tf.GradientTape() as tape:
            y = loaded.signatures["serving_default"](x=tf.constant(IMAGES))["y"]
        gradients = tape.gradient(y, loaded.variables)
        self.assertEqual([g.shape.rank for g in gradients], [4, 1, 2, 1, 2, 1])

    def test_recurrent_and_attention_layers_built_in_cxx(self) -> None:
        self.check_both_loaders(SERIES, self.rillet("sequence_network", SERIES)["y"])

    def test_many_ops_built_in_cxx(self) -> None:
        self.check_both_loaders(IMAGES, self.rillet("many_ops", IMAGES)["y"])

    def test_control_flow_built_in_cxx(self) -> None:
        loaded = self.check_both_loaders(SERIES, self.rillet("control_flow", SERIES)["y"])
        values = {variable.name: float(variable) for variable in loaded.variables}
        self.assertEqual(values, {"calls:0": 2, "scale:0": 1.5})

    def test_keras_2_with_training_on(self) -> None:
        self.check_fine_tuning(tf_keras, IMAGES, "__call__")

    def test_keras_2_lstm(self) -> None:
        self.check_fine_tuning(tf_keras, SERIES)

    def test_keras_2_embedding(self) -> None:
        self.check_fine_tuning(tf_keras, TOKENS)

    def test_keras_3_convolution(self) -> None:
        self.check_fine_tuning(keras, IMAGES)
        with self.assertRaisesRegex(RuntimeError, "only its inference mode"):
            self.rillet("tune", IMAGES, "serve")

    def test_keras_3_lstm(self) -> None:
        self.check_fine_tuning(keras, SERIES)

    def test_keras_3_embedding(self) -> None:
        self.check_fine_tuning(keras, TOKENS)

    def test_constants_turned_back_into_variables(self) -> None:
        self.check_fine_tuning(keras, SERIES, how="thaw")

    def test_new_head(self) -> None:
        self.export(keras, SERIES)
        results = self.rillet("new_head", SERIES, "hidden/Tanh")
        self.assertEqual(results["y"].shape, (8, 5))
        self.check_both_loaders(SERIES, results["y"])

    def test_model_without_signatures(self) -> None:
        root = tf.Module()
        root.inner = tf.Module()
        root.weights = tf.Variable(LABEL[:, 0])
        root.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer([1, 2], [10.0, 20.0]), -1.0
        )
        offset = tf.constant(np.arange(800, dtype=np.float32).reshape(100, 8))
        root.inner.score = tf.function(
            lambda x: root.table.lookup(x[:, 0]) * root.weights + offset, autograph=False
        )
        root.inner.score(TOKENS[:, :1])
        expected = root.inner.score(TOKENS % 3)
        tf.saved_model.save(root, self.original, signatures={})
        np.testing.assert_allclose(self.rillet("call", TOKENS % 3, "inner/score")["y"], expected)
        with self.assertRaisesRegex(RuntimeError, r"not saved for \(float32\[8,5,3\]\)"):
            self.rillet("call", SERIES, "inner/score")
        with self.assertRaisesRegex(RuntimeError, "the valid names are: score"):
            self.rillet("call", TOKENS, "inner/scor")

    def test_freeze(self) -> None:
        for x, name in [(IMAGES, "frozen.pb"), (SERIES, "frozen.pb"), (TOKENS, "frozen.pbtxt")]:
            model = self.export(keras, x)
            path = self.folder / name
            arguments = [str(BIN / "rillet"), "freeze", self.original, "--output", str(path)]
            subprocess.run(arguments, capture_output=True, check=True)
            definition = tf.compat.v1.GraphDef()
            if path.suffix == ".pb":
                definition.ParseFromString(path.read_bytes())
            else:
                text_format.Parse(path.read_text(), definition)
            self.assertNotIn("VarHandleOp", {node.op for node in definition.node})
            with tf.compat.v1.Session(graph=tf.Graph()) as session:
                tf.import_graph_def(definition, name="")
                frozen = session.run("output_0:0", {"x:0": x})
            np.testing.assert_allclose(frozen, model(x), atol=1e-5)
