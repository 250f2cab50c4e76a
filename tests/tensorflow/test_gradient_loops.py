"""The loops that TensorFlow writes for gradients compile, and give its results."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import rillet as rl
import tensorflow as tf
from numpy.testing import assert_allclose

RILLET = Path(__file__).parents[2] / "build/bin/rillet"


def two_layers(x, w):
    for _ in range(2):
        x = tf.scan(lambda state, item: tf.tanh(state @ w + item), x, tf.zeros_like(x[0]))
    return x


def reads_twice(x, w):
    items = tf.TensorArray(tf.float32, 7, clear_after_read=False).unstack(x)

    def turn(i, state):
        return i + 1, tf.sin(state @ w) * items.read(i) + items.read(6 - i)

    return tf.while_loop(lambda i, _: i < 5, turn, (0, x[0]))[1]


class GradientLoops(unittest.TestCase):
    def test_they_run_without_the_host(self):
        rng = np.random.default_rng(0)
        inputs = {
            "x": rng.standard_normal((7, 3, 4), np.float32),
            "w": rng.standard_normal((4, 4), np.float32) / 2,
        }
        for body in (two_layers, reads_twice):

            @tf.function(autograph=False)
            def gradients(x, w, body=body):
                return dict(zip("xw", tf.gradients(body(x, w) ** 2, [x, w]), strict=True))

            with self.subTest(body.__name__), tempfile.TemporaryDirectory() as folder:
                tensors = {key: tf.constant(value) for key, value in inputs.items()}
                traced = gradients.get_concrete_function(**tensors)
                tf.saved_model.save(tf.Module(), folder, traced)
                found = rl.load(folder)(inputs)
                for key, expected in traced(**tensors).items():
                    assert_allclose(found[key], expected, 1e-4, 1e-5)
                np.savez(f"{folder}/inputs.npz", **inputs)
                command = [RILLET, "bench", folder, "--inputs", f"{folder}/inputs.npz"]
                options = ["--seconds", "0.01", "--profile", "--top", "0"]
                self.assertNotIn("PopBack", subprocess.check_output(command + options, text=True))
