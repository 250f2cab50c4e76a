"""LiteRT's files against its reference kernels, and their gradients against TensorFlow's."""

import flatbuffers
import numpy as np
import rillet as rl
import tensorflow as tf
import tf_keras
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers
from judging import Judged, assert_same

OPS = schema.BuiltinOperator


def reals(*shape):
    return np.random.normal(0, 0.5, shape).astype(np.float32)


def interpreter_of(contents):
    reference = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=contents, experimental_op_resolver_type=reference)
    interpreter.allocate_tensors()
    return interpreter


def fields(record, **values):
    vars(record).update(values)
    return record


def one_operator(code, inputs, fed, outputs=1, options=None, custom=None):
    """An input is an array, the shape of some state, or None. The first `fed` are no constants."""
    tensors, buffers, indices = [], [schema.BufferT()], []
    for place, value in enumerate(inputs):
        indices.append(-1 if value is None else len(tensors))
        if value is None:
            continue
        is_state = isinstance(value, tuple)
        shape = value if is_state else value.shape
        tensors.append(fields(schema.TensorT(), name=f"x{place}", shape=shape, isVariable=is_state))
        if place >= fed and not is_state:
            tensors[-1].buffer = len(buffers)
            buffers.append(fields(schema.BufferT(), data=value.ravel().view(np.uint8)))
    results = list(range(len(tensors), len(tensors) + outputs))
    tensors += [fields(schema.TensorT(), name=f"y{i}", shape=[]) for i in range(outputs)]
    op = fields(schema.OperatorT(), inputs=indices, outputs=results, builtinOptions=options)
    if options:
        op.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
    kind = fields(schema.OperatorCodeT(), builtinCode=code, deprecatedBuiltinCode=min(code, 127))
    if custom:
        kind.customCode, op.customOptions = custom[0], list(flexbuffers.Dumps(custom[1]))
    ends = {"inputs": indices[:fed], "outputs": results}
    graph = fields(schema.SubGraphT(), tensors=tensors, operators=[op], **ends)
    model = fields(
        schema.ModelT(), version=3, operatorCodes=[kind], subgraphs=[graph], buffers=buffers
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def classifier():
    layers = tf_keras.layers
    return tf_keras.Sequential(
        [
            tf_keras.Input((8, 8, 3), name="x"),
            layers.Conv2D(32, 3, activation="relu"),
            layers.Conv2D(8, 3, strides=2, padding="same", activation="tanh"),
            layers.DepthwiseConv2D(2),
            layers.Conv2DTranspose(8, 2, strides=2),
            layers.AveragePooling2D(),
            layers.Flatten(),
            layers.Dense(40, name="y"),
        ]
    )


def converted(model, **settings):
    return fields(tf.lite.TFLiteConverter.from_keras_model(model), **settings).convert()


class LiteRtFiles(Judged):
    def assert_runs_alike(self, contents, *inputs, runs=1, tolerance=1e-4):
        model, interpreter = rl.load_from_memory(contents), interpreter_of(contents)
        outputs = interpreter.get_output_details()
        feeds = {}
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.resize_tensor_input(detail["index"], value.shape)
            interpreter.allocate_tensors()
            feeds[detail["name"]] = value
        for _ in range(runs):
            for detail in interpreter.get_input_details():
                interpreter.set_tensor(detail["index"], feeds[detail["name"]])
            interpreter.invoke()
            found = model.session.run([detail["name"] for detail in outputs], feeds)
            for detail, own in zip(outputs, found, strict=True):
                assert_same(own, interpreter.get_tensor(detail["index"]), tolerance)
        return model

    def assert_saves(self, model, inputs, tolerance=1e-4):
        model.save(self.folder / "export")
        served = tf.saved_model.load(self.folder / "export").signatures["serving_default"]
        expected = served(**{key: tf.constant(value) for key, value in inputs.items()})
        for key, value in model(inputs).items():
            assert_same(value, expected[key], tolerance)

    def convert_module(self, module, signatures, **settings):
        tf.saved_model.save(module, self.folder / "module", signatures)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(self.folder / "module"))
        return fields(converter, **settings).convert()

    def test_a_float_model_differentiates_and_tunes(self):
        original, x = classifier(), reals(4, 8, 8, 3)
        model = self.assert_runs_alike(converted(original), x)
        given = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch(given)
            loss = tf.reduce_sum(original(given) ** 2)
        expected = tape.gradient(loss, given)
        losses = []
        for _ in range(3):
            own = rl.constant(x)
            with rl.GradientTape() as own_tape:
                own_tape.watch(own)
                losses.append(rl.sum(model(own)["y"] ** 2))
            of_input, *of_weights = own_tape.gradient(losses[-1], [own, *model.trainable_variables])
            if len(losses) == 1:
                assert_same(of_input, expected)
            for variable, gradient in zip(model.trainable_variables, of_weights, strict=True):
                variable.assign_sub(1e-3 * gradient)
        self.assertLess(float(losses[-1]), float(losses[0]))
        self.assert_saves(model, {"x": x})

    def test_quantised_models_are_exact_and_differentiate_when_dequantised(self):
        original, x = classifier(), reals(4, 8, 8, 3)
        quantised = {"optimizations": [tf.lite.Optimize.DEFAULT]}
        calibrated = {**quantised, "representative_dataset": lambda: [[x]]}
        for settings in (
            quantised,
            calibrated,
            {**calibrated, "_experimental_disable_per_channel": True},
        ):
            contents = converted(original, **settings)
            # Where floats are rounded to bytes as it runs, their last bit can move one by a step.
            tolerance = 1e-3 if settings is quantised else 1e-5
            model = self.assert_runs_alike(contents, x, tolerance=tolerance)
            self.assertIn(rl.int8, [variable.dtype for variable in model.variables])
            self.assert_saves(model, {"x": x}, tolerance)
            own = rl.constant(x)
            with rl.GradientTape() as tape:
                tape.watch(own)
                y = model(own)["y"]
            if settings is quantised:
                self.assertRaisesRegex(rl.Error, "dequantize", tape.gradient, y, own)
            else:
                self.assertIsNone(tape.gradient(y, own))
            (self.folder / "model.tflite").write_bytes(contents)
            real = rl.load(self.folder / "model.tflite", dequantize=True)
            self.assertEqual(len(real.trainable_variables), len(real.variables))
            assert_same(real(x)["y"], original(x), 0.03)

    def test_integer_sums_and_squared_differences_have_the_same_bits(self):
        x = np.abs(reals(500, 9, 8))
        summed = tf_keras.Sequential(
            [
                tf_keras.Input((9, 8)),
                tf_keras.layers.Lambda(
                    lambda y: tf.reduce_sum(tf.math.squared_difference(y, y[:, :1] * 0.7), [1, 2])
                ),
            ]
        )
        contents = converted(
            summed, optimizations=[tf.lite.Optimize.DEFAULT], representative_dataset=lambda: [[x]]
        )
        self.assert_runs_alike(contents, x, tolerance=0)

    def test_unsigned_ends_wide_activations_and_sparse_weights(self):
        original, x = classifier(), reals(1, 8, 8, 3)
        calibrated = {
            "optimizations": [tf.lite.Optimize.DEFAULT],
            "representative_dataset": lambda: [[x]],
        }
        ends = {"inference_input_type": tf.uint8, "inference_output_type": tf.uint8}
        self.assert_runs_alike(
            converted(original, **calibrated, **ends), (x * 50 + 128).astype(np.uint8)
        )
        wide = tf.lite.TargetSpec(
            [tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]
        )
        self.assert_runs_alike(
            converted(original, **calibrated, target_spec=wide), x, tolerance=1e-3
        )
        for weight in original.weights:
            weight.assign(weight * (np.random.random(weight.shape) < 0.1))
        self.assert_runs_alike(
            converted(original, optimizations=[tf.lite.Optimize.EXPERIMENTAL_SPARSITY]), x
        )

    def test_signatures_share_variables_and_tables(self):
        module = tf.Module()
        module.total = tf.Variable([1.0, 2.0])
        pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([5, 7], tf.int64))
        module.table = tf.lookup.StaticHashTable(pairs, -1)

        @tf.function(input_signature=[tf.TensorSpec([2], name="x")])
        def add(x):
            return {"total": module.total.assign_add(x)}

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "word")])
        def read(word):
            return {"number": module.table.lookup(word), "total": module.total + 0.5}

        model = rl.load_from_memory(self.convert_module(module, {"add": add, "read": read}))
        for _ in range(2):
            model.signatures["add"](np.float32([1, 1]))
        found = model.signatures["read"](np.array(["b", "x", "a"]))
        assert_same(found["total"], np.float32([3.5, 4.5]))
        assert_same(found["number"], [7, -1, 5])

    def test_branches_loops_and_tensorflows_own_ops(self):
        @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")])
        def main(x):
            y = tf.cond(tf.reduce_sum(x) > 0, lambda: tf.math.erf(x), lambda: -x)
            longer = tf.while_loop(
                lambda z: tf.shape(z)[0] < 9,
                lambda z: [tf.concat([z, tf.sin(z)], 0)],
                [y],
                [tf.TensorShape([None, 2])],
            )
            return {"longer": longer[0], "sums": tf.scan(tf.add, tf.roll(x, 1, 0))}

        both = tf.lite.TargetSpec([tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS])
        contents = self.convert_module(
            tf.Module(), main, target_spec=both, _experimental_lower_tensor_list_ops=False
        )
        model = rl.load_from_memory(contents)
        for x in (abs(reals(3, 2)), -abs(reals(2, 2))):
            for key, value in main(x).items():
                assert_same(model(x)[key], value)
        self.assert_saves(model, {"x": x})

    def test_a_model_may_not_read_files(self):
        read = tf.function(lambda name: tf.io.read_file(name), [tf.TensorSpec([], tf.string)])
        flex = tf.lite.TargetSpec([tf.lite.OpsSet.SELECT_TF_OPS])
        with self.assertRaisesRegex(rl.Error, "ReadFile uses files"):
            rl.load_from_memory(self.convert_module(tf.Module(), read, target_spec=flex))

    def test_fused_recurrent_layers_keep_their_state(self):
        x = reals(2, 4, 3)
        kernels = [reals(5, 3) for _ in range(4)] + [reals(5, 4) for _ in range(4)]
        vectors = [reals(5) for _ in range(7)]
        cell = [*kernels, *vectors, reals(4, 5), reals(4)]
        coupled = [None if i in (0, 4, 8, 11) else weight for i, weight in enumerate(cell)]
        state = [(2, 4), (2, 5)]
        clipped = {"fusedActivationFunction": 4, "cellClip": 0.6, "projClip": 0.5}
        sequence = fields(schema.UnidirectionalSequenceLSTMOptionsT(), **clipped)
        both = fields(
            schema.BidirectionalSequenceLSTMOptionsT(),
            **clipped,
            timeMajor=True,
            mergeOutputs=True,
        )
        simple = [reals(4, 3), reals(4, 4), reals(4), (2, 4)]
        relu = {"fusedActivationFunction": 1}
        for code, inputs, options in (
            (OPS.UNIDIRECTIONAL_SEQUENCE_LSTM, [x, *cell, *state], sequence),
            (OPS.UNIDIRECTIONAL_SEQUENCE_LSTM, [x, *coupled, *state], sequence),
            (
                OPS.LSTM,
                [x[:, 0], *cell, *state, *vectors[:4]],
                fields(schema.LSTMOptionsT(), **clipped),
            ),
            (
                OPS.BIDIRECTIONAL_SEQUENCE_LSTM,
                [reals(4, 2, 3), *cell, *coupled, *state, *state, *[None] * 9],
                both,
            ),
            (OPS.RNN, [x[:, 0], *simple], fields(schema.RNNOptionsT(), **relu)),
            (
                OPS.UNIDIRECTIONAL_SEQUENCE_RNN,
                [x, *simple],
                fields(schema.SequenceRNNOptionsT(), **relu),
            ),
            (
                OPS.SVDF,
                [x[:, 0], reals(4, 3), reals(4, 5), reals(2), (2, 20)],
                fields(schema.SVDFOptionsT(), rank=2),
            ),
        ):
            with self.subTest(code=code):
                self.assert_runs_alike(one_operator(code, inputs, 1, 1, options), inputs[0], runs=3)

    def test_detection(self):
        inputs = [
            reals(1, 40, 4),
            np.float32(np.random.random((1, 40, 4))),
            abs(reals(40, 4)) + 0.1,
        ]
        scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
        limits = {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.2, "max_detections": 6}
        for is_regular in (False, True):
            options = {
                "num_classes": 3,
                "max_classes_per_detection": 1,
                "use_regular_nms": is_regular,
            }
            custom = ("TFLite_Detection_PostProcess", {**scales, **limits, **options})
            self.assert_runs_alike(
                one_operator(OPS.CUSTOM, inputs, 2, 4, custom=custom), *inputs[:2]
            )

    def test_missing_operators_are_named(self):
        contents = one_operator(OPS.CUSTOM, [reals(2)], 1, custom=("edgetpu-custom-op", {}))
        with self.assertRaisesRegex(rl.Error, "lacks: edgetpu-custom-op"):
            rl.load_from_memory(contents)
