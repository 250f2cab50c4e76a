"""The program calls a model's saved functions, and trains through its training traces."""

import subprocess
from collections.abc import Callable
from types import ModuleType

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from judging import Seeded
from test_saving import BIN, IMAGES, LABEL, SERIES, TOKENS, Array

X = SERIES[:, 0]
RATE = 0.05
STEPS = 3
layers = tf_keras.layers


def traced(body: Callable[..., object], *specs: object) -> tf.types.experimental.GenericFunction:
    return tf.function(body, input_signature=specs or None, autograph=False)


def perceptron(library: ModuleType = tf_keras) -> tf_keras.Model:
    library.utils.set_random_seed(1)
    parts = [library.layers.Dense(5, name="base"), library.layers.BatchNormalization(name="first")]
    parts += [library.layers.Dense(4, "tanh"), library.layers.BatchNormalization(name="second")]
    return library.Sequential([library.Input([3], name="x"), *parts, library.layers.Dense(2)])


def descend(model: tf.Module, forward: Callable[[], tf.Tensor]) -> None:
    for _ in range(STEPS):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(forward() - LABEL))
        variables = model.trainable_variables
        for slope, variable in zip(tape.gradient(loss, variables), variables, strict=True):
            if slope is not None:
                variable.assign_sub(RATE * tf.convert_to_tensor(slope))


