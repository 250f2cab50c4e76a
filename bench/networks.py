"""The Keras models of the benchmark, apart from those that come with Keras."""

import keras
from keras import layers


def mlp() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((784,)),
            layers.Dense(256, activation="relu"),
            layers.Dense(128, activation="relu"),
            layers.Dense(10),
        ]
    )


def tabular() -> keras.Model:
    hidden = [layers.Dense(width, activation="tanh") for width in (64, 64, 32)]
    return keras.Sequential([keras.Input((32,)), *hidden, layers.Dense(4, activation="softmax")])


def cnn() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPool2D(),
            layers.Conv2D(64, 3, padding="same", activation="relu"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dense(10),
        ]
    )


def resnet20() -> keras.Model:
    def conv(x: keras.KerasTensor, width: int, stride: int = 1, size: int = 3) -> keras.KerasTensor:
        x = layers.Conv2D(width, size, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization()(x)

    image = keras.Input((32, 32, 3))
    x = layers.ReLU()(conv(image, 16))
    for width in (16, 32, 64):
        for _ in range(3):
            stride = 1 if x.shape[-1] == width else 2
            skip = x if stride == 1 else conv(x, width, stride, 1)
            x = layers.ReLU()(skip + conv(layers.ReLU()(conv(x, width, stride)), width))
    return keras.Model(image, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def encoder(depth: int, width: int, heads: int, length: int, vocabulary: int) -> keras.Model:
    tokens = keras.Input((length,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(vocabulary, width)(tokens))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        wide = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(wide))
    return keras.Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))


def lstm() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((100, 64)),
            layers.LSTM(128, return_sequences=True),
            layers.LSTM(128),
            layers.Dense(10),
        ]
    )


def deep_mlp(depth: int) -> keras.Model:
    x = features = keras.Input((64,))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.Dense(64, activation="tanh")(x))
    return keras.Model(features, layers.Dense(10)(x))


def unet(side: int, axes: int) -> keras.Model:
    conv, up, pool = (
        getattr(layers, name)
        for name in (f"Conv{axes}D", f"Conv{axes}DTranspose", f"MaxPool{axes}D")
    )

    def block(x: keras.KerasTensor, width: int) -> keras.KerasTensor:
        for _ in range(2):
            x = layers.LeakyReLU()(layers.GroupNormalization(8)(conv(width, 3, padding="same")(x)))
        return x

    x = image = keras.Input((*[side] * axes, 1))
    skips = []
    for width in (16, 32, 64):
        skips.append(block(x, width))
        x = pool()(skips[-1])
    x = block(x, 128)
    for skip in reversed(skips):
        x = block(layers.Concatenate()([up(skip.shape[-1], 2, 2)(x), skip]), skip.shape[-1])
    return keras.Model(image, conv(2, 1)(x))


def wavenet() -> keras.Model:
    sound = keras.Input((4096, 1))
    x, total = layers.Conv1D(32, 1)(sound), 0
    for depth in range(10):
        gate, signal = (
            layers.Conv1D(32, 3, padding="causal", dilation_rate=2**depth, activation=activation)(x)
            for activation in ("sigmoid", "tanh")
        )
        out = layers.Conv1D(32, 1)(gate * signal)
        x, total = x + out, total + out
    return keras.Model(sound, layers.Conv1D(1, 1)(layers.ReLU()(total)))


def recommender(rows: int) -> keras.Model:
    ids = keras.Input((16,), dtype="int32")
    fields = keras.ops.stack([layers.Embedding(rows, 32)(ids[:, i]) for i in range(16)], 1)
    pairs = layers.Flatten()(layers.Dot(2)([fields, fields]))
    x = layers.Concatenate()([pairs, layers.Flatten()(fields)])
    for width in (256, 128):
        x = layers.Dense(width, activation="relu")(x)
    return keras.Model(ids, layers.Dense(10)(x))


def masked_gru() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((80,), dtype="int32"),
            layers.Embedding(5000, 64, mask_zero=True),
            layers.Bidirectional(layers.GRU(96)),
            layers.Dense(10),
        ]
    )


def small_mobilenet() -> keras.Model:
    return keras.applications.MobileNetV2(
        (96, 96, 3), 0.5, weights=None, classes=10, classifier_activation=None
    )
