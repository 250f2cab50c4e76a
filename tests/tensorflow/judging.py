"""Compares Rillet with TensorFlow on a function that TensorFlow has saved."""

import tempfile
import unittest
from pathlib import Path

import keras
import numpy as np
import rillet as rl
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose, assert_array_equal

RILLET = Path(__file__).parents[2] / "build/bin/rillet"


def assert_same(found, expected, tolerance=1e-4):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, (found.shape, expected.shape)
    if expected.dtype.kind in "fc":
        assert_allclose(found, expected, tolerance, tolerance * np.nanmax(abs(expected), initial=0))
    else:
        assert_array_equal(found, expected)


class Seeded(unittest.TestCase):
    """Each test has an empty folder, and the same random weights and inputs in every run."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        keras.utils.set_random_seed(0)
        tf_keras.utils.set_random_seed(0)
        rl.random.set_seed(0)


class Judged(Seeded):
    """Has TensorFlow save a function, and compares the two on it."""

    def export(self, function, inputs, tracked=(), specs=None):
        """Saves a function whose inputs are x0, x1, ... and whose flattened results are y0, ..."""
        specs = specs or [tf.TensorSpec.from_tensor(tf.constant(x)) for x in inputs]
        named = [tf.TensorSpec(s.shape, s.dtype, f"x{i}") for i, s in enumerate(specs)]

        def flattened(*arguments):
            results = tf.nest.flatten(function(*arguments), expand_composites=True)
            return {f"y{i}": result for i, result in enumerate(results)}

        root = tf.Module()
        root.tracked = list(tracked)
        root.main = tf.function(flattened, input_signature=named, autograph=False)
        path = tempfile.mkdtemp(dir=self.folder)
        tf.saved_model.save(root, path, root.main)
        return path

    def assert_agrees(self, function, *inputs, **options):
        """Also after Rillet has saved the model again."""
        path = self.export(function, inputs, **options)
        named = {f"x{i}": tf.constant(x) for i, x in enumerate(inputs)}
        expected = tf.saved_model.load(path).signatures["serving_default"](**named)
        model = rl.load(path)
        found = model({name: x.numpy() for name, x in named.items()})
        model.save(f"{path}-again")
        again = tf.saved_model.load(f"{path}-again").signatures["serving_default"](**named)
        for name, value in expected.items():
            assert_same(found[name].numpy(), value)
            assert_same(again[name], value)
        return model
