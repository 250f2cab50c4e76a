"""Keras and TensorFlow open what `fit` has tuned, and compute the same."""

import itertools

import keras
import numpy as np
import rillet as rl
import tensorflow as tf
import tf_keras
from judging import Seeded
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

LABELS = np.arange(24) % 3
# Each class has a tint, so that there is something to learn.
TINTS = 96 * np.eye(3, dtype=np.uint8)[LABELS, None, None]
PICTURES = np.random.default_rng(0).integers(0, 160, (24, 8, 8, 3), np.uint8) + TINTS
X = PICTURES.astype(np.float32) / 255
DATA = {"pictures": PICTURES, "label": LABELS}


def trunk(k):
    return [
        k.layers.Conv2D(32, 3),
        k.layers.BatchNormalization(),
        k.layers.ReLU(),
        k.layers.Dropout(0.1),
    ]


def sequential(k, *rest):
    return k.Sequential([k.Input((8, 8, 3)), *trunk(k), *rest])


def functional(k, *layers):
    x = given = k.Input((8, 8, 3))
    for layer in layers:
        x = layer(x)
    return k.Model(given, x)


def networks(k):
    dense, pool = k.layers.Dense, k.layers.GlobalAveragePooling2D
    yield "sequential", sequential(k, pool(), dense(40, "relu"), dense(5, "softmax"))
    yield "separate softmax", functional(k, *trunk(k), pool(), dense(5), k.layers.Softmax())
    yield "no top", functional(k, *trunk(k))
    yield "nested", functional(k, functional(k, *trunk(k)), pool(), dense(2))
    yield "nested last", functional(k, functional(k, *trunk(k)))
    ending = [
        pool(keepdims=True),
        k.layers.Conv2D(5, 1),
        k.layers.Flatten(),
        k.layers.Activation("softmax"),
    ]
    yield "convolution last", functional(k, *trunk(k), *ending)


def regularized(k, bounded):
    """With `bounded`, it also has what a SavedModel does not record."""
    layers, r, c = k.layers, k.regularizers, k.constraints

    def extra(**options):
        return options if bounded else {}

    return functional(
        k,
        layers.Conv2D(
            4, 3, kernel_regularizer=r.L2(0.3), **extra(kernel_constraint=c.MaxNorm(0.5, [0, 1, 2]))
        ),
        layers.DepthwiseConv2D(2, depthwise_regularizer=r.L1(0.2)),
        layers.SeparableConv2D(
            4, 2, pointwise_regularizer=r.L2(0.2), **extra(activity_regularizer=r.L2(0.01))
        ),
        layers.LayerNormalization(gamma_regularizer=r.L1L2(0.1, 0.2)),
        layers.Reshape((4, 16)),
        layers.GRU(6, recurrent_regularizer=r.L2(0.3), **extra(recurrent_constraint=c.UnitNorm())),
        layers.ActivityRegularization(**extra(l1=0.1)),
        layers.Dense(
            6,
            kernel_regularizer=r.OrthogonalRegularizer(2.0, "columns"),
            **extra(bias_constraint=c.NonNeg()),
        ),
        layers.Dense(3, "softmax", **extra(kernel_constraint=c.MinMaxNorm(1.5, 2, 0.5))),
    )


def first_output(model):
    (key,) = model.signatures["serving_default"].inputs
    return np.asarray(next(iter(model({key: X}).values())))


