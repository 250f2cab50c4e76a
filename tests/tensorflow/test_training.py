"""TensorFlow and TensorBoard read Rillet's events and records, and agree with `rillet train`."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_saving import BIN, LABEL, SERIES, STEPS, loss_curve, make_model, run_in_session


class TrainingTest(unittest.TestCase):
    def written_by(self, command: str) -> str:
        folder = self.enterContext(tempfile.TemporaryDirectory())
        subprocess.run([BIN / "tensorflow_driver", command, folder], check=True)
        return folder

    def test_tensorboard_reads_events(self) -> None:
        events = EventAccumulator(self.written_by("events")).Reload()
        self.assertEqual([(e.step, e.value) for e in events.Scalars("loss")], [(1, 0.5), (2, 0.0)])

        histogram = events.Histograms("weights")[0].histogram_value
        self.assertEqual((histogram.min, histogram.max, histogram.sum), (0, 59, 1770))
        self.assertEqual(histogram.bucket, [2] * 30)

        image = events.Images("picture")[0]
        self.assertEqual((image.height, image.width), (2, 4))
        pixels = tf.io.decode_png(image.encoded_image_string)
        np.testing.assert_array_equal(pixels, np.arange(24).reshape(2, 4, 3))

        nodes = {node.op: list(node.input) for node in events.Graph().node}
        self.assertEqual(nodes, {"Placeholder": [], "Tanh": ["x"]})

    def test_tensorflow_reads_records(self) -> None:
        path = self.written_by("records") + "/examples.tfrecord"
        (record,) = tf.data.TFRecordDataset(path, compression_type="GZIP")
        features = tf.train.Example.FromString(record.numpy()).features.feature
        self.assertEqual(features["ids"].int64_list.value, [0, 1, 2])
        self.assertEqual(features["name"].bytes_list.value, [b"a"])
        self.assertEqual(features["weight"].float_list.value, [0.5])

    def test_rillet_train_follows_keras(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        model = make_model(keras, SERIES)
        model.export(str(folder / "model"), verbose=False)
        np.savez_compressed(folder / "data.npz", x=SERIES, label=LABEL.astype(np.float64))
        command = (
            "train model --data data.npz --loss mean_squared_error --output tuned --log events "
            f"--epochs {STEPS} --learning-rate 0.01 --freeze *hidden/*"
        )
        arguments = [str(BIN / "rillet"), *command.split()]
        subprocess.run(arguments, cwd=folder, capture_output=True, check=True)

        model.get_layer("hidden").trainable = False
        events = EventAccumulator(str(folder / "events")).Reload()
        losses = [event.value for event in events.Scalars("loss")]
        np.testing.assert_allclose(losses, loss_curve(keras, model, SERIES, False), atol=1e-3)
        np.testing.assert_allclose(
            run_in_session(folder / "tuned", SERIES), model(SERIES), atol=1e-3
        )
        self.assertIn("VarHandleOp", {node.op for node in events.Graph().node})
