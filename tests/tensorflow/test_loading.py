"""Rillet loads what TensorFlow exports, and TensorFlow loads it again once Rillet has saved it.

The tests need the Python package, as in PYTHONPATH=build/python.
"""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import keras
import numpy as np
import rillet as rl
import tensorflow as tf
import tf_keras
from judging import Seeded
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import ArrayLike

Tensors = dict[str, tf.Tensor]

v1 = tf.compat.v1
X = np.array([[1, 2]], np.float32)
WORDS = tf.TensorSpec([None], tf.string, "k")
NUMBERS = tf.TensorSpec([None, 2], tf.float32, "x")
FLOAT8 = tf.dtypes.experimental.float8_e4m3fn


def traced(body: Callable[..., object], *specs: tf.TensorSpec) -> tf.types.experimental.Callable:
    return tf.function(body, input_signature=specs, autograph=False)


def vocabulary_table(text: str) -> tf.lookup.StaticHashTable:
    Path("vocabulary.txt").write_text(text)
    lines = tf.lookup.TextFileInitializer("vocabulary.txt", tf.string, -2, tf.int64, -1)
    return v1.lookup.StaticHashTable(lines, -1)


@contextlib.contextmanager
def version1() -> Iterator[tf.compat.v1.Session]:
    with tf.Graph().as_default(), v1.Session() as session:
        yield session


def export_version1(
    session: tf.compat.v1.Session, inputs: Tensors, outputs: Tensors, init_op: tf.Operation = None
) -> None:
    session.run(v1.global_variables_initializer())
    builder = v1.saved_model.Builder("model")
    signatures = {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)}
    assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
    builder.add_meta_graph_and_variables(session, ["serve"], signatures, assets, main_op=init_op)
    builder.save()


def run_in_session(folder: str, **inputs: ArrayLike) -> tf.Tensor:
    with version1() as session:
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
        return session.run(signature.outputs["y"].name, feeds)


def run_as_object(folder: str, **inputs: ArrayLike) -> tf.Tensor:
    loaded = tf.saved_model.load(folder)
    return loaded.signatures["serving_default"](**{k: tf.constant(x) for k, x in inputs.items()})[
        "y"
    ]


class InTemporaryFolder(Seeded):
    def setUp(self) -> None:
        super().setUp()
        self.enterContext(contextlib.chdir(self.folder))

    def assert_all_give(self, folder: str, expected: tf.Tensor, **inputs: tf.Tensor) -> None:
        assert_allclose(rl.load(folder)(inputs)["y"], expected, 1e-6)
        assert_allclose(run_in_session(folder, **inputs), expected, 1e-6)
        assert_allclose(run_as_object(folder, **inputs), expected, 1e-6)


