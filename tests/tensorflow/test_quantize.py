"""What `quantize` writes, judged by TensorFlow, and TensorFlow 1's ops on quantised tensors."""

import subprocess

import keras
import numpy as np
import rillet as rl
import tensorflow as tf
import tf_keras
from judging import RILLET, Judged, assert_same


def reals(*shape):
    return np.random.normal(size=shape).astype(np.float32)


def change(found, expected):
    return np.linalg.norm(np.asarray(found) - expected) / np.linalg.norm(expected)


def residual_network(k):
    """Its normalisations have negative scales and zeros among them."""
    layers = k.layers

    def normalized(x):
        layer = layers.BatchNormalization()
        y = layer(x)
        gamma, beta, mean, spread = reals(4, x.shape[-1])
        layer.set_weights([gamma * (gamma < 1), beta / 2, mean / 5, 0.1 + spread**2 / 9])
        return y

    image = k.Input((16, 16, 3), name="image")
    x = layers.ReLU()(normalized(layers.Conv2D(24, 3, padding="same")(image)))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(x))
    shortcut = normalized(layers.Conv2D(16, 1, 2)(x))
    x = layers.ReLU(6)(normalized(layers.Conv2D(48, 1)(x)))
    x = layers.DepthwiseConv2D(3, 2)(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
    x = normalized(layers.Conv2D(16, 1)(layers.ReLU(6)(normalized(x)))) + shortcut
    x = layers.ReLU()(x + layers.Conv2D(16, 3, padding="same")(layers.ZeroPadding2D(0)(x)))
    return k.Model(image, layers.Conv2D(8, 3)(layers.ZeroPadding2D()(x)))


class Quantize(Judged):
    def mixed_network(self):
        """Convolutions, a table, attention, and a loop."""
        layers = keras.layers
        image, words = (
            keras.Input((6, 6, 8), name="image"),
            keras.Input((5,), dtype="int32", name="words"),
        )
        pixels = layers.Conv2D(64, 3, padding="same")(
            layers.Conv2D(32, 3, activation="relu")(image)
        )
        text = layers.Conv1D(64, 2)(layers.Embedding(50, 64)(words))
        mixed = layers.MultiHeadAttention(2, 32)(text, layers.Reshape((16, 64))(pixels))
        model = keras.Model([image, words], layers.Dense(300, name="y")(layers.GRU(256)(mixed)))
        model.export(self.folder / "export", verbose=False)
        inputs = {"image": reals(16, 6, 6, 8), "words": np.random.randint(0, 50, (16, 5), np.int32)}
        return rl.load(self.folder / "export"), inputs

    def assert_tensorflow_agrees(self, path, inputs, tolerance):
        served = tf.saved_model.load(path).signatures["serving_default"]
        expected = served(**{key: tf.constant(value) for key, value in inputs.items()})
        for key, value in rl.load(path)(inputs).items():
            assert_same(value, expected[key], tolerance)

    def test_each_type_is_smaller_and_close(self):
        model, inputs = self.mixed_network()
        expected = model(inputs)["output_0"].numpy()
        for weights, activations, size, error in (
            ("float16", False, 0.51, 2e-3),
            ("int8", False, 0.27, 0.03),
            ("int8", True, 0.27, 0.05),
            ("int4", False, 0.18, 0.35),
        ):
            with self.subTest(weights=weights, activations=activations):
                result = rl.quantize(model, weights, activations=activations, examples=[inputs])
                self.assertEqual(len(result.weights), 11, result.weights)
                self.assertLess(result.bytes_after, size * result.bytes_before)
                self.assertEqual(result.integer_products > 6, activations)
                self.assertAlmostEqual(
                    change(result.model(inputs)["output_0"], expected), result.change, 4
                )
                self.assertLess(result.change, error)
                result.model.save(self.folder / "small")
                self.assert_tensorflow_agrees(
                    self.folder / "small", inputs, 5e-3 if activations else 1e-4
                )
        assert_same(model(inputs)["output_0"], expected, 0)

    def test_activations_stay_bytes_between_convolutions(self):
        for k, save in ((keras, "export"), (tf_keras, "save")):
            with self.subTest(keras=k.__version__):
                getattr(residual_network(k), save)(str(self.folder / save))
                model, inputs = rl.load(self.folder / save), {"image": reals(8, 16, 16, 3)}
                result = rl.quantize(model, "int8", activations=True, examples=[inputs])
                self.assertEqual(result.integer_products, 7)
                self.assertLess(result.change, 0.05)
                result.model.save(self.folder / "small")
                self.assert_tensorflow_agrees(self.folder / "small", inputs, 1e-5)
                np.savez(self.folder / "inputs.npz", **inputs)
                flags = ["--inputs", self.folder / "inputs.npz", "--profile", "--seconds", "0.01"]
                profile = subprocess.check_output(
                    [RILLET, "bench", self.folder / "small", *flags],
                    text=True,
                    stderr=subprocess.STDOUT,
                )
                for step in (
                    "byte max pool",
                    "byte depthwise 128x9x48+rescale",
                    "x48x16+add+rescale",
                ):
                    self.assertIn(step, profile)

                closer = rl.quantize(
                    model, "int8", activations=True, examples=[inputs], tolerance=result.change / 2
                )
                self.assertLessEqual(closer.change, result.change / 2)
                self.assertGreater(closer.integer_products, 0)

    def test_sensitive_weights_stay_wide(self):
        calm, spiky = reals(64, 64), reals(64, 64)
        spiky[::32] *= 300  # The rows that no input reaches.
        weights = [tf.Variable(calm, name="calm"), tf.Variable(spiky, name="spiky")]
        mask = np.float32(np.arange(64) % 32 != 0)
        x = reals(8, 64)
        model = rl.load(self.export(lambda x: (x @ weights[0] * mask) @ weights[1], [x], weights))
        result = rl.quantize(model, examples=[{"x0": x}], tolerance=0.02)
        self.assertEqual(result.weights, {"calm": "int8", "spiky": "float16"})
        self.assertLess(result.change, 0.02)
        frozen = rl.quantize(model.variables_to_constants(), "int4")
        self.assertEqual(list(frozen.weights.values()), ["int4"] * 2)

    def test_a_tied_table_keeps_the_columns_that_hardly_vary(self):
        rows, x = reals(500, 64), reals(8, 64)
        rows[:, 7] = 3 + rows[:, 7] / 300
        x[:, 7] = 300
        table = tf.Variable(rows)

        def scores(x, words):
            logits = tf.matmul(x + tf.gather(table, words), [table], transpose_b=True)[0]
            return logits - tf.reduce_mean(logits, 1, keepdims=True)

        inputs = {"x0": x, "x1": np.arange(8)}
        model = rl.load(self.export(scores, list(inputs.values()), [table]))
        for weights, activations, error in (
            ("int4", False, 0.15),
            ("int8", False, 0.01),
            ("int8", True, 0.02),
        ):
            result = rl.quantize(model, weights, activations=activations, examples=[inputs])
            self.assertLess(result.change, error)
            self.assertEqual(result.integer_products, activations)
            result.model.save(self.folder / "small")
            self.assert_tensorflow_agrees(self.folder / "small", inputs, 5e-3)

    def test_weights_stay_narrow_inside_a_loop(self):
        weight = tf.Variable(reals(256, 256) / 16)

        def repeat(x):
            return tf.while_loop(
                lambda _: True, lambda y: [tf.tanh(y @ weight)], [x], maximum_iterations=9
            )

        model = rl.load(self.export(repeat, [reals(1, 256)], [weight]))
        np.save(self.folder / "x.npy", reals(1, 256))
        for weights in ("int4", "int8", "float16"):
            result = rl.quantize(model, weights)
            result.model.save(self.folder / "small")
            self.assert_tensorflow_agrees(self.folder / "small", {"x0": reals(1, 256)}, 1e-4)
            flags = [f"--input=x0={self.folder}/x.npy", "--profile", "--seconds=0.01"]
            profile = subprocess.check_output(
                [RILLET, "bench", self.folder / "small", *flags], text=True
            )
            self.assertRegex(profile, rf"dot by {weights} .*\(in while")

    def test_int4_scales_are_stored_once_for_all_their_readers(self):
        weight = tf.Variable(reals(1024, 1024) / 32)

        def repeated(step, x):
            return tf.while_loop(lambda _: True, lambda y: [step(y)], [x], maximum_iterations=2)[0]

        def nested(x):
            return repeated(lambda y: repeated(lambda z: z @ weight, y @ weight), x @ weight)

        inputs = {"x0": reals(1, 1024)}
        result = rl.quantize(rl.load(self.export(nested, inputs.values(), [weight])), "int4")
        result.model.save(self.folder / "small")
        stored = sum(path.stat().st_size for path in (self.folder / "small").rglob("*.*"))
        self.assertLess(stored, 1.1 * result.bytes_after)
        self.assert_tensorflow_agrees(self.folder / "small", inputs, 1e-4)

    def test_a_weight_that_changes_stays_as_it_is(self):
        weight = tf.Variable(reals(64, 64))
        model = rl.load(self.export(lambda x: x @ weight.assign_add(x), [reals(64, 64)], [weight]))
        self.assertRaisesRegex(rl.Error, "no float32 weight", rl.quantize, model)

    def test_the_program_calibrates_and_reports(self):
        _, inputs = self.mixed_network()
        np.savez(self.folder / "data.npz", **inputs)
        flags = [
            "--data",
            self.folder / "data.npz",
            "--tolerance",
            "0.01",
            "--output",
            self.folder / "small",
        ]
        command = [RILLET, "quantize", self.folder / "export", *flags]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        self.assertRegex(report, r"(?s)size .* MB.*time .* ms.*change +0\.\d+%")
        self.assert_tensorflow_agrees(self.folder / "small", inputs, 5e-3)


class EightBitOps(Judged):
    def assert_within_steps(self, function, steps, *inputs):
        """`function` takes each input as integers with their range, and gives the same."""

        def on_floats(*given):
            ranged = [
                tf.raw_ops.QuantizeV2(
                    input=x,
                    min_range=tf.reduce_min(x),
                    max_range=tf.reduce_max(x),
                    T=tf.quint8,
                    mode="MIN_FIRST",
                )
                for x in given
            ]
            y, low, high = function(*ranged)
            if y.dtype == tf.qint32:
                y, low, high = tf.raw_ops.QuantizeDownAndShrinkRange(
                    input=y, input_min=low, input_max=high, out_type=tf.quint8
                )
            return tf.quantization.dequantize(y, low, high, "MIN_FIRST"), (high - low) / 255

        found = rl.load(self.export(on_floats, inputs))({f"x{i}": x for i, x in enumerate(inputs)})
        expected, step = on_floats(*inputs)
        np.testing.assert_allclose(found["y0"], expected, atol=(steps + 0.01) * float(step))

    def test_products_and_sums(self):
        def of_two(op, first, second, **attrs):
            def apply(a, b):
                ranges = {
                    f"{end}_{name}": x[i]
                    for name, x in ((first, a), (second, b))
                    for i, end in ((1, "min"), (2, "max"))
                }
                return op(**{first: a[0], second: b[0]}, **ranges, **attrs)

            return apply

        ops, image = tf.raw_ops, reals(2, 6, 7, 3)
        convolve = of_two(
            ops.QuantizedConv2D, "input", "filter", strides=[1, 2, 2, 1], padding="SAME"
        )
        self.assert_within_steps(convolve, 0, image, reals(3, 3, 3, 4))
        self.assert_within_steps(
            of_two(ops.QuantizedMatMul, "a", "b", transpose_b=True), 0, reals(9, 5), reals(8, 5)
        )
        self.assert_within_steps(of_two(ops.QuantizedMul, "x", "y"), 0, image, reals(3))
        self.assert_within_steps(of_two(ops.QuantizedAdd, "x", "y"), 0, image, reals(3))
        self.assert_within_steps(
            of_two(ops.QuantizedBiasAdd, "input", "bias", out_type=tf.qint32), 1, image, reals(3)
        )

    def test_layers(self):
        ops, image = tf.raw_ops, 3 * reals(2, 6, 7, 3)
        window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
        for op in (ops.QuantizedRelu, ops.QuantizedRelu6):
            self.assert_within_steps(
                lambda x, op=op: op(features=x[0], min_features=x[1], max_features=x[2]), 0, image
            )
        for op in (ops.QuantizedMaxPool, ops.QuantizedAvgPool):
            self.assert_within_steps(
                lambda x, op=op: op(input=x[0], min_input=x[1], max_input=x[2], **window), 0, image
            )
        self.assert_within_steps(
            lambda x: ops.QuantizedReshape(
                tensor=x[0], shape=[-1, 7], input_min=x[1], input_max=x[2]
            ),
            0,
            image,
        )
        self.assert_within_steps(
            lambda x: ops.QuantizedResizeBilinear(images=x[0], size=[12, 14], min=x[1], max=x[2]),
            1,
            image,
        )

        def join(*parts):
            values, lows, highs = map(list, zip(*parts, strict=True))
            return ops.QuantizedConcat(
                concat_dim=3, values=values, input_mins=lows, input_maxes=highs
            )

        def normalize(*parts):
            named = {
                name + end: value
                for name, part in zip(("t", "m", "v", "beta", "gamma"), parts, strict=True)
                for end, value in zip(("", "_min", "_max"), part, strict=True)
            }
            return ops.QuantizedBatchNormWithGlobalNormalization(
                **named, out_type=tf.qint32, variance_epsilon=1e-3, scale_after_normalization=True
            )

        self.assert_within_steps(join, 1, image, reals(2, 6, 7, 1))
        self.assert_within_steps(
            normalize, 1.5, image, reals(3), 1 + abs(reals(3)), reals(3), reals(3)
        )
