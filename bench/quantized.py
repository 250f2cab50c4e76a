"""Times quantised copies of two pretrained models beside peers, and measures their quality."""

import argparse
import functools
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import narrow_peers
import numpy as np
import pretrained
import rillet as rl
import tensorflow as tf
from files import median_ms
from huggingface_hub import hf_hub_download
from pretrained import Arrays

# The type of the weights, and whether products are taken in int8.
KINDS = {
    "float16": ("float16", False),
    "int8": ("int8", False),
    "int8 products": ("int8", True),
    "int4": ("int4", False),
}
THREADS = len(os.sched_getaffinity(0))

# Functions that give a time in milliseconds, and notes on the quality, by contender.
Race = tuple[dict[str, Callable[[], float]], dict[str, str]]


def timers(calls: dict[str, narrow_peers.Call]) -> dict[str, Callable[[], float]]:
    return {name: functools.partial(median_ms, call, 0.25) for name, call in calls.items()}


def calls_of(models: dict[str, rl.Model], inputs: Arrays) -> dict[str, narrow_peers.Call]:
    return {kind: functools.partial(model, inputs) for kind, model in models.items()}


def paragraphs() -> list[str]:
    """The plain prose of Python's language reference, which comes with Python."""
    found = {" ".join(one.split()) for text in topics.values() for one in text.split("\n\n")}
    return sorted(one for one in found if re.fullmatch(r"[A-Z][^=>|_*]{200,700}\.", one))


def batches(checkpoint: str, texts: list[str]) -> list[Arrays]:
    return [pretrained.tokenize(checkpoint, [text]) for text in texts]


def exported(folder: Path, workload: pretrained.Workload) -> rl.Model:
    pretrained.write(folder, workload)
    return rl.load(folder / "model")


def quantized(model: rl.Model, example: Arrays) -> dict[str, rl.Model]:
    copies = {
        kind: rl.quantize(model, weights, activations=integers, examples=[example]).model
        for kind, (weights, integers) in KINDS.items()
    }
    return {"float32": model, **copies}


def minilm(folder: Path) -> Race:
    workload = pretrained.minilm()
    models = quantized(exported(folder, workload), workload[2])
    texts = batches("sentence-transformers/all-MiniLM-L6-v2", paragraphs()[:64])
    vectors = {
        kind: np.concatenate([model(text)["embedding"].numpy() for text in texts])
        for kind, model in models.items()
    }
    cosines = {kind: (found * vectors["float32"]).sum(1) for kind, found in vectors.items()}
    calls = calls_of(models, workload[2])
    inputs = {name: value.astype(np.int64) for name, value in workload[2].items()}
    inputs["token_type_ids"] = 0 * inputs["input_ids"]
    onnx = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    files = {
        "dynamic": narrow_peers.quantize_dynamically(onnx, folder / "dynamic.onnx"),
        "static": narrow_peers.quantize_statically(
            onnx, folder / "static.onnx", inputs, ["MatMul"]
        ),
    }
    for kind, path in files.items():
        calls[f"ONNX Runtime, {kind} int8"] = narrow_peers.in_onnxruntime(path, inputs, THREADS)
        calls[f"OpenVINO, {kind} int8"] = narrow_peers.in_openvino(path, inputs, THREADS)
    return timers(calls), {
        k: f"cosine {c.mean():.4f}, least {c.min():.4f}" for k, c in cosines.items()
    }


def distilgpt2(folder: Path) -> Race:
    workload = pretrained.distilgpt2()

    def score(input_ids: tf.Tensor) -> pretrained.Tensors:
        logits = workload[0](input_ids).logits[:, :-1]
        return {"loss": tf.nn.sparse_softmax_cross_entropy_with_logits(input_ids[:, 1:], logits)}

    tokens = pretrained.tokenize("distilbert/distilgpt2", ["\n\n".join(paragraphs())])["input_ids"]
    texts = [{"input_ids": row} for row in tokens[:, : 16 * 256].reshape(16, 1, 256)]
    scorers = quantized(
        exported(folder / "scorer", (workload[0], score, texts[0], False)), texts[0]
    )
    quality = {
        kind: f"perplexity {np.exp(np.mean([model(text)['loss'].numpy() for text in texts])):.2f}"
        for kind, model in scorers.items()
    }
    contenders = timers(calls_of(quantized(exported(folder, workload), workload[2]), workload[2]))
    narrow_peers.write_gpt2(workload[0], folder / "model.gguf")
    sizes = workload[2]["input_ids"].size, pretrained.NEW_TOKENS, THREADS
    for kind in ("Q8_0", "Q4_0"):
        contenders[f"llama.cpp, {kind}"] = narrow_peers.llama_ms(
            folder / "model.gguf", kind, *sizes
        )
    return contenders, quality


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for make in (minilm, distilgpt2):
        with tempfile.TemporaryDirectory() as folder:
            contenders, quality = make(Path(folder))
            rounds = [[measure() for measure in contenders.values()] for _ in range(options.rounds)]
        for kind, ms in zip(contenders, np.median(rounds, 0), strict=True):
            print(f"{make.__name__}, {kind}: {ms:.3g} ms {quality.get(kind, '')}", flush=True)


if __name__ == "__main__":
    main()
