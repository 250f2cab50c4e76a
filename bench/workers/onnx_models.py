"""Workloads restated in ONNX's fused ops, which a conversion from TensorFlow's ops would miss."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from keras_weights import Array, KerasWeights, joined_projections
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"  # The domain of ONNX Runtime's own ops, which OpenVINO reads too.


class Builder:
    """A graph from the workload's input "x" to its output "y"."""

    def __init__(self, folder: Path) -> None:
        self.weights = KerasWeights(folder)
        self.x = np.load(folder / "inputs.npz")["x"]
        self._y = np.load(folder / "expected.npz")["y"]
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: object, domain: str = "", **attributes: object) -> str:
        """An input is the name of a value, or an array."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = f"{kind}_{len(self._nodes)}"
        node = helper.make_node(kind, names, [output], domain=domain)
        node.attribute.extend(helper.make_attribute(*item) for item in sorted(attributes.items()))
        self._nodes.append(node)
        return output

    def linear(self, x: str, kernel: Array, bias: Array) -> str:
        return self.op("Add", self.op("MatMul", x, kernel), bias)

    def dense(self, x: str) -> str:
        return self.linear(x, **self.weights.take("dense"))

    def layer_norm(self, x: str) -> str:
        layer = self.weights.take("layer_normalization")
        return self.op("LayerNormalization", x, layer["gamma"], layer["beta"], epsilon=1e-3)

    def finish(self, y: str) -> onnx.ModelProto:
        self._nodes.append(helper.make_node("Identity", [y], ["y"]))
        inputs, outputs = (
            [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)]
            for name, v in (("x", self.x), ("y", self._y))
        )
        graph = helper.make_graph(self._nodes, "workload", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def _constant(self, value: object) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def lstm(folder: Path) -> onnx.ModelProto:
    def gates(weights: Array) -> Array:
        input, forget, cell, output = np.split(weights.T, 4)
        return np.expand_dims(np.concatenate([input, output, forget, cell]), 0)

    graph = Builder(folder)
    x = graph.op("Transpose", "x", perm=[1, 0, 2])
    while graph.weights.has("lstm"):
        layer = graph.weights.take("lstm")
        kernel, recurrent, bias = (
            gates(layer[f"lstm_cell/{name}"]) for name in ("kernel", "recurrent_kernel", "bias")
        )
        biases = np.hstack([bias, np.zeros_like(bias)])
        x = graph.op("LSTM", x, kernel, recurrent, biases, hidden_size=recurrent.shape[-1])
        x = graph.op("Squeeze", x, [1])
    return graph.finish(graph.dense(graph.op("Gather", x, -1)))


def encoder(folder: Path) -> onnx.ModelProto:
    graph = Builder(folder)

    def attention(x: str) -> str:
        layer = graph.weights.take("multi_head_attention")
        width, heads, _ = layer["query/kernel"].shape
        x = graph.op("Attention", x, *joined_projections(layer), num_heads=heads, domain=MICROSOFT)
        output = layer["attention_output/kernel"].reshape(-1, width)
        return graph.linear(x, output, layer["attention_output/bias"])

    x = graph.layer_norm(graph.op("Gather", graph.weights.take("embedding")["embeddings"], "x"))
    while graph.weights.has("multi_head_attention"):
        x = graph.layer_norm(graph.op("Add", x, attention(x)))
        x = graph.layer_norm(graph.op("Add", x, graph.dense(graph.op("Gelu", graph.dense(x)))))
    return graph.finish(graph.dense(graph.op("ReduceMean", x, [1], keepdims=0)))


def elementwise(folder: Path) -> onnx.ModelProto:
    graph = Builder(folder)
    scale, offset = np.ones_like(graph.x[0]), np.zeros_like(graph.x[0])
    normal = graph.op("LayerNormalization", "x", scale, offset, epsilon=1e-5)
    return graph.finish(graph.op("Softmax", graph.op("Add", graph.op("Gelu", normal), "x")))


RESTATED: dict[str, Callable[[Path], onnx.ModelProto]] = {
    "lstm": lstm,
    "bert_base": encoder,
    "elementwise": elementwise,
}
