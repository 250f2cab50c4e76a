"""Writes pretrained models from the Hugging Face hub as workloads, like those of workloads.py.

python bench/pretrained.py FOLDER NAME...
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # The models of transformers are written in Keras 2.

import numpy as np
import tensorflow as tf
import transformers

Arrays = dict[str, np.ndarray[Any, Any]]
Tensors = dict[str, tf.Tensor]
# The model, the function to export, its inputs, and whether their sizes may vary.
Workload = tuple[Any, Callable[..., Tensors], Arrays, bool]

NEW_TOKENS = 32


def tokenize(checkpoint: str, texts: list[str]) -> Arrays:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    encoded = tokenizer(texts, padding=len(texts) > 1, return_tensors="np")
    return {key: encoded[key].astype(np.int32) for key in ("input_ids", "attention_mask")}


def minilm() -> Workload:
    checkpoint = "sentence-transformers/all-MiniLM-L6-v2"
    encoder = transformers.TFBertModel.from_pretrained(checkpoint)

    def embed(input_ids: tf.Tensor, attention_mask: tf.Tensor) -> Tensors:
        hidden = encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        weights = tf.cast(attention_mask, tf.float32)[..., None]
        mean = tf.reduce_sum(hidden * weights, 1) / tf.reduce_sum(weights, 1)
        return {"embedding": tf.math.l2_normalize(mean, 1)}

    sentences = [
        "The quick brown fox jumps over the lazy dog.",
        "Un café très naïve, 東京 costs $3.50!",
        "How do I reset my password after the account has been locked for a second time?",
    ]
    return encoder, embed, tokenize(checkpoint, sentences), True


def distilgpt2() -> Workload:
    checkpoint = "distilbert/distilgpt2"
    model = transformers.TFGPT2LMHeadModel.from_pretrained(checkpoint)

    def generate(input_ids: tf.Tensor, attention_mask: tf.Tensor) -> Tensors:
        settings = {"max_new_tokens": NEW_TOKENS, "pad_token_id": model.config.eos_token_id}
        return {"sequences": model.generate(input_ids, attention_mask=attention_mask, **settings)}

    prompt = "The best way to ship a model inside a native service is"
    return model, generate, tokenize(checkpoint, [prompt]), False


def whisper_tiny() -> Workload:
    """From the log-mel features of a chirp to tokens."""
    checkpoint = "openai/whisper-tiny"
    model = transformers.TFWhisperForConditionalGeneration.from_pretrained(checkpoint)

    def transcribe(input_features: tf.Tensor) -> Tensors:
        return {"sequences": model.generate(input_features, max_new_tokens=NEW_TOKENS)}

    seconds = np.arange(5 * 16000) / 16000
    chirp = 0.3 * np.sin(2 * np.pi * (200 + 80 * seconds) * seconds)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(checkpoint)
    features = extractor(chirp, sampling_rate=16000, return_tensors="np").input_features
    return model, transcribe, {"input_features": features}, False


def write(folder: Path, workload: Workload) -> None:
    model, function, inputs, varies = workload
    specs = [
        tf.TensorSpec([None] * x.ndim if varies else x.shape, x.dtype, name)
        for name, x in inputs.items()
    ]
    root = tf.Module()
    root.state = list(model.weights)
    root.main = tf.function(function, input_signature=specs)
    tf.saved_model.save(root, str(folder / "model"), signatures=root.main)
    outputs = {name: value.numpy() for name, value in root.main(**inputs).items()}
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "expected.npz", **outputs)
    case = {"model": "model", "fetch": sorted(outputs), "tolerance": 1e-3}
    (folder / "case.json").write_text(json.dumps(case))


WORKLOADS = {"minilm": minilm, "distilgpt2": distilgpt2, "whisper_tiny": whisper_tiny}

if __name__ == "__main__":
    for name in sys.argv[2:]:
        write(Path(sys.argv[1], name), WORKLOADS[name]())
