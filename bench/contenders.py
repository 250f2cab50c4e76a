"""The libraries that are compared, and the settings that each is tried in."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import environments
from environments import FROM_JAX, WORKERS
from worker import Contender

WORKLOADS = [
    *("tabular", "lstm", "mobilenet_v2", "efficientnet_b0", "resnet50", "bert_base"),
    *("elementwise", "forces", "train_mlp", "train_cnn", "train_resnet20", "train_encoder"),
    *("convnext_tiny", "densenet121", "mobilenet_v3_x16", "unet", "unet_3d", "wavenet"),
    *("recommender", "masked_gru", "generate", "train_lstm", "train_mobilenet"),
    *("train_recommender", *environments.PRETRAINED, *FROM_JAX),
]
BASELINE = "tensorflow-2.19"
# Where the cost of a call from Python, or of waking a thread, is a large part of the time.
SMALL = ("tabular", "lstm")
# Freezing breaks their loops, and tf2onnx starts from a frozen graph.
WITH_LOOPS = ("lstm", "masked_gru", "generate", "distilgpt2", "whisper_tiny")
# Those that workers/run_pytorch.py restates.
RESTATED_IN_PYTORCH = ("train_mlp", "train_cnn", "train_resnet20", "train_encoder")
# Those that workers/onnx_models.py restates from their weights.
RESTATED_IN_ONNX = ("lstm", "bert_base", "elementwise")

HELD_TO_AVX2 = {
    "RILLET_MAX_CPU_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def trains(workload: str) -> bool:
    return workload.startswith("train_")


def rillet(build: Path, workload: str, threads: int, setting: str = "default") -> Contender:
    folder = environments.workload(workload)
    return Contender("rillet", setting, folder, [build / "bin/bench_worker", folder, str(threads)])


def c_api(library: str, workload: str, threads: int, setting: str = "C API") -> Contender:
    folder = environments.workload(workload, "x.raw")
    program = environments.c_api_program(PEERS[library].environment)
    return Contender(library, setting, folder, [program, folder, str(threads), setting])


def _in_python(
    library: str, folder: Path, threads: int, setting: str, **environment: str
) -> Contender:
    peer = PEERS[library]
    python = environments.python(peer.environment)
    command: list[str | Path] = [python, WORKERS / peer.script, folder, str(threads), setting]
    return Contender(library, setting, folder, command, environment, setting in ("XLA", "compiled"))


def _tensorflow(library: str, workload: str, threads: int) -> list[Contender]:
    if workload in FROM_JAX:  # Its one op is compiled by XLA in any setting.
        return [_in_python(library, environments.workload(workload), threads, "XLA")]
    can_freeze = not trains(workload) and workload not in WITH_LOOPS
    folder = environments.workload(workload, *["frozen.pb"] * can_freeze)
    onednn = {"TF_ENABLE_ONEDNN_OPTS": "1"}
    settings = {"default": {}, "oneDNN": onednn, "XLA": {}}
    if can_freeze:
        settings["oneDNN, frozen"] = onednn
    found = [_in_python(library, folder, threads, name, **env) for name, env in settings.items()]
    if workload in SMALL:
        found += [c_api(library, workload, threads, s) for s in ("C API", "C API on the caller")]
    return found


def _from_onnx(library: str, workload: str, threads: int) -> list[Contender]:
    if workload in FROM_JAX:
        return []
    if trains(workload) or (workload in WITH_LOOPS and workload not in RESTATED_IN_ONNX):
        return []
    source = "weights.npz" if workload in RESTATED_IN_ONNX else "frozen.pb"
    folder = environments.workload(workload, source, "model.onnx")
    settings = ["default", "one thread"] if workload in SMALL else ["default"]
    return [_in_python(library, folder, threads, setting) for setting in settings]


def _openvino(library: str, workload: str, threads: int) -> list[Contender]:
    if trains(workload) or workload in FROM_JAX:
        return []
    unconverted = _in_python(library, environments.workload(workload), threads, "SavedModel")
    return [*_from_onnx(library, workload, threads), unconverted]


def _litert(library: str, workload: str, threads: int) -> list[Contender]:
    if trains(workload) or workload in FROM_JAX:
        return []
    folder = environments.workload(workload, "model.tflite")
    settings = ["default", "one thread"] if workload in SMALL else ["default"]
    return [_in_python(library, folder, threads, setting) for setting in settings]


def _pytorch(library: str, workload: str, threads: int) -> list[Contender]:
    if workload not in RESTATED_IN_PYTORCH:
        return []
    folder = environments.workload(workload, "weights.npz")
    environment = {
        "TORCHINDUCTOR_CACHE_DIR": str(environments.CACHE / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool of compilers would outlive the worker.
        # Large tensors otherwise go back to the system, and fault their pages in at every step.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**32),
    }
    return [_in_python(library, folder, threads, s, **environment) for s in ("eager", "compiled")]


def _jax(library: str, workload: str, threads: int) -> list[Contender]:
    if workload not in FROM_JAX:
        return []
    folder = environments.workload(workload)
    return [_in_python(library, folder, threads, "compiled", KERAS_BACKEND="jax")]


@dataclass(frozen=True)
class Peer:
    title: str
    environment: str
    package: str
    script: str
    contenders: Callable[[str, str, int], list[Contender]]

    def title_with_version(self) -> str:
        return f"{self.title} {environments.version(self.environment, self.package)}"


PEERS = {
    **{
        name: Peer("TensorFlow", name, "tensorflow-cpu", "run_tensorflow.py", _tensorflow)
        for name in (BASELINE, "tensorflow-newest")
    },
    "onnxruntime": Peer(
        "ONNX Runtime", "inference", "onnxruntime", "run_onnxruntime.py", _from_onnx
    ),
    "openvino": Peer("OpenVINO", "inference", "openvino", "run_openvino.py", _openvino),
    "litert": Peer("LiteRT", "litert", "ai-edge-litert", "run_litert.py", _litert),
    "pytorch": Peer("PyTorch", "pytorch", "torch", "run_pytorch.py", _pytorch),
    "jax": Peer("JAX", "jax", "jax", "run_jax.py", _jax),
}


def leftovers(ops: dict[str, int]) -> list[str]:
    """What shows that a converted graph was not fully optimised. Its input may be transposed."""
    allowed = {"Transpose": 1, "BatchNormalization": 0, "Loop": 0, "TensorIterator": 0, "Einsum": 0}
    return [f"{ops[op]} {op}" for op, most in allowed.items() if ops.get(op, 0) > most]
