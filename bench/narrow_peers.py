"""ONNX Runtime, OpenVINO and llama.cpp on quantised networks, each as a function to time."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnxruntime as ort
import openvino as ov
from environments import CACHE
from onnxruntime import quantization

Call = Callable[[], object]
Arrays = dict[str, np.ndarray[Any, Any]]


def _feeds(session: ort.InferenceSession, inputs: Arrays) -> Arrays:
    """A sole input may have any name."""
    return (
        inputs if len(inputs) > 1 else {session.get_inputs()[0].name: next(iter(inputs.values()))}
    )


def in_onnxruntime(path: Path, inputs: Arrays, threads: int) -> Call:
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    feeds = _feeds(session, inputs)
    return lambda: session.run(None, feeds)


def in_openvino(path: Path, inputs: Arrays, threads: int) -> Call:
    core = ov.Core()
    source = core.read_model(path)
    values = (
        [inputs[one.any_name] for one in source.inputs] if len(inputs) > 1 else [*inputs.values()]
    )
    source.reshape(dict(enumerate(value.shape for value in values)))
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(source, "CPU", options).create_infer_request()
    return lambda: request.infer(values, share_outputs=True)


def litert_to_onnx(path: Path, onnx: Path) -> Path:
    command = [
        sys.executable,
        "-m",
        "tf2onnx.convert",
        "--tflite",
        str(path),
        "--output",
        str(onnx),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return onnx


def quantize_dynamically(path: Path, narrow: Path) -> Path:
    quantization.quantize_dynamic(path, narrow, per_channel=True)
    return narrow


def quantize_statically(path: Path, narrow: Path, inputs: Arrays, ops: list[str] | None) -> Path:
    """With uint8 activations, which is the form that ONNX Runtime has the best kernels for."""

    class Examples:
        batches = iter([_feeds(ort.InferenceSession(path), inputs)])

        def get_next(self) -> Arrays | None:
            return next(self.batches, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        path, narrow, Examples(), op_types_to_quantize=ops, activation_type=unsigned
    )
    return narrow


def _llama_program(name: str) -> Path:
    folder = CACHE / "llama"
    if not folder.exists():
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p"]
        subprocess.run([*create, str(folder), "llama.cpp=*=cpu*"], check=True)
    return folder / "bin" / name


def write_gpt2(model: Any, path: Path) -> None:  # noqa: ANN401
    """A TFGPT2LMHeadModel in float32, without its tokenizer."""
    config = model.config
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_ctx)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for weight in model.weights:
        *layer, role = weight.name.removesuffix(":0").replace("_._", "/").split("/")[1:]
        value = np.squeeze(weight.numpy())
        name = str(names.get_name(".".join(layer))) + (
            ".bias" if role in ("bias", "beta") else ".weight"
        )
        writer.add_tensor(name, value if role == "embeddings" else np.ascontiguousarray(value.T))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_ms(path: Path, kind: str, prompt: int, tokens: int, threads: int) -> Callable[[], float]:
    """Gives a function that times one prompt and its new tokens, with weights such as "Q4_0"."""
    narrow = path.with_stem(kind)
    subprocess.run(
        [_llama_program("llama-quantize"), path, narrow, kind], check=True, capture_output=True
    )
    flags = f"-p 0 -n 0 -pg {prompt},{tokens - 1} -t {threads} -r 3 -o json".split()

    def measure() -> float:
        command = [str(_llama_program("llama-bench")), "-m", str(narrow), *flags]
        report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        return 1e-6 * float(np.median(report[0]["samples_ns"]))

    return measure
