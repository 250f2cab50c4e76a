"""Saves models as .keras, .h5 and .tflite, and checks that Rillet agrees with their own runtime."""

import argparse
import contextlib
import io
import logging
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import keras
import numpy as np
import rillet as rl
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from layer_cases import Case, all_cases, model_of
from recording import calibrated
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

FORMATS = ["keras", "h5", "tflite", "float16.tflite", "dynamic.tflite", "int8.tflite"]

LOOPS = tuple(
    getattr(k.layers, kind) for k in (keras, tf_keras) for kind in ("RNN", "Bidirectional")
)


class OwnRuntimeError(Exception):
    """Keras or LiteRT cannot write, read or run the model, so there is nothing to compare."""


@contextlib.contextmanager
def own_runtime():
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    except Exception as error:
        raise OwnRuntimeError(str(error)) from error


def assert_close(found, expected, tolerance, name=""):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, f"{name}: {found.shape} is not {expected.shape}"
    if expected.dtype.kind == "O":
        return np.testing.assert_array_equal(found, expected, name)
    assert found.dtype == expected.dtype, f"{name}: {found.dtype} is not {expected.dtype}"
    floor = tolerance * np.nanmax(abs(expected.astype(float)), initial=0)
    np.testing.assert_allclose(found, expected, tolerance, floor, err_msg=name)


def feeds_of(model, inputs):
    return {
        tensor._keras_history[0].name: x for tensor, x in zip(model.inputs, inputs, strict=True)
    }


def results_of(model, inputs, training=False):
    results = model([tf.constant(x) for x in inputs], training=training)
    return dict(zip(model.output_names, tf.nest.flatten(results), strict=True))


def check_saved_model(loaded, feeds, tolerance, folder: Path):
    """TensorFlow runs what Rillet writes of a model."""
    loaded.save(folder / "export")
    try:
        served = tf.saved_model.load(folder / "export").signatures["serving_default"]
        expected = served(**{key: tf.constant(x) for key, x in feeds.items()})
    except (tf.errors.OpError, ValueError) as error:
        raise AssertionError(f"as a SavedModel: {str(error)[-280:]}") from error
    for name, value in loaded(feeds).items():
        assert_close(value.numpy(), expected[name], tolerance, f"{name} as a SavedModel")


def check_keras(model, case: Case, library, path: Path, round_trip=True):
    with own_runtime():
        model.save(path)
        expected = results_of(model, case.inputs)
    try:
        loaded = rl.load(path)
    except rl.Error:
        with own_runtime():
            results_of(library.models.load_model(path), case.inputs)
        raise
    found = loaded(feeds_of(model, case.inputs))
    for name, value in expected.items():
        assert_close(found[name].numpy(), value, case.tolerance, name)
    if not round_trip:
        return
    check_saved_model(loaded, feeds_of(model, case.inputs), case.tolerance, path.parent)
    try:
        expected = results_of(library.models.load_model(path), case.inputs)
    except (TypeError, ValueError):
        return  # Keras 3 cannot read some of its own .h5 files.
    loaded.save(path.with_stem("again"))
    again = library.models.load_model(path.with_stem("again"))
    for name, value in results_of(again, case.inputs).items():
        assert_close(value, expected[name], 0, f"{name} after a save")


def convert(model, case: Case, form: str) -> bytes:
    specs = [
        tf.TensorSpec(x.shape, x.dtype, name) for name, x in feeds_of(model, case.inputs).items()
    ]
    function = tf.function(lambda *given: results_of_symbols(model, given), input_signature=specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen(function)], tf.Module())
    if form != "tflite":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter._experimental_min_elements_for_weights = 1
    if form == "float16.tflite":
        converter.target_spec.supported_types = [tf.float16]
    if form == "int8.tflite":
        loops = any(isinstance(layer, LOOPS) for layer in model.layers)
        if loops or any(x.dtype.kind == "U" for x in case.inputs) or "one_hot" in case.name:
            raise OwnRuntimeError("calibration crashes on loops and text, and spoils one-hot rows")
        converter.representative_dataset = lambda: [feeds_of(model, case.inputs)]
    return converter.convert()


