"""Exports models with seeded random weights, each with its inputs and TensorFlow's results."""

import argparse
import importlib
import shutil
import time
from pathlib import Path

import keras
import tf_keras
from recording import MODELS

FAMILIES = ["applications", "vision", "language", "speech", "tabular", "training", "version1"]


def main() -> None:
    for family in FAMILIES:
        importlib.import_module(family)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"by default, all: {', '.join(MODELS)}")
    options = parser.parse_args()

    for name in options.names or MODELS:
        if name not in MODELS:
            parser.error(f"there is no model '{name}'")
        start = time.monotonic()
        folder = options.folder.resolve() / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        # These seed NumPy and TensorFlow too.
        keras.utils.set_random_seed(0)
        tf_keras.utils.set_random_seed(0)
        MODELS[name](folder)
        print(f"exported {name} in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
