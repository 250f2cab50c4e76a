"""The GIL, the exit, child processes and the command."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest
import rillet as rl


def run_python(*arguments: str) -> subprocess.CompletedProcess[str]:
    """In Python's development mode, the module reports at exit whatever has leaked."""
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_python_goes_on_while_a_run_waits() -> None:
    queue = rl.raw_ops.FIFOQueueV2(component_types=[rl.int32], capacity=1)
    take = rl.function(lambda: rl.raw_ops.QueueDequeueV2(queue, component_types=[rl.int32])[0])

    def produce() -> None:
        for number in range(20):
            rl.raw_ops.QueueEnqueueV2(queue, [number])

    producer = threading.Thread(target=produce)
    producer.start()
    # Each side waits for the other inside the library, which would block both if it held the GIL.
    assert [take().item() for _ in range(20)] == list(range(20))
    producer.join()


def test_the_exit_is_silent_with_objects_left_in_cycles(folder: Path) -> None:
    script = f"""
import numpy as np, rillet as rl
model = rl.load({str(folder)!r})
view = rl.asarray(np.ones((1, 2), np.float32))
adam = rl.optimizers.AdamW(lambda step: 0.1, exclude_from_decay=lambda variable: False)
@rl.function
def step(x):
    with rl.GradientTape() as tape:
        loss = model(x)["y"]
    adam.minimize(tape, loss)
    return loss
array = step(view).numpy()
top = rl.raw_ops.TopKV2(view, 1)
tape = rl.GradientTape().__enter__()
with rl.Graph().as_default() as graph:
    node = rl.constant(view)
"""
    finished = run_python("-X", "dev", "-c", script)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_the_exit_is_silent_while_daemon_threads_compute() -> None:
    script = """
import threading, time, rillet as rl
started = threading.Semaphore(0)
def work(size):
    x = rl.ones([size, size])
    started.release()
    while True:
        rl.tanh(x @ x)
for size in (1, 2, 300):
    threading.Thread(target=work, args=[size], daemon=True).start()
    started.acquire()
"""
    finished = run_python("-c", script)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_a_forked_child_computes() -> None:
    script = """
import multiprocessing, rillet as rl
def work(size):
    return rl.sum(rl.ones([size, size]) @ rl.ones([size, size]))
rl.set_default_options(rl.RuntimeOptions(threads=2))
work(256)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [256])[0].item() == 256**3)
"""
    assert run_python("-c", script).stdout == "True\n"


@pytest.mark.parametrize(("seed", "distinct"), [(None, 4), (7, 1)])
def test_forked_children_draw_their_own_numbers_unless_seeded(
    seed: int | None, distinct: int
) -> None:
    script = f"""
import os, rillet as rl
rl.random.set_seed({seed})
draw = rl.function(lambda: rl.random.uniform([4]))
draw()
for _ in range(3):
    if os.fork() == 0:
        print(draw().numpy(), flush=True)
        os._exit(0)
    os.wait()
print(draw().numpy())
"""
    lines = run_python("-c", script).stdout.splitlines()
    assert (len(lines), len(set(lines))) == (4, distinct)


def endless(x: rl.Tensor) -> rl.Tensor:
    return rl.while_loop(lambda y: y >= 0, lambda y: [rl.abs(y - 1)], [x])[0]


def test_a_call_ends_at_its_deadline() -> None:
    function = rl.function(endless)
    with pytest.raises(rl.errors.DeadlineExceededError), rl.stop_scope(timeout=0.05):
        function(rl.constant(1.0))
    assert function(rl.constant(-1.0)).item() == -1


def test_another_thread_cancels_a_call() -> None:
    source = rl.StopSource()
    threading.Timer(0.05, source.request_stop).start()
    with pytest.raises(rl.errors.CancelledError), rl.stop_scope(source=source):
        rl.function(endless)(rl.constant(1.0))


@pytest.mark.parametrize(("value", "status"), [("[[1,2]]", 0), ("[1,2,3]", 1)])
def test_the_command_comes_with_the_package(folder: Path, value: str, status: int) -> None:
    finished = run_python("-m", "rillet", "run", str(folder), "--input", f"x={value}")
    assert finished.returncode == status
    assert ("17.5" in finished.stdout) == (status == 0)


def test_the_command_and_the_package_have_one_version() -> None:
    assert rl.__version__ in run_python("-m", "rillet", "--version").stdout
