"""Writes workloads that Keras exports from its JAX back end, as workloads.py does its own.

python bench/jax_exports.py FOLDER NAME ...
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
import tensorflow as tf
from networks import encoder, lstm
from workloads import Array, image_net, integers, normal

WORKLOADS: dict[str, Callable[[], tuple[Any, ...]]] = {
    "jax_lstm": lambda: (lstm(), normal(1, 100, 64)),
    "jax_resnet50": lambda: image_net(keras.applications.ResNet50),
    "jax_bert_base": lambda: (encoder(12, 768, 12, 128, 30522), integers(30522, 1, 128)),
}


def write(folder: Path, model: keras.Model, x: Array) -> None:
    archive = keras.export.ExportArchive()
    archive.track(model)
    specs = [tf.TensorSpec(x.shape, x.dtype, name="x")]
    archive.add_endpoint("main", lambda x: {"y": model(x, training=False)}, specs)
    archive.write_out(str(folder / "model"), verbose=False)
    model.save(folder / "model.keras")
    np.savez(folder / "inputs.npz", x=x)
    loaded = tf.saved_model.load(str(folder / "model"))
    np.savez(folder / "expected.npz", y=loaded.main(x)["y"])
    case = {"model": "model", "signature": "serving_default", "before": [], "fetch": ["y"]}
    (folder / "case.json").write_text(json.dumps(case | {"tolerance": 1e-3}))


if __name__ == "__main__":
    for name in sys.argv[2:]:
        keras.utils.set_random_seed(0)
        write(Path(sys.argv[1]) / name, *WORKLOADS[name]())
