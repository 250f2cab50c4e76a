"""Fine-tuning a model on examples, scoring it, and predicting with it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypedDict, Unpack

from . import _core, _task, _variable
from ._dataset import Dataset
from ._model import Model, Path
from ._task import Task
from ._tensor import TensorLike
from ._variable import Variable

__all__ = [
    "Epoch", "Evaluation", "Examples", "FitOptions", "FitResult", "Lora", "ScoredExample", "Scores",
    "evaluate", "fit", "predict", "save_predictions", "with_new_head",
]  # fmt: skip

Data: TypeAlias = "Examples | Path | Sequence[Path] | Dataset | Mapping[str, TensorLike]"


class Examples:
    """Paths as `rillet train --data` takes them, a dataset of single examples, or arrays."""

    def __init__(self, data: Data | _core.Examples) -> None:
        if isinstance(data, Mapping):
            data = Dataset.from_tensors(data)
        if isinstance(data, Dataset):
            data = _core.Examples.of_dataset(data._native)
        elif isinstance(data, Examples):
            data = data._native
        elif not isinstance(data, _core.Examples):
            paths = [data] if isinstance(data, str | os.PathLike) else data
            data = _core.Examples.of_paths([os.fspath(path) for path in paths])
        self._native: _core.Examples = data

    def __len__(self) -> int:
        return self._native.size()

    def split(self, share: float, seed: int = 0) -> tuple[Examples, Examples]:
        """The rest, and then a `share` of them that is drawn at random."""
        rest, part = self._native.split(share, seed)
        return Examples(rest), Examples(part)


@dataclass(frozen=True)
class Scores:
    """Means over examples. Classes have an accuracy, and values a mean absolute error."""

    loss: float
    accuracy: float | None
    mean_absolute_error: float | None


@dataclass(frozen=True)
class Epoch:
    """The scores of one pass. The first has the number 1."""

    number: int
    training: Scores
    validation: Scores | None


@dataclass(frozen=True)
class ScoredExample:
    """One example, for people to look at. Its picture is a small PNG file, or empty."""

    source: str
    text: str
    picture: bytes = field(repr=False)
    label: str
    prediction: str
    loss: float


def _scores(native: _core.Scores) -> Scores:
    return Scores(native.loss, native.accuracy, native.mean_absolute_error)


def _epoch(native: _core.Epoch) -> Epoch:
    validation = None if native.validation is None else _scores(native.validation)
    return Epoch(native.number, _scores(native.training), validation)


def _scored(native: _core.ScoredExample) -> ScoredExample:
    source, text, *rest = native.contents()
    return ScoredExample(os.fsdecode(source), text.decode(errors="replace"), *rest)  # type: ignore[arg-type]


class Evaluation:
    """How a model does on some examples."""

    def __init__(self, native: _core.Evaluation) -> None:
        self._native = native
        self.task = _task.from_native(native.task)
        """With all that was worked out."""
        self.examples = native.examples
        self.scores = _scores(native.scores)
        self.confusion = native.confusion
        """How often each true class, the first number, was taken for each class."""
        self.worst = [_scored(one) for one in native.worst]
        """Up to 24, from the greatest loss down."""

    def page(self, title: str = "Evaluation") -> str:
        """All of it as one HTML page."""
        return _core.report_page(title, self._native, "examples", [], 0)

    def __repr__(self) -> str:
        return f"<Evaluation of {self.examples} examples: {self.scores}>"


@dataclass(frozen=True)
class FitResult:
    """What `fit` has made."""

    model: Model
    """With its task, and with adapters merged."""
    history: list[Epoch]
    kept_epoch: int
    validation: Evaluation | None


class FitOptions(TypedDict, total=False):
    """The further keywords of `fit`. They mean what the flags of `rillet train` do."""

    new_head: bool
    head_features: str
    base_rate: float
    freeze: Sequence[str]
    inference_mode: bool
    regularizers: bool
    training_signature: str
    move_statistics: bool
    epochs: int
    batch: int
    accumulate: int
    shuffle: int
    seed: int
    augment: Sequence[Literal["flip", "rotate", "shift", "zoom", "brightness", "contrast"]]
    class_weights: Mapping[str, float]
    balance_classes: bool
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop", "adagrad", "adadelta"]
    learning_rate: float
    warmup: float
    decay: Literal["none", "linear", "cosine"]
    momentum: float
    clip_norm: float
    validation_split: float
    patience: int
    output: Path
    checkpoint_every: int
    resume: bool
    in_place: bool
    log: Path


def _lora_options(
    rank: int, alpha: float | None, weights: str | Sequence[str], seed: int
) -> _core.LoraOptions:
    options = _core.LoraOptions()
    options.rank, options.seed = rank, seed
    options.weights = [weights] if isinstance(weights, str) else list(weights)
    if alpha is not None:
        options.alpha = alpha
    return options


def _say(note: str) -> None:
    print(note, file=sys.stderr)


def fit(
    model: Model,
    data: Data,
    task: Task | None = None,
    *,
    validation: Data | None = None,
    lora: int | None = None,
    lora_alpha: float | None = None,
    lora_weights: str | Sequence[str] = (),
    verbose: bool = False,
    on_epoch: Callable[[Epoch], object] | None = None,
    **options: Unpack[FitOptions],
) -> FitResult:
    """Trains `model`, whose variables may change. `lora` is the rank of adapters to train instead.

    With `verbose`, it says what it chooses and shows its progress. If there is an `output`, Ctrl-C
    saves a checkpoint first.
    """
    if unknown := set(options) - set(FitOptions.__annotations__):
        raise TypeError(f"fit has no option {', '.join(sorted(unknown))}")
    native = _core.FitOptions()
    native.task = _task.to_native(task)
    for name, value in options.items():
        is_sole = name in ("freeze", "augment") and isinstance(value, str)
        if value is not None:
            setattr(
                native,
                name,
                os.fspath(value)
                if isinstance(value, os.PathLike)
                else [value]
                if is_sole
                else value,
            )
    if lora is not None:
        native.lora = _lora_options(lora, lora_alpha, lora_weights, native.seed)
    if validation is not None:
        native.validation = Examples(validation)._native
    if verbose:
        native.notes, native.show_progress = _say, True

    def report(epoch: _core.Epoch) -> None:
        if verbose and epoch.validation is not None:
            _say(f"epoch {epoch.number} validation {_scores(epoch.validation)}")
        if on_epoch is not None:
            on_epoch(_epoch(epoch))

    native.on_epoch = report
    result = _core.fit(model._native, Examples(data)._native, native)
    evaluation = None if result.validation is None else Evaluation(result.validation)
    history = [_epoch(epoch) for epoch in result.history]
    return FitResult(Model(result.model), history, result.kept_epoch, evaluation)


def _arguments(
    model: Model, data: Data, task: Task | None, batch: int | None
) -> tuple[_core.Model, _core.Examples, _core.EvaluateOptions]:
    return (
        model._native,
        Examples(data)._native,
        _core.EvaluateOptions(_task.to_native(task), batch, None),
    )


def evaluate(
    model: Model, data: Data, task: Task | None = None, *, batch: int | None = None
) -> Evaluation:
    """Scores the model on labelled examples. It changes no variable."""
    return Evaluation(_core.evaluate(*_arguments(model, data, task, batch)))


def predict(
    model: Model, data: Data, task: Task | None = None, *, batch: int | None = None
) -> Dataset:
    """The outputs, a batch at a time. Named classes add "prediction" and "probability"."""
    return Dataset(_core.predict(*_arguments(model, data, task, batch)))


def save_predictions(
    path: Path, model: Model, data: Data, task: Task | None = None, *, batch: int | None = None
) -> None:
    """Writes a CSV file with a row for each example: its own columns, and what `predict` gives."""
    _core.save_predictions(os.fspath(path), *_arguments(model, data, task, batch))


def with_new_head(
    model: Model,
    units: int,
    *,
    activation: Literal["softmax", "sigmoid", "linear"] = "softmax",
    features: str = "",
    signature: str = "",
    output: str = "",
) -> tuple[Model, list[Variable]]:
    """A model that ends in a new dense layer, and that layer's kernel and bias.

    It reads the tensor `features`. By default a last dense layer makes way, or it reads the output.
    """
    native, head = _core.with_new_head(
        model._native, units, activation, features, signature, output
    )
    return Model(native), [_variable.from_native(one) for one in head]


class Lora:
    """Low-rank adapters beside the dense layers and convolutions whose weights match a pattern."""

    def __init__(
        self,
        model: Model,
        rank: int = 8,
        *,
        alpha: float | None = None,
        weights: str | Sequence[str] = (),
        signature: str = "",
        seed: int = 0,
    ) -> None:
        options = _lora_options(rank, alpha, weights, seed)
        options.signature = signature
        self._native = _core.Lora.of(model._native, options)
        self.model = Model(self._native.model())
        """The signature with the adapters in it. It shares the original's variables."""
        self.variables = [_variable.from_native(one) for one in self._native.variables()]
        """Two for each adapted weight."""
        self.merges_whole = self._native.merges_whole()
        """Whether each can be added to its weight without a loss. A narrow or tied one cannot."""

    def merge(self) -> Model:
        """Adds the adapters to the weights that take them, and gives the model with the rest."""
        return Model(self._native.merge())
