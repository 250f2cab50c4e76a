"""The worker's side of the protocol that ../worker.py describes."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FOLDER, THREADS, SETTING = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
INPUTS = dict(np.load(FOLDER / "inputs.npz"))

# Whatever a library prints goes to the log, not into the replies.
_replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def _reply(value: object) -> None:
    print(json.dumps(value), file=_replies, flush=True)


def _median_ms(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def serve(
    call: Callable[[], Any],
    results: Callable[[Any], dict[str, Any]],
    ops: dict[str, int] | None = None,
) -> None:
    """`results` turns what `call` returned into arrays by name, and is not timed."""
    _reply({})
    call()
    _reply(ops or {})
    for line in sys.stdin:
        command, argument = line.rstrip("\n").split(" ", 1)
        if command == "time":
            _reply(_median_ms(call, float(argument)))
        else:
            arrays = results(call())
            flat = np.concatenate([np.ravel(arrays[name]) for name in sorted(arrays)])
            flat.astype(np.float32).tofile(argument)
            _reply({})
