"""Checks that `rillet run` agrees with TensorFlow on the models that export_models.py wrote."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def arguments_of(case: Path) -> list[str]:
    settings = json.loads((case / "case.json").read_text())
    words = [str(case / settings["model"]), "--inputs", str(case / "inputs.npz")]
    if "checkpoint" in settings:
        words += ["--checkpoint", str(case / settings["checkpoint"])]
    for flag in ("before", "fetch", "wrt"):
        for name in settings.get(flag, []):
            words += [f"--{flag}", name]
    return words


def type_of(array: np.ndarray[Any, Any]) -> str:
    return f"{'string' if array.dtype.kind == 'S' else array.dtype}{list(array.shape)}"


def compare(case: Path, output: Path) -> None:
    """A float's error is relative to its own size plus the mean size of its array's elements."""
    tolerance = json.loads((case / "case.json").read_text())["tolerance"]
    actual = np.load(output)
    for name, expected in np.load(case / "expected.npz").items():
        np.testing.assert_equal(type_of(actual[name]), type_of(expected), name)
        if expected.dtype.kind in "fc":
            floor = tolerance * np.abs(expected[np.isfinite(expected)]).mean()
            np.testing.assert_allclose(actual[name], expected, tolerance, floor, False, name)
        else:
            np.testing.assert_array_equal(actual[name], expected, name)


def fault_of(case: Path, rillet: Path, backend: str) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "results.npz"
        command = [rillet, "run", *arguments_of(case), "--backend", backend, "--output", output]
        run = subprocess.run([str(word) for word in command], capture_output=True, text=True)
        if run.returncode != 0:
            return f"exit status {run.returncode}: {run.stderr.strip()}"
        try:
            compare(case, output)
        except AssertionError as error:
            return str(error).strip()
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what export_models.py wrote")
    parser.add_argument("names", nargs="*", help="the models to check; by default, all")
    parser.add_argument("--rillet", type=Path, default=Path("build/bin/rillet"))
    parser.add_argument("--backend", default="cpu")
    options = parser.parse_args()

    cases = []
    for name in options.names or ["*"]:
        found = sorted(path.parent for path in options.folder.glob(f"{name}/*/case.json"))
        cases += found or parser.error(f"there is no model '{name}' in {options.folder}")
    agreeing = 0
    for case in cases:
        fault = fault_of(case, options.rillet, options.backend)
        agreeing += fault is None
        print(f"{case.relative_to(options.folder)}: {fault or 'agrees'}", flush=True)
    print(f"{agreeing} of {len(cases)} cases agree with TensorFlow")
    return int(agreeing < len(cases))


if __name__ == "__main__":
    sys.exit(main())
