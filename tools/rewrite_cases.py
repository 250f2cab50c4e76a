#!/usr/bin/env python3
"""Has Rillet write each recorded case's graph anew, and TensorFlow run what was written.

    PYTHONPATH=build/python tools/rewrite_cases.py --sample 200 CASES...

CASES are folders or .tar.xz archives that hold cases: a case.json, with its model, inputs.npz and
expected.npz. Each is written in up to three forms, and TensorFlow must give the recorded results.

    saved_model   the run, with its gradients, traced into a new SavedModel
    frozen        that model, loaded again and frozen
    graph         a GraphDef as it was loaded
"""

import argparse
import collections
import json
import random
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rillet as rl
import tensorflow as tf
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
VARIABLE_OPS = {"VarHandleOp", "VariableV2", "Variable"}


class Skipped(Exception):
    """The form does not apply to the case, or Rillet cannot run the case itself."""


class Case:
    """A loaded case, after the runs that must come before its own."""

    def __init__(self, folder: Path) -> None:
        self.spec = json.loads((folder / "case.json").read_text())
        if self.spec.get("error"):
            raise Skipped
        checkpoint = folder / self.spec["checkpoint"] if "checkpoint" in self.spec else ""
        tags = self.spec["tags"].split(",") if "tags" in self.spec else []
        self.model = rl.load(folder / self.spec["model"], checkpoint=checkpoint, tags=tags)
        signatures = self.model.signatures
        self.signature = signatures.get(
            self.spec.get("signature", "serving_default"), next(iter(signatures.values()), None)
        )
        self.inputs = load_arrays(folder / "inputs.npz")
        for name, file in self.spec.get("files", {}).items():
            self.inputs[name] = self.read_input(name, folder / file)
        self.feeds = {self.tensor(name): value for name, value in self.inputs.items()}
        self.expected = load_arrays(folder / "expected.npz")
        self.fetches = self.spec.get("fetch") or [
            name for name in self.expected if not name.startswith("grad/")
        ]
        for name in self.spec.get("before", []):
            self.run_before(name)

    def read_input(self, name: str, path: Path) -> NDArray[Any]:
        if path.suffix == ".npy":
            return np.asarray(np.load(path))
        rank = len(self.model.graph.tensor(self.tensor(name)).shape or ())
        return np.array(path.read_bytes(), dtype=object).reshape([1] * rank)

    def run_before(self, name: str) -> None:
        if signature := self.model.signatures.get(name):
            signature({key: self.inputs[key] for key in signature.inputs if key in self.inputs})
        else:
            self.model.session.run(self.model.graph.operation(name.split(":")[0]), self.feeds)

    def tensor(self, name: str, *, is_output: bool = False) -> str:
        """The name in the graph of a signature's key, or of any tensor."""
        for signature in filter(None, [self.signature, *self.model.signatures.values()]):
            specs = [signature.outputs, signature.inputs]
            for entries in specs if is_output else reversed(specs):
                if name in entries:
                    return str(entries[name].name)
        return str(self.model.graph.tensor(name).name)

    def compute(self, *values: rl.Tensor) -> dict[str, rl.Tensor]:
        """The results, with the gradients for those sources that are feeds or variables."""
        sources: dict[str, rl.Tensor | rl.Variable] = {}
        fed = dict(zip(self.feeds, values, strict=True))
        for name in self.spec.get("wrt", []):
            node = self.tensor(name).split(":")[0]
            if self.tensor(name) in fed:
                sources[f"grad/{name}"] = fed[self.tensor(name)]
            elif self.model.graph.operation(node).op in VARIABLE_OPS:
                sources[f"grad/{name}"] = self.model.session.variable(node)
        fetches = {name: self.tensor(name, is_output=True) for name in self.fetches}
        with rl.GradientTape() as tape:
            for source in sources.values():
                tape.watch(source)
            results: dict[str, rl.Tensor] = self.model.run(fetches, fed)
        targets = [value for value in results.values() if value.dtype.is_floating]
        if sources and targets:
            gradients = tape.gradient(targets, list(sources.values()))
            for name, gradient in zip(sources, gradients, strict=True):
                if gradient is not None:
                    results[name] = rl.identity(gradient)
        return results


def load_arrays(path: Path) -> Arrays:
    return dict(np.load(path)) if path.exists() else {}


def run_session(session: Any, fetches: Any, feeds: Arrays) -> Any:  # noqa: ANN401
    return session.run(fetches, {name: for_tensorflow(value) for name, value in feeds.items()})


def for_tensorflow(value: NDArray[Any]) -> NDArray[Any]:
    return value.astype(object) if value.dtype.kind == "S" else value


def new_session() -> Any:  # noqa: ANN401
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    return tf.compat.v1.Session(graph=tf.Graph(), config=config)


def import_graph(path: Path) -> None:
    tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")


def keyed_feeds(case: Case) -> Arrays:
    return {f"input_{place}": value for place, value in enumerate(case.feeds.values())}


