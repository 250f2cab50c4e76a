"""Times TensorFlow on a workload, and prints the median as `rillet bench --json` does.

Calls are made from Python, so under about 0.2 ms the figure is mostly Python's overhead.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

FEWEST_RUNS = 3


def median_ms(call: Callable[[], object], seconds: float) -> float:
    call()
    times: list[float] = []
    while len(times) < FEWEST_RUNS or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("setting", choices=("default", "onednn", "xla"))
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()

    if arguments.setting == "onednn":
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    import tensorflow as tf  # It reads its environment on import.

    tf.config.threading.set_intra_op_parallelism_threads(arguments.threads)
    tf.config.threading.set_inter_op_parallelism_threads(arguments.threads)
    model = tf.saved_model.load(str(arguments.workload / "model"))
    inputs = {
        name: tf.constant(x) for name, x in np.load(arguments.workload / "inputs.npz").items()
    }
    function = tf.function(
        model.main, jit_compile=arguments.setting == "xla"
    ).get_concrete_function(**inputs)
    print(json.dumps({"median_ms": median_ms(lambda: function(**inputs), arguments.seconds)}))


if __name__ == "__main__":
    main()
