"""Streams of examples, which are read from files as they are needed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from . import _core
from ._dtypes import DType, DTypeLike, as_dtype
from ._model import Path
from ._operands import to_handle
from ._tensor import Tensor, TensorLike, TensorSpec, from_handle

__all__ = ["Dataset", "DatasetReader", "image_folder_classes"]


def _handles(element: Mapping[str, TensorLike]) -> dict[str, _core.Tensor]:
    return {name: to_handle(value) for name, value in element.items()}


def _tensors(element: Mapping[str, _core.Tensor]) -> dict[str, Tensor]:
    return {name: from_handle(handle) for name, handle in element.items()}


def _paths(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: os.fspath(path) for name, path in files.items()}


class Dataset:
    """A recipe for a sequence of dictionaries of tensors. A `for` loop takes its first epoch."""

    def __init__(self, native: _core.Dataset) -> None:
        self._native = native

    @staticmethod
    def from_tensors(tensors: Mapping[str, TensorLike]) -> Dataset:
        """Element i holds row i of each."""
        return Dataset(_core.Dataset.from_tensors(_handles(tensors)))

    @staticmethod
    def from_npy(files: Mapping[str, Path]) -> Dataset:
        """The rows of NumPy's files, by name."""
        return Dataset(_core.Dataset.from_npy(_paths(files)))

    @staticmethod
    def from_npz(path: Path, keys: Sequence[str] = ()) -> Dataset:
        """The rows of an archive's arrays with these keys, or else of all."""
        return Dataset(_core.Dataset.from_npz(os.fspath(path), keys))

    @staticmethod
    def from_idx(files: Mapping[str, Path]) -> Dataset:
        """The rows of files of MNIST's kind, with or without gzip."""
        return Dataset(_core.Dataset.from_idx(_paths(files)))

    @staticmethod
    def from_tfrecord(paths: Path | Sequence[Path]) -> Dataset:
        """The records of each file in turn, as the string "record"."""
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        return Dataset(_core.Dataset.from_tfrecord([os.fspath(path) for path in paths]))

    @staticmethod
    def from_examples(path: Path, features: Mapping[str, TensorSpec]) -> Dataset:
        """The named features of each example in an .npz or a TFRecord file."""
        specs = {name: spec._native() for name, spec in features.items()}
        return Dataset(_core.Dataset.from_examples(os.fspath(path), specs))

    @staticmethod
    def from_image_folder(
        path: Path,
        *,
        channels: int = 3,
        size: tuple[int, int] = (0, 0),
        dtype: DTypeLike = DType.uint8,
    ) -> Dataset:
        """Each "image" of the subfolders, sorted, and as "label" its subfolder's number."""
        return Dataset(
            _core.Dataset.from_image_folder(os.fspath(path), channels, *size, as_dtype(dtype).value)
        )

    def map(self, transform: Callable[[dict[str, Tensor]], Mapping[str, TensorLike]]) -> Dataset:
        """Applies a function to each element. A later `prefetch` calls it on another thread."""
        return Dataset(self._native.map(lambda element: _handles(transform(_tensors(element)))))

    def shuffle(self, buffer_size: int, seed: int = 0) -> Dataset:
        """Draws from the next `buffer_size` elements, as the seed and the epoch decide."""
        return Dataset(self._native.shuffle(buffer_size, seed))

    def batch(self, size: int, *, drop_remainder: bool = False) -> Dataset:
        """Stacks each `size` elements, whose shapes must be equal."""
        return Dataset(self._native.batch(size, False, drop_remainder))

    def padded_batch(self, size: int, *, drop_remainder: bool = False) -> Dataset:
        """The same for elements whose sizes differ, which are filled up with zeros."""
        return Dataset(self._native.batch(size, True, drop_remainder))

    def shard(self, count: int, index: int, *, drop_remainder: bool = False) -> Dataset:
        """Element `index` of each `count`."""
        return Dataset(self._native.shard(count, index, drop_remainder))

    def prefetch(self, count: int) -> Dataset:
        """Prepares up to `count` elements ahead, on a thread of its own."""
        return Dataset(self._native.prefetch(count))

    @property
    def size(self) -> int | None:
        """The number of elements in an epoch. TFRecord files do not tell it."""
        return self._native.size()

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        return iter(DatasetReader(self, seed=0))


class DatasetReader:
    """Goes through a dataset, epoch after epoch. A `for` loop takes the rest of the current one."""

    def __init__(
        self, dataset: Dataset, start: tuple[int, int] | None = None, *, seed: int = 1
    ) -> None:
        """`start` is an epoch and an index, as `TrainingCheckpoint.restore` gives them.

        With those and the global seed, `seed` decides what a `map` draws. For 0 it is a new one.
        """
        self._native = _core.DatasetReader(dataset._native, (*(start or (0, 0)), seed))

    @property
    def position(self) -> tuple[int, int]:
        """The number of finished epochs, and of the elements taken in the current one."""
        return self._native.position()[:2]

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        while (element := self._native.next()) is not None:
            yield _tensors(element)


def image_folder_classes(path: Path) -> list[str]:
    """The names of the subfolders, sorted."""
    return _core.image_folder_classes(os.fspath(path))
