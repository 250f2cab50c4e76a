"""Tunes MiniLM with LoRA to tell a Debian package's section from its description, in Rillet and by
the same recipe in TensorFlow, each as a process of its own from start to saved model."""

import argparse
import csv
import os
import random
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
SECTIONS = ["admin", "fonts", "games", "graphics", "mail", "net", "science", "sound"]
PER_SECTION, HELD_OUT, RANK, BATCH = 350, 800, 8, 32


def write_tables(folder: Path) -> None:
    listing = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, text=True, check=True)
    sections = {}
    for entry in listing.stdout.split("\n\n"):
        fields = dict(re.findall(r"^(Section|Description): (.*)$", entry, re.MULTILINE))
        sections[fields.get("Description", "")] = fields.get("Section")
    draws = random.Random(0)
    rows = []
    for section in SECTIONS:
        texts = sorted(text for text, own in sections.items() if own == section)
        rows += [(text, section) for text in draws.sample(texts, min(PER_SECTION, len(texts)))]
    draws.shuffle(rows)
    for name, part in {"held_out": rows[:HELD_OUT], "train": rows[HELD_OUT:]}.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("description", "section"), *part])


def read_table(path: Path) -> tuple[list[str], list[int]]:
    with path.open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    return [text for text, _ in rows], [SECTIONS.index(section) for _, section in rows]


class Embedder:
    """The encoder with its tokenizer, from strings to unit vectors."""

    def __init__(self) -> None:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
        import transformers

        self.encoder = transformers.TFBertModel.from_pretrained(CHECKPOINT, add_pooling_layer=False)
        self.tokenizer = transformers.TFBertTokenizer.from_pretrained(CHECKPOINT)

    def __call__(self, text: Any) -> Any:  # noqa: ANN401
        import tensorflow as tf

        tokens = {key: tf.cast(value, tf.int32) for key, value in self.tokenizer(text).items()}
        weights = tf.cast(tokens["attention_mask"], tf.float32)[..., None]
        hidden = self.encoder(tokens).last_hidden_state
        return tf.math.l2_normalize(tf.reduce_sum(hidden * weights, 1), 1)

    def save(self, folder: Path, head: list[Any]) -> None:
        import tensorflow as tf

        def serve(text: tf.Tensor) -> dict[str, tf.Tensor]:
            return {"output": tf.nn.softmax(self(text) @ head[0] + head[1]) if head else self(text)}

        root = tf.Module()
        root.state = [*self.encoder.weights, *head, self.tokenizer]
        root.serve = tf.function(serve, input_signature=[tf.TensorSpec([None], tf.string, "text")])
        tf.saved_model.save(root, str(folder), signatures=root.serve)


def tune_in_tensorflow(folder: Path, epochs: int) -> None:
    embed = Embedder()
    import tensorflow as tf
    import tf_keras

    def adapt(layer: tf_keras.layers.Dense) -> tuple[tf.Variable, tf.Variable]:
        inputs, outputs = layer.kernel.shape
        down = tf.Variable(tf.random.uniform([inputs, RANK], -1, 1) / inputs**0.5)
        up = tf.Variable(tf.zeros([RANK, outputs]))
        plain = layer.call
        layer.call = lambda inputs: plain(inputs) + tf.tensordot(
            tf.tensordot(inputs, down, 1), up, 1
        )
        return down, up

    tf.random.set_seed(0)
    layers = [one for one in embed.encoder.submodules if isinstance(one, tf_keras.layers.Dense)]
    adapters = [adapt(layer) for layer in layers]
    width = embed.encoder.config.hidden_size
    head = [tf.Variable(tf.zeros([width, len(SECTIONS)])), tf.Variable(tf.zeros(len(SECTIONS)))]
    variables = [*head, *(factor for pair in adapters for factor in pair)]
    adam = tf_keras.optimizers.Adam(1e-3, jit_compile=False)

    def step(text: tf.Tensor, labels: tf.Tensor) -> None:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(variables)
            logits = embed(text) @ head[0] + head[1]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        adam.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    compiled = tf.function(
        step, input_signature=[tf.TensorSpec([None], t) for t in (tf.string, tf.int32)]
    )
    examples = tf.data.Dataset.from_tensor_slices(read_table(folder / "train.csv"))
    for _ in range(epochs):
        for batch in examples.shuffle(len(examples)).batch(BATCH):
            compiled(*batch)
    for layer, (down, up) in zip(layers, adapters, strict=True):
        layer.kernel.assign_add(down @ up)
        del layer.call
    embed.save(folder / "by_tensorflow", head)


def print_accuracies(folder: Path) -> None:
    """TensorFlow judges both."""
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    texts, labels = read_table(folder / "held_out.csv")
    for name in ("by_rillet", "by_tensorflow"):
        model = tf.saved_model.load(str(folder / name))
        (scores,) = model.signatures["serving_default"](text=tf.constant(texts)).values()
        print(f"{name}: accuracy {(scores.numpy().argmax(1) == labels).mean():.4f}")


def measure(name: str, command: list[str]) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    print(
        f"{name}: {time.perf_counter() - start:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of "
        f"processor time, {usage.ru_maxrss / 1024:.0f} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the models and the tables")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--rillet", default="build/bin/rillet")
    parser.add_argument("--part", choices=["export", "tensorflow", "judge"], help="does only that")
    options = parser.parse_args()
    folder: Path = options.folder
    if options.part == "export":
        write_tables(folder)
        Embedder().save(folder / "minilm", [])
    elif options.part == "tensorflow":
        tune_in_tensorflow(folder, options.epochs)
    elif options.part == "judge":
        print_accuracies(folder)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        part = [sys.executable, __file__, str(folder), f"--epochs={options.epochs}", "--part"]
        if not (folder / "minilm").exists():
            subprocess.run([*part, "export"], check=True)
        shutil.rmtree(folder / "by_rillet", ignore_errors=True)
        flags = f"--label section --new-head --lora {RANK} --epochs {options.epochs}".split()
        paths = [f"{folder}/minilm", f"--data={folder}/train.csv", f"--output={folder}/by_rillet"]
        measure("Rillet", [options.rillet, "train", *paths, *flags])
        measure("TensorFlow", [*part, "tensorflow"])
        subprocess.run([*part, "judge"], check=True)


if __name__ == "__main__":
    main()
