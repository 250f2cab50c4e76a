"""TensorFlow 2 graphs that hold their own backward passes."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from recording import Arrays, Served, Tensors, integers, normal, served, weights


def training_step(
    model: tf.Module, optimizer: tf.Module, metrics: list[tf.Module], inputs: Arrays
) -> Served:
    def step(x: tf.Tensor, labels: tf.Tensor) -> Tensors:
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
            loss += sum(model.losses)
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        truth, scores = tf.one_hot(labels, logits.shape[-1]), tf.nn.softmax(logits)
        results = {f"metric{i}": metric(truth, scores) for i, metric in enumerate(metrics)}
        return results | {"loss": loss, "inference": model(x, training=False)}

    step(**inputs)  # The first step makes the optimiser's variables.
    return Served(step, inputs, earlier_calls=3)


@served
def keras3_convnet_training() -> Served:
    layers = keras.layers
    stack = [
        layers.Conv2D(6, 3, use_bias=False, kernel_regularizer="l2"),
        layers.BatchNormalization(momentum=0.5),
        layers.ReLU(),
        layers.MaxPooling2D(),
        # Keras 3 keeps the seed in a variable, so the masks are TensorFlow's.
        layers.Dropout(0.2, seed=1),
        layers.SeparableConv2D(8, 3, activation="hard_swish"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(4),
    ]
    schedule = keras.optimizers.schedules.CosineDecay(0.01, 10, warmup_target=0.02, warmup_steps=2)
    optimizer = keras.optimizers.AdamW(schedule, global_clipnorm=1.0, use_ema=True)
    metrics = [keras.metrics.AUC(), keras.metrics.TopKCategoricalAccuracy(2)]
    inputs = {"x": normal(6, 14, 14, 3), "labels": integers(4, 6)}
    return training_step(keras.Sequential(stack), optimizer, metrics, inputs)


@served
def keras2_recurrent_training() -> Served:
    layers = tf_keras.layers
    stack = [
        layers.Embedding(9, 6, mask_zero=True),
        layers.Bidirectional(layers.LSTM(5, return_sequences=True)),
        layers.LayerNormalization(),
        layers.SimpleRNN(4),
    ]
    optimizer = tf_keras.optimizers.RMSprop(0.01, momentum=0.5, clipnorm=1.0)
    metrics = [tf_keras.metrics.Precision(top_k=1), tf_keras.metrics.OneHotMeanIoU(4)]
    inputs = {"x": integers(9, 4, 7), "labels": integers(4, 4)}
    return training_step(tf_keras.Sequential(stack), optimizer, metrics, inputs)


@served
def gradient_penalty() -> Served:
    """A critic's training step, which differentiates a gradient."""
    filters = [weights(3, 3, 2, 4), weights(3, 3, 4, 4)]

    def critic(x: tf.Tensor) -> tf.Tensor:
        x = tf.nn.avg_pool2d(tf.nn.softplus(tf.nn.conv2d(x, filters[0], 1, "SAME")), 2, 2, "SAME")
        x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        x = tf.nn.max_pool2d(
            tf.nn.leaky_relu(tf.nn.conv2d(x, filters[1], 1, "VALID")), 2, 2, "SAME"
        )
        return tf.reduce_mean(tf.tanh(x), [1, 2, 3])

    def penalize(x: tf.Tensor) -> Tensors:
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                scores = critic(x)
            slopes = tf.norm(tf.reshape(inner.gradient(scores, x), [tf.shape(x)[0], -1]), axis=1)
            penalty = tf.reduce_mean((slopes - 1) ** 2)
        first, second = outer.gradient(penalty, filters)
        return {"penalty": penalty, "first": first, "second": second}

    return Served(penalize, {"x": normal(3, 8, 8, 2)}, wrt=["x"])


@served
def per_example_gradients() -> Served:
    """Vectorised maps and Jacobians, as private training and physics-informed networks use."""
    filters, head = weights(3, 2, 4), weights(4, 3)

    def predict(x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.tanh(tf.nn.conv1d(x, filters, 1, "SAME")), 1) @ head

    def clipped_gradient(example: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_logsumexp(predict(example[tf.newaxis]))
        return list(tf.clip_by_global_norm(tape.gradient(loss, [filters, head]), 0.5)[0])

    def analyse(x: tf.Tensor) -> Tensors:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = predict(x)
        of_filters, of_head = tf.vectorized_map(clipped_gradient, x)
        return {"jacobian": tape.batch_jacobian(y, x), "filters": of_filters, "head": of_head}

    return Served(analyse, {"x": normal(4, 6, 2)}, unknown_dims=0, wrt=["x"])


@served
def quantized_autoencoder() -> Served:
    """Custom gradients that capture tensors, inside and outside a loop."""
    encoder, codes = weights(6, 4), tf.Variable(normal(8, 4))

    def encode(x: tf.Tensor, damping: tf.Tensor) -> Tensors:
        def nearest_code(z: tf.Tensor) -> tuple[tf.Tensor, object]:
            distances = tf.norm(z[:, tf.newaxis] - book, axis=-1)
            code = tf.gather(book, tf.argmin(distances, 1))
            return code, lambda upstream: damping * upstream + 0.1 * (z - code)

        book = tf.convert_to_tensor(codes)
        z = tf.quantization.fake_quant_with_min_max_args(x, -1.5, 1.5) @ encoder
        total = tf.custom_gradient(nearest_code)(z)
        for _ in tf.range(tf.shape(x)[0]):
            total += tf.nn.silu(tf.grad_pass_through(tf.round)(z - total) * 0.3)
        return {"code": tf.recompute_grad(tf.sin)(total)}

    inputs = {"x": normal(3, 6), "damping": np.array(0.7, np.float32)}
    return Served(encode, inputs, wrt=["x"])


@served
def adaptive_ode_training() -> Served:
    """Backpropagates through a loop whose nested loop and branch depend on the data."""
    field = weights(4, 4)

    def step(x: tf.Tensor) -> Tensors:
        with tf.GradientTape() as tape:
            time, path = tf.zeros([]), tf.TensorArray(tf.float32, 0, dynamic_size=True)
            while time < 1.0:
                slope, stride = tf.tanh(x @ field), tf.constant(0.5)
                while tf.norm(stride * slope) > 0.4:
                    stride *= 0.7
                if tf.reduce_sum(slope) > 0:
                    slope = tf.tanh((x + stride / 2 * slope) @ field)
                x, time = x + stride * slope, time + stride
                path = path.write(path.size(), x)
            loss = tf.reduce_mean(path.stack() ** 2)
        field.assign_sub(0.5 * tape.gradient(loss, field))
        return {"loss": loss, "path": path.concat()}

    return Served(step, {"x": normal(3, 4)}, earlier_calls=2)