class FineTuning(Seeded):
    def setUp(self):
        super().setUp()
        self.runs = 0

    def tune(self, path, ending="", data=DATA, load=None, **options):
        self.runs += 1
        output = str(self.folder / f"tuned{self.runs}{ending}")
        options = {"new_head": True, "epochs": 3, "batch": 8, "learning_rate": 0.03, **options}
        result = rl.fit(
            rl.load(path, **(load or {})), data, validation=data, output=output, **options
        )
        self.assertLess(result.history[-1].training.loss, 1.2)
        return output, result.validation.scores

    def assert_scores(self, probabilities, scores, tolerance=1e-4):
        probabilities = np.asarray(probabilities)
        self.assertGreater(probabilities.std(), 1e-3)
        loss = -np.log(probabilities[np.arange(len(LABELS)), LABELS]).mean()
        self.assertAlmostEqual(loss, scores.loss, delta=tolerance)

    def assert_tensorflow_agrees(self, output, scores):
        model = tf.saved_model.load(output)
        serve = model.signatures["serving_default"]
        (key,) = serve.structured_input_signature[1]
        self.assert_scores(next(iter(serve(**{key: tf.constant(X)}).values())), scores)

    def test_keras_opens_a_new_head_and_merged_adapters(self):
        for k, ending in [
            (keras, ".keras"),
            (keras, ".h5"),
            (tf_keras, ".h5"),
            (tf_keras, ".keras"),
        ]:
            for index, (name, model) in enumerate(networks(k)):
                with self.subTest(keras=k.__version__, ending=ending, network=name):
                    path = str(self.folder / f"model{ending}")
                    model.compile("adam", "mse")
                    model.save(path)
                    output, scores = self.tune(path, ending, lora=2 if index % 2 else None)
                    tuned = k.models.load_model(output)
                    self.assert_scores(tuned(X), scores)
                    self.assertEqual(rl.load(output).task.pixel_range, (0, 1))

    def test_regularizers_and_constraints_act_as_in_keras(self):
        for k, ending in [(keras, ".keras"), (tf_keras, ".h5")]:
            with self.subTest(keras=k.__version__):
                self.assert_steps_as_keras(k, regularized(k, bounded=True), ending)
        self.assert_steps_as_keras(tf_keras, regularized(tf_keras, bounded=False), "")

    def assert_steps_as_keras(self, k, model, ending):
        path = str(self.folder / f"regularized{ending}")
        model.save(path)
        steps = {"optimizer": "sgd", "learning_rate": 0.05, "epochs": 3, "batch": len(X)}
        tuned = rl.fit(rl.load(path), DATA, **steps).model
        plain = rl.fit(rl.load(path), DATA, regularizers=False, **steps).model
        model.compile(k.optimizers.SGD(0.05), "sparse_categorical_crossentropy")
        model.fit(X, LABELS, batch_size=len(X), epochs=3, verbose=0)
        np.testing.assert_allclose(first_output(tuned), model(X), atol=2e-5)
        self.assertGreater(np.abs(first_output(plain) - model(X)).max(), 1e-3)
        headed = [
            first_output(self.with_head(path, regularizers=applies)) for applies in (True, False)
        ]
        self.assertGreater(np.abs(headed[0] - headed[1]).max(), 1e-4)

    def with_head(self, path, **options):
        return rl.fit(
            rl.load(path), DATA, new_head=True, learning_rate=0.1, epochs=3, **options
        ).model

    def test_a_regularizer_of_python_code_is_named(self):
        class Mine(keras.regularizers.Regularizer):
            def get_config(self):
                return {}

        last = keras.layers.Dense(3, "softmax", kernel_regularizer=Mine())
        sequential(keras, keras.layers.Flatten(), last).save(path := self.folder / "mine.keras")
        with self.assertRaisesRegex(rl.Error, "'Mine'.*--no-regularizers"):
            rl.fit(rl.load(path), DATA)
        self.assertEqual(len(rl.fit(rl.load(path), DATA, regularizers=False).history), 1)

    def test_tensorflow_runs_convolutions_that_its_kernels_refuse(self):
        """Keras cannot run all of these on a CPU itself."""
        for axes, padding in itertools.product((2, 3), ("same", "valid")):
            plain, transposed = (
                getattr(keras.layers, f"Conv{axes}D{end}") for end in ("", "Transpose")
            )
            x = np.random.default_rng(0).normal(size=(2, *[9] * axes, 4)).astype(np.float32)
            layers = [
                plain(6, 2, dilation_rate=3, groups=2, padding=padding),
                plain(6, 2, strides=2, groups=3, padding=padding),
                transposed(2, 2, dilation_rate=3, padding=padding),
            ]
            keras.Sequential([keras.Input(x.shape[1:], name="x"), *layers]).save(
                path := self.folder / "model.keras"
            )
            rl.load(path).save(self.folder / "export")
            saved = tf.saved_model.load(self.folder / "export")
            (found,) = saved.signatures["serving_default"](x=tf.constant(x)).values()
            (expected,) = rl.load(path)({"x": x}).values()
            np.testing.assert_allclose(found, expected, atol=1e-5)

    def test_tensorflow_runs_groups_and_dilated_depthwise_filters(self):
        for k, ending in [(keras, ".keras"), (tf_keras, "")]:
            layers = [
                k.layers.Conv2D(8, 3, groups=4, activation="relu"),
                k.layers.DepthwiseConv2D(2, dilation_rate=2, depth_multiplier=2),
            ]
            sequential(k, *layers).save(path := str(self.folder / f"model{ending}"))
            self.assert_tensorflow_agrees(*self.tune(path))

    def test_other_formats_become_saved_models(self):
        model = next(networks(tf_keras))[1]
        model.save(self.folder / "saved")
        (self.folder / "model.tflite").write_bytes(
            tf.lite.TFLiteConverter.from_keras_model(model).convert()
        )
        traced = tf.function(model).get_concrete_function(tf.TensorSpec([None, 8, 8, 3]))
        frozen = convert_variables_to_constants_v2(traced).graph.as_graph_def()
        (self.folder / "frozen.pb").write_bytes(frozen.SerializeToString())
        for name in ("saved", "model.tflite", "frozen.pb"):
            for lora in (None, 2):
                with self.subTest(name, lora=lora):
                    self.assert_tensorflow_agrees(*self.tune(self.folder / name, lora=lora))

    def test_the_last_layer_of_an_int8_litert_file_makes_way(self):
        converter = tf.lite.TFLiteConverter.from_keras_model(next(networks(tf_keras))[1])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [[X[:1]]]
        model = rl.load_from_memory(contents := converter.convert())
        with self.assertRaisesRegex(rl.Error, "floating"):
            rl.with_new_head(model, 3)
        (self.folder / "int8.tflite").write_bytes(contents)
        output, scores = self.tune(self.folder / "int8.tflite", load={"dequantize": True})
        self.assert_tensorflow_agrees(output, scores)
        self.assertEqual(rl.load(output).variable("head/kernel").shape, (40, 3))

    def test_adapters_of_quantised_weights_stay_apart(self):
        for mode in ("int8", "int4"):
            model = next(networks(keras))[1]
            model.save(self.folder / "wide.keras")
            rl.quantize(rl.load(self.folder / "wide.keras"), mode).model.save(self.folder / mode)
            model.quantize(mode)
            model.save(self.folder / f"{mode}.keras")
            for name in (mode, f"{mode}.keras"):
                with self.subTest(name):
                    output, scores = self.tune(self.folder / name, lora=2)
                    self.assert_tensorflow_agrees(output, scores)
                    kept = [one.name for one in rl.load(output).variables if "lora_up" in one.name]
                    self.assertEqual(len(kept), 1, kept)
            with self.assertRaisesRegex(rl.Error, "adapters are not merged"):
                self.tune(self.folder / f"{mode}.keras", ".keras", lora=2)

    def test_shards_of_encoded_pictures_equal_arrays(self):
        for shard in range(3):
            with tf.io.TFRecordWriter(str(self.folder / f"train-{shard}-of-3")) as writer:
                for i in range(8 * shard, 8 * shard + 8):
                    example = tf.train.Example()
                    features = example.features.feature
                    features["image/encoded"].bytes_list.value.append(
                        tf.io.encode_png(PICTURES[i]).numpy()
                    )
                    features["image/format"].bytes_list.value.append(b"png")
                    features["image/height"].int64_list.value.append(8)
                    features["label"].int64_list.value.append(LABELS[i])
                    writer.write(example.SerializeToString())
        next(networks(keras))[1].save(path := self.folder / "model.keras")
        changes = {"augment": ["flip", "rotate", "zoom", "contrast"]}
        scores = self.tune(path, data=self.folder / "train-*", **changes)[1]
        self.assertEqual(scores, self.tune(path, **changes)[1])
        self.assertNotEqual(scores, self.tune(path)[1])
        output = self.tune(path, epochs=1, **changes)[0]
        self.runs -= 1
        self.assertEqual((output, scores), self.tune(path, resume=True, **changes))

    def test_each_step_of_a_sequence_may_have_a_label(self):
        layers = [
            keras.Input((None,), dtype="int32"),
            keras.layers.Embedding(9, 4),
            keras.layers.Dense(3),
        ]
        (model := keras.Sequential(layers)).save(self.folder / "tagger.keras")
        rows = [([1, 2, 3], [0, 1, 2]), ([4], [1]), ([5, 6], [2, 0])]
        lines = [f'{{"tokens": {tokens}, "label": {tags}}}' for tokens, tags in rows]
        (self.folder / "tags.jsonl").write_text("\n".join(lines))
        found = rl.evaluate(rl.load(self.folder / "tagger.keras"), self.folder / "tags.jsonl")
        losses = [
            np.mean(
                keras.losses.sparse_categorical_crossentropy(
                    np.array([tags]), model(np.array([tokens])), True
                )
            )
            for tokens, tags in rows
        ]
        self.assertAlmostEqual(found.scores.loss, np.mean(losses), delta=1e-5)
