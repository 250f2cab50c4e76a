"""Keras's image classifiers, with fewer blocks where the architecture can be told so."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras.src.applications import convnext, densenet
from recording import Array, Served, calibrated, served
from tf_keras.src.applications import nasnet, regnet

SIZE = 80
OPTIONS = {
    "weights": None,
    "input_shape": (SIZE, SIZE, 3),
    "classes": 10,
    "classifier_activation": None,
}


def images(count: int) -> Array:
    return np.random.uniform(0, 255, (count, SIZE, SIZE, 3)).astype(np.float32)


def classifier(model: tf.Module, differentiate: bool = True) -> Served:
    calibrated(model, images(8))
    return Served(
        lambda image: {"logits": model(image, training=False)},
        {"image": images(2)},
        wrt=["image"] if differentiate else [],
        # Rounding can move one of the many rectifiers across its kink.
        gradient_tolerance=0.05,
    )


@served
def keras3_convnext() -> Served:
    sizes = {"depths": [1, 1, 2, 1], "projection_dims": [16, 32, 48, 64]}
    return classifier(convnext.ConvNeXt(**sizes, layer_scale_init_value=0.5, **OPTIONS))


@served
def keras3_densenet() -> Served:
    return classifier(densenet.DenseNet([2, 3, 3, 2], **OPTIONS))


@served
def keras3_mobilenet_v3() -> Served:
    return classifier(keras.applications.MobileNetV3Small(**OPTIONS))


@served
def keras3_efficientnet_v2() -> Served:
    return classifier(keras.applications.EfficientNetV2B0(**OPTIONS))


@served
def keras3_inception_v3() -> Served:
    return classifier(keras.applications.InceptionV3(**OPTIONS), differentiate=False)


@served
def keras2_xception() -> Served:
    return classifier(tf_keras.applications.Xception(**OPTIONS), differentiate=False)


@served
def keras2_nasnet() -> Served:
    sizes = {"penultimate_filters": 384, "num_blocks": 1, "stem_block_filters": 16}
    return classifier(nasnet.NASNet(**sizes, **OPTIONS))


@served
def keras2_regnet() -> Served:
    sizes = {"depths": [1, 1, 2, 1], "widths": [24, 56, 64, 96], "group_width": 8}
    return classifier(regnet.RegNet(**sizes, block_type="Y", default_size=SIZE, **OPTIONS))
