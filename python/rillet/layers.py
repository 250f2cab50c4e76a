"""Functions of a tensor that own their variables, which they make on their first call.

They are those of C++, with Keras's layouts and defaults. The channels come last.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias, TypedDict, Unpack

from . import _core, _variable
from ._dtypes import DType, DTypeLike, as_dtype, from_number
from ._operands import choice, integers, to_handle
from ._state import weakly
from ._tensor import Tensor, TensorLike, from_handle
from ._variable import Variable
from .nn import PerAxis

__all__ = [
    "AdaptiveAvgPool", "AdaptiveMaxPool", "AlphaDropout", "AvgPool1D", "AvgPool2D", "AvgPool3D",
    "BatchNormalization", "Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D",
    "Conv3DTranspose", "Cropping", "Dense", "DepthwiseConv1D", "DepthwiseConv2D", "Dropout",
    "EinsumDense", "Embedding", "Flatten", "GRU", "GaussianDropout", "GaussianNoise",
    "GlobalAvgPool", "GlobalMaxPool", "GroupNormalization", "LSTM", "Layer", "LayerNormalization",
    "MaxPool1D", "MaxPool2D", "MaxPool3D", "MultiHeadAttention", "PReLU", "Parallel",
    "RMSNormalization", "RandomBrightness", "RandomContrast", "RandomFlip", "RandomRotation",
    "RandomTranslation", "RandomZoom", "Residual", "SeparableConv1D", "SeparableConv2D",
    "Sequential", "SimpleRNN", "TimeDistributed", "UpSampling", "Weights", "ZeroPadding",
]  # fmt: skip

Function: TypeAlias = Callable[[Tensor], TensorLike]
Initializer: TypeAlias = str | Callable[[tuple[int, ...], DType], TensorLike]

_INITIALIZERS = [
    "zeros", "ones", "uniform", "normal", "truncated_normal", "glorot_uniform", "glorot_normal",
    "he_uniform", "he_normal", "orthogonal",
]  # fmt: skip


class Weights(TypedDict, total=False):
    """The keywords of dense layers and convolutions."""

    activation: Function
    use_bias: bool
    kernel_initializer: Initializer
    """A name such as "he_normal", or a function of the shape and the dtype."""
    bias_initializer: Initializer
    name: str


class _Callback:
    """A user's function in the library's terms. A layer holds it, and the library only weakly."""

    def __init__(self, function: Callable[..., TensorLike]) -> None:
        self._function = function

    def apply(self, x: _core.Tensor) -> _core.Tensor:
        return to_handle(self._function(from_handle(x)))

    def initialize(self, shape: tuple[int | None, ...] | None, dtype: int) -> _core.Tensor:
        return to_handle(self._function(shape, from_number(dtype)), from_number(dtype))


def _mask(mask: TensorLike | None) -> list[_core.Tensor]:
    return [] if mask is None else [to_handle(mask, DType.bool)]


class Layer:
    """Any layer. `Layer(function)` is one without variables."""

    _native: _core.Layer
    _held: tuple[object, ...] = ()

    def __init__(self, function: Function) -> None:
        self._native = _core.function_layer(weakly(self._hold(function).apply))

    def __call__(
        self, x: TensorLike, *, training: bool = False, mask: TensorLike | None = None
    ) -> Tensor:
        """`training` is for dropout and batch statistics. `mask` is false at padding."""
        return from_handle(self._native.call(to_handle(x), training, _mask(mask)))

    def build(self, shape: Sequence[int | None], dtype: DTypeLike = DType.float32) -> None:
        """Makes the variables for a batch of this shape, for example to restore a checkpoint."""
        self._native.build(as_dtype(dtype).value, tuple(shape))

    @property
    def variables(self) -> list[Variable]:
        """Each once, in the order of the layers. There are none until it is built."""
        return [_variable.from_native(native) for native in self._native.variables()]

    @property
    def trainable_variables(self) -> list[Variable]:
        """Those of `variables` that optimisers update."""
        return [variable for variable in self.variables if variable.trainable]

    def set_trainable(self, trainable: bool) -> None:
        """Freezes or thaws the weights of a layer that is built."""
        self._native.set_trainable(trainable)

    def _hold(self, function: Callable[..., TensorLike]) -> _Callback:
        callback = _Callback(function)
        self._held += (callback,)
        return callback

    def _initializer(
        self, given: Initializer
    ) -> str | Callable[[tuple[int | None, ...] | None, int], _core.Tensor]:
        if isinstance(given, str):
            return _INITIALIZERS[choice("an initializer", given, _INITIALIZERS)]
        return weakly(self._hold(given).initialize)

    def _weights(self, given: Weights, name: str) -> _core.DenseOptions:
        if unknown := set(given) - set(Weights.__annotations__):
            raise TypeError(f"{type(self).__name__} has no option {', '.join(sorted(unknown))}")
        activation = given.get("activation")
        return _core.DenseOptions(
            None if activation is None else weakly(self._hold(activation).apply),
            given.get("use_bias", True),
            self._initializer(given.get("kernel_initializer", "glorot_uniform")),
            self._initializer(given.get("bias_initializer", "zeros")),
            given.get("name", name),
        )

    @classmethod
    def _kind(cls) -> str:
        """The name of the class here that it is, or derives from."""
        return next(base.__name__ for base in cls.__mro__ if base.__module__ == __name__)


class Dense(Layer):
    """`activation(x @ kernel + bias)` along the last axis."""

    def __init__(self, units: int, **weights: Unpack[Weights]) -> None:
        self._native = _core.dense_layer(units, self._weights(weights, "dense"))


class EinsumDense(Layer):
    """A product by `equation`. `output` has the result's sizes after the batch."""

    def __init__(
        self,
        equation: str,
        output: Sequence[int | None],
        bias_labels: str = "",
        **weights: Unpack[Weights],
    ) -> None:
        options = self._weights(weights, "dense")
        self._native = _core.einsum_layer(equation, tuple(output), bias_labels, options)


