"""The parts of the benchmark. Each measures one workload, and returns what goes into the JSON."""

import dataclasses
import json
import platform
import re
import statistics
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import contenders
import environments
from contenders import PEERS
from environments import log
from worker import PATIENCE_SECONDS, Contender, Failed, TooSlow, Worker

Record = dict[str, Any]

SCREENING_TURNS = (0.25, 0.25)  # In seconds. The better counts, as the machine may be busy in one.
# A peer's second-best setting is timed too if it is this close, as noise may have decided.
CLOSE_ENOUGH = 1.2
LAST_CACHE_BYTES = 32 << 20


@dataclasses.dataclass(frozen=True)
class Plan:
    build: Path
    peers: list[str]
    threads: int
    rounds: int
    seconds: float
    one_thread: bool

    def rillet(self, workload: str) -> Contender:
        return contenders.rillet(self.build, workload, self.threads)


def cpu_info(key: str) -> str:
    match = re.search(rf"^{key}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else ""


def cpu_name() -> str:
    name, family, model = map(cpu_info, ("model name", "cpu family", "model"))
    return f"{name} (family {family}, model {model})" if name else platform.machine()


def peaks(threads: int) -> list[float]:
    """GFLOP/s and GB/s."""
    output = subprocess.check_output([environments.peak_program(), str(threads)])
    return [float(word) for word in output.split()]


def _least_work(plan: Plan, workload: str) -> Record:
    """Weights that fit the last cache need not come from memory."""
    work = json.loads(subprocess.check_output([*plan.rillet(workload).command, "work"]))
    fits = work["bytes_held"] <= LAST_CACHE_BYTES
    return {"flops": work["flops"], "bytes": 0 if fits else work["bytes_read"]}


def _screen(plan: Plan, settings: list[Contender], rillet_ms: float) -> dict[str, float | str]:
    """A rough time for each setting, or why it is out. A hopeless one is cut off in mid-call."""

    def start(contender: Contender) -> Worker | Failed:
        limit = PATIENCE_SECONDS if contender.compiles else 12 + 0.2 * rillet_ms
        try:
            return Worker(contender, limit)
        except Failed as failure:
            return failure

    def rough_time(worker: Worker | Failed) -> float | str:
        try:
            if isinstance(worker, Failed):
                raise worker
            with worker:
                worker.check(call_limit=1 + 0.02 * rillet_ms)
                return min(worker.median_ms(seconds) for seconds in SCREENING_TURNS)
        except TooSlow:
            return "too slow"
        except Failed as failure:
            log(str(failure))
            return "failed"

    with ThreadPoolExecutor(plan.threads) as pool:
        workers = list(pool.map(start, settings))
    return {c.setting: rough_time(worker) for c, worker in zip(settings, workers, strict=True)}


def screening(plan: Plan, workload: str) -> Record:
    """The rough times of every peer's settings. Those of an earlier run on this machine stand."""
    file = environments.workload(workload) / "screening.json"
    known = json.loads(file.read_text()) if file.exists() else {}
    found = {}
    for library in plan.peers:
        settings = PEERS[library].contenders(library, workload, plan.threads)
        if not settings:
            continue
        key = f"{PEERS[library].title_with_version()}, {cpu_name()}, {plan.threads} threads"
        times = found[library] = known.setdefault(key, {})
        untried = [c for c in settings if c.setting not in times]
        if untried:
            with Worker(plan.rillet(workload)) as rillet:
                rillet_ms = rillet.median_ms(0)
            times |= _screen(plan, untried, rillet_ms)
            log(f"screened {library} on {workload}: {times}")
            file.write_text(json.dumps(known, indent=1))
    return found


def _best_settings(plan: Plan, workload: str) -> list[Contender]:
    best = []
    for library, times in screening(plan, workload).items():
        usable = {setting: ms for setting, ms in times.items() if not isinstance(ms, str)}
        first_two = sorted(usable, key=usable.__getitem__)[:2]
        chosen = [s for s in first_two if usable[s] <= CLOSE_ENOUGH * usable[first_two[0]]]
        settings = PEERS[library].contenders(library, workload, plan.threads)
        best += [contender for contender in settings if contender.setting in chosen]
    return best


def _race(plan: Plan, entrants: Iterable[Contender]) -> Record:
    """Loads and checks them all, and then gives each a turn in every round."""
    with ExitStack() as stack:
        with ThreadPoolExecutor(plan.threads) as pool:
            workers = list(pool.map(lambda c: stack.enter_context(Worker(c)), entrants))
        for worker in workers:
            worker.check()
        times: dict[Worker, list[float]] = {worker: [] for worker in workers}
        rates = [peaks(plan.threads)]
        for number in range(plan.rounds):
            for worker in reversed(workers) if number % 2 else workers:
                worker.median_ms(0)  # Brings its weights back into the cache.
                times[worker].append(worker.median_ms(plan.seconds))
            rates.append(peaks(plan.threads))
    entries = [
        {"library": w.contender.library, "setting": w.contender.setting, "ms": ms, "ops": w.ops}
        for w, ms in times.items()
    ]
    gflops, bandwidths = zip(*rates, strict=True)
    return {"entries": entries, "peak_gflops": gflops, "bandwidths": bandwidths}


def speed(plan: Plan, workload: str) -> Record:
    entrants = [plan.rillet(workload), *_best_settings(plan, workload)]
    if plan.one_thread:
        entrants.append(contenders.rillet(plan.build, workload, 1, "one thread"))
    facts = {"screening": screening(plan, workload), "work": _least_work(plan, workload)}
    return _race(plan, entrants) | facts


def avx2(plan: Plan, workload: str) -> Record:
    tensorflows = [library for library in plan.peers if PEERS[library].title == "TensorFlow"]
    peers = _best_settings(dataclasses.replace(plan, peers=tensorflows), workload)
    held = [
        dataclasses.replace(contender, environment=contender.environment | contenders.HELD_TO_AVX2)
        for contender in (plan.rillet(workload), *peers)
    ]
    return _race(plan, held)


def _fresh_processes(plan: Plan, entrants: dict[str, Contender], seconds: float) -> Record:
    """For each: the time from starting it to its first result, a later call's, and its memory."""
    runs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in entrants}
    for _ in range(plan.rounds):
        for name, contender in entrants.items():
            with Worker(contender) as worker:
                worker.check()
                call_ms = worker.median_ms(seconds)
                runs[name].append((worker.first_result_ms, call_ms, worker.peak_memory_mb()))
    return {
        name: {
            "first_result_ms": min(run[0] for run in rounds),
            "call_ms": min(run[1] for run in rounds),
            "peak_memory_mb": statistics.median(run[2] for run in rounds),
        }
        for name, rounds in runs.items()
    }


def startup(plan: Plan, workload: str) -> Record:
    entrants = {"rillet": plan.rillet(workload)}
    if contenders.BASELINE in plan.peers:
        entrants["tensorflow"] = contenders.c_api(contenders.BASELINE, workload, plan.threads)
    weights = entrants["rillet"].folder.glob("model/variables/*.data-*")
    weights_mb = sum(file.stat().st_size for file in weights) / 2**20
    return _fresh_processes(plan, entrants, seconds=0) | {"weights_mb": weights_mb}


def scaling(plan: Plan, workload: str) -> Record:
    """`workload` is named after a smaller one, and what it has ten times as much of."""
    entrants = {"small": plan.rillet(workload.split("-")[0]), "large": plan.rillet(workload)}
    return _fresh_processes(plan, entrants, plan.seconds / 2)
