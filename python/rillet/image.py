"""Images, shaped [height, width, channels]. A file's contents are a scalar string, or `bytes`."""

from typing import Literal, TypeAlias, get_args

from ._dtypes import DType, DTypeLike, as_dtype
from ._operands import choice, routine
from ._tensor import Tensor, TensorLike

__all__ = [
    "convert", "decode", "encode_jpeg", "encode_png", "resize",
]  # fmt: skip


ResizeMethod: TypeAlias = Literal[
    "nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchell"
]


def decode(contents: TensorLike, *, channels: int = 0, dtype: DTypeLike = DType.uint8) -> Tensor:
    """Decodes a PNG, JPEG, BMP, GIF or WebP, or its first frame. 0 channels means the file's."""
    return routine("image.decode", [contents], channels=channels, dtype=as_dtype(dtype).value)


def encode_png(image: TensorLike) -> Tensor:
    """Encodes 1 to 4 channels of uint8, uint16, or floats in [0, 1]."""
    return routine("image.encode_png", [image])


def encode_jpeg(image: TensorLike, *, quality: int = 95) -> Tensor:
    """Encodes 1 or 3 channels of uint8, or floats in [0, 1]."""
    return routine("image.encode_jpeg", [image], quality=quality)


def convert(images: TensorLike, dtype: DTypeLike) -> Tensor:
    """Converts to `dtype`. Floating colours lie in [0, 1], and integers reach their maximum."""
    return routine("image.convert", [images], dtype=as_dtype(dtype).value)


def resize(
    images: TensorLike,
    size: TensorLike,
    method: ResizeMethod = "bilinear",
    *,
    antialias: bool = False,
) -> Tensor:
    """Resizes an image or a batch as `tf.image.resize` does. All but "nearest" give float32."""
    number = choice("method", method, get_args(ResizeMethod))
    return routine("image.resize", [images], [size], method=number, antialias=antialias)
