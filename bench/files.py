"""Times one network in each kind of file, against its SavedModel and the peers that read those."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import narrow_peers
import numpy as np
import rillet as rl
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

Call = Callable[[], object]
NETWORKS = ["MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "ResNet50", "DenseNet121"]


def write_files(name: str, image: np.ndarray[Any, Any], folder: Path, int8: bool) -> None:
    batch = keras.Input(batch_shape=image.shape)
    model = getattr(keras.applications, name)(weights=None, input_tensor=batch)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(image, training=True)  # So that no layer's results vanish.
    model.export(folder / "SavedModel", verbose=False)
    model.save(folder / "model.keras")
    model.save(folder / "model.h5")
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "SavedModel"))
    (folder / "model.tflite").write_bytes(converter.convert())
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [[image]]
        (folder / "int8.tflite").write_bytes(converter.convert())
        wide = rl.load(folder / "SavedModel")
        examples = [dict.fromkeys(wide.signatures["serving_default"].inputs, image)]
        rl.quantize(wide, "int8", activations=True, examples=examples).model.save(
            folder / "quantize"
        )


def in_rillet(path: Path, image: np.ndarray[Any, Any], threads: int) -> Call:
    model = rl.load(path, options=rl.RuntimeOptions(threads=threads))
    return lambda: model(image)


def in_litert(path: Path, image: np.ndarray[Any, Any], threads: int) -> Call:
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    index = interpreter.get_input_details()[0]["index"]
    return lambda: (interpreter.set_tensor(index, image), interpreter.invoke())


def median_ms(call: Call, seconds: float) -> float:
    time.sleep(0.05)  # The last contender's threads stop spinning.
    call()
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS, help="of keras.applications")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--int8", action="store_true", help="also calibrated files")
    parser.add_argument("--keep", type=Path, help="a folder for the files, which are then reused")
    options = parser.parse_args()
    image = np.random.default_rng(0).uniform(0, 255, (1, 224, 224, 3)).astype(np.float32)
    for name in options.networks:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / name
            if not folder.exists():
                folder.mkdir(parents=True)
                write_files(name, image, folder, options.int8)
            files = sorted(folder.iterdir())
            calls = {path.name: in_rillet(path, image, options.threads) for path in files}
            for path in folder.glob("*.tflite"):
                calls[f"LiteRT {path.name}"] = in_litert(path, image, options.threads)
            if (int8 := folder / "int8.tflite").exists():
                given = {"image": image}, options.threads
                wide = narrow_peers.litert_to_onnx(folder / "model.tflite", Path(scratch, "a.onnx"))
                onnx = narrow_peers.quantize_statically(wide, wide.with_stem("b"), given[0], None)
                calls["ONNX Runtime int8"] = narrow_peers.in_onnxruntime(onnx, *given)
                calls["OpenVINO int8"] = narrow_peers.in_openvino(int8, *given)
        rounds = [[median_ms(call, 0.25) for call in calls.values()] for _ in range(options.rounds)]
        times = zip(calls, np.median(rounds, 0), strict=True)
        print(f"{name}:", ", ".join(f"{label} {ms:.2f} ms" for label, ms in times), flush=True)


if __name__ == "__main__":
    main()
