"""Starts `rillet serve`, and calls it as its users do."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import tensorflow as tf
from tensorflow_serving.apis import model_service_pb2_grpc, predict_pb2, prediction_service_pb2_grpc

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("RILLET_PROGRAM", ROOT / "build/bin/rillet")
PATIENCE = 60


def free_ports():
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        return first.getsockname()[1], second.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def at_once(function, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(function, arguments))


def refusal(*flags):
    """The exit status and the message of a server that must not start."""
    result = subprocess.run(
        [PROGRAM, "serve", *map(str, flags)], capture_output=True, text=True, timeout=PATIENCE
    )
    return result.returncode, result.stderr


def config_text(**base_paths):
    entries = (
        f'config {{ name: "{name}" base_path: "{path}" }}' for name, path in base_paths.items()
    )
    return f"model_config_list {{ {' '.join(entries)} }}"


def predict_request(model, signature="", **inputs):
    request = predict_pb2.PredictRequest(model_spec={"name": model, "signature_name": signature})
    for key, value in inputs.items():
        request.inputs[key].CopyFrom(tf.make_tensor_proto(value))
    return request


class Server:
    """Leaving its `with` block stops it, and requires a clean exit."""

    def __init__(self, *flags):
        self.grpc_port, self.rest_port = free_ports()
        self.url = f"http://127.0.0.1:{self.rest_port}"
        self.log_file = tempfile.NamedTemporaryFile()
        ports = [f"--port={self.grpc_port}", f"--rest_api_port={self.rest_port}"]
        self.process = subprocess.Popen(
            [PROGRAM, "serve", *ports, *map(str, flags)], stderr=self.log_file
        )
        wait_until(lambda: "REST is at" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{self.grpc_port}", options)
        self.predictions = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.management = model_service_pb2_grpc.ModelServiceStub(self.channel)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()
        if "draining" not in self.log():
            self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()

    def log(self):
        return Path(self.log_file.name).read_text()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.rest_port), PATIENCE)

    def http(self, path, body=None, headers=None):
        """The status and the body, which is parsed if it is JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.rest_port, PATIENCE)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(text) if is_json else text

    def curl(self, path, *arguments):
        command = ["curl", "--silent", "--noproxy", "*", *arguments, self.url + path]
        return json.loads(subprocess.check_output(command, timeout=PATIENCE))

    def predict(self, model, signature="", **inputs):
        response = self.predictions.Predict(predict_request(model, signature, **inputs), PATIENCE)
        return {key: tf.make_ndarray(value) for key, value in response.outputs.items()}

    def states(self, model):
        statuses = self.http(f"/v1/models/{model}")[1].get("model_version_status", [])
        return {int(status["version"]): status["state"] for status in statuses}

    def metric(self, start):
        """The sum of the samples whose lines start so."""
        lines = self.http("/monitoring/prometheus/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(start))
