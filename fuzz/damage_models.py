#!/usr/bin/env python3
"""Runs truncated and bit-flipped copies of the small models in some folders.

A model is a SavedModel, or a folder whose case.json names a graph, its inputs and its fetches.
A crash is an exit status that `rillet` does not document. A hang is a run that does not stop by
itself at its timeout.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

TIMEOUT = 10
# After this, the program's watchdog ends whatever has not stopped.
GRACE = 1
GUARDS = ["--max-memory", "2GB", "--timeout", str(TIMEOUT), "--threads", "1"]
OUTCOMES = {0: "result", 1: "refused", 2: "wrong usage", 3: "unsupported"}
MODEL_SUFFIXES = {".pb", ".pbtxt", ".meta", ".index", ".keras", ".h5", ".tflite", ".zip", ".gz"}


def model_files(model: Path) -> list[Path]:
    return sorted(
        file
        for file in model.rglob("*")
        if (file.suffix in MODEL_SUFFIXES or ".data-" in file.name)
        and file.name not in ("fingerprint.pb", "keras_metadata.pb")
        and file.stat().st_size > 0
    )


def find_models(folder: Path, largest: int) -> list[Path]:
    cases = {file.parent for file in folder.rglob("case.json")}
    saved = {file.parent for file in folder.rglob("saved_model.pb")}
    models = cases | {model for model in saved if cases.isdisjoint(model.parents)}
    return [
        model
        for model in sorted(models)
        if 0 < sum(file.stat().st_size for file in model_files(model)) <= largest
    ]


def arguments_for(model: Path) -> list[str]:
    """What follows `rillet run`, within the model's folder."""
    if not (model / "case.json").exists():
        return ["."]
    case = json.loads((model / "case.json").read_text())
    words = [case["model"]]
    if (model / "inputs.npz").exists():
        words += ["--inputs", "inputs.npz"]
    words += [
        f"--{flag}={case[flag]}" for flag in ("signature", "tags", "checkpoint") if flag in case
    ]
    words += [f"--input={name}={file}" for name, file in case.get("files", {}).items()]
    for flag in ("before", "fetch", "wrt"):
        words += [f"--{flag}={name}" for name in case.get(flag, [])]
    return words


def damage(model: Path, chance: random.Random) -> None:
    files = model_files(model)
    # A checksum catches all damage to weights, so there is less to learn from that.
    weights = [1 if file.suffix == ".index" or ".data-" in file.name else 6 for file in files]
    (file,) = chance.choices(files, weights)
    contents = bytearray(file.read_bytes())
    if chance.random() < 0.15:
        del contents[chance.randrange(len(contents)) :]
    else:
        for _ in range(chance.choice([1, 1, 1, 2, 4])):
            contents[chance.randrange(len(contents))] ^= 1 << chance.randrange(8)
    file.unlink()  # It may be read-only.
    file.write_bytes(contents)


def outcome_of(command: list[str], model: Path) -> str:
    start = time.monotonic()
    try:
        done = subprocess.run(
            command, cwd=model, capture_output=True, timeout=2 * TIMEOUT, check=False
        )
    except subprocess.TimeoutExpired:
        return "hang"
    if done.returncode not in OUTCOMES:
        return "crash"
    seconds = time.monotonic() - start
    if seconds >= TIMEOUT:
        return "hang" if seconds >= TIMEOUT + GRACE else "timed out"
    return OUTCOMES[done.returncode]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each gets an equal share of copies")
    parser.add_argument("--rillet", type=Path, default="build/bin/rillet")
    parser.add_argument("--copies", type=int, default=10_000)
    parser.add_argument("--largest", type=int, default=1 << 20, help="in bytes, of a model's files")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default="build/damaged", help="for copies that fail")
    options = parser.parse_args()

    groups = [find_models(folder, options.largest) for folder in options.folders]
    if not all(groups):
        sys.exit(f"there is no small model in {options.folders[groups.index([])]}")
    counts = Counter({"crash": 0, "hang": 0})
    used = set()
    for number in range(options.copies):
        chance = random.Random(f"{options.seed} {number}")
        original = chance.choice(groups[number % len(groups)])
        used.add(original)
        command = [str(options.rillet.resolve()), "run", *arguments_for(original), *GUARDS]
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(original, Path(scratch) / "model")
            damage(copy, chance)
            outcome = outcome_of(command, copy)
            counts[outcome] += 1
            if outcome in ("crash", "hang"):
                kept = shutil.copytree(copy, options.keep / str(number), dirs_exist_ok=True)
                print(f"{outcome}: cd {kept} && {' '.join(command)}", flush=True)
    print(f"{options.copies} copies of {len(used)} models: {dict(counts)}")
    return 1 if counts["crash"] + counts["hang"] > 0 else 0


if __name__ == "__main__":
    sys.exit(main())
