"""Detection, segmentation, video and generation, with their pre- and post-processing."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras import layers
from recording import Array, Served, Tensors, calibrated, normal, served, strings, weights


def photo(height: int, width: int) -> tf.Tensor:
    coarse = np.random.uniform(0, 255, (height // 8, width // 8, 3))
    return tf.saturate_cast(tf.image.resize(coarse, [height, width], "bicubic"), tf.uint8)


def backbone(size: int | None) -> keras.Model:
    """Gives features at a quarter and an eighth of the image's size."""
    x = image = keras.Input((size, size, 3))
    levels = []
    for width in (8, 16, 24):
        x = layers.SeparableConv2D(width, 3, strides=2, padding="same")(x)
        x = layers.ReLU(6)(layers.BatchNormalization()(x))
        levels.append(x)
    return calibrated(keras.Model(image, levels[1:]), normal(8, 64, 64, 3))


def decoded_boxes(offsets: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    """Corners, from offsets to one square anchor in each cell of `features`."""
    rows, columns = (tf.linspace(0.05, 0.95, tf.shape(features)[axis]) for axis in (1, 2))
    anchors = tf.reshape(tf.stack(tf.meshgrid(rows, columns, indexing="ij"), -1), [-1, 2])
    centres, sizes = anchors + 0.05 * offsets[..., :2], 0.3 * tf.exp(0.2 * offsets[..., 2:])
    return tf.clip_by_value(tf.concat([centres - sizes / 2, centres + sizes / 2], -1), 0, 1)


@served
def single_shot_detector() -> Served:
    net, heads = backbone(64), [weights(3, 3, width, 4 + 3) for width in (16, 24)]

    def load(file: tf.Tensor) -> tf.Tensor:
        image = tf.io.decode_image(file, channels=3, expand_animations=False)
        return tf.image.resize_with_pad(image, 64, 64) / 64 - 2

    def suppress(candidates: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, ...]:
        boxes, scores = candidates
        found = []
        for label, column in enumerate(tf.unstack(scores, axis=1)):
            kept = tf.image.non_max_suppression(boxes, column, 6, 0.4, score_threshold=0.6)
            labels = tf.fill(tf.shape(kept), label)
            found.append((tf.gather(boxes, kept), tf.gather(column, kept), labels))
        boxes, scores, labels = (tf.concat(parts, 0) for parts in zip(*found, strict=True))
        order = tf.argsort(scores, direction="DESCENDING")
        spare = [0, 20 - tf.size(order)]
        boxes = tf.pad(tf.gather(boxes, order), [spare, [0, 0]])
        return boxes, tf.pad(tf.gather(labels, order), [spare]), tf.size(order)

    def detect(files: tf.Tensor) -> Tensors:
        levels = net(tf.map_fn(load, files, fn_output_signature=tf.float32))
        boxes, logits = [], []
        for features, head in zip(levels, heads, strict=True):
            raw = tf.reshape(tf.nn.conv2d(features, head, 1, "SAME"), [tf.size(files), -1, 7])
            boxes.append(decoded_boxes(raw[..., :4], features))
            logits.append(raw[..., 4:])
        candidates = tf.concat(boxes, 1), tf.sigmoid(tf.concat(logits, 1))
        found = tf.map_fn(
            suppress, candidates, fn_output_signature=(tf.float32, tf.int32, tf.int32)
        )
        # This form is a graph of sorts and nested loops, not one op.
        kept, valid = tf.image.non_max_suppression_padded(
            candidates[0], candidates[1][..., 0], 8, pad_to_max_output_size=True, tile_size=64
        )
        return dict(zip(("boxes", "labels", "count"), found, strict=True), kept=kept, valid=valid)

    files = [tf.io.encode_jpeg(photo(75, 100)), tf.io.encode_png(photo(90, 56))]
    return Served(detect, {"files": strings(*(file.numpy() for file in files))})


@served
def two_stage_detector() -> Served:
    net, proposer = backbone(None), weights(1, 1, 24, 5)
    classifier, masker = weights(16, 4), weights(2, 2, 1, 16)

    def detect(image: tf.Tensor) -> Tensors:
        fine, coarse = net(image[tf.newaxis])
        raw = tf.reshape(tf.nn.conv2d(coarse, proposer, 1, "VALID"), [-1, 5])
        scores, best = tf.math.top_k(raw[:, 4], tf.minimum(30, tf.shape(raw)[0]))
        boxes = tf.gather(decoded_boxes(raw[:, :4], coarse), best)
        boxes = tf.gather(boxes, tf.image.non_max_suppression(boxes, scores, 10, 0.3))
        owners = tf.zeros(tf.shape(boxes)[:1], tf.int32)
        regions = tf.image.crop_and_resize(fine, 0.1 + 0.8 * boxes, owners, [6, 6])
        logits = tf.reduce_mean(regions, [1, 2]) @ classifier
        masks = tf.nn.conv2d_transpose(regions, masker, [tf.shape(boxes)[0], 12, 12, 1], 2)
        confident = tf.reduce_max(logits, 1) > tf.reduce_mean(tf.reduce_max(logits, 1))
        return {
            "boxes": tf.boolean_mask(boxes, confident),
            "logits": tf.boolean_mask(logits, confident),
            "masks": tf.sigmoid(tf.gather_nd(masks, tf.where(confident))),
        }

    return Served(detect, {"image": normal(72, 88, 3)}, unknown_dims=2, wrt=["image"])


@served
def atrous_segmenter() -> Served:
    net, filters, head = backbone(None), weights(3, 3, 24, 8), weights(1, 1, 16 + 24 + 24, 5)

    def segment(image: tf.Tensor) -> Tensors:
        fine, coarse = net(image)
        pyramid = [tf.nn.atrous_conv2d(coarse, filters, rate, "SAME") for rate in (1, 2, 3)]
        pyramid.append(tf.reduce_mean(coarse, [1, 2], keepdims=True) * tf.ones_like(coarse))
        wide = tf.compat.v1.image.resize_bilinear(tf.concat(pyramid, 3), tf.shape(fine)[1:3], True)
        logits = tf.nn.conv2d(tf.concat([fine, wide], 3), head, 1, "SAME")
        logits = tf.image.resize(logits, tf.shape(image)[1:3], "bicubic")
        labels = tf.argmax(logits, 3, tf.int32)
        areas = tf.math.bincount(tf.reshape(labels, [tf.shape(image)[0], -1]), minlength=5, axis=-1)
        return {"logits": logits, "labels": labels, "areas": areas}

    inputs = {"image": normal(2, 37, 50, 3)}
    return Served(segment, inputs, unknown_dims=3, wrt=["image"])


def keras_function(model: tf.Module, sample: Array, unknown_dims: int = 1) -> Served:
    """Saves the Keras model itself, with all its layers."""
    calibrated(model, sample)
    return Served(
        lambda x: {"y": model(x)}, {"x": sample}, unknown_dims=unknown_dims, wrt=["x"], root=model
    )


@served
def convolutional_lstm() -> Served:
    old = tf_keras.layers
    stack = [
        old.ConvLSTM2D(6, 3, padding="same", return_sequences=True),
        old.BatchNormalization(),
        old.TimeDistributed(old.MaxPooling2D()),
        old.ConvLSTM2D(4, 3, strides=2, go_backwards=True),
    ]
    return keras_function(tf_keras.Sequential(stack), normal(2, 4, 14, 14, 2), unknown_dims=2)


@served
def volumetric_unet() -> Served:
    volume = keras.Input((8, 12, 12, 2))
    skip = layers.PReLU(alpha_initializer="uniform")(layers.Conv3D(6, 3, padding="same")(volume))
    x = layers.Conv3D(8, 3, padding="same")(layers.MaxPooling3D()(skip))
    x = layers.ELU()(layers.GroupNormalization(2)(x))
    pooled = layers.UpSampling3D(4)(layers.AveragePooling3D(2, padding="same")(x))
    x = layers.BatchNormalization()(layers.Conv3DTranspose(4, 3, 2, padding="same")(x))
    x = layers.Cropping3D(1)(layers.Concatenate()([x, skip, pooled]))
    return keras_function(keras.Model(volume, layers.Conv3D(3, 1)(x)), normal(2, 8, 12, 12, 2))


@served
def shifted_window_transformer() -> Served:
    embedding, positions = weights(4 * 4 * 3, 16), weights(4, 16)
    attention, norm = layers.MultiHeadAttention(2, 8), layers.LayerNormalization()
    attention(norm(normal(1, 1, 4, 16))[0], normal(1, 4, 16))

    def encode(image: tf.Tensor) -> Tensors:
        patch = [1, 4, 4, 1]
        x = tf.image.extract_patches(image, patch, patch, [1] * 4, "VALID") @ embedding
        for shift in (0, 1):
            windows = tf.nn.space_to_depth(tf.roll(norm(x), [-shift] * 2, [1, 2]), 2)
            tokens = tf.reshape(windows, [-1, 4, 16]) + positions
            windows = tf.reshape(attention(tokens, tokens), tf.shape(windows))
            x += tf.nn.gelu(tf.roll(tf.nn.depth_to_space(windows, 2), [shift] * 2, [1, 2]))
        return {"features": tf.math.l2_normalize(tf.reduce_max(x, [1, 2]), 1)}

    return Served(encode, {"image": normal(2, 16, 24, 3)}, wrt=["image"])


def reduced_precision(policy: str, tolerance: float) -> Served:
    stack = [
        layers.Conv2D(8, 3, activation="swish", dtype=policy),
        layers.BatchNormalization(dtype=policy),
        layers.DepthwiseConv2D(3, 2, activation="gelu", dtype=policy),
        layers.AveragePooling2D(2, dtype=policy),
        layers.LayerNormalization(dtype=policy),
        layers.Flatten(dtype=policy),
        layers.Dense(10, dtype=policy),
        layers.Activation("softmax", dtype="float32"),
    ]
    model = calibrated(keras.Sequential(stack), normal(8, 16, 16, 3))
    inputs = {"x": normal(2, 16, 16, 3)}
    return Served(lambda x: {"y": model(x)}, inputs, tolerance=tolerance)


@served
def mixed_float16() -> Served:
    return reduced_precision("mixed_float16", tolerance=0.01)


@served
def mixed_bfloat16() -> Served:
    return reduced_precision("mixed_bfloat16", tolerance=0.05)


@served
def augmentation() -> Served:
    """Stateless random ops must give TensorFlow's own numbers."""

    def augment(image: tf.Tensor, seed: tf.Tensor) -> Tensors:
        seeds = tf.unstack(tf.random.split(seed, 6))
        begin, size, _ = tf.image.stateless_sample_distorted_bounding_box(
            tf.shape(image), [[[0.1, 0.1, 0.9, 0.9]]], seeds[0]
        )
        x = tf.image.convert_image_dtype(tf.slice(image, begin, size), tf.float32)
        x = tf.image.resize(x, [24, 24], "lanczos3", antialias=True)
        x = tf.image.stateless_random_flip_left_right(tf.clip_by_value(x, 0, 1), seeds[1])
        x = tf.image.stateless_random_hue(x, 0.2, seeds[2])
        x = tf.image.stateless_random_contrast(x, 0.5, 1.5, seeds[3])
        x = tf.image.rot90(tf.image.stateless_random_crop(x, [20, 20, 3], seeds[4]), seed[0] % 4)
        noisy = x + tf.random.stateless_normal(tf.shape(x), seeds[5], stddev=0.05)
        return {
            "image": tf.image.per_image_standardization(noisy),
            "edges": tf.image.sobel_edges(tf.image.rgb_to_grayscale(x)[tf.newaxis]),
            "similarity": tf.image.ssim(x, noisy, 1.0, filter_size=5),
        }

    inputs = {"image": photo(40, 56).numpy(), "seed": np.array([7, 11], np.int32)}
    return Served(augment, inputs, unknown_dims=0)


@served
def keras_augmentation() -> Served:
    """Keras 3 keeps its seeds in variables."""
    stack = [layers.RandomRotation(0.2), layers.MixUp(), layers.CutMix(), layers.RandomErasing()]
    pipeline, images = layers.Pipeline(stack), normal(4, 12, 12, 3)
    pipeline(images)
    return Served(lambda x: {"y": pipeline(x)}, {"x": images}, unknown_dims=0, earlier_calls=1)


@served
def diffusion_sampler() -> Served:
    down, up, timing = weights(3, 3, 2, 8), weights(3, 3, 8, 8), weights(8, 8)

    def sample(latent: tf.Tensor, steps: tf.Tensor) -> Tensors:
        signal = tf.math.cumprod(1 - tf.linspace(0.01, 0.2, steps))
        for step in tf.range(steps - 1, 0, -1):
            angles = tf.cast(step, tf.float32) * tf.exp(-tf.range(4.0))
            time = tf.concat([tf.sin(angles), tf.cos(angles)], 0)[tf.newaxis] @ timing
            hidden = tf.nn.silu(tf.nn.conv2d(latent, down, 2, "SAME") + time)
            noise = tf.nn.depth_to_space(tf.nn.conv2d(hidden, up, 1, "SAME"), 2)
            clean = (latent - tf.sqrt(1 - signal[step]) * noise) * tf.math.rsqrt(signal[step])
            if step > 1:
                fresh = tf.random.stateless_normal(tf.shape(latent), [step, 3])
                latent = tf.sqrt(signal[step - 1]) * clean + tf.sqrt(1 - signal[step - 1]) * fresh
            else:
                latent = clean
        return {"image": latent}

    inputs = {"latent": normal(2, 8, 8, 2), "steps": np.array(6, np.int32)}
    return Served(sample, inputs, wrt=["latent"])
