#!/usr/bin/env python3
"""Checks and times Rillet on this machine's GPU. It needs NumPy and NVIDIA's libraries.

The checks that say most for their time come first. Each gets a share of the time that is left, and
says what it did not get to.
"""

import argparse
import importlib.util
import io
import json
import os
import re
import site
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cases import check_cases

HERE = Path(__file__).resolve().parent
RILLET = HERE / "bin/rillet"
PEERS = ("torch", "jax")
# The workloads that peers.py can build.
COMPARED = ("resnet50", "bert_base", "train_encoder")
# Small ones that between them use every library, and then the compared ones. The rest follow.
FIRST = ("tabular", "lstm", "train_mlp", "train_cnn", *COMPARED)
PROGRAM_TESTS = "Cuda.*:CudaLibraries.*:CudaScalars.*"


@dataclass
class Outcome:
    output: str
    failed: bool = False
    is_late: bool = False


class Clock:
    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    def left(self) -> float:
        return max(self.end - time.monotonic(), 0)

    def share(self, fraction: float) -> "Clock":
        return Clock(fraction * self.left())

    def run(self, *command: str | Path, **variables: str) -> Outcome:
        """Ends the command when the time is up."""
        try:
            done = subprocess.run(
                command,
                env=os.environ | variables,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self.left(),
                check=False,
            )
        except subprocess.TimeoutExpired as late:
            return Outcome((late.stdout or b"").decode(errors="replace"), is_late=True)
        if done.returncode == 0:
            return Outcome(done.stdout)
        return Outcome(f"{done.stdout}{done.stderr}(status {done.returncode})", failed=True)


def find_libraries() -> None:
    """Also those of NVIDIA's that pip has installed, as it does for PyTorch."""
    wheels = [path for root in site.getsitepackages() for path in Path(root).glob("nvidia/*/lib")]
    folders = [HERE / "lib", *filter(None, [os.environ.get("LD_LIBRARY_PATH")]), *wheels]
    os.environ["LD_LIBRARY_PATH"] = ":".join(map(str, folders))
    os.environ.setdefault("RILLET_CUDA_MODULE", str(HERE / "lib/librillet_cuda.so"))


def check_devices(clock: Clock) -> Outcome:
    outcome = clock.run(RILLET, "devices", "--check")
    print(outcome.output + ("OUT OF TIME" if outcome.is_late else ""))
    return outcome


def run_tests(title: str, pattern: str, clock: Clock) -> bool:
    shards = len(os.sched_getaffinity(0))

    def run(shard: int) -> Outcome:
        outcome = clock.run(
            HERE / "bin/cuda_tests",
            f"--gtest_filter={pattern}",
            GTEST_TOTAL_SHARDS=str(shards),
            GTEST_SHARD_INDEX=str(shard),
        )
        outcome.failed = outcome.failed or "[  FAILED  ]" in outcome.output
        if outcome.failed:
            print(outcome.output[-4000:])
        elif outcome.is_late:
            print("Out of time in:", *re.findall(r"\[ RUN +\] (\S+)", outcome.output)[-1:])
        return outcome

    with ThreadPoolExecutor(shards) as pool:
        outcomes = list(pool.map(run, range(shards)))
    count = sum(outcome.output.count("[       OK ]") for outcome in outcomes)
    failed = any(outcome.failed for outcome in outcomes)
    late = any(outcome.is_late for outcome in outcomes)
    print(f"{title}: {count} passed{', some FAILED' * failed}{', some not run' * late}\n")
    return not failed


def call_of(workload: Path) -> list[str | Path]:
    return [workload / "model", "--inputs", workload / "inputs.npz", "--backend", "cuda"]


def check_workload(workload: Path, clock: Clock) -> Outcome:
    case = json.loads((workload / "case.json").read_text())
    steps = [word for name in case["before"] for word in ("--before", name)]
    output = workload / "actual.npz"
    outcome = clock.run(RILLET, "run", *call_of(workload), *steps, "--output", output)
    if outcome.failed or outcome.is_late:
        return outcome
    for name, expected in np.load(workload / "expected.npz").items():
        allowed = case["tolerance"] * (np.abs(expected) + max(np.abs(expected).mean(), 0.05))
        if not np.all(np.abs(np.load(output)[name] - expected) <= allowed):
            return Outcome(f"{name} differs from TensorFlow's", failed=True)
    return outcome


def check_workloads(clock: Clock) -> tuple[bool, list[Path]]:
    """Whether none failed, and those that give TensorFlow's results."""
    folder = HERE / "workloads"
    others = sorted(path.name for path in folder.iterdir() if path.name not in FIRST)
    passed, right = True, []
    for name in (*FIRST, *others):
        outcome = check_workload(folder / name, clock)
        if outcome.failed:
            passed = False
            print(f"{name:16} FAILED: {outcome.output.strip()}")
        elif outcome.is_late:
            print(f"{name:16} out of time")
        else:
            right.append(folder / name)
            print(f"{name:16} agrees with TensorFlow")
    return passed, right


def milliseconds(outcome: Outcome) -> str:
    """From what `rillet bench` or peers.py printed."""
    if outcome.failed:
        print(outcome.output[-1000:], file=sys.stderr)
        return "failed"
    found = re.search(r'(?:median run +|"median_ms": )([\d.e+-]+)', outcome.output)
    if outcome.is_late or not found:
        return "no time"
    return "no GPU" if '"has_gpu": false' in outcome.output else f"{float(found[1]):.3f}"


def time_workloads(workloads: list[Path], clock: Clock) -> bool:
    """Under each, it lists the rows of the profile for products that no library took."""
    peers = [name for name in PEERS if importlib.util.find_spec(name)]
    print("\nMilliseconds in float32, from the host's inputs to the host's results:")
    print(f"{'':16}", *(f"{name:>10}" for name in ("rillet", *peers)))
    passed = True
    for workload in workloads:
        flags = ("--seconds=1", "--profile", "--top=0")
        own = clock.run(RILLET, "bench", *call_of(workload), *flags)
        passed = passed and not own.failed
        outcomes = [own] + [
            clock.run(sys.executable, HERE / "peers.py", peer, workload.name)
            for peer in peers
            if workload.name in COMPARED
        ]
        print(f"{workload.name:16}", *(f"{milliseconds(outcome):>10}" for outcome in outcomes))
        for row in re.findall(r"^.*\bfallback .*$", own.output, re.MULTILINE):
            print("   ", row.strip())
    print()
    return passed


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=9)
    clock = Clock(60 * parser.parse_args().minutes)
    find_libraries()
    devices = check_devices(clock.share(1 / 4))
    if "gpu:0" not in devices.output:
        return False

    results = [not devices.failed and not devices.is_late]
    results.append(run_tests("Programs and libraries", PROGRAM_TESTS, clock.share(1 / 5)))
    passed, right = check_workloads(clock.share(1 / 3))
    results += [passed, time_workloads(right, clock.share(1 / 2))]
    results.append(run_tests("Kernels", f"-{PROGRAM_TESTS}", clock.share(2 / 3)))
    checker = HERE / "tools/check_cases.py"
    if checker.exists():
        results.append(check_cases(checker, RILLET, None, clock.left()))
    print("Nothing that ran has failed." if all(results) else "Some checks FAILED.")
    return all(results)


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # So that a log is whole if this is killed.
    sys.exit(not main())
