"""Overloads a server while its versions change, and checks every answer and its memory.

Requests arrive at twice the rate that it was measured to manage, over both protocols, with
malformed and abandoned ones among them. Every fifth version is cut short.
"""

import argparse
import asyncio
import itertools
import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import grpc
import numpy as np
from serving_support import PREDICT, Server, predict_request, serving, write_perceptron
from tensorflow_serving.apis import predict_pb2

# Version n has the weights of variant n % VARIANTS.
VARIANTS = 3
# Enough that a request costs the server far more than it costs this program.
ROWS = 128
SECONDS_PER_VERSION = 3
MALFORMED = [
    b"",
    b"\xff\xfe",
    b'{"inputs": [[1, 2]]}',
    b'{"inputs": ' + b"[" * 5000,
    b'{"inputs": "x"}',
]
EXPECTED_OUTCOMES = {"right", "overloaded", "malformed and refused", "abandoned"}


class Soak:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.outcomes: Counter[str] = Counter()
        self.versions_seen: set[int] = set()
        self.inputs = np.random.default_rng(0).normal(size=(64, ROWS, 32)).astype(np.float32)
        models = [write_perceptron(folder / f"variant{n}", 1024, 4, n) for n in range(VARIANTS)]
        self.expected = np.array([[model(x)["y"] for x in self.inputs] for model in models])
        self.messages = [predict_request({"x": x}) for x in self.inputs]
        self.bodies = [json.dumps({"instances": x.tolist()}).encode() for x in self.inputs]
        self.add_version(1)

    def add_version(self, version: int) -> None:
        """Copies it in place, so that the server may see it half done."""
        target = self.folder / "m" / str(version)
        shutil.copytree(self.folder / f"variant{version % VARIANTS}", target)
        if version % 5 == 0:
            next(target.glob("variables/*data*")).write_bytes(b"cut short")
        shutil.rmtree(self.folder / "m" / str(version - 10), ignore_errors=True)

    def judge(self, values: list[float], index: int, variants: list[int]) -> str:
        expected = self.expected[variants, index].reshape(len(variants), -1)
        return "right" if np.abs(expected - np.ravel(values)).max(1).min() < 1e-4 else "wrong"

    async def over_grpc(self, channel: grpc.aio.Channel, kind: str) -> str:
        index = random.randrange(len(self.inputs))
        message = random.choice(MALFORMED) if kind == "malformed" else self.messages[index]
        try:
            answer = await channel.unary_unary(PREDICT)(
                message, timeout=0.005 if kind == "abandoned" else None
            )
        except grpc.aio.AioRpcError as error:
            known = {"UNAVAILABLE": "overloaded" if "at its limit" in error.details() else "lost"}
            known |= {"INVALID_ARGUMENT": f"{kind} and refused", "DEADLINE_EXCEEDED": kind}
            return known.get(error.code().name, error.code().name)
        response = predict_pb2.PredictResponse.FromString(answer)
        version = response.model_spec.version.value
        self.versions_seen.add(version)
        return self.judge(list(response.outputs["y"].float_val), index, [version % VARIANTS])

    async def over_rest(self, port: int, kind: str) -> str:
        index = random.randrange(len(self.inputs))
        body = random.choice(MALFORMED) if kind == "malformed" else self.bodies[index]
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(
            b"POST /v1/models/m:predict HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        )
        try:
            if kind == "abandoned":
                return kind
            head, answer = (await reader.read()).split(b"\r\n\r\n", 1)
        finally:
            writer.close()
        status = head.split()[1].decode()
        if status != "200":
            return {"503": "overloaded", "400": f"{kind} and refused"}.get(status, status)
        # REST does not say which version answered.
        return self.judge(json.loads(answer)["predictions"], index, list(range(VARIANTS)))

    async def send(self, server: Server, channel: grpc.aio.Channel, kind: str) -> None:
        is_grpc = random.random() < 0.5
        call = self.over_grpc(channel, kind) if is_grpc else self.over_rest(server.rest_port, kind)
        self.outcomes[await call] += 1

    async def capacity(self, server: Server, channel: grpc.aio.Channel) -> float:
        """The requests that 32 patient clients get through in a second."""
        seconds = 10
        end = time.monotonic() + seconds

        async def client() -> None:
            while time.monotonic() < end:
                await self.send(server, channel, "sound")

        await asyncio.gather(*(client() for _ in range(32)))
        return self.outcomes.pop("right") / seconds

    async def change_versions(self, server: Server, memory: list[float]) -> None:
        for version in itertools.count(2):
            await asyncio.to_thread(self.add_version, version)
            for _ in range(SECONDS_PER_VERSION):
                await asyncio.sleep(1)
                memory.append(await asyncio.to_thread(server.metric, "resident_memory") / 2**20)

    async def run(self, server: Server, seconds: float) -> list[float]:
        """Returns the server's resident megabytes, about once a second."""
        memory: list[float] = []
        options = [("grpc.enable_http_proxy", 0)]
        async with grpc.aio.insecure_channel(f"127.0.0.1:{server.grpc_port}", options) as channel:
            rate = 2 * await self.capacity(server, channel)
            print(f"Sending {rate:.0f} sound requests a second, twice the capacity", flush=True)
            start = time.monotonic()
            async with asyncio.TaskGroup() as tasks:
                changing = tasks.create_task(self.change_versions(server, memory))
                for sent in range(int(rate * seconds)):
                    await asyncio.sleep(start + sent / rate - time.monotonic())
                    extra = {0: ["malformed"], 5: ["abandoned"]}.get(sent % 10, [])
                    for kind in ["sound", *extra]:
                        tasks.create_task(self.send(server, channel, kind))
                changing.cancel()
                if time.monotonic() - start > 1.05 * seconds:
                    raise RuntimeError("the requests could not be sent at that rate")
        return memory


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder))
        with serving(Path(folder) / "m", "--enable_batching", "--max_queued_requests=64") as server:
            memory = asyncio.run(soak.run(server, seconds))
    tenths = [statistics.median(part) for part in np.array_split(memory, 10)]
    print(f"Outcomes: {dict(soak.outcomes)}\nVersions that answered: {len(soak.versions_seen)}")
    print(f"Median MB in each tenth: {[round(each) for each in tenths]}, at most {max(memory):.0f}")
    is_flat = tenths[-1] < 1.2 * max(tenths[:3])
    return 0 if is_flat and soak.outcomes.keys() <= EXPECTED_OUTCOMES else 1


if __name__ == "__main__":
    sys.exit(main())