def results_of_symbols(model, inputs):
    return dict(
        zip(model.output_names, tf.nest.flatten(model(list(inputs), training=False)), strict=True)
    )


def frozen(function):
    """The converter of concrete functions does not find Keras 3's variables by itself."""
    return convert_variables_to_constants_v2(
        function.get_concrete_function(), lower_control_flow=False
    )


def run_litert(path: Path, feeds):
    """With its reference kernels. Gives the inputs and the outputs by their tensors' names."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    inputs = {}
    for detail in interpreter.get_input_details():
        inputs[detail["name"]] = feeds[
            detail["name"].removeprefix("serving_default_").split(":")[0]
        ]
        interpreter.set_tensor(detail["index"], inputs[detail["name"]])
    interpreter.invoke()
    outputs = interpreter.get_output_details()
    return inputs, {detail["name"]: interpreter.get_tensor(detail["index"]) for detail in outputs}


def check_litert(model, case: Case, form: str, path: Path):
    with own_runtime():
        path.write_bytes(convert(model, case, form))
        inputs, expected = run_litert(path, feeds_of(model, case.inputs))
    found = rl.load(path).session.run(list(expected), inputs)
    # Two steps of a result that spans all 256.
    tolerance = 0.016 if form == "int8.tflite" else 10 * case.tolerance
    for (name, value), own in zip(expected.items(), found, strict=True):
        assert_close(np.asarray(own), value, tolerance, name)


def application_cases(library):
    for name, make in vars(library.applications).items():
        if name[0].isupper() and callable(make):
            size = 96 if name.startswith(("Inception", "Xception")) else 64
            images = np.random.uniform(0, 255, (8, size, size, 3)).astype(np.float32)
            options = {
                "input_shape": images.shape[1:],
                "classes": 10,
                "classifier_activation": None,
            }

            def build(make=make, options=options, images=images):
                library.backend.clear_session()
                model = make(weights=None, **options)
                calibrated(model, images)
                return model

            yield Case(name, build, [images[:1]], tolerance=2e-3)


def check(case: Case, library, is_whole: bool, forms, folder: Path):
    """Yields each form with what became of it."""
    try:
        with own_runtime():
            model = case.build() if is_whole else model_of(case, library)
    except OwnRuntimeError as error:
        yield "any", error
        return
    for form in forms:
        path = folder / f"model.{form}"
        try:
            if form.endswith("tflite"):
                check_litert(model, case, form, path)
            else:
                check_keras(model, case, library, path, round_trip=not is_whole)
            yield form, None
        except (AssertionError, OwnRuntimeError, rl.Error) as error:
            yield form, error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["layers", "applications"])
    parser.add_argument("--match", default="", help="a regular expression for the cases' names")
    parser.add_argument("--keras", type=int, nargs="+", choices=[2, 3], default=[2, 3])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--verbose", action="store_true", help="says why a case is skipped")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    is_whole = options.suite == "applications"
    counts = Counter()
    for version in options.keras:
        library = keras if version == 3 else tf_keras
        for case in (application_cases if is_whole else all_cases)(library):
            if not re.search(options.match, case.name):
                continue
            with tempfile.TemporaryDirectory() as folder:
                for form, error in check(case, library, is_whole, options.formats, Path(folder)):
                    is_skipped = isinstance(error, OwnRuntimeError)
                    verdict = "skipped" if is_skipped else "FAILED" if error else "agrees"
                    counts[verdict] += 1
                    if verdict == "FAILED" or is_whole or (is_skipped and options.verbose):
                        reason = " ".join(str(error or "").split())[:300]
                        print(
                            f"Keras {version} {case.name} as {form}: {verdict} {reason}", flush=True
                        )
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return int(counts["FAILED"] > 0 or counts["agrees"] == 0)


if __name__ == "__main__":
    sys.exit(main())
