"""Exports the loops that loops.cc times, and times TensorFlow on them: loops.py FOLDER."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf
import tf_keras

TURNS = 1000
ANY_ROWS = tf.TensorShape([None, 64])


def update_cache(cache: tf.Tensor, turns: tf.Tensor) -> tf.Tensor:
    for i in tf.range(turns):
        row = cache[(i - 1) % 64] * 0.5 + 1
        cache = tf.tensor_scatter_nd_update(cache, [[i % 64]], row[None])
    return cache[0]


def sum_windows(x: tf.Tensor) -> tf.Tensor:
    total = tf.zeros([64])
    for i in tf.range(TURNS):
        total += tf.reduce_sum(x[i : i + 4], 0)
    return total


def grow_cache(x: tf.Tensor) -> tf.Tensor:
    cache = x[:1]
    for i in tf.range(TURNS):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(cache, ANY_ROWS)])
        cache = tf.concat([cache, tf.tanh(x[i] + cache[-1])[None]], 0)
    return cache


def export(
    folder: Path, body: Callable[..., object], *specs: tf.TensorSpec
) -> Callable[..., object]:
    module = tf.Module()
    module.body = body
    call: Callable[..., object] = tf.function(
        lambda *inputs: {"y": body(*inputs)}, input_signature=specs
    )
    tf.saved_model.save(module, str(folder), signatures=call)
    return call


def median_ms(call: Callable[[], object]) -> float:
    times = []
    for _ in range(21):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main(folder: Path) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    rows = tf.TensorSpec([None, 64], name="x")
    export(folder / "cache", update_cache, rows, tf.TensorSpec([], tf.int32, name="turns"))
    for name, layer, width in [
        ("lstm", tf_keras.layers.LSTM(64, return_sequences=True), 64),
        ("gru", tf_keras.layers.GRU(16, return_sequences=True), 1),
    ]:
        layer.build((1, None, width))
        export(folder / name, layer, tf.TensorSpec([1, None, width], name="x"))
    x = tf.ones([TURNS + 4, 64])
    for name, body in [("windows", sum_windows), ("growing", grow_cache)]:
        call = export(folder / name, body, rows)
        print(f"{name}: TensorFlow takes {median_ms(lambda call=call: call(x)):.2f} ms")  # type: ignore[misc]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
