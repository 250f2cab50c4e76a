"""Times Rillet and TensorFlow in turn on workloads from workloads.py, and prints a Markdown table.

Each round starts a fresh process for each contender. The table gives the best of the rounds'
medians, since other load on a machine only adds time, and the speed-up over the fastest peer.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
SETTINGS = ("default", "onednn", "xla")


def measure(command: list[str | Path]) -> dict[str, float]:
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    figures: dict[str, float] = json.loads(process.stdout)
    return figures


def compare(workload: Path, arguments: argparse.Namespace) -> list[str]:
    shared = ["--threads", str(arguments.threads), "--seconds", str(arguments.seconds)]
    model = [workload / "model", "--inputs", workload / "inputs.npz"]
    commands = [[arguments.rillet, "bench", *model, "--json", *shared]]
    for python, setting in arguments.peer:
        commands.append([python, HERE / "time_tensorflow.py", workload, setting, *shared])
    rounds = [[measure(command) for command in commands] for _ in range(arguments.rounds)]
    best = [min(runs, key=lambda run: run["median_ms"]) for runs in zip(*rounds, strict=True)]
    times = [run["median_ms"] for run in best]
    return [
        workload.name,
        *(f"{time:.3g}" for time in times),
        f"{min(times[1:]) / times[0]:.2f}",
        f"{best[0]['load_ms'] + best[0]['first_ms']:.0f}",
        f"{best[0]['peak_rss_mb']:.0f}",
    ]


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", type=Path, nargs="+")
    parser.add_argument("--rillet", type=Path, default=HERE.parent / "build/bin/rillet")
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        metavar=("PYTHON", "SETTING"),
        help=f"a Python with TensorFlow and one of {SETTINGS}; by default this one with each",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for each contender in a round")
    arguments = parser.parse_args()
    arguments.peer = arguments.peer or [(sys.executable, setting) for setting in SETTINGS]

    peers = [f"TensorFlow {setting}, ms" for _, setting in arguments.peer]
    titles = ["Workload", "Rillet, ms", *peers, "Speed-up", "First result, ms", "Peak memory, MB"]
    print_row(titles)
    print_row(["---"] * len(titles))
    for workload in arguments.workloads:
        print_row(compare(workload, arguments))


if __name__ == "__main__":
    main()
