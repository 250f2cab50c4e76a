"""How graphs are compiled and run."""

from dataclasses import dataclass
from typing import Literal

from . import _core
from ._operands import choice

__all__ = ["DeviceInfo", "RuntimeOptions", "default_options", "list_devices", "set_default_options"]


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    """Options for `set_default_options`, `load`, `function` or a `Session`."""

    backend: Literal["cpu", "reference", "cuda"] = "cpu"
    """The "reference" is slow, and easy to trust. "cuda" is an NVIDIA GPU, and experimental."""
    threads: int = 0
    """Counts the caller. 1 starts none, and 0 is one for each core. Results do not depend on it."""
    winograd: bool = False
    """Allows F(4x4, 3x3), a faster convolution in which zeros and ties do not stay exact."""
    gpu: int | None = None
    """Which one "cuda" uses. By default it is the first."""
    tf32: bool = False
    """Lets a GPU round the float32 operands of products to 10 bits, which is faster."""
    log_placement: bool = False
    """Prints to standard error where each step runs, when it is compiled."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """What the operands of float32 products may be rounded to, where that is faster."""


@dataclass(frozen=True)
class DeviceInfo:
    """A processor that ops can run on."""

    name: str
    """Such as "gpu:0", as `device` takes it."""
    description: str
    memory_bytes: int
    """A GPU's memory. It is 0 for the CPU."""


def list_devices() -> list[DeviceInfo]:
    """The CPU, and then each GPU that can be used."""
    return [DeviceInfo(it.name, it.description, it.memory_bytes) for it in _core.list_devices()]


def to_native(options: RuntimeOptions | None) -> _core.RuntimeOptions:
    """The options for the library. None stands for the present default."""
    if options is None:
        return _core.default_options()
    backend = _core.Backend(choice("backend", options.backend, list(_core.Backend.__members__)))
    precisions = list(_core.Precision.__members__)
    precision = _core.Precision(choice("precision", options.precision, precisions))
    return _core.RuntimeOptions(
        backend,
        options.threads,
        options.winograd,
        options.gpu,
        options.tf32,
        options.log_placement,
        precision,
    )


def default_options() -> RuntimeOptions:
    """The options of eager calls, and of models, functions and sessions that are given none."""
    native = _core.default_options()
    return RuntimeOptions(
        backend=native.backend.name,  # type: ignore[arg-type]
        threads=native.threads,
        winograd=native.winograd,
        gpu=native.gpu,
        tf32=native.tf32,
        log_placement=native.log_placement,
        precision=native.precision.name,  # type: ignore[arg-type]
    )


def set_default_options(options: RuntimeOptions) -> None:
    """Sets them for all threads. What is loaded or traced already keeps its own."""
    _core.set_default_options(to_native(options))
