"""Runs a workload's ONNX model or SavedModel in OpenVINO, held to float32 and tuned for latency."""

from collections import Counter

import numpy as np
import openvino as ov
from serve import FOLDER, INPUTS, SETTING, THREADS, serve


def count_ops(model: ov.Model) -> dict[str, int]:
    """A step of its own that scales a convolution by a constant is an unfolded batch norm."""

    def kind(node: ov.Node) -> str:
        return str(node.get_rt_info()["layerType"].astype(str))

    def is_batch_norm(node: ov.Node) -> bool:
        sources = {kind(source.get_node()) for source in node.input_values()}
        return kind(node) in ("Eltwise", "Subgraph") and sources == {"Convolution", "Const"}

    return Counter(
        "BatchNormalization" if is_batch_norm(node) else kind(node) for node in model.get_ops()
    )


def main() -> None:
    options = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": 1 if SETTING == "one thread" else THREADS,
        "CPU_DENORMALS_OPTIMIZATION": True,
    }
    core = ov.Core()
    source = core.read_model(FOLDER / ("model" if SETTING == "SavedModel" else "model.onnx"))
    source.reshape({name: value.shape for name, value in INPUTS.items()})
    model = core.compile_model(source, "CPU", options)
    request = model.create_infer_request()
    for name, value in INPUTS.items():
        request.get_tensor(name).data[...] = value
    serve(
        lambda: request.infer(share_outputs=True),
        lambda results: {name: results[name] for name in np.load(FOLDER / "expected.npz")},
        count_ops(model.get_runtime_model()),
    )


if __name__ == "__main__":
    main()