def run_saved_model(case: Case, scratch: Path) -> Arrays:
    feeds = keyed_feeds(case)
    is_gradient = "wrt" in case.spec  # Its rules make more nodes where sizes are unknown.
    specs = [
        rl.TensorSpec([None] * x.ndim if is_gradient else x.shape, rl.constant(x).dtype, key)
        for key, x in feeds.items()
    ]
    rl.save_model(scratch / "model", rl.function(case.compute, input_signature=specs))
    with new_session() as session:
        meta = tf.compat.v1.saved_model.load(session, ["serve"], str(scratch / "model"))
        signature = meta.signature_def["serving_default"]
        fetches = {key: output.name for key, output in signature.outputs.items()}
        named = {signature.inputs[key].name: value for key, value in feeds.items()}
        return dict(run_session(session, fetches, named))


def run_frozen(case: Case, scratch: Path) -> Arrays:
    if not (scratch / "model").exists():
        raise Skipped
    try:
        frozen = rl.load(scratch / "model").variables_to_constants()
    except rl.errors.InvalidArgumentError as error:
        raise Skipped if "changes a variable" in str(error) else error from None
    rl.save_graph(scratch / "frozen.pb", frozen.graph)
    signature = frozen.default_signature
    with new_session() as session:
        import_graph(scratch / "frozen.pb")
        fetches = {key: spec.name for key, spec in signature.outputs.items()}
        feeds = {str(spec.name): keyed_feeds(case)[key] for key, spec in signature.inputs.items()}
        return dict(run_session(session, fetches, feeds))


def run_graph(case: Case, scratch: Path) -> Arrays:
    if case.model.signatures or "checkpoint" in case.spec:
        raise Skipped
    rl.save_graph(scratch / "graph.pb", case.model.graph)
    with new_session() as session:
        import_graph(scratch / "graph.pb")
        for name in case.spec.get("before", []):
            run_session(session, name, case.feeds)
        return dict(
            run_session(session, {key: case.tensor(key) for key in case.fetches}, case.feeds)
        )


FORMS: dict[str, Callable[[Case, Path], Arrays]] = {
    "saved_model": run_saved_model,
    "frozen": run_frozen,
    "graph": run_graph,
}


def difference(result: object, expected: NDArray[Any], spec: dict[str, Any]) -> str | None:
    """Says how a result differs from the recorded one, or gives None."""
    actual = np.asarray(result)
    if actual.dtype.names:  # A quantised dtype.
        actual = actual[actual.dtype.names[0]]
    if expected.dtype.kind == "S":
        actual = actual.astype(bytes)
    if actual.shape != expected.shape or actual.dtype.kind != expected.dtype.kind:
        return f"{actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
    if expected.dtype.kind in "fc":
        actual, expected = actual.astype(np.complex128), expected.astype(np.complex128)
        finite = np.abs(expected[np.isfinite(expected)])
        margin = spec["tolerance"] * max(finite.mean() if finite.size else 0, 0.05)
        agree = np.isclose(actual, expected, rtol=spec["tolerance"], atol=margin, equal_nan=True)
    elif spec.get("steps"):
        agree = np.abs(actual.astype(np.int64) - expected) <= spec["steps"]
    else:
        agree = actual == expected
    return None if np.all(agree) else f"{np.size(agree) - np.sum(agree)} elements differ"


def check(folder: Path) -> Iterator[tuple[str, str, str]]:
    """Yields each form with its verdict and a detail."""
    try:
        case = Case(folder)
    except (Skipped, rl.errors.Error):
        yield "case", "skipped", ""
        return
    with tempfile.TemporaryDirectory() as scratch:
        for form, run in FORMS.items():
            try:
                results = run(case, Path(scratch))
            except Skipped:
                continue
            except (rl.errors.UnimplementedError, rl.errors.FailedPreconditionError) as error:
                yield form, "refused", str(error)
            except Exception as error:  # Whatever either library raises is this case's verdict.
                yield form, "failed", f"{type(error).__module__}: {error}"
            else:
                problems = (
                    f"{name}: {problem}"
                    for name, result in results.items()
                    if name in case.expected
                    and (problem := difference(result, case.expected[name], case.spec))
                )
                detail = next(problems, "")
                yield form, "failed" if detail else "agreed", detail


def find_cases(sources: list[Path], scratch: Path) -> list[Path]:
    folders = []
    for place, source in enumerate(sources):
        if source.is_file():
            with tarfile.open(source) as archive:
                source = scratch / f"{place}-{source.name}"
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extractall(source)
        folders += sorted(path.parent for path in source.rglob("case.json"))
    return folders


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, help="take this many cases, always the same ones")
    parser.add_argument("--slice", default="1/1", help="take the I-th of N parts, as I/N")
    parser.add_argument("--refusals", action="store_true", help="also list what was refused")
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")

    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        folders = find_cases(options.cases, Path(scratch))
        if not folders:
            parser.error("there is no case.json")
        if options.sample:
            folders = random.Random(0).sample(folders, min(options.sample, len(folders)))
        part, parts = map(int, options.slice.split("/"))
        for folder in folders[part - 1 :: parts]:
            for form, verdict, detail in check(folder):
                counts[form, verdict] += 1
                if verdict == "failed" or (verdict == "refused" and options.refusals):
                    print(
                        f"{verdict} {form} {folder}: {' '.join(detail.split())[:400]}", flush=True
                    )
    for (form, verdict), count in sorted(counts.items()):
        print(f"{form}: {count} {verdict}")
    return int(any(verdict == "failed" for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
