"""TensorFlow 1 graphs: frames of Switch and Merge nodes, reference variables and training ops."""

import numpy as np
import tensorflow as tf
from recording import Version1, integers, normal, v1, version1
from tf_keras.src.layers.rnn import legacy_cell_wrappers, legacy_cells
from tf_keras.src.legacy_tf_layers import convolutional, core, normalization


@version1
def dynamic_rnn_training() -> Version1:
    tokens = v1.placeholder(tf.int32, [None, None], "tokens")
    lengths = v1.placeholder(tf.int32, [None], "lengths")
    x = tf.nn.embedding_lookup(v1.get_variable("embedding", [12, 6]), tokens[:, :-1])
    cells = [legacy_cells.GRUCell(3), legacy_cells.BasicRNNCell(3)]
    both, _ = v1.nn.bidirectional_dynamic_rnn(*cells, x, lengths, dtype=tf.float32)
    stack = [
        legacy_cells.LSTMCell(8, use_peepholes=True, cell_clip=1.0, num_proj=6),
        legacy_cell_wrappers.ResidualWrapper(legacy_cells.BasicLSTMCell(6)),
    ]
    cell = legacy_cells.MultiRNNCell(stack)
    y, state = v1.nn.dynamic_rnn(cell, tf.concat(both, 2), lengths, dtype=tf.float32)
    mask = tf.sequence_mask(lengths, tf.shape(x)[1], tf.float32)
    loss = v1.losses.sparse_softmax_cross_entropy(tokens[:, 1:], core.dense(y, 12), mask)

    step, variables = v1.train.get_or_create_global_step(), v1.trainable_variables()
    gradients, norm = tf.clip_by_global_norm(tf.gradients(loss, variables), 0.2)
    optimizer = v1.train.AdamOptimizer(v1.train.exponential_decay(0.05, step, 2, 0.5))
    train = optimizer.apply_gradients(zip(gradients, variables, strict=True), step)
    feeds = {tokens: integers(12, 3, 7), lengths: np.array([6, 2, 4], np.int32)}
    return Version1(feeds, [loss, norm, state[1].h, tf.identity(step)], before=[train] * 3)


@version1
def frozen_attention_decoder() -> Version1:
    memory = v1.placeholder(tf.float32, [None, None, 6], "memory")
    cell, batch = legacy_cells.GRUCell(6), tf.shape(memory)[0]

    def attend(
        time: tf.Tensor, output: tf.Tensor | None, state: tf.Tensor | None, _: None
    ) -> tuple[tf.Tensor | None, ...]:
        state = cell.zero_state(batch, tf.float32) if state is None else state
        focus = tf.nn.softmax(tf.matmul(state[:, tf.newaxis], memory, transpose_b=True))
        return time >= 2 + tf.range(batch), (focus @ memory)[:, 0], state, output, None

    outputs, state, _ = v1.nn.raw_rnn(cell, attend)
    return Version1(
        {memory: normal(3, 5, 6)}, [outputs.stack(), state], wrt=[memory], format="frozen"
    )


def nested_control_flow(x: tf.Tensor, turns: tf.Tensor) -> tf.Tensor:
    """A conditional in a loop in a loop in a conditional."""
    w = v1.get_variable("w", initializer=normal(4, 4) / 2)

    def inner_turn(j: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return j + 1, tf.cond(tf.equal(j % 2, 0), lambda: tf.tanh(y @ w), lambda: y * x + 0.5)

    def outer_turn(i: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return i + 1, tf.sin(tf.while_loop(lambda j, _: j < i, inner_turn, (0, y))[1])

    def repeated() -> tf.Tensor:
        return tf.while_loop(lambda i, _: i < turns, outer_turn, (0, x))[1]

    def mapped() -> tf.Tensor:
        return tf.map_fn(lambda row: tf.cumsum(row) * w[0], x)

    return tf.cond(turns > 0, repeated, mapped) + tf.cond(turns > 9, repeated, mapped)


@version1
def nested_frames() -> Version1:
    x, turns = v1.placeholder(tf.float32, [None, 4], "x"), v1.placeholder(tf.int32, [], "turns")
    y = nested_control_flow(x, turns)
    feeds = {x: normal(3, 4), turns: np.array(4, np.int32)}
    return Version1(feeds, [y], wrt=[x, v1.trainable_variables()[0]])


@version1
def nested_frames_training() -> Version1:
    x, turns = v1.placeholder(tf.float32, [None, 4], "x"), v1.placeholder(tf.int32, [], "turns")
    loss = tf.reduce_mean(nested_control_flow(x, turns) ** 2)
    train = v1.train.MomentumOptimizer(0.05, 0.9, use_nesterov=True).minimize(loss)
    feeds = {x: normal(3, 4), turns: np.array(4, np.int32)}
    return Version1(feeds, [loss, *tf.gradients(loss, x)], before=[train] * 2)


@version1
def slim_style_training() -> Version1:
    """A training switch around each batch norm, moving averages and a metric."""
    images = v1.placeholder(tf.float32, [None, 12, 12, 3], "images")
    labels = v1.placeholder(tf.int32, [None], "labels")
    training = v1.placeholder_with_default(True, [], "training")

    def network(is_training: tf.Tensor) -> tf.Tensor:
        with v1.variable_scope("network", reuse=v1.AUTO_REUSE):
            x = convolutional.conv2d(images, 6, 3, use_bias=False, name="first")
            x = normalization.batch_normalization(
                x, momentum=0.5, training=is_training, name="norm"
            )
            x = tf.nn.lrn(tf.nn.max_pool2d(tf.nn.relu6(x), 3, 2, "SAME"), 2)
            return core.dense(core.flatten(x), 4, name="head")

    logits = network(training)
    loss = v1.losses.softmax_cross_entropy(tf.one_hot(labels, 4), logits, label_smoothing=0.1)
    loss = tf.debugging.check_numerics(loss, "loss")
    step = v1.train.get_or_create_global_step()
    rate = v1.train.piecewise_constant(step, [0, 1], [0.02, 0.01, 0.005])
    averages = tf.train.ExponentialMovingAverage(0.9, step)
    with tf.control_dependencies(v1.get_collection(v1.GraphKeys.UPDATE_OPS)):
        descend = v1.train.RMSPropOptimizer(rate).minimize(loss, step)
    with tf.control_dependencies([descend]):
        average = averages.apply(v1.trainable_variables())
    accuracy, count = v1.metrics.accuracy(labels, tf.argmax(logits, 1))
    train = tf.group(average, count)
    shadow = tf.identity(averages.average(v1.trainable_variables()[0]))
    return Version1(
        {images: normal(5, 12, 12, 3), labels: integers(4, 5)},
        [network(tf.logical_not(training)), shadow, accuracy],
        before=[v1.local_variables_initializer(), train, train, train],
    )


@version1
def word2vec_training() -> Version1:
    words = v1.placeholder(tf.int64, [None], "words")
    contexts = v1.placeholder(tf.int64, [None, 1], "contexts")
    embedding, output = (v1.get_variable(name, [20, 6]) for name in ("embedding", "output"))
    arguments = output, v1.get_variable("bias", [20]), contexts, tf.gather(embedding, words), 5, 20
    loss = tf.reduce_mean(tf.nn.nce_loss(*arguments) + tf.nn.sampled_softmax_loss(*arguments))
    train = v1.train.GradientDescentOptimizer(0.5).minimize(loss)
    feeds = {
        words: np.array([3, 7, 3, 11]),
        contexts: np.array([[4], [9], [2], [4]]),
    }
    return Version1(feeds, [loss], before=[train] * 3)
