"""Times quantised copies of two pretrained models, and measures their quality on real text."""

import argparse
import functools
import re
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pretrained
import rillet as rl
import tensorflow as tf
from files import median_ms
from pretrained import Arrays

# The type of the weights, and whether products are taken in int8.
KINDS = {
    "float16": ("float16", False),
    "int8": ("int8", False),
    "int8 products": ("int8", True),
    "int4": ("int4", False),
}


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


def minilm(folder: Path) -> tuple[dict[str, rl.Model], Arrays, dict[str, str]]:
    workload = pretrained.minilm()
    models = quantized(exported(folder, workload), workload[2])
    texts = batches("sentence-transformers/all-MiniLM-L6-v2", paragraphs()[:64])
    vectors = {
        kind: np.concatenate([model(text)["embedding"].numpy() for text in texts])
        for kind, model in models.items()
    }
    cosines = {kind: (found * vectors["float32"]).sum(1) for kind, found in vectors.items()}
    return (
        models,
        workload[2],
        {k: f"cosine {c.mean():.4f}, least {c.min():.4f}" for k, c in cosines.items()},
    )


def distilgpt2(folder: Path) -> tuple[dict[str, rl.Model], Arrays, dict[str, str]]:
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
    return quantized(exported(folder, workload), workload[2]), workload[2], quality


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for make in (minilm, distilgpt2):
        with tempfile.TemporaryDirectory() as folder:
            models, inputs, quality = make(Path(folder))
        calls = [functools.partial(model, inputs) for model in models.values()]
        rounds = [[median_ms(call, 0.25) for call in calls] for _ in range(options.rounds)]
        for kind, ms in zip(models, np.median(rounds, 0), strict=True):
            print(f"{make.__name__}, {kind}: {ms:.3g} ms, {quality[kind]}", flush=True)


if __name__ == "__main__":
    main()