class Saving(InTemporaryFolder):
    def test_nothing_comes_from_the_files_again(self) -> None:
        large = np.arange(40000, dtype=np.float32)
        module = tf.Module()
        module.table = vocabulary_table("cat\ndog\n")
        module.outer = tf.constant(large)
        module.w = tf.Variable([1.0, 2.0], name="w")

        def body(k: tf.Tensor) -> Tensors:
            return {"y": tf.gather(module.w * (module.outer + 2 * large)[1:3], module.table[k])}

        tf.saved_model.save(module, "model", traced(body, WORDS))
        graph = Path("model/saved_model.pb").read_bytes()
        model = rl.load("model")
        model.variable("w").assign([5.0, 7.0])
        Path("model/assets/vocabulary.txt").write_text("dog\ncat\n")
        Path("model/saved_model.pb").write_bytes(bytes(len(graph)))
        model.save("tuned")
        shutil.rmtree("model")
        model.save("again")
        for folder in ["tuned", "again"]:
            self.assertEqual(Path(folder, "saved_model.pb").read_bytes(), graph)
            self.assert_all_give(folder, [42, 15], k=["dog", "cat"])

    def test_mutable_tables_have_their_present_contents(self) -> None:
        tables = tf.lookup.experimental
        module = tf.Module()
        module.plain = tables.MutableHashTable(tf.string, tf.int64, -1)
        module.dense = tables.DenseHashTable(tf.string, tf.int64, -1, "", "$", 4)
        for table in [module.plain, module.dense]:
            table.insert(["old", "gone"], tf.constant([9, 8], tf.int64))

        def put(k: tf.Tensor) -> Tensors:
            for table in [module.plain, module.dense]:
                table.insert(k, tf.cast(tf.strings.length(k), tf.int64))
                table.remove(tf.constant(["gone"]))
            return {"size": module.plain.size()}

        get = traced(
            lambda k: {"y": [module.plain[k], module.dense[k]] + tf.zeros([], tf.int64)}, WORDS
        )
        new = ["x" * length for length in range(1, 20)]
        expected = [[9, -1, *range(1, 20)]] * 2
        for skip in [False, True]:
            options = tf.saved_model.SaveOptions(experimental_skip_saver=skip)
            signatures = {"put": traced(put, WORDS), "serving_default": get}
            tf.saved_model.save(module, "model", signatures, options)
            model = rl.load("model")
            model.signatures["put"](k=new)
            model.save("tuned")
            assert_array_equal(rl.load("tuned")(k=["old", "gone", *new])["y"], expected)
            assert_array_equal(run_as_object("tuned", k=["old", "gone", *new]), expected)

    def test_state_that_the_restore_op_computes_is_saved_by_the_saver(self) -> None:
        class Doubled(tf.__internal__.tracking.Trackable):  # type: ignore[misc]
            def __init__(self) -> None:
                self.count = tf.Variable(1.0)

            def _serialize_to_tensors(self) -> Tensors:
                return {"doubled": self.count * 2}

            def _restore_from_tensors(self, tensors: Tensors) -> tf.Tensor:
                return self.count.assign(tensors["doubled"] / 2)

        with version1() as session:
            state = Doubled()
            saver = v1.train.Saver({"state": state})
            outputs = {"y": tf.identity(state.count.assign_add(1.0))}
            session.run(v1.global_variables_initializer())
            builder = v1.saved_model.Builder("model")
            signature = v1.saved_model.build_signature_def(
                outputs={"y": v1.saved_model.build_tensor_info(outputs["y"])}
            )
            builder.add_meta_graph_and_variables(
                session, ["serve"], {"serving_default": signature}, saver=saver
            )
            builder.save()
        model = rl.load("model")
        self.assertEqual([model()["y"].item() for _ in range(2)], [2, 3])
        model.save("tuned")
        self.assertEqual(run_in_session("tuned"), 4)

    def test_a_model_without_variables_keeps_its_object_graph(self) -> None:
        tf.saved_model.save(tf.Module(), "model", traced(lambda x: {"y": x + 1}, NUMBERS))
        rl.load("model").save("tuned")
        self.assert_all_give("tuned", X + 1, x=X)

    def test_dtypes_that_rillet_lacks_survive(self) -> None:
        module = tf.Module()
        module.w = tf.Variable([1.0, 2.0], name="w")
        module.small = tf.Variable(tf.cast([0.5, 3.0], FLOAT8), trainable=False)
        module.levels = tf.Variable(tf.constant([3, 200], tf.quint8), trainable=False)
        signatures = {
            "serving_default": traced(lambda x: {"y": x * module.w}, NUMBERS),
            "small": traced(lambda x: {"y": x * tf.cast(module.small, tf.float32)}, NUMBERS),
        }
        tf.saved_model.save(module, "model", signatures)
        model = rl.load("model")
        self.assertRaisesRegex(rl.Error, "FLOAT8_E4M3FN", model.signatures["small"], X)
        model.variable("w").assign([3.0, 4.0])
        model.save("tuned")
        self.assert_all_give("tuned", [[3, 8]], x=X)
        loaded = tf.saved_model.load("tuned")
        assert_array_equal(tf.cast(loaded.small, tf.float32), [0.5, 3])
        self.assertEqual(loaded.levels.dtype, tf.quint8)

    def test_an_iterator_and_a_table_in_the_checkpoint(self) -> None:
        with version1() as session:
            iterator = v1.data.make_one_shot_iterator(tf.data.Dataset.range(9))
            saveable = tf.data.experimental.make_saveable_from_iterator(iterator)
            v1.add_to_collection(v1.GraphKeys.SAVEABLE_OBJECTS, saveable)
            table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
            session.run(table.insert(tf.constant(3, tf.int64), 10.0))
            k = v1.placeholder_with_default(iterator.get_next(), [])
            y = table.lookup(k) * v1.get_variable("w", initializer=2.0)
            for _ in range(3):
                session.run(k)
            export_version1(session, {"k": k}, {"y": y})
        model = rl.load("model")
        model.variable("w").assign(5.0)
        model.save("tuned")
        self.assertEqual(rl.load("tuned")(k=3)["y"].item(), 50)
        self.assertEqual(run_in_session("tuned"), 50)  # The iterator goes on with 3.

    def test_an_init_op_does_not_reset_tuned_weights(self) -> None:
        with version1() as session:
            x = v1.placeholder(tf.float32, [None, 2])
            table = vocabulary_table("cat\ndog\n")
            y = x * v1.get_variable("w", initializer=[1.0, 2.0])
            y += tf.cast(table[tf.constant("dog")], tf.float32)
            init_op = tf.group(v1.global_variables_initializer(), v1.tables_initializer())
            export_version1(session, {"x": x}, {"y": y}, init_op)
        model = rl.load("model")
        model.variable("w").assign([3.0, 4.0])
        model.save("tuned")
        self.assert_all_give("tuned", [[4, 9]], x=X)

    def test_an_init_op_that_cannot_be_split_is_refused_once_it_matters(self) -> None:
        with version1() as session:
            x = v1.placeholder(tf.float32, [None, 2])
            w = v1.get_variable("w", initializer=[1.0, 2.0])
            copy = v1.get_local_variable("copy", [2])
            export_version1(session, {"x": x}, {"y": x * w}, tf.group(copy.assign(w.assign(w * 2))))
        model = rl.load("model")
        model.save("same")
        assert_array_equal(run_in_session("same", x=X), model(X)["y"])
        self.assertRaisesRegex(rl.Error, "init op overwrites 'w'", model.check_savable, "tuned")
        model.variable("w").assign([3.0, 4.0])
        self.assertRaisesRegex(rl.Error, "init op overwrites 'w'", model.save, "tuned")
        self.assertFalse(Path("tuned").exists())


