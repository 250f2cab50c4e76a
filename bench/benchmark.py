"""Compares Rillet with its peers. docs/performance.md describes the method."""

import argparse
import json
import os
import sys
from pathlib import Path

import environments
import measurements
import report
from contenders import PEERS, WORKLOADS
from worker import Failed

ROOT = environments.HERE.parent
# What each part measures by default. "threads" adds a contender to the rounds of "speed".
PARTS = {
    "screening": list(WORKLOADS),
    "speed": list(WORKLOADS),
    "threads": [],
    "avx2": list(WORKLOADS),
    "startup": ["tabular", "mobilenet_v2", "resnet50", "bert_base"],
    "scaling": [
        *(f"{name}-batch" for name in ("lstm", "mobilenet_v2", "train_cnn")),
        *(f"{name}-nodes" for name in ("chain", "encoder", "train_deep")),
    ],
}


def default_parts() -> list[str]:
    """Without AVX-512, holding the libraries to AVX2 would only repeat the main table."""
    has_avx512 = "avx512f" in measurements.cpu_info("flags")
    return [part for part in PARTS if part != "avx2" or has_avx512]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads = [*WORKLOADS, *PARTS["scaling"]]
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=default_parts())
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of a turn in a round")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="Rillet's build folder")
    parser.add_argument(
        "--docs",
        action="store_true",
        help="rewrite docs/performance.md from all stored results; a run without options does too",
    )
    parser.add_argument("--quick", action="store_true", help="short turns of Rillet alone")
    arguments = parser.parse_args()
    if arguments.quick:
        arguments.parts, arguments.peers, arguments.seconds = ["speed"], [], 0.2
    cores = len(os.sched_getaffinity(0))
    if not 1 <= arguments.threads <= cores:
        parser.error(f"--threads must be from 1 to the {cores} cores, not {arguments.threads}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {arguments.rounds}")
    if not (arguments.build / "bin/bench_worker").exists():
        parser.error(f"{arguments.build} has no bin/bench_worker: build that target first")
    arguments.docs |= len(sys.argv) == 1
    if "threads" in arguments.parts:
        arguments.parts.append("speed")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    # Workers inherit this, so no library can use more cores than the others.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    plan = measurements.Plan(
        arguments.build.resolve(),
        arguments.peers,
        arguments.threads,
        arguments.rounds,
        arguments.seconds,
        one_thread="threads" in arguments.parts,
    )
    file = plan.build / "benchmark.json"
    machine = {"cpu": measurements.cpu_name(), "threads": plan.threads}
    stored = json.loads(file.read_text()) if file.exists() else {}
    if stored.get("machine") != machine:
        stored = {"machine": machine, "titles": {}}
    fresh = {"machine": machine, "titles": stored["titles"]}

    for part, workloads in PARTS.items():
        for workload in workloads:
            if part not in arguments.parts or workload not in arguments.workloads:
                continue
            environments.log(f"{part}: {workload}")
            record = getattr(measurements, part)(plan, workload)
            for library in {entry["library"] for entry in record.get("entries", [])} & set(PEERS):
                stored["titles"][library] = PEERS[library].title_with_version()
            for results in (stored, fresh):
                results.setdefault(part, {})[workload] = record
            if not arguments.quick:
                file.write_text(json.dumps(stored, indent=1))

    print("\n\n".join(text for text in report.sections(fresh).values() if text))
    if arguments.docs:
        report.rewrite_docs(stored, ROOT / "docs")


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(str(failure))