class Embedding(Layer):
    """Replaces each integer by that row of a table."""

    def __init__(
        self,
        rows: int,
        width: int,
        *,
        initializer: Initializer = "uniform",
        name: str = "embedding",
    ) -> None:
        self._native = _core.embedding_layer(rows, width, self._initializer(initializer), name)


class _Convolution(Layer):
    def __init__(
        self,
        filters: int,
        size: PerAxis,
        *,
        strides: PerAxis = 1,
        padding: Literal["valid", "same", "causal"] = "valid",
        dilations: PerAxis = 1,
        groups: int = 1,
        **weights: Unpack[Weights],
    ) -> None:
        choice("padding", padding, ["valid", "same", "causal"])
        geometry = integers(size), integers(strides), padding, integers(dilations), groups
        self._native = _core.convolution_layer(
            self._kind(), filters, *geometry, self._weights(weights, "conv")
        )


class Conv1D(_Convolution):
    """A convolution of sequences."""


class Conv2D(_Convolution):
    """A convolution of images."""


class Conv3D(_Convolution):
    """A convolution of volumes."""


class Conv1DTranspose(_Convolution):
    """The transpose of `Conv1D`."""


class Conv2DTranspose(_Convolution):
    """The transpose of `Conv2D`."""


class Conv3DTranspose(_Convolution):
    """The transpose of `Conv3D`."""


class DepthwiseConv1D(_Convolution):
    """Gives each channel `filters` filters of its own."""


class DepthwiseConv2D(_Convolution):
    """Gives each channel `filters` filters of its own."""


class SeparableConv1D(_Convolution):
    """A depthwise convolution, and then one of size 1."""


class SeparableConv2D(_Convolution):
    """A depthwise convolution, and then one of size 1."""


