"""Writes the benchmark workloads as SavedModels, each with its inputs and TensorFlow's outputs.

    python bench/workloads.py FOLDER [NAME ...] [--repeating]

Weights are seeded and random, and batch-norm statistics are calibrated so that activations keep a
realistic range. A train_* workload is one whole optimiser step: running its signature updates its
variables, and the recorded output is the loss of the third step. With --repeating, the values in
large arrays repeat, so that the files compress.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from networks import (
    cnn,
    deep_mlp,
    encoder,
    lstm,
    masked_gru,
    mlp,
    recommender,
    resnet20,
    small_mobilenet,
    tabular,
    unet,
    wavenet,
)

Array = np.ndarray[Any, Any]
Tensors = dict[str, tf.Tensor]
# The variables, the function to export and its inputs.
Workload = tuple[list[keras.Variable], Callable[..., Tensors], dict[str, Any]]

rng = np.random.default_rng(0)
repeating = False


def repeated(array: Array, period: int) -> Array:
    return np.resize(array.ravel()[:period], array.shape) if repeating else array


def repeat_weights(variables: list[keras.Variable]) -> None:
    for variable in variables if repeating else []:
        variable.assign(repeated(variable.numpy(), 4093))  # A prime, so that rows differ.


def normal(*shape: int) -> Array:
    return repeated(rng.standard_normal(shape, dtype=np.float32), 1 << 16)


def integers(high: int, *shape: int) -> Array:
    return rng.integers(0, high, shape, dtype=np.int32)


def calibrated(model: keras.Model, sample: Array) -> keras.Model:
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    repeat_weights(model.variables)
    model(sample, training=True)
    return model


def image_net(build: Callable[..., keras.Model], batch: int = 1) -> tuple[keras.Model, Array]:
    model = build(weights=None, classifier_activation=None)
    return calibrated(model, normal(8, 224, 224, 3)), normal(batch, 224, 224, 3)


def forward(model: keras.Model, x: Array) -> Workload:
    return model.variables, lambda x: {"y": model(x, training=False)}, {"x": x}


def training_step(model: keras.Model, x: Array) -> Workload:
    optimizer = keras.optimizers.Adam(1e-3)
    optimizer.build(model.trainable_variables)

    def step(x: tf.Tensor, label: tf.Tensor) -> Tensors:
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(label, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return {"loss": loss}

    return model.variables + optimizer.variables, step, {"x": x, "label": integers(10, len(x))}


def forces() -> Workload:
    """A learned pair potential and its gradient, as molecular dynamics codes evaluate it."""
    net = keras.Sequential(
        [
            keras.Input((None, 16)),
            layers.Dense(32, activation="tanh"),
            layers.Dense(32, activation="tanh"),
            layers.Dense(1),
        ]
    )

    def energy_and_force(x: tf.Tensor) -> Tensors:
        with tf.GradientTape() as tape:
            tape.watch(x)
            r = tf.sqrt(tf.reduce_sum(tf.square(x[:, None] - x[None]), -1) + 1e-3)
            basis = tf.exp(-tf.square(r[..., None] - tf.linspace(0.0, 4.0, 16)))
            energy = tf.reduce_sum(net(basis))
        return {"energy": energy, "force": -tape.gradient(energy, x)}

    return net.variables, energy_and_force, {"x": normal(256, 3)}


def elementwise() -> Workload:
    def apply(x: tf.Tensor) -> Tensors:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return {"y": tf.nn.softmax(tf.nn.gelu((x - mean) * tf.math.rsqrt(variance + 1e-5)) + x)}

    return [], apply, {"x": normal(4096, 1024)}


def generate() -> Workload:
    """Greedy decoding with a cache of keys and values, which stops early at token 0."""
    depth, width, heads, vocabulary, length, steps = 6, 512, 8, 16000, 256, 32

    def weights(*shape: int) -> keras.Variable:
        return keras.Variable(normal(*shape) / np.float32(shape[0]) ** 0.5)

    def norm(x: tf.Tensor) -> tf.Tensor:
        return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 1e-5)

    embedding, places = weights(vocabulary, width), weights(length, width)
    head = weights(width, vocabulary)
    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    blocks = [[weights(*shape) for shape in shapes] for _ in range(depth)]

    def turn(at: tf.Tensor, token: tf.Tensor, tokens: tf.Tensor, caches: list[Any]) -> object:
        x, updated = (tf.gather(embedding.value, token) + places.value[at])[None], []
        for block, cache in zip(blocks, caches, strict=True):
            to_qkv, out, up, down = (matrix.value for matrix in block)
            q, *pair = tf.unstack(tf.reshape(norm(x) @ to_qkv, [3, heads, -1]))
            k, v = (
                tf.tensor_scatter_nd_update(old, [[at]], new[None])
                for old, new in zip(cache, pair, strict=True)
            )
            scores = tf.where(tf.range(length) <= at, tf.einsum("hd,thd->ht", q, k) / 8, -1e9)
            x += tf.reshape(tf.einsum("ht,thd->hd", tf.nn.softmax(scores), v), [1, -1]) @ out
            x += tf.nn.gelu(norm(x) @ up) @ down
            updated.append([k, v])
        token = tf.argmax((norm(x) @ head.value)[0], output_type=tf.int32)
        return at + 1, token, tf.tensor_scatter_nd_update(tokens, [[at]], [token]), updated

    def decode(x: tf.Tensor) -> Tensors:
        caches = [[tf.zeros([length, heads, width // heads])] * 2] * depth
        start = (0, x[0], tf.zeros([steps], tf.int32), caches)
        return {
            "y": tf.while_loop(lambda at, token, *_: (at < steps) & (token != 0), turn, start)[2]
        }

    state = [embedding, places, head, *(matrix for block in blocks for matrix in block)]
    return state, decode, {"x": np.array([7], np.int32)}


def chain(links: int) -> Workload:
    """Small ops without weights, so that only the number of nodes counts."""

    def apply(x: tf.Tensor) -> Tensors:
        y = x
        for _ in range(links):
            y = tf.tanh(0.5 * y + x - tf.reduce_mean(y, -1, keepdims=True))
        return {"y": y}

    return [], apply, {"x": normal(16, 64)}


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "tabular": lambda: forward(tabular(), normal(1, 32)),
    "lstm": lambda: forward(lstm(), normal(1, 100, 64)),
    "mobilenet_v2": lambda: forward(*image_net(keras.applications.MobileNetV2)),
    "efficientnet_b0": lambda: forward(*image_net(keras.applications.EfficientNetB0)),
    "resnet50": lambda: forward(*image_net(keras.applications.ResNet50)),
    "bert_base": lambda: forward(encoder(12, 768, 12, 128, 30522), integers(30522, 1, 128)),
    "elementwise": elementwise,
    "forces": forces,
    "train_mlp": lambda: training_step(mlp(), normal(128, 784)),
    "train_cnn": lambda: training_step(cnn(), normal(128, 28, 28, 1)),
    "train_resnet20": lambda: training_step(resnet20(), normal(64, 32, 32, 3)),
    "train_encoder": lambda: training_step(encoder(4, 256, 4, 128, 8000), integers(8000, 16, 128)),
}
# Models as they are found in the field. They are too large for the checks of the GPU back end.
FIELD: dict[str, Callable[[], Workload]] = {
    "convnext_tiny": lambda: forward(*image_net(keras.applications.ConvNeXtTiny)),
    "densenet121": lambda: forward(*image_net(keras.applications.DenseNet121)),
    "mobilenet_v3_x16": lambda: forward(*image_net(keras.applications.MobileNetV3Small, 16)),
    "unet": lambda: forward(unet(256, 2), normal(1, 256, 256, 1)),
    "unet_3d": lambda: forward(unet(32, 3), normal(1, 32, 32, 32, 1)),
    "wavenet": lambda: forward(wavenet(), normal(1, 4096, 1)),
    "recommender": lambda: forward(recommender(50000), integers(50000, 256, 16)),
    "masked_gru": lambda: forward(masked_gru(), integers(5000, 8, 80) * (np.arange(80) < 60)),
    "generate": generate,
    "train_lstm": lambda: training_step(lstm(), normal(32, 100, 64)),
    "train_mobilenet": lambda: training_step(small_mobilenet(), normal(32, 96, 96, 3)),
    "train_recommender": lambda: training_step(recommender(10000), integers(10000, 512, 16)),
}
# Rounding grows fast here: TensorFlow's own third loss differs by 5% with and without oneDNN.
LOOSE_TOLERANCES = {"train_mobilenet": 0.1}
# NAME-batch has ten times the batch of NAME, and NAME-nodes ten times its layers.
SCALED: dict[str, Callable[[], Workload]] = {
    "lstm-batch": lambda: forward(lstm(), normal(10, 100, 64)),
    "mobilenet_v2-batch": lambda: forward(*image_net(keras.applications.MobileNetV2, 10)),
    "train_cnn-batch": lambda: training_step(cnn(), normal(1280, 28, 28, 1)),
    "chain": lambda: chain(200),
    "chain-nodes": lambda: chain(2000),
    "encoder": lambda: forward(encoder(2, 128, 4, 64, 1000), integers(1000, 1, 64)),
    "encoder-nodes": lambda: forward(encoder(20, 128, 4, 64, 1000), integers(1000, 1, 64)),
    "train_deep": lambda: training_step(deep_mlp(4), normal(64, 64)),
    "train_deep-nodes": lambda: training_step(deep_mlp(40), normal(64, 64)),
}


def write(folder: Path, workload: Workload) -> None:
    variables, function, inputs = workload
    repeat_weights(variables)
    root = tf.Module()
    root.state = [variable.value for variable in variables]
    specs = [tf.TensorSpec(v.shape, v.dtype, name=name) for name, v in inputs.items()]
    root.main = tf.function(function, input_signature=specs)
    tf.saved_model.save(root, str(folder / "model"), signatures=root.main)
    before = ["serving_default"] * 2 if folder.name.startswith("train_") else []
    for _ in before:
        root.main(**inputs)
    outputs = {name: value.numpy() for name, value in root.main(**inputs).items()}
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "expected.npz", **outputs)
    case = {
        "model": "model",
        "signature": "serving_default",
        "before": before,
        "fetch": sorted(outputs),
        "tolerance": LOOSE_TOLERANCES.get(folder.name, 3e-3 if before else 1e-3),
    }
    (folder / "case.json").write_text(json.dumps(case))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--repeating", action="store_true")
    arguments = parser.parse_args()
    repeating = arguments.repeating
    for name in arguments.names:
        keras.utils.set_random_seed(0)
        rng = np.random.default_rng(0)
        write(arguments.folder / name, (WORKLOADS | FIELD | SCALED)[name]())
        print(name, flush=True)
