"""Stopping a training run, and going on from there."""

import os
from collections.abc import Iterable, Mapping

from . import _core, _variable
from ._model import Model, Path
from ._variable import Variable
from .optimizers import Optimizer

__all__ = ["TrainingCheckpoint"]


class TrainingCheckpoint:
    """Variables, their optimiser's state, a position in the data, and the state of random ops.

    Make it once the variables exist, and before the first step. `settings` are what must stay the
    same when the run is resumed, such as `{"batch size": 32}`. They are compared as text. Given
    a loaded model in place of its variables, it also holds that model's mutable tables.
    """

    def __init__(
        self,
        prefix: Path,
        variables: Iterable[Variable] | Model,
        optimizer: Optimizer,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        texts = {name: str(value) for name, value in (settings or {}).items()}
        path, rule = os.fspath(prefix), optimizer._native
        if isinstance(variables, Model):
            self._native = _core.TrainingCheckpoint.of_model(path, variables._native, rule, texts)
        else:
            natives = _variable.to_natives(variables)
            self._native = _core.TrainingCheckpoint(path, natives, rule, texts)

    def save(self, epoch: int, index: int = 0) -> None:
        """Replaces the last save, after `epoch` whole passes and `index` batches of the next.

        It refuses, and keeps that save, if a trainable variable or the optimiser is not finite.
        """
        self._native.save(epoch, index)

    def restore(self) -> tuple[int, int] | None:
        """Assigns all that was saved, and gives the epoch and the index, or None without a save.

        A save of other variables, another kind of optimiser or another value of a setting is an
        error that names the difference. Call `random.set_seed` before this, not after.
        """
        return self._native.restore()