class Trainable(InTemporaryFolder):
    def trainable(self, checkpoint: str = "") -> list[str]:
        variables = rl.load("model", checkpoint=checkpoint).trainable_variables
        return sorted("/".join(variable.name.split("/")[-2:]) for variable in variables)

    def half_frozen(self, library: ModuleType) -> keras.Model:
        layers = [library.layers.Dense(2, name=name) for name in ["base", "head"]]
        model = library.Sequential([library.Input((2,)), *layers])
        layers[0].trainable = False
        model(X)
        return model

    def test_frozen_layers_stay_frozen(self) -> None:
        self.half_frozen(keras).export("model", verbose=False)
        self.assertEqual(self.trainable(), ["head/bias", "head/kernel"])
        self.half_frozen(tf_keras).save("model")
        self.assertEqual(self.trainable(), ["head/bias", "head/kernel"])

    def test_a_module_around_a_model_keeps_its_own_variables(self) -> None:
        module = tf.Module()
        module.model = self.half_frozen(tf_keras)
        module.scale = tf.Variable(1.0, name="scale")
        module.steps = tf.Variable(0, name="steps")
        module.label = tf.Variable("text", name="label")
        tf.saved_model.save(module, "model")
        self.assertEqual(self.trainable(), ["head/bias", "head/kernel", "scale"])

    def test_lora_leaves_the_base_kernel(self) -> None:
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, name="d")])
        model.layers[0].enable_lora(1)
        model.export("model", verbose=False)
        self.assertEqual(self.trainable(), ["d/bias", "d/lora_kernel_a", "d/lora_kernel_b"])

    def test_another_checkpoint_may_order_its_objects_otherwise(self) -> None:
        module = tf.Module()
        module.fixed = tf.Variable(1.0, name="fixed", trainable=False)
        module.free = tf.Variable(2.0, name="free")
        tf.saved_model.save(module, "model")
        other = tf.Module()
        other.free, other.fixed = tf.Variable(3.0), tf.Variable(4.0)
        prefix = tf.train.Checkpoint(other).write("other")
        self.assertEqual(self.trainable(checkpoint=prefix), ["free"])
        rl.load("model", checkpoint=prefix).save("tuned")
        self.assertEqual(tf.saved_model.load("tuned").free.numpy(), 3)


