"""Small models that together use each built-in layer of Keras 2 and 3, with varied arguments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

ROWS, SEQUENCE, IMAGE, VOLUME = (6,), (7, 4), (9, 8, 4), (5, 6, 4, 2)
BY_RANK = {1: SEQUENCE, 2: IMAGE, 3: VOLUME}
BATCH = 3
FIRST = {"data_format": "channels_first"}


@dataclass
class Case:
    name: str
    #: From symbolic inputs to symbolic outputs.
    build: Callable
    inputs: list[np.ndarray]
    #: What is done to the model before it is saved.
    finish: Callable = lambda model: None
    tolerance: float = 1e-4


def reals(*shapes):
    return [np.random.normal(size=(BATCH, *shape)).astype(np.float32) for shape in shapes]


def tokens():
    """With padding at the end, in the middle and at the start."""
    return np.array([[3, 1, 4, 1, 5, 0, 0], [9, 2, 0, 6, 5, 3, 5], [0, 0, 8, 9, 7, 9, 3]], np.int32)


def plain_arguments():
    """A class, the shape of an example, and arguments."""
    yield "Dense", ROWS, {"units": 5, "activation": "relu"}
    yield "Dense", SEQUENCE, {"units": 3, "use_bias": False}
    yield "TernaryDense", ROWS, {"units": 5}
    yield "TernaryDense", ROWS, {"units": 5, "threshold": 0.1}
    einsum = {"equation": "abc,cde->abde", "output_shape": (None, 2, 3), "bias_axes": "de"}
    yield "EinsumDense", SEQUENCE, einsum
    yield "EinsumDense", IMAGE, {"equation": "...x,xy->...y", "output_shape": 5, "bias_axes": "y"}
    for rank, shape in BY_RANK.items():
        d = f"{rank}D"
        window = {"filters": 4, "kernel_size": 3}
        yield f"Conv{d}", shape, {**window, "strides": 2, "padding": "same", "activation": "tanh"}
        yield f"Conv{d}", shape, {**window, "kernel_size": 2, "dilation_rate": 2, "groups": 2}
        yield f"Conv{d}", shape, {**window, "kernel_size": 2, "dilation_rate": 3, "padding": "same"}
        yield f"Conv{d}Transpose", shape, {**window, "dilation_rate": 2, "padding": "same"}
        yield f"Conv{d}Transpose", shape, {**window, "strides": 2}
        yield f"Conv{d}Transpose", shape, {**window, "strides": 2, "padding": "same"}
        yield f"Conv{d}Transpose", shape, {**window, "strides": 3, "output_padding": 1}
        yield f"ConvLSTM{d}", (3, *shape), {**window, "padding": "same", "return_sequences": True}
        for kind in ("Max", "Average"):
            yield f"{kind}Pooling{d}", shape, {"pool_size": 2}
            yield f"{kind}Pooling{d}", shape, {"pool_size": 3, "strides": 2, "padding": "same"}
            yield f"Global{kind}Pooling{d}", shape, {}
            yield f"Global{kind}Pooling{d}", shape, {"keepdims": True, **FIRST}
            yield f"Adaptive{kind}Pooling{d}", shape, {"output_size": 2}
        margins = (1, 2) if rank == 1 else ((1, 2), (0, 1), (1, 0))[:rank]
        yield f"ZeroPadding{d}", shape, {"padding": margins}
        yield f"Cropping{d}", shape, {"cropping": margins}
        yield f"UpSampling{d}", shape, {"size": 2}
        yield f"SpatialDropout{d}", shape, {"rate": 0.5}
        if rank < 3:
            depthwise = {"kernel_size": 3, "depth_multiplier": 2, "padding": "same"}
            yield f"DepthwiseConv{d}", shape, {**depthwise, "strides": 2}
            yield f"SeparableConv{d}", shape, {**depthwise, "filters": 3, "dilation_rate": 2}
            yield f"LocallyConnected{d}", shape, {**window, "strides": 2}
    yield "Conv1D", SEQUENCE, {**window, "padding": "causal", "dilation_rate": 2}
    yield "Conv2D", IMAGE, {"filters": 3, "kernel_size": (3, 2), "strides": (1, 2), **FIRST}
    yield "ConvLSTM2D", (3, *IMAGE), {**window, "strides": 2, "go_backwards": True}
    yield "ZeroPadding2D", IMAGE, {"padding": (1, 2), **FIRST}
    for method in ("bilinear", "bicubic", "lanczos3"):
        yield "UpSampling2D", IMAGE, {"size": (2, 3), "interpolation": method}
    yield "Flatten", IMAGE, {}
    yield "Flatten", IMAGE, FIRST
    yield "Reshape", IMAGE, {"target_shape": (-1, 2, 4)}
    yield "Permute", IMAGE, {"dims": (3, 1, 2)}
    yield "RepeatVector", ROWS, {"n": 3}
    for kind in ("Identity", "Masking", "ActivityRegularization", "ELU", "LeakyReLU", "ReLU"):
        yield kind, SEQUENCE, {}
    for kind in ("PReLU", "Softmax", "ThresholdedReLU", "UnitNormalization", "RMSNormalization"):
        yield kind, SEQUENCE, {}
    yield "ELU", ROWS, {"alpha": 0.4}
    yield "ReLU", ROWS, {"max_value": 6.0}
    yield "ReLU", ROWS, {"max_value": 0.8, "negative_slope": 0.1, "threshold": 0.3}
    yield "PReLU", IMAGE, {"shared_axes": [1, 2]}
    yield "Softmax", IMAGE, {"axis": [1, 2]}
    yield "BatchNormalization", IMAGE, {"momentum": 0.8}
    yield "BatchNormalization", SEQUENCE, {"axis": 1, "scale": False, "epsilon": 0.1}
    yield "LayerNormalization", IMAGE, {"axis": [1, 3], "center": False}
    yield "LayerNormalization", SEQUENCE, {}
    yield "LayerNormalization", SEQUENCE, {"rms_scaling": True}
    yield "GroupNormalization", IMAGE, {"groups": 2}
    yield "GroupNormalization", IMAGE, {"groups": -1, "axis": 1}
    for kind in ("Dropout", "AlphaDropout", "GaussianDropout"):
        yield kind, SEQUENCE, {"rate": 0.3}
    yield "GaussianNoise", ROWS, {"stddev": 1.0}
    for kind in ("SimpleRNN", "GRU", "LSTM"):
        yield kind, SEQUENCE, {"units": 3, "dropout": 0.2}
        both = {"return_sequences": True, "return_state": True, "go_backwards": True}
        yield kind, SEQUENCE, {"units": 3, "use_bias": False, "activation": "relu", **both}
    yield (
        "GRU",
        SEQUENCE,
        {"units": 3, "reset_after": False, "recurrent_activation": "hard_sigmoid"},
    )


ACTIVATIONS = """celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh
    leaky_relu
    log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign
    sparse_plus sparse_sigmoid sparsemax squareplus swish tanh tanh_shrink""".split()


def preprocessing_arguments():
    """A class, an input, and arguments."""
    images = np.random.uniform(0, 255, (BATCH, 9, 8, 3)).astype(np.float32)
    yield "Rescaling", images, {"scale": [0.1, 0.2, 0.3], "offset": -1.0}
    yield "Normalization", images, {"mean": [1.0, 2.0, 3.0], "variance": [4.0, 5.0, 6.0]}
    yield "Normalization", images, {"axis": None, "mean": 2.0, "variance": 3.0, "invert": True}
    size = {"height": 5, "width": 6}
    yield "Resizing", images, size
    yield "Resizing", images, {**size, "interpolation": "nearest", "crop_to_aspect_ratio": True}
    yield "Resizing", images, {**size, "pad_to_aspect_ratio": True, "fill_value": 7.0}
    yield "CenterCrop", images, size
    yield "CenterCrop", images, {"height": 12, "width": 6}
    for kind in """AutoContrast RandomFlip Equalization Solarization RandAugment AugMix CutMix MixUp
        RandomColorJitter RandomElasticTransform RandomErasing RandomGaussianBlur RandomGrayscale
        RandomInvert RandomPerspective RandomShear""".split():
        yield kind, images, {}
    for (
        kind
    ) in """Rotation Brightness Contrast Hue Saturation Sharpness ColorDegeneration""".split():
        yield f"Random{kind}", images, {"factor": 0.3}
    yield "RandomZoom", images, {"height_factor": 0.2}
    yield "RandomTranslation", images, {"height_factor": 0.2, "width_factor": (0.1, 0.3)}
    (sound,) = reals((600,))
    mel = {"fft_length": 128, "sequence_stride": 50, "num_mel_bins": 10}
    yield "MelSpectrogram", sound, mel
    yield "MelSpectrogram", sound, {**mel, "sequence_length": 100, "power_to_db": False}
    for mode in ("log", "psd", "stft", "real"):
        stft = {"mode": mode, "frame_length": 24, "expand_dims": mode == "psd"}
        yield "STFTSpectrogram", sound.reshape(BATCH, -1, 2), stft
    words = np.array([["b", "zebra", "a", ""], ["c", "c", "yak", "a"], ["", "", "b", "x"]])
    texts = np.array([["The cat, the DOG."], ["a bird"], ["the dog saw the cat again"]])
    for mode in ("int", "one_hot", "multi_hot", "count"):
        chosen = {"output_mode": mode}
        column = slice(0, 1 if mode == "one_hot" else None)
        numbers = tokens()[:, column]
        yield "Discretization", sound[:, :5][:, column], {"bin_boundaries": [-0.5, 0, 1], **chosen}
        yield "Hashing", words[:, column], {"num_bins": 7, "mask_value": "", **chosen}
        yield "IntegerLookup", numbers, {"vocabulary": [9, 3, 5], "num_oov_indices": 2, **chosen}
        yield (
            "StringLookup",
            words[:, column],
            {"vocabulary": list("abc"), "mask_token": "", **chosen},
        )
        if mode != "int":
            yield "CategoryEncoding", numbers, {"num_tokens": 10, **chosen}
    yield "Hashing", tokens(), {"num_bins": 5, "salt": [1, 2]}
    yield "StringLookup", tokens(), {"vocabulary": list("abcde"), "invert": True}
    weighed = {"output_mode": "tf_idf", "idf_weights": [0.5, 1.5, 2.5]}
    yield "StringLookup", words, {"vocabulary": list("abc"), **weighed}
    for adapted in (
        {"output_sequence_length": 5},
        {"ngrams": 2, "output_mode": "count"},
        {"output_mode": "tf_idf"},
        {"split": "character", "standardize": "lower"},
        {"output_mode": "multi_hot", "max_tokens": 20, "pad_to_max_tokens": True},
    ):
        yield "TextVectorization", texts, {**adapted, "adapt": texts[:2]}
    yield "StringLookup", words, {"adapt": words[:2]}
    yield "IntegerLookup", tokens(), {"mask_token": 0, "adapt": tokens()[:2]}
    yield "Normalization", images, {"adapt": images}
    yield "Discretization", sound, {"num_bins": 4, "adapt": sound}


def single_layer_cases(keras) -> Iterator[Case]:
    plain = ((kind, reals(shape)[0], arguments) for kind, shape, arguments in plain_arguments())
    is_keras2 = keras.__name__.startswith("tf_keras")
    newer = {"rms_scaling", "pad_to_aspect_ratio"} if is_keras2 else set()
    for kind, x, arguments in (*plain, *preprocessing_arguments()):
        if not hasattr(keras.layers, kind) or newer & arguments.keys():
            continue

        def build(x, kind=kind, arguments=arguments):
            layer = getattr(keras.layers, kind)(
                **{k: v for k, v in arguments.items() if k != "adapt"}
            )
            if "adapt" in arguments:
                layer.adapt(arguments["adapt"])
            return layer(x)

        shown = ", ".join(f"{k}={v}" for k, v in arguments.items() if k != "adapt")
        yield Case(f"{kind}({shown})", build, [x], tolerance=1e-3 if "Spec" in kind else 1e-4)
    names = [name for name in ACTIVATIONS if hasattr(keras.activations, name)]
    yield Case(
        "activations", lambda x: [keras.layers.Activation(n)(3 * x) for n in names], reals(ROWS)
    )


def composite_cases(keras) -> Iterator[Case]:
    layers = keras.layers
    pair = reals(SEQUENCE, SEQUENCE)
    ids = [tokens(), tokens()[::-1].copy()]

    def embed(x):
        return layers.Embedding(10, 4, mask_zero=True)(x)

    def summed(x):
        """Shows the mask too."""
        return [x, layers.GlobalAveragePooling1D()(x)]

    for kind in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"):
        merge = getattr(layers, kind)
        yield Case(kind, lambda a, b, merge=merge: merge()([a, b]), pair)
        yield Case(f"masked {kind}", lambda a, b, m=merge: summed(m()([embed(a), embed(b)])), ids)
    yield Case("Add of ranks", lambda a, b: layers.Add()([a, b]), reals(SEQUENCE, (4,)))
    yield Case("Dot", lambda a, b: layers.Dot((1, 2), True)([a, b]), reals((4, 3), (5, 4)))
    yield Case("Dot of vectors", lambda a, b: layers.Dot(-1)([a, b]), reals(ROWS, ROWS))
    yield Case(
        "HashedCrossing", lambda a, b: layers.HashedCrossing(9)((a, b)), [i[:, :1] for i in ids]
    )
    yield Case(
        "SpectralNormalization",
        lambda x: layers.SpectralNormalization(layers.Dense(3))(x),
        reals(ROWS),
    )
    yield Case(
        "TimeDistributed", lambda x: layers.TimeDistributed(layers.Conv1D(3, 2))(x), reals(IMAGE)
    )
    yield Case(
        "layer as activation",
        lambda x: layers.Dense(3, activation=layers.LeakyReLU(0.1))(x),
        reals(ROWS),
    )

    for kind in (layers.SimpleRNN, layers.GRU, layers.LSTM):
        name = kind.__name__
        yield Case(
            f"masked {name}",
            lambda x, k=kind: summed(k(3, return_sequences=True)(embed(x))),
            ids[:1],
        )
        yield Case(
            f"masked backward {name}", lambda x, k=kind: k(3, go_backwards=True)(embed(x)), ids[:1]
        )
    for mode in ("concat", "sum", "ave", "mul", None):

        def both_ways(x, mode=mode):
            return layers.Bidirectional(layers.GRU(3, return_sequences=True), mode)(embed(x))

        yield Case(f"Bidirectional {mode}", both_ways, ids[:1])

    def decoder(a, b):
        _, *state = layers.Bidirectional(layers.LSTM(3, return_state=True))(embed(a))
        return layers.LSTM(3, return_sequences=True)(embed(b), initial_state=state[2:])

    def stacked(x):
        cells = [layers.LSTMCell(3), layers.GRUCell(2), layers.SimpleRNNCell(4), layers.GRUCell(2)]
        return layers.RNN(cells, return_sequences=True)(x)

    yield Case("initial state", decoder, ids)
    yield Case("stacked cells", stacked, pair[:1])
    yield Case("RNN of a cell", lambda x: layers.RNN(layers.LSTMCell(3))(x), pair[:1])
    yield Case(
        "Masking before LSTM",
        lambda x: layers.LSTM(2)(layers.Masking()(x)),
        [pair[0] * (tokens() > 0)[..., None]],
    )

    heads = layers.MultiHeadAttention
    yield Case("attention", lambda a, b: heads(2, 3, 5, output_shape=(2, 3))(a, b), pair)
    yield Case(
        "causal attention",
        lambda a: heads(2, 3, use_bias=False)(a, a, use_causal_mask=True),
        pair[:1],
    )
    yield Case("masked attention", lambda a, b: summed(heads(2, 3)(embed(a), embed(b))), ids)
    yield Case(
        "attention with dropout", lambda a, b: heads(2, 3, dropout=0.1)(embed(a), embed(b)), ids
    )
    yield Case(
        "attention scores",
        lambda a, b: heads(2, 3)(embed(a), embed(b), return_attention_scores=True),
        ids,
    )
    for axes in (None, 2):
        yield Case(
            f"attention over {axes}",
            lambda a, axes=axes: heads(2, 3, attention_axes=axes)(
                a, a, return_attention_scores=True
            ),
            reals(IMAGE),
        )
    for kind, arguments in (
        (layers.Attention, {}),
        (layers.Attention, {"use_scale": True, "score_mode": "concat"}),
        (layers.AdditiveAttention, {}),
    ):
        yield Case(
            f"{kind.__name__}({arguments})",
            lambda a, b, k=kind, given=arguments: k(**given)([embed(a), embed(b)]),
            ids,
        )

    def block():
        x = keras.Input(SEQUENCE)
        y = layers.Dense(4)(layers.BatchNormalization()(layers.Dense(4)(x)))
        return keras.Model(x, layers.Add()([x, y]))

    def nested(a, b):
        inner, shared = block(), layers.Dense(4)
        chain = keras.Sequential([layers.Dense(4), layers.BatchNormalization(), block()])
        return [chain(inner(shared(a))), inner(shared(b))]

    def freeze(choose):
        def finish(model):
            for layer in choose([layer for layer in model.layers if hasattr(layer, "layers")]):
                layer.trainable = False

        return finish

    yield Case("nested and shared", nested, pair)
    yield Case("frozen models", nested, pair, freeze(lambda models: models))
    yield Case("frozen layers", nested, pair, freeze(lambda models: [m.layers[1] for m in models]))

    def mixed(x):
        kinds = (
            layers.Dense(4, dtype="mixed_float16"),
            layers.BatchNormalization(dtype="mixed_float16"),
        )
        return layers.Dense(2, dtype="float64")(kinds[1](kinds[0](x)))

    yield Case("dtype policies", mixed, reals(ROWS), tolerance=5e-3)


def keras3_cases(keras) -> Iterator[Case]:
    layers, ops = keras.layers, keras.ops
    pair = reals(SEQUENCE, SEQUENCE)

    def arithmetic(a, b):
        return [
            (2 - a) * b / 3 + np.arange(4, dtype=np.float32),
            ops.where(a > b, -a, b**2) // 0.25,
            a[:, ::-2, None, 1],
            a[..., 1:3] @ ops.transpose(b, (0, 2, 1))[:, :2],
            ops.cast(ops.argmax(a, -1), "float32") + ops.mean(b, axis=(1, 2))[:, None],
            ops.concatenate([ops.sqrt(ops.abs(a)), ops.clip(b, -0.5, 0.5)], 1),
            ops.einsum("btf,bsf->bts", a, ops.softmax(b, 1)),
            *ops.split(ops.reshape(a, (-1, 4, 7)), [1, 3], 2),
            ops.stack([ops.var(a, 1), ops.max(b, 1), ops.logsumexp(a, 1)], -1),
            ops.pad(ops.repeat(a, 2, 1), [[0, 0], [1, 2], [0, 0]]),
            ops.tile(ops.expand_dims(ops.flip(a, 1), 1), (1, 2, 1, 1)),
            ops.take(ops.cumsum(a, 1), [2, -1], 2),
            ops.moveaxis(ops.tril(ops.gelu(a)), 1, -1),
            ops.normalize(a) + ops.norm(b, axis=-1, keepdims=True),
            ops.image.resize(ops.expand_dims(a, -1), (3, 5)),
        ]

    yield Case("keras.ops", arithmetic, pair)
    grouped = layers.GroupQueryAttention
    yield Case("grouped attention", lambda a, b: grouped(3, 4, 2)(a, b, use_causal_mask=True), pair)
    windowed = {"use_gate": True, "sliding_window": 2}
    yield Case(
        "gated attention", lambda a: layers.MultiHeadAttention(2, 3, **windowed)(a, a), pair[:1]
    )
    steps = [layers.Rescaling(2.0), layers.CenterCrop(4, 4)]
    yield Case("Pipeline", lambda x: layers.Pipeline(steps)(x), reals(IMAGE))

    def there_and_back(x):
        table = layers.ReversibleEmbedding(10, 4, tie_weights=False, logit_soft_cap=0.5)
        return table(table(x), reverse=True)

    def projections(x):
        y = layers.Dense(7, activation="tanh")(layers.Embedding(10, 6)(x))
        return layers.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="e")(y)

    def adapt(model):
        for layer in model.layers[1:-1]:
            layer.enable_lora(2, lora_alpha=3)
            for weight in layer.trainable_weights:
                weight.assign(np.random.normal(size=weight.shape))

    def quantize(*mode, **config):
        def finish(model):
            for layer in model.layers:
                if isinstance(layer, layers.Dense) or (
                    mode not in [("ternary",), ("float8",)] and layer.weights
                ):
                    layer.quantize(*mode, **config)

        return finish

    yield Case("ReversibleEmbedding", there_and_back, [tokens()])
    yield Case("LoRA", projections, [tokens()], adapt)
    for mode in ("int8", "int4", "ternary", "float8"):
        yield Case(f"quantised to {mode}", projections, [tokens()], quantize(mode))
    for name, config in {
        "blocks of int4": keras.quantizers.Int4QuantizationConfig(block_size=4),
        "channels of int4": keras.quantizers.Int4QuantizationConfig(block_size=None),
        "int8 weights alone": keras.quantizers.Int8QuantizationConfig(activation_quantizer=None),
    }.items():
        yield Case(f"quantised to {name}", projections, [tokens()], quantize(config=config))


def keras2_cases(keras) -> Iterator[Case]:
    def arithmetic(a, b):
        batch = tf.shape(a)[0]
        return [
            (2 - a) * b / 3 + np.arange(4, dtype=np.float32),
            tf.where(a > b, -a, b**2),
            a[:, ::-2, None, 1],
            tf.matmul(a[:, :, 1:3], b[:, :, :2], transpose_b=True),
            tf.cast(tf.argmax(a, -1), tf.float32) + tf.reduce_mean(b, axis=[1, 2])[:, None],
            tf.concat([tf.sqrt(tf.abs(a)), tf.clip_by_value(b, -0.5, 0.5)], 1),
            tf.nn.softmax(b, 1),
            *tf.split(tf.reshape(a, (batch, 4, 7)), [1, 2, 4], 2),
            tf.stack([tf.math.reduce_std(a, 1), tf.reduce_max(b, 1)], -1),
            tf.pad(tf.transpose(a, [0, 2, 1]), [[0, 0], [1, 2], [0, 0]], "REFLECT"),
            tf.tile(tf.expand_dims(tf.reverse(a, [1]), 1), [1, 2, 1, 1]),
            tf.gather(tf.nn.l2_normalize(a, -1), [2, 0], axis=2),
            tf.image.resize(tf.expand_dims(tf.nn.relu6(a), -1), (3, 5)),
        ]

    def time_major(x):
        return keras.layers.GRU(3, time_major=True, return_sequences=True)(x)

    yield Case("TensorFlow's functions", arithmetic, reals(SEQUENCE, SEQUENCE))
    yield Case("time first", time_major, reals(SEQUENCE))


def all_cases(keras) -> Iterator[Case]:
    np.random.seed(0)
    yield from single_layer_cases(keras)
    yield from composite_cases(keras)
    yield from (keras2_cases if keras.__name__.startswith("tf_keras") else keras3_cases)(keras)


def model_of(case: Case, keras):
    """With random weights. Variances stay positive, and what `adapt` has learned stays."""
    keras.backend.clear_session()
    inputs = [
        keras.Input(
            x.shape[1:], name=f"x{i}", dtype="string" if x.dtype.kind == "U" else x.dtype.name
        )
        for i, x in enumerate(case.inputs)
    ]
    results = tf.nest.flatten(case.build(*inputs))
    outputs = [
        keras.layers.Identity(name=f"y{i}", dtype=tf.as_dtype(y.dtype).name)(y)
        for i, y in enumerate(results)
    ]
    model = keras.Model(inputs, outputs)
    for weight in model.weights:
        if getattr(weight, "trainable", False) or "moving" in weight.name:
            values = np.random.normal(0, 0.5, weight.shape)
            weight.assign(abs(values) + 0.1 if "variance" in weight.name else values)
    case.finish(model)
    return model
