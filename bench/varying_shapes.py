"""TensorFlow's side of varying_shapes.cc: varying_shapes.py mtcnn.pb inputs.npz [CALLS]."""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf


def main(model: str, inputs: str, calls: str = "1000") -> None:
    graph = tf.Graph()
    with graph.as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(model).read_bytes()), name="")
    session = tf.compat.v1.Session(graph=graph)
    feeds = dict(np.load(inputs))
    image = feeds["input:0"]

    elapsed = 0.0
    for call in range(1, int(calls) + 1):
        height, width = image.shape[0] - call % 37, image.shape[1] - call % 41
        feeds["input:0"] = image[:height, :width].copy()
        start = time.perf_counter()
        session.run(["prob:0", "landmarks:0", "box:0"], feeds)
        elapsed += time.perf_counter() - start
        if call % 100 == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(f"{call} calls: {10 * elapsed:.2f} ms each, peak {peak} MB")
            elapsed = 0.0


if __name__ == "__main__":
    main(*sys.argv[1:])
