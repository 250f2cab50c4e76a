"""What the server's benchmark and its soak test share."""

import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2

Array = np.ndarray[Any, Any]
Forward = Callable[[Array], dict[str, tf.Tensor]]
PROGRAMS = Path(__file__).resolve().parent.parent / "build" / "bin"
PREDICT = "/tensorflow.serving.PredictionService/Predict"
CORES = sorted(os.sched_getaffinity(0))
# What is measured has one core, and the load comes from another if there is one.
ON_SERVER_CORE = ["taskset", "--cpu-list", str(CORES[0])]
ON_CLIENT_CORE = ["taskset", "--cpu-list", str(CORES[-1])]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    grpc_port: int
    rest_port: int

    def cpu_seconds(self) -> float:
        """User and system time, of all its threads."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def metric(self, *parts: str) -> float:
        """The sum of the samples whose lines have all the parts."""
        url = f"http://127.0.0.1:{self.rest_port}/monitoring/prometheus/metrics"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            lines = [line for line in response.read().decode().splitlines() if line[0] != "#"]
        return sum(float(line.split()[-1]) for line in lines if all(map(line.__contains__, parts)))


@contextmanager
def serving(model: Path, *flags: str) -> Iterator[Server]:
    """Serves a model under the name "m"."""
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        grpc_port, rest_port = first.getsockname()[1], second.getsockname()[1]
    command = [str(PROGRAMS / "rillet"), "serve", str(model), "--model_name=m", *flags]
    ports = [f"--port={grpc_port}", f"--rest_api_port={rest_port}"]
    with subprocess.Popen(
        [*ON_SERVER_CORE, *command, *ports], stderr=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None and not is_listening(grpc_port):
                time.sleep(0.1)
            yield Server(process, grpc_port, rest_port)
        finally:
            process.terminate()
    if process.returncode != 0:
        raise RuntimeError(f"the server ended with status {process.returncode}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def predict_request(inputs: dict[str, Array]) -> bytes:
    request = predict_pb2.PredictRequest(model_spec={"name": "m"})
    for key, value in inputs.items():
        request.inputs[key].CopyFrom(tf.make_tensor_proto(value))
    return bytes(request.SerializeToString())


def write_perceptron(folder: Path, width: int, layers: int, seed: int = 0) -> Forward:
    """Saves square dense layers between 32 inputs and 8 outputs, and returns their function."""
    rng = np.random.default_rng(seed)
    sizes = [32, *[width] * (layers + 1), 8]
    root = tf.Module()
    root.weights = [
        tf.Variable(rng.normal(0, rows**-0.5, (rows, columns)).astype(np.float32))
        for rows, columns in zip(sizes, sizes[1:], strict=False)
    ]

    def forward(x: tf.Tensor) -> dict[str, tf.Tensor]:
        for weights in root.weights:
            x = tf.tanh(x @ weights)
        return {"y": x}

    traced = tf.function(forward, input_signature=[tf.TensorSpec([None, 32], name="x")])
    tf.saved_model.save(root, str(folder), traced.get_concrete_function())
    return forward