class _Pooling(Layer):
    def __init__(
        self,
        size: PerAxis,
        *,
        strides: PerAxis | None = None,
        padding: Literal["valid", "same"] = "valid",
    ) -> None:
        is_same = choice("padding", padding, ["valid", "same"]) == 1
        steps = integers(size if strides is None else strides)
        self._native = _core.pooling_layer(self._kind(), integers(size), steps, is_same)


class MaxPool1D(_Pooling):
    """The maximum of each window. By default they do not overlap."""


class MaxPool2D(_Pooling):
    """The maximum of each window. By default they do not overlap."""


class MaxPool3D(_Pooling):
    """The maximum of each window. By default they do not overlap."""


class AvgPool1D(_Pooling):
    """The mean of each window. By default they do not overlap."""


class AvgPool2D(_Pooling):
    """The mean of each window. By default they do not overlap."""


class AvgPool3D(_Pooling):
    """The mean of each window. By default they do not overlap."""


class _Plain(Layer):
    def __init__(self) -> None:
        self._native = _core.reshaping_layer(self._kind(), [])


class GlobalMaxPool(_Plain):
    """The maximum over all spatial axes."""


class GlobalAvgPool(_Plain):
    """The mean over all spatial axes."""


class Flatten(_Plain):
    """Joins all axes but that of the batch."""


class _Sized(Layer):
    def __init__(self, size: PerAxis) -> None:
        self._native = _core.reshaping_layer(self._kind(), integers(size))


class AdaptiveMaxPool(_Sized):
    """Pools each spatial axis to `size`, by maxima."""


class AdaptiveAvgPool(_Sized):
    """Pools each spatial axis to `size`, by means."""


class UpSampling(_Sized):
    """Repeats each element `size` times along each spatial axis."""


class _Margins(Layer):
    def __init__(self, margins: Sequence[tuple[int, int]]) -> None:
        numbers = [number for before, after in margins for number in (before, after)]
        self._native = _core.reshaping_layer(self._kind(), numbers)


class ZeroPadding(_Margins):
    """Adds zeros before and after each spatial axis."""


class Cropping(_Margins):
    """Cuts elements off before and after each spatial axis."""


class PReLU(Layer):
    """A rectifier whose negative slope is learnt, and shared along `shared_axes`."""

    def __init__(self, shared_axes: Sequence[int] = ()) -> None:
        self._native = _core.reshaping_layer("PReLU", shared_axes)


class BatchNormalization(Layer):
    """Normalises by the batch in training, and otherwise by moving averages."""

    def __init__(
        self,
        *,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        scale: bool = True,
        center: bool = True,
        name: str = "batch_normalization",
    ) -> None:
        self._native = _core.normalization_layer(
            self._kind(), [axis], epsilon, scale, center, name, momentum
        )


class LayerNormalization(Layer):
    """Normalises each example by its own mean and variance over `axes`."""

    def __init__(
        self,
        *,
        axes: PerAxis = -1,
        epsilon: float = 1e-3,
        scale: bool = True,
        center: bool = True,
        name: str = "layer_normalization",
    ) -> None:
        self._native = _core.normalization_layer(
            self._kind(), integers(axes), epsilon, scale, center, name, 0
        )


class RMSNormalization(LayerNormalization):
    """Divides each example by its root mean square."""


class GroupNormalization(Layer):
    """Normalises each example's channels in groups."""

    def __init__(
        self,
        groups: int,
        *,
        epsilon: float = 1e-3,
        scale: bool = True,
        center: bool = True,
        name: str = "group_normalization",
    ) -> None:
        self._native = _core.normalization_layer(
            self._kind(), [-1], epsilon, scale, center, name, groups
        )


class _Noise(Layer):
    def __init__(
        self, rate: float, *, shared_axes: Sequence[int] = (), seed: int | None = None
    ) -> None:
        self._native = _core.noise_layer(self._kind(), rate, shared_axes, seed)


class Dropout(_Noise):
    """In training, drops a share of the elements and scales the rest."""


class AlphaDropout(_Noise):
    """The dropout that keeps the mean and the variance after `selu`."""


class GaussianDropout(_Noise):
    """In training, multiplies by normal noise."""


