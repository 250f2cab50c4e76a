"""Measures what serving adds to a model's own time, and what batching gains.

h2load sends the requests. The server's CPU time is read apart from h2load's, and both are shown.
"""

import argparse
import json
import resource
import statistics
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import environments
import numpy as np
from serving_support import (
    ON_CLIENT_CORE,
    ON_SERVER_CORE,
    PREDICT,
    PROGRAMS,
    Array,
    Server,
    predict_request,
    serving,
    write_perceptron,
)


@dataclass
class Round:
    calls: float
    seconds: float
    cpu_seconds: float
    client_cpu_seconds: float = 0


def in_process(workload: Path, seconds: float) -> Round:
    files = [str(workload / "model"), str(workload / "inputs.npz")]
    command = [*ON_SERVER_CORE, str(PROGRAMS / "bench_serving_baseline"), *files, str(seconds)]
    return Round(*map(float, subprocess.check_output(command).split()))


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def served(
    server: Server, protocol: str, inputs: dict[str, Array], clients: int, seconds: float
) -> Round:
    """Each client sends its next request when it has the last one's answer."""
    if protocol == "gRPC":
        message = predict_request(inputs)
        body = struct.pack(">BI", 0, len(message)) + message
        target = ["-H", "content-type: application/grpc", "-H", "te: trailers", "-m", str(clients)]
        target.append(f"http://127.0.0.1:{server.grpc_port}{PREDICT}")
    else:
        body = json.dumps({"inputs": {key: x.tolist() for key, x in inputs.items()}}).encode()
        target = [
            "--h1",
            "-c",
            str(clients),
            f"http://127.0.0.1:{server.rest_port}/v1/models/m:predict",
        ]

    def counters() -> Array:
        answered = server.metric("request_count", '"OK"')
        return np.array([answered, time.monotonic(), server.cpu_seconds(), children_cpu_seconds()])

    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(body)
        before = counters()
        command = [*ON_CLIENT_CORE, "h2load", "-D", str(seconds), "-d", file.name, *target]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return Round(*(counters() - before))


def report(name: str, way: str, rounds: list[Round]) -> None:
    rate = statistics.median(each.calls / each.seconds for each in rounds)
    cost = statistics.median(1e6 * each.cpu_seconds / each.calls for each in rounds)
    client = statistics.median(1e6 * each.client_cpu_seconds / each.calls for each in rounds)
    print(f"| {name} | {way} | {rate:.1f} | {cost:.1f} | {client:.1f} |", flush=True)


def measure_overhead(workload: Path, seconds: float, rounds: int) -> None:
    inputs = dict(np.load(workload / "inputs.npz"))
    is_small = in_process(workload, 0.5).calls > 1000
    ways = [("gRPC", 32), ("gRPC", 1), ("REST", 32), ("REST", 1)] if is_small else [("gRPC", 4)]
    results: dict[str, list[Round]] = {}
    with serving(workload / "model") as server:
        served(server, "gRPC", inputs, 4, 1)
        for _ in range(rounds):
            results.setdefault("In process", []).append(in_process(workload, seconds))
            for protocol, clients in ways:
                result = served(server, protocol, inputs, clients, seconds)
                results.setdefault(f"{protocol}, {clients} at a time", []).append(result)
    for way, measured in results.items():
        report(workload.name, way, measured)


def measure_batching(seconds: float, rounds: int) -> None:
    inputs = {"x": np.ones((1, 32), np.float32)}
    with tempfile.TemporaryDirectory() as folder:
        write_perceptron(Path(folder), width=2048, layers=4)
        for way, flags in {"": [], ", batched": ["--enable_batching"]}.items():
            with serving(Path(folder), *flags) as server:
                measured = [served(server, "gRPC", inputs, 32, seconds) for _ in range(rounds + 1)]
            report("64 MB of dense layers", f"gRPC, 32 at a time{way}", measured[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = ["tabular", "mobilenet_v2", "minilm"]
    parser.add_argument("workloads", nargs="*", default=defaults, help="their names or folders")
    parser.add_argument("--seconds", type=int, default=3, help="of each round")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    folders = [
        Path(name) if "/" in name else environments.workload(name) for name in arguments.workloads
    ]
    print("| Model | Way | Calls a second | CPU µs a call | Load generator's µs |")
    print("|---|---|---|---|---|")
    for folder in folders:
        measure_overhead(folder, arguments.seconds, arguments.rounds)
    measure_batching(arguments.seconds, arguments.rounds)


if __name__ == "__main__":
    main()
