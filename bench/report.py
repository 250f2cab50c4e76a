"""Turns the results into the Markdown of docs/performance.md."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from contenders import BASELINE, PEERS, WORKLOADS, leftovers

Record = dict[str, Any]

ABSENT = "This part has not been measured on the machine above."


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[f"`{name}`", *cells] for name, *cells in rows]
    rule = ["---"] + ["---:"] * (len(titles) - 1)
    return "\n".join(f"| {' | '.join(line)} |" for line in [titles, rule, *lines]) if lines else ""


def _records(results: Record, part: str) -> list[tuple[str, Record]]:
    order = {name: place for place, name in enumerate(WORKLOADS)}
    return sorted(results.get(part, {}).items(), key=lambda item: order.get(item[0], len(order)))


def best_times(record: Record) -> dict[str, tuple[float, str]]:
    """For each library, its fastest round in milliseconds, and the setting of that round."""
    times: dict[str, tuple[float, str]] = {}
    for entry in record["entries"]:
        library, candidate = entry["library"], (min(entry["ms"]), entry["setting"])
        if (library, entry["setting"]) != ("rillet", "one thread"):
            times[library] = min(times.get(library, candidate), candidate)
    return times


def _speed_row(name: str, record: Record, peers: list[str]) -> list[str]:
    times = best_times(record)
    own, _ = times.pop("rillet")
    cells = {
        library: figure(ms) + ("" if setting == "default" else f" <sub>{setting}</sub>")
        for library, (ms, setting) in times.items()
    }
    over_baseline = over_all = ""
    if BASELINE in times:
        over_baseline = figure(times[BASELINE][0] / own)
    if times:
        ratio = min(times.values())[0] / own
        over_all = figure(ratio) if ratio >= 1 else f"**{figure(ratio)}**"
    return [name, figure(own), *(cells.get(peer, "") for peer in peers), over_baseline, over_all]


def _floor_row(name: str, record: Record) -> list[str]:
    arithmetic = record["work"]["flops"] / max(record["peak_gflops"]) / 1e6
    traffic = record["work"]["bytes"] / max(record["bandwidths"]) / 1e6
    floor, bound = max((arithmetic, "arithmetic"), (traffic, "memory"))
    return [name, figure(floor), bound, figure(best_times(record)["rillet"][0] / floor)]


def _floors(results: Record) -> str:
    records = _records(results, "speed")
    rows = (_floor_row(name, record) for name, record in records if record["work"]["flops"] > 0)
    return _table(["Workload", "Floor, ms", "Set by", "Rillet over the floor"], rows)


def _speed(results: Record, part: str) -> str:
    records = _records(results, part)
    peers = [peer for peer in PEERS if any(peer in best_times(record) for _, record in records)]
    titles = [results["titles"][peer] for peer in peers]
    return _table(
        ["Workload", "Rillet", *titles, "Over TensorFlow 2.19", "Over the fastest peer"],
        (_speed_row(name, record, peers) for name, record in records),
    )


def _conditions(results: Record) -> str:
    records = [record for _, record in _records(results, "speed")]
    if not records:
        return ""
    peaks = [peak for record in records for peak in record["peak_gflops"]]
    bandwidths = [rate for record in records for rate in record["bandwidths"]]
    spreads = sorted(max(e["ms"]) / min(e["ms"]) - 1 for r in records for e in r["entries"])
    machine = results["machine"]
    absent = ", ".join(f"`{name}`" for name in WORKLOADS if name not in results["speed"])
    return (
        f"Measured on {machine['threads']} cores of this processor: {machine['cpu']}. "
        f"Between rounds their peak rate was {min(peaks):.0f} to {max(peaks):.0f} GFLOP/s, "
        f"and their bandwidth {min(bandwidths):.0f} to {max(bandwidths):.0f} GB/s.\n"
        f"A contender's slowest round was typically {spreads[len(spreads) // 2]:.0%} slower than "
        f"its fastest, and at worst {spreads[-1]:.0%}."
    ) + (f"\nThis was a partial run, without {absent}." if absent else "")


def _peer_notes(results: Record) -> str:
    """The settings that screening threw out, and what is left in the converted graphs."""
    notes: dict[str, dict[str, None]] = {}
    for name, record in _records(results, "speed"):
        titles = results["titles"]
        found = [
            f"{titles[library]} ({setting}) was dropped, {outcome}"
            for library, outcomes in record["screening"].items()
            for setting, outcome in outcomes.items()
            if isinstance(outcome, str)
        ]
        found += [
            f"{titles[entry['library']]} kept {leftover}"
            for entry in record["entries"]
            for leftover in leftovers(entry["ops"])
        ]
        for note in found:
            notes.setdefault(note, {})[f"`{name}`"] = None
    return "\n".join(f"- {note}: {', '.join(names)}." for note, names in notes.items())


def _threads(results: Record) -> str:
    threads = results["machine"]["threads"]
    rows = []
    for name, record in _records(results, "speed"):
        own = {e["setting"]: min(e["ms"]) for e in record["entries"] if e["library"] == "rillet"}
        if "one thread" in own:
            gain = own["one thread"] / own["default"]
            rows.append([name, figure(own["one thread"]), figure(gain)])
    return _table(["Workload", "One thread, ms", f"Gain from {threads} threads"], rows)


def _startup_row(name: str, record: Record) -> list[str]:
    ms, memory = record["rillet"]["first_result_ms"], record["rillet"]["peak_memory_mb"]
    peer_ms = ratio = peer_memory = ""
    if peer := record.get("tensorflow"):
        peer_ms, peer_memory = figure(peer["first_result_ms"]), figure(peer["peak_memory_mb"])
        ratio = figure(peer["first_result_ms"] / ms)
    weights = f"{record['weights_mb']:.0f}"
    return [name, figure(ms), peer_ms, ratio, figure(memory), peer_memory, weights]


def _startup(results: Record) -> str:
    times = ["First result, ms", "TensorFlow's", "Speed-up"]
    memory = ["Peak memory, MB", "TensorFlow's", "Weights"]
    rows = (_startup_row(name, record) for name, record in _records(results, "startup"))
    return _table(["Workload", *times, *memory], rows)


def _scaling(results: Record) -> str:
    def growth(record: Record, key: str) -> str:
        small, large = record["small"][key], record["large"][key]
        return f"{figure(large / small)} ({figure(large)})"

    keys = ("first_result_ms", "call_ms", "peak_memory_mb")
    return _table(
        ["Workload", "Ten times the", "First result (ms)", "A later call (ms)", "Peak memory (MB)"],
        (
            [*name.split("-"), *(growth(record, key) for key in keys)]
            for name, record in _records(results, "scaling")
        ),
    )


def sections(results: Record) -> dict[str, str]:
    """By the names of their places in the docs. One is empty if its part was not run."""
    return {
        "speed": _speed(results, "speed"),
        "floors": _floors(results),
        "conditions": _conditions(results),
        "peers": _peer_notes(results),
        "threads": _threads(results),
        "avx2": _speed(results, "avx2"),
        "startup": _startup(results),
        "scaling": _scaling(results),
    }


def rewrite_docs(results: Record, docs: Path) -> None:
    """Replaces what stands between <!-- NAME --> and <!-- end -->, and draws the chart."""
    import chart  # Matplotlib takes a second to import.

    texts = sections(results)
    page = docs / "performance.md"
    page.write_text(
        re.sub(
            r"<!-- (\w+) -->\n.*?<!-- end -->",
            lambda place: f"<!-- {place[1]} -->\n\n{texts[place[1]] or ABSENT}\n\n<!-- end -->",
            page.read_text(),
            flags=re.DOTALL,
        )
    )
    times = {
        name: {library: ms for library, (ms, _) in best_times(record).items()}
        for name, record in _records(results, "speed")
    }
    chart.draw(times, results["titles"], docs / "performance.svg")
