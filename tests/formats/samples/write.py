"""Writes the files in this folder, which the tests damage and the fuzzers start from."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import tf_keras
from jax import export, lax

HERE = Path(__file__).parent


def program(x):
    y = lax.scan(lambda state, row: (jnp.tanh(state + row), state), x[0], x)[1]
    y = lax.cond(x[0, 0] > 0, jnp.sort, jnp.negative, y)
    y = y.at[:, np.array([1, 1])].add(y[:, np.array([2, 0])]) @ x.T
    y = lax.conv(y[None, None], x[None, None], (1, 1), "SAME")[0, 0]
    return lax.reduce_window(y, -np.inf, lax.max, (2, 1), (1, 1), "SAME").sum(0) + jnp.argmax(x, 1)


jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
exported = export.export(jax.jit(program))(jax.ShapeDtypeStruct((2, 3), "float32"))
(HERE / "program.mlirbc").write_bytes(exported.mlir_module_serialized)

layers = tf_keras.layers
tf_keras.utils.set_random_seed(0)
image = tf_keras.Input((4, 4, 1), 1, name="x")
features = layers.BatchNormalization()(layers.Conv2D(2, 2, activation="relu")(image))
rows = layers.Reshape((3, 6))(layers.Dropout(0.5)(features) * 2)
plain = tf_keras.Model(image, layers.Dense(2, name="y")(layers.GlobalAveragePooling1D()(rows)))
looping = tf_keras.Model(image, layers.GRU(2, name="y")(rows))
looping.save(HERE / "model.keras")
looping.save(HERE / "model.h5")
(HERE / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(looping).convert())
converter = tf.lite.TFLiteConverter.from_keras_model(plain)
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: [[np.ones((1, 4, 4, 1), np.float32)]]
(HERE / "int8.tflite").write_bytes(converter.convert())
print("For an image of ones:", looping(np.ones((1, 4, 4, 1))), plain(np.ones((1, 4, 4, 1))))
