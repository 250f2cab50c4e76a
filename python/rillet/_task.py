"""How examples reach a model, and what its output means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from . import _core

__all__ = ["Task"]


@dataclass(frozen=True, kw_only=True)
class Task:
    """What is left empty comes from the task that was saved with the model, or is worked out."""

    signature: str = ""
    output: str = ""
    """The key of the one that is scored."""
    label: str = ""
    """The column, feature or array that holds the targets. By default "label"."""
    loss: str = ""
    classes: Sequence[str] = field(default_factory=list)
    """The name of each, in the order of the output."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For an input's key, the columns that make it."""
    pixel_range: tuple[float, float] | None = None
    """The floating values of black and of white."""
    image_size: tuple[int, int] | None = None
    sample_rate: int | None = None


def to_native(task: Task | None) -> _core.Task:
    """None is an empty one."""
    native = _core.Task()
    for name, value in vars(task or Task()).items():
        if value is not None:
            setattr(native, name, value)
    return native


def from_native(native: _core.Task) -> Task:
    """A copy."""
    return Task(**{one.name: getattr(native, one.name) for one in fields(Task)})