class Loading(InTemporaryFolder):
    def test_an_init_op_may_start_what_no_run_needs(self) -> None:
        with version1() as session:
            names = v1.placeholder(tf.string, [None])
            lines = v1.data.make_initializable_iterator(tf.data.TextLineDataset(names))
            numbers = v1.data.make_initializable_iterator(tf.data.Dataset.range(3))
            writer = tf.summary.create_file_writer("logs")
            table = vocabulary_table("cat\ndog\n")
            k = v1.placeholder_with_default([lines.get_next()], [None])
            with tf.control_dependencies([numbers.initializer, writer.init()]):
                init_op = tf.group(tf.identity(0), table.initializer, lines.initializer)
            export_version1(session, {"k": k}, {"y": table[k]}, init_op)
        model = rl.load("model")
        assert_array_equal(model(k=["dog"])["y"], [1])
        self.assertNotIn("MakeIterator", model.summary().missing_ops)

    def test_a_table_that_a_missing_op_fills_harms_only_its_users(self) -> None:
        with version1() as session:
            pairs = tf.data.Dataset.from_tensor_slices((["a"], tf.constant([1], tf.int64)))
            pairs = pairs.snapshot("snapshot")
            table = tf.data.experimental.table_from_dataset(pairs, default_value=-1)
            x = v1.placeholder(tf.float32, [None, 2])
            found = table[tf.constant("a")]
            export_version1(session, {"x": x}, {"y": x + 1}, v1.tables_initializer())
        model = rl.load("model")
        assert_array_equal(model(X)["y"], X + 1)
        self.assertRaisesRegex(rl.Error, "lacks.*SnapshotDataset", model.run, found.name)

    def test_tables_and_local_variables_need_no_init_op(self) -> None:
        with version1() as session:
            k = v1.placeholder(tf.string, [None])
            y = vocabulary_table("cat\ndog\n")[k]
            y += v1.get_local_variable("offset", initializer=np.int64(10))
            export_version1(session, {"k": k}, {"y": y})
        assert_array_equal(rl.load("model")(k=["dog"])["y"], run_as_object("model", k=["dog"]))

    def test_a_model_needs_no_saver(self) -> None:
        module = tf.Module()
        module.a, module.b, module.c, module.d = (tf.Variable([x, x]) for x in [1.0, 2.0, 3.0, 4.0])
        module.table = vocabulary_table("cat\n")
        module.any_shape = tf.Variable(0.0, shape=tf.TensorShape(None))
        module.other = traced(lambda x: x * module.a - module.c + module.any_shape, NUMBERS)
        signature = traced(lambda x: {"y": x * module.d + module.b}, NUMBERS)
        options = tf.saved_model.SaveOptions(experimental_skip_saver=True)
        tf.saved_model.save(module, "model", signature, options)
        model = rl.load("model")
        assert_array_equal(model(X)["y"], [[6, 10]])
        assert_array_equal(model.function("other")(X)[0], [[-2, -1]])
        for variable in model.trainable_variables:
            variable.assign(variable * 2)
        model.save("tuned")
        assert_array_equal(run_as_object("tuned", x=X), [[12, 20]])
        loaded = tf.saved_model.load("tuned")
        assert_array_equal(loaded.other(X), [[-4, -2]])

    def test_a_graph_def_finds_its_slices_and_tables_in_a_checkpoint(self) -> None:
        for axis in [0, 1]:
            with version1() as session:
                partitioner = v1.fixed_size_partitioner(11, axis)
                w = v1.get_variable("scope/w", [23, 12], partitioner=partitioner)
                table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
                y = w + table.lookup(tf.constant("a")) + v1.get_variable("moving_mean", [])
                tf.io.write_graph(session.graph_def, ".", "before_saver.pb", False)
                session.run([v1.global_variables_initializer(), table.insert("a", 5.0)])
                v1.train.Saver().save(session, "./weights")
                tf.io.write_graph(session.graph_def, ".", "with_saver.pb", False)
                for graph in ["before_saver.pb", "with_saver.pb"]:
                    model = rl.load(graph, checkpoint="weights")
                    assert_allclose(model.run(y.name), session.run(y), 1e-6)
                    self.assertEqual(len(model.trainable_variables), 11)
