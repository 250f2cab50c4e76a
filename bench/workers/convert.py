"""Writes the files that peers need into the folder of a workload: convert.py FOLDER/FILE..."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np


def write_raw_input(folder: Path, path: Path) -> None:
    np.load(folder / "inputs.npz")["x"].tofile(path)


def write_weights(folder: Path, path: Path) -> None:
    import tensorflow as tf

    variables = tf.saved_model.load(str(folder / "model")).state
    np.savez(path, **{v.name.removesuffix(":0"): v.numpy() for v in variables})


def write_frozen_graph(folder: Path, path: Path) -> None:
    """With constants for weights, TensorFlow folds batch norms and oneDNN keeps packed weights."""
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model = tf.saved_model.load(str(folder / "model"))
    function = model.main.get_concrete_function()
    frozen = convert_variables_to_constants_v2(function)
    graph = frozen.graph.as_graph_def()
    for name, output in zip(sorted(function.structured_outputs), frozen.outputs, strict=True):
        node = graph.node.add(name=f"output_{name}", op="Identity", input=[output.name])
        node.attr["T"].type = output.dtype.as_datatype_enum
    path.write_bytes(graph.SerializeToString())


def read_without_gradient_ops(path: Path) -> object:
    """A frozen graph, with the gradient ops that ONNX lacks spelled out in ops that it has."""
    import tensorflow as tf

    graph = tf.compat.v1.GraphDef.FromString(path.read_bytes())

    def add(op: str, *inputs: str) -> str:
        node = graph.node.add(name=f"spelled_out_{len(graph.node)}", op=op, input=inputs)
        node.attr["T"].type = tf.float32.as_datatype_enum
        return str(node.name)

    rules: dict[str, Callable[..., str]] = {
        "TanhGrad": lambda y, dy: add("Sub", dy, add("Mul", dy, add("Mul", y, y))),
        "SqrtGrad": lambda y, dy: add("RealDiv", dy, add("AddV2", y, y)),
        # Only for slices that merely insert axes. Any other would fail for its size.
        "StridedSliceGrad": lambda shape, begin, end, strides, dy: add("Reshape", dy, shape),
    }
    for node in [node for node in graph.node if node.op in rules]:
        rules[node.op](*node.input)
        graph.node[-1].name = node.name
        graph.node.remove(node)
    return graph


def converted_by_tf2onnx(folder: Path) -> bytes:
    import onnxslim
    import tf2onnx

    inputs = {f"{name}:0": name for name in np.load(folder / "inputs.npz")}
    outputs = {f"output_{name}:0": name for name in np.load(folder / "expected.npz")}
    model, _ = tf2onnx.convert.from_graph_def(
        read_without_gradient_ops(folder / "frozen.pb"),
        input_names=list(inputs),
        output_names=list(outputs),
        tensors_to_rename=inputs | outputs,
        opset=17,
    )
    return bytes(onnxslim.slim(model).SerializeToString())


def write_onnx(folder: Path, path: Path) -> None:
    from onnx_models import RESTATED

    restate = RESTATED.get(folder.name)
    path.write_bytes(
        restate(folder).SerializeToString() if restate else converted_by_tf2onnx(folder)
    )


def write_tflite(folder: Path, path: Path) -> None:
    import tensorflow as tf

    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder / "model")).convert())


WRITERS: dict[str, Callable[[Path, Path], None]] = {
    "x.raw": write_raw_input,
    "weights.npz": write_weights,
    "frozen.pb": write_frozen_graph,
    "model.onnx": write_onnx,
    "model.tflite": write_tflite,
}

if __name__ == "__main__":
    for target in map(Path, sys.argv[1:]):
        unfinished = target.with_stem("unfinished")
        try:
            WRITERS[target.name](target.parent, unfinished)
        except Exception as error:  # The peers that need the file then fail, and are reported.
            unfinished.write_text(f"The conversion failed: {error}")
        os.replace(unfinished, target)
