"""tf.data inside a graph, summaries, and the variants that loops and datasets carry."""

import gzip

import numpy as np
import rillet as rl
import tensorflow as tf
from judging import Judged, assert_same
from tensorflow.core.framework.summary_pb2 import Summary

Dataset = tf.data.Dataset


def flattened(dataset):
    """All numbers of all elements, with a mark after each."""

    def append(state, element):
        parts = tf.nest.flatten(element, expand_composites=True)
        return tf.concat(
            [state, *(tf.cast(tf.reshape(x, [-1]), tf.float32) for x in parts), [-7]], 0
        )

    return dataset.reduce(tf.zeros(0), append), dataset.cardinality()


def ranges(x):
    return x.map(tf.range)


PIPELINES = {
    "range": lambda x: Dataset.range(20, -3, -4, output_type=tf.int32),
    "map": lambda x: x.map(lambda i: (i * i, -i), num_parallel_calls=2).prefetch(1),
    "filter": lambda x: x.filter(lambda i: i % 3 > 0).take_while(lambda i: i < 9),
    "take": lambda x: x.repeat().skip(7).take(20),
    "empty": lambda x: x.skip(-1).repeat(3).concatenate(x.take(-1)).concatenate(x.take(0)),
    "batch": lambda x: x.batch(4).concatenate(x.batch(5, drop_remainder=True)),
    "unbatch": lambda x: x.batch(4).unbatch().enumerate().shard(3, 1),
    "padded": lambda x: x.map(lambda i: tf.ones([i % 3, i])).padded_batch(3, [3, None], 9.0),
    "ragged": lambda x: ranges(x).ragged_batch(4),
    "sparse": lambda x: ranges(x).map(tf.sparse.from_dense).batch(4),
    "interleave": lambda x: x.interleave(Dataset.range, 3, 2),
    "parallel": lambda x: x.interleave(Dataset.range, 4, 3, num_parallel_calls=2),
    "scan": lambda x: x.scan(tf.constant(0, tf.int64), lambda s, i: (s + i, s)),
    "window": lambda x: x.window(3, 2, 2).flat_map(lambda w: w.batch(9)),
    "far windows": lambda x: x.window(2, 5, 1, True).map(lambda w: w.cardinality()),
    "buckets": lambda x: ranges(x).bucket_by_sequence_length(tf.size, [3, 7], [2, 3, 2]),
    "shuffle": lambda x: x.shuffle(5, seed=3).batch(4).repeat(2),
    "fixed shuffle": lambda x: x.shuffle(50, 1, reshuffle_each_iteration=False).batch(3).repeat(2),
    "cache": lambda x: x.shuffle(9, seed=2).cache().repeat(2),
    "unique": lambda x: Dataset.zip((x.map(lambda i: i // 3).unique(), x)),
    "errors": lambda x: x.map(lambda i: tf.gather([1, 2, 3], i)).ignore_errors(),
}


class Pipelines(Judged):
    def test_transformations(self):
        numbers = np.array([3, 0, 4, 1, 5, 8, 2, 6, 9, 7, 10])
        for name, build in PIPELINES.items():
            with self.subTest(name):
                self.assert_agrees(
                    lambda x, b=build: flattened(b(Dataset.from_tensor_slices(x))), numbers
                )

    def test_iterators_end_with_an_empty_optional_or_an_error(self):
        def draw(count, times=3):
            iterator = iter(Dataset.range(count))
            return [
                next(iterator) for _ in range(times)
            ], iterator.get_next_as_optional().has_value()

        model = self.assert_agrees(draw, np.int64(3))
        with self.assertRaisesRegex(rl.errors.OutOfRangeError, "no more elements"):
            model({"x0": np.int64(2)})

    def test_a_model_reads_only_the_files_that_it_may(self):
        lines = self.folder / "lines.gz"
        lines.write_bytes(gzip.compress(b"1\r\n22\n333"))
        path = self.export(
            lambda x: flattened(tf.data.TextLineDataset(x, "GZIP").map(tf.strings.to_number)), [""]
        )
        with self.assertRaises(rl.errors.PermissionDeniedError):
            rl.load(path)({"x0": str(lines)})
        found = rl.load(path, readable=[self.folder])({"x0": str(lines)})
        assert_same(found["y0"], np.float32([1, -7, 22, -7, 333, -7]))


class Remaining(Judged):
    def test_three_diagonals(self):
        def both(diagonals, x):
            results = [
                tf.linalg.tridiagonal_solve(diagonals, x),
                tf.linalg.tridiagonal_matmul(diagonals, x),
            ]
            return results, tf.gradients(results, [diagonals, x])

        rng = np.random.default_rng(0)
        self.assert_agrees(both, rng.standard_normal((2, 3, 6)), rng.standard_normal((2, 6, 2)))

    def test_boxes(self):
        boxes = np.random.default_rng(0).uniform(-0.4, 1.4, (2, 30, 4)).astype(np.float32)
        draw = tf.raw_ops.DrawBoundingBoxes
        self.assert_agrees(
            lambda x, y: draw(images=x, boxes=y), np.zeros((2, 19, 23, 3), "f"), boxes
        )

    def test_a_table_from_a_compressed_dataset(self):
        def look_up(packed):
            keys = Dataset.from_tensor_slices(tf.io.decode_compressed(packed, "GZIP"))
            entries = tf.data.experimental.to_variant(Dataset.zip((keys, Dataset.range(2))))
            table = tf.raw_ops.AnonymousHashTable(key_dtype=tf.string, value_dtype=tf.int64)
            tf.raw_ops.InitializeTableFromDataset(table_handle=table, dataset=entries)
            return tf.raw_ops.LookupTableFindV2(
                table_handle=table, keys=["bc", "b"], default_value=np.int64(-1)
            )

        self.assert_agrees(look_up, [gzip.compress(word) for word in (b"a", b"bc")])


class Variants(Judged):
    def test_gradients_pass_through_the_rows_of_a_ragged_tensor(self):
        def rows(x):
            nested = tf.RaggedTensor.from_nested_row_lengths(x, [[2, 0, 1], [1, 3, 2]])
            return tf.map_fn(
                lambda row: tf.reduce_sum(tf.sin(row.flat_values)),
                nested,
                fn_output_signature=tf.float32,
            )

        x = np.arange(6, dtype=np.float32)
        model = self.assert_agrees(rows, x)
        with rl.GradientTape() as tape:
            tape.watch(source := rl.constant(x))
            y = model({"x0": source})["y0"]
        assert_same(tape.gradient(y, source), np.cos(x))
        self.assert_agrees(lambda x: tf.gradients(rows(x), x), x)

    def test_sparse_tensors_as_strings(self):
        def both_ways(x):
            packed = tf.io.serialize_many_sparse(tf.sparse.from_dense(x))
            return tf.io.deserialize_many_sparse(packed[::-1], x.dtype)

        self.assert_agrees(
            both_ways, np.int32([[[0, 1], [2, 0]], [[0, 0], [0, 0]], [[3, 4], [0, 5]]])
        )

    def test_a_constant_list(self):
        items = tf.raw_ops.TensorListReserve(
            element_shape=[2], num_elements=3, element_dtype=tf.float32
        )
        items = tf.raw_ops.TensorListSetItem(input_handle=items, index=1, item=[1.0, 2.0])
        stored = tf.compat.v1.make_tensor_proto(0).FromString(tf.io.serialize_tensor(items).numpy())

        def stacked(x):
            attrs = {
                "dtype": tf.compat.v1.AttrValue(type=stored.dtype),
                "value": tf.compat.v1.AttrValue(tensor=stored),
            }
            held = (
                tf.compat.v1.get_default_graph()
                .create_op("Const", [], [tf.variant], attrs=attrs)
                .outputs[0]
            )
            held = tf.raw_ops.TensorListSetItem(input_handle=held, index=2, item=x)
            return tf.raw_ops.TensorListStack(
                input_handle=held, element_shape=[2], element_dtype=tf.float32
            )

        self.assert_agrees(stacked, np.float32([5, 6]))


class Summaries(Judged):
    def test_strings_hold_what_tensorflows_do(self):
        x = np.random.default_rng(0).standard_normal((2, 3, 4, 1), np.float32)
        x[0, 0, 0] = 0
        ops = tf.raw_ops

        def summarize(x):
            return ops.MergeSummary(
                inputs=[
                    ops.ScalarSummary(tags=["a", "b"], values=x[0, 1, :2, 0]),
                    ops.HistogramSummary(tag="h", values=x),
                    ops.ImageSummary(tag="i", tensor=x),
                    ops.AudioSummaryV2(
                        tag="s", tensor=x[..., 0] / 4, sample_rate=8000.0, max_outputs=1
                    ),
                ]
            )

        def read(serialized):
            summary = Summary.FromString(serialized)
            for value in summary.value:
                if value.HasField("image"):
                    value.image.encoded_image_string = (
                        tf.io.decode_png(value.image.encoded_image_string).numpy().tobytes()
                    )
            return summary

        found = rl.load(self.export(summarize, [x]))({"x0": x})["y0"].numpy()
        self.assertEqual(
            read(np.asarray(found).item()), read(tf.function(summarize, autograph=False)(x).numpy())
        )

    def test_a_loaded_model_runs_its_writer_but_leaves_no_file(self):
        logs = self.folder / "logs"

        def logging(x):
            writer = tf.raw_ops.SummaryWriter(shared_name="log")
            tf.raw_ops.CreateSummaryFileWriter(
                writer=writer, logdir=str(logs), max_queue=1, flush_millis=1, filename_suffix=""
            )
            tf.raw_ops.WriteScalarSummary(writer=writer, step=1, tag="x", value=x)
            return x + 1

        assert_same(
            rl.load(self.export(logging, [1.0]))({"x0": np.float32(1)})["y0"], np.float32(2)
        )
        self.assertFalse(logs.exists())