class GaussianNoise(_Noise):
    """In training, adds normal noise whose standard deviation is `rate`."""


class _Recurrent(Layer):
    _native: _core.Recurrent

    def __init__(
        self,
        units: int,
        *,
        return_sequences: bool = False,
        reverse: bool = False,
        use_bias: bool = True,
        dropout: float = 0,
        recurrent_dropout: float = 0,
        name: str = "",
    ) -> None:
        self._native = _core.recurrent_layer(
            self._kind(),
            units,
            return_sequences,
            reverse,
            use_bias,
            dropout,
            recurrent_dropout,
            name,
        )

    def run(
        self,
        x: TensorLike,
        state: Sequence[TensorLike] = (),
        *,
        training: bool = False,
        mask: TensorLike | None = None,
    ) -> tuple[Tensor, list[Tensor]]:
        """Goes on from an earlier state, and gives the output and the last state."""
        output, last = self._native.run(
            to_handle(x), [to_handle(one) for one in state], training, _mask(mask)
        )
        return from_handle(output), [from_handle(one) for one in last]


class LSTM(_Recurrent):
    """Long short-term memory over [batch, time, features]."""


class GRU(_Recurrent):
    """Gated recurrent units over [batch, time, features]."""


class SimpleRNN(_Recurrent):
    """A plain recurrent layer over [batch, time, features]."""


class MultiHeadAttention(Layer):
    """Scaled dot-product attention. As a plain layer, a sequence attends to itself."""

    _native: _core.MultiHeadAttention

    def __init__(
        self,
        heads: int,
        key_size: int,
        *,
        causal: bool = False,
        dropout: float = 0,
        use_bias: bool = True,
        name: str = "attention",
    ) -> None:
        self._native = _core.MultiHeadAttention.of(heads, key_size, causal, dropout, use_bias, name)

    def attend(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        *,
        training: bool = False,
        mask: TensorLike | None = None,
    ) -> Tensor:
        """Attends from one sequence to another."""
        given = to_handle(query), to_handle(key), to_handle(value)
        return from_handle(self._native.attend(*given, training, _mask(mask)))


class RandomFlip(Layer):
    """In training, mirrors half of the images."""

    def __init__(self, *, horizontal: bool = True, vertical: bool = True) -> None:
        self._native = _core.random_flip_layer(horizontal, vertical)


class _RandomChange(Layer):
    def __init__(self, low: float, high: float, *, colours: tuple[float, float] = (0, 255)) -> None:
        self._native = _core.random_image_layer(self._kind(), (low, high), colours)


class RandomRotation(_RandomChange):
    """In training, turns each image by from `low` to `high` whole turns."""


class RandomTranslation(_RandomChange):
    """In training, shifts each image by such shares of its size."""


class RandomZoom(_RandomChange):
    """In training, shows 1 + the draw times as much of each image."""


class RandomBrightness(_RandomChange):
    """In training, adds such a share of the range of `colours`."""


class RandomContrast(_RandomChange):
    """In training, scales each channel's distance from its mean by such a factor."""


class _Composite(Layer):
    def __init__(self, layers: Iterable[Layer | Function]) -> None:
        self.layers = tuple(one if isinstance(one, Layer) else Layer(one) for one in layers)
        self._native = _core.composite_layer(self._kind(), [one._native for one in self.layers])


class Sequential(_Composite):
    """Applies layers, or plain functions, one after another."""


class Parallel(_Composite):
    """Gives the input to each layer, and joins the results along their last axis."""


class TimeDistributed(_Composite):
    """Applies a layer to each step of [batch, time, ...]."""

    def __init__(self, layer: Layer | Function) -> None:
        super().__init__([layer])


class Residual(_Composite):
    """`body(x) + x`, or `body(x) + shortcut(x)`."""

    def __init__(self, body: Layer | Function, shortcut: Layer | Function | None = None) -> None:
        super().__init__([body] if shortcut is None else [body, shortcut])