class ProgramTest(Seeded):
    def setUp(self) -> None:
        super().setUp()
        self.model = str(self.folder / "model")

    def rillet(self, command: str) -> str:
        arguments = [str(BIN / "rillet"), *command.split()]
        done = subprocess.run(arguments, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout + done.stderr

    def train(self, flags: str = "", output: str = "tuned", **inputs: Array) -> str:
        np.savez(self.folder / "data.npz", label=LABEL, **inputs)
        epochs = "" if "--epochs" in flags else f"--epochs {STEPS}"
        return self.rillet(
            f"train model --data data.npz --loss mean_squared_error --output {output} --shuffle 1 "
            f"--optimizer sgd --learning-rate {RATE} {epochs} {flags}"
        )

    def weights(self, output: str = "tuned") -> list[Array]:
        return [one.numpy() for one in tf.saved_model.load(str(self.folder / output)).variables]

    def check_weights(self, model: tf.Module) -> None:
        for actual, expected in zip(self.weights(), model.variables, strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-5, err_msg=expected.name)


class TrainingTraceTest(ProgramTest):
    def test_statistics_move_and_validation_uses_them(self) -> None:
        model = perceptron()
        model.save(self.model)
        printed = self.train("--validation data.npz", x=X)
        descend(model, lambda: model(X, training=True))
        self.check_weights(model)
        loss = float(printed.split(f"epoch {STEPS} validation loss ")[1].split()[0])
        self.assertAlmostEqual(loss, np.mean(np.square(model(X) - LABEL)), places=4)

    def test_inference_mode(self) -> None:
        model = perceptron()
        model.save(self.model)
        self.train("--inference-mode", x=X)
        descend(model, lambda: model(X))
        self.check_weights(model)

    def test_a_signature_keeps_what_it_does_around_the_model(self) -> None:
        model = perceptron()

        def serve(x: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
            return {"y": tf.nn.softmax(model(x / 3 + 1, training=training))}

        spec = tf.TensorSpec([None, 3], name="x")
        model.save(self.model, signatures=traced(lambda x: serve(x), spec))
        self.train(x=X)
        descend(model, lambda: serve(X, True)["y"])
        self.check_weights(model)

    def check_training_as(
        self, call: Callable[..., tf.Tensor], forward: Callable[..., tf.Tensor]
    ) -> None:
        module = tf.Module()
        module.w = tf.Variable(np.linspace(-1, 1, 6, dtype=np.float32).reshape(3, 2))
        module.__call__ = traced(lambda x, training=False: call(x @ module.w, training))
        for training in (False, True):
            module.__call__.get_concrete_function(tf.TensorSpec([None, 3], name="x"), training)
        tf.saved_model.save(module, self.model, signatures={})
        self.train(x=X)
        descend(module, lambda: forward(X @ module.w))
        actual = tf.saved_model.load(str(self.folder / "tuned")).w
        np.testing.assert_allclose(actual, module.w, atol=2e-5)

    def test_logits_in_training_get_the_signatures_activation(self) -> None:
        self.check_training_as(
            lambda y, training: 2 * y if training else tf.sigmoid(y), lambda y: tf.sigmoid(2 * y)
        )

    def test_a_branch_that_is_not_taken_may_hold_any_op(self) -> None:
        def call(y: tf.Tensor, training: bool) -> tf.Tensor:
            def in_python() -> tf.Tensor:
                return tf.reshape(tf.numpy_function(np.sum, [X], tf.float32), [-1, 2])

            return tf.cond(tf.size(y) > 0, lambda: 2 * y if training else y, in_python)

        self.check_training_as(call, lambda y: 2 * y)

    def test_inputs_and_outputs_in_any_order(self) -> None:
        z, a = layers.Input([3], name="z"), layers.Input([3], name="a")
        hidden = layers.BatchNormalization()(layers.Dense(3)(z) * a)
        model = tf_keras.Model([z, a], [layers.Dense(2, name=name)(hidden) for name in "qp"])
        model.save(self.model)
        self.train("--fetch p", z=X, a=SERIES[:, 1])
        descend(model, lambda: model([X, SERIES[:, 1]], training=True)[1])
        self.check_weights(model)

    def test_a_frozen_batch_normalisation_stays_in_inference_mode(self) -> None:
        convolution = [layers.Conv2D(3, 3), layers.BatchNormalization(name="first")]
        head = [layers.Flatten(), layers.Dense(2), layers.BatchNormalization()]
        network = tf_keras.Sequential(
            [layers.Input(IMAGES.shape[1:], name="x"), *convolution, *head]
        )
        for model, x in [(perceptron(), X), (network, IMAGES)]:
            self.setUp()
            model.save(self.model)
            variables = list(model.variables)
            self.train("--freeze first/*", x=x)
            model.get_layer("first").trainable = False
            descend(model, lambda model=model, x=x: model(x, training=True))  # type: ignore[misc]
            for actual, expected in zip(self.weights(), variables, strict=True):
                np.testing.assert_allclose(actual, expected, atol=2e-5, err_msg=expected.name)

    def test_dropout_is_on_and_resumes_to_the_same_bits(self) -> None:
        embedding = layers.Embedding(20, 4, mask_zero=True)
        parts = [embedding, layers.LSTM(3, dropout=0.3), layers.Dropout(0.5), layers.Dense(2)]
        tf_keras.Sequential([layers.Input([4], dtype="int32", name="x"), *parts]).save(self.model)
        self.assertIn("training trace", self.train("--batch 3", "whole", x=TOKENS))
        self.train("--batch 3 --epochs 1", x=TOKENS)
        self.train("--batch 3 --resume", x=TOKENS)
        self.train("--batch 3 --inference-mode", "plain", x=TOKENS)
        for resumed, whole in zip(self.weights(), self.weights("whole"), strict=True):
            np.testing.assert_array_equal(resumed, whole)
        self.assertFalse(np.allclose(self.weights()[-2], self.weights("plain")[-2]))

    def test_a_trace_of_something_else_is_left_alone(self) -> None:
        root = tf.Module()
        root.w = tf.Variable(LABEL[:3])
        spec = tf.TensorSpec([None, 3], name="x")
        root.other = traced(lambda x, training: x @ root.w * (2.0 if training else 3.0))
        root.__call__ = traced(
            lambda x, training: x @ root.w if training else tf.nn.softmax(x @ root.w)
        )
        for training in (False, True):
            root.other.get_concrete_function(spec, training)
            root.__call__.get_concrete_function(spec, training)
        tf.saved_model.save(root, self.model, traced(lambda x: root.__call__(x, False), spec))
        self.assertIn("the signature as it is", self.train(x=X))

    def test_a_keras_3_endpoint_for_training(self) -> None:
        model = perceptron(keras)
        archive = keras.export.ExportArchive()
        archive.track(model)
        specs = [tf.TensorSpec([None, 3], name="x")]
        archive.add_endpoint("serve", lambda x: model(x), specs)
        archive.add_endpoint("learn", lambda x: model(x, training=True), specs)
        archive.write_out(self.model, verbose=False)
        self.train("--training-signature learn --validation data.npz", x=X)
        descend(model, lambda: model(X, training=True))
        tuned = tf.saved_model.load(str(self.folder / "tuned"))
        np.testing.assert_allclose(tuned.serve(X), model(X), atol=1e-4)


class HubStyleTest(ProgramTest):
    def run_model(self, name: str, flags: str = "", **inputs: Array) -> dict[str, Array]:
        np.savez(self.folder / "inputs.npz", **inputs)
        self.rillet(f"run {name} --inputs inputs.npz --output results.npz {flags}")
        return dict(np.load(self.folder / "results.npz"))

    def test_an_image_module_with_defaults(self) -> None:
        root = tf.Module()
        root.w = tf.Variable(LABEL[:3])
        root.mean = tf.Variable(tf.zeros([3]), trainable=False)

        def call(
            inputs: Array, twice: bool = False, training: bool = False, momentum: float = 0.75
        ) -> tf.Tensor:
            if training:
                root.mean.assign(momentum * root.mean + (1 - momentum) * tf.reduce_mean(inputs, 0))
            return (inputs - root.mean) @ root.w * (2.0 if twice else 1.0)

        root.__call__ = traced(call)
        for twice in (True, False):
            for training in (True, False):
                specs = tf.TensorSpec([None, 3]), twice, training, tf.TensorSpec([])
                root.__call__.get_concrete_function(*specs)
        tf.saved_model.save(root, self.model, signatures={})

        self.assertRegex(self.rillet("inspect model"), r"input +inputs +float32\[\?,3\]\n +output")
        np.testing.assert_allclose(
            self.run_model("model", inputs=X)["output_0"], call(X), atol=1e-6
        )
        self.train(inputs=X)
        descend(root, lambda: call(X, training=True))
        tuned = tf.saved_model.load(str(self.folder / "tuned"))
        self.assertEqual(dict(tuned.signatures), {})
        np.testing.assert_allclose(tuned(X), call(X), atol=1e-5)
        np.testing.assert_allclose(
            self.run_model("tuned", inputs=X)["output_0"], call(X), atol=1e-5
        )

    def test_a_text_module_with_assets_tables_and_dictionaries(self) -> None:
        (self.folder / "words.txt").write_text("a\nb\n")
        root = tf.Module()
        root.words = tf.saved_model.Asset(str(self.folder / "words.txt"))
        source = tf.lookup.TextFileInitializer(root.words, tf.string, -2, tf.int64, -1)
        root.ids = tf.lookup.StaticHashTable(source, 2)
        root.bonus = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
        root.bonus.insert(["b"], [10.0])
        root.table = tf.Variable(LABEL[:3])

        def call(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            rows = tf.gather(root.table, root.ids.lookup(inputs["text"]))
            return {
                "rows": rows * inputs["scale"] + root.bonus.lookup(inputs["text"])[:, None],
                "length": tf.strings.length(tf.io.read_file(root.words)),
            }

        specs = {"text": tf.TensorSpec([None], tf.string), "scale": tf.TensorSpec([])}
        root.__call__ = traced(call, specs)
        tf.saved_model.save(root, self.model, signatures={})
        inputs = {"text": np.array([b"b", b"z", b"a"]), "scale": np.array(2, np.float32)}
        results = self.run_model("model", "", **inputs)
        for key, expected in root.__call__(inputs).items():
            np.testing.assert_allclose(results[key], expected)

    def test_what_a_run_inserts_in_a_table_is_resumed(self) -> None:
        root = tf.Module()
        root.w = tf.Variable(LABEL[0])
        root.visits = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)

        def call(words: tf.Tensor) -> tf.Tensor:
            visits = root.visits.lookup(words) + 1
            root.visits.insert(words, visits)
            return tf.reshape(visits, [-1, 1]) * root.w

        root.__call__ = traced(call, tf.TensorSpec([None], tf.string))
        tf.saved_model.save(root, self.model, signatures={})
        words = np.array(list("abcdefgh"), "S")
        self.train("--epochs 1", words=words)
        self.train("--resume", words=words)
        tuned = tf.saved_model.load(str(self.folder / "tuned"))
        np.testing.assert_allclose(tuned(words) / tuned.w, STEPS + 1, rtol=1e-6)

        # Validation inserts nothing, and a model with a new head resumes its table too.
        flags = f"--new-head --validation {self.folder}/data.npz"
        self.train(f"--epochs 1 {flags}", "resumed", words=words)
        self.train(f"--resume {flags}", "resumed", words=words)
        self.train(flags, "whole", words=words)
        resumed, whole = (
            self.run_model(name, "", words=words)["values"] for name in ("resumed", "whole")
        )
        np.testing.assert_array_equal(resumed, whole)

    def test_several_traces_and_ragged_tensors(self) -> None:
        root = tf.Module()
        root.w = tf.Variable(3.0)
        root.__call__ = traced(lambda x: tf.reduce_sum(x * root.w, 1))
        root.__call__.get_concrete_function(tf.TensorSpec([None, 3]))
        root.__call__.get_concrete_function(tf.RaggedTensorSpec([None, None], tf.float32))
        tf.saved_model.save(root, self.model, signatures={})
        np.testing.assert_allclose(
            self.run_model("model", x=X)["output_0"], 3 * X.sum(1), atol=1e-5
        )
        ragged = {"x/0": np.array([1, 2, 4], np.float32), "x/1": np.array([0, 2, 3])}
        results = self.run_model("model", "--signature call_1", **ragged)
        np.testing.assert_allclose(results["output_0"], [9, 12])
