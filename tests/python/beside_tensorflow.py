"""Passes tensors and models between Rillet and TensorFlow. It writes to the current folder."""

from pathlib import Path

import keras
import numpy as np
import rillet as rl
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def check_tensors() -> None:
    for dtype in ["float32", "bfloat16", "int64", "bool"]:
        theirs = tf.cast(X * 4, dtype)
        ours = rl.from_dlpack(tf.experimental.dlpack.to_dlpack(theirs))
        back = tf.experimental.dlpack.from_dlpack(ours.__dlpack__())
        assert_array_equal(back.numpy(), theirs.numpy(), strict=True)
        assert np.shares_memory(rl.asarray(back).numpy(), ours.numpy())
    row = rl.constant(X)[1]  # It may start anywhere in the memory of the whole.
    assert_allclose(
        tf.exp(tf.experimental.dlpack.from_dlpack(row.__dlpack__())), np.exp(X[1]), 1e-6
    )
    assert_array_equal(tf.add(rl.constant(X), rl.add(tf.Variable(X), tf.constant(X))), X + (X + X))
    assert rl.strings.regex_replace(["abbc"], "b+", "x").tolist() == [b"axc"]  # Both hold RE2.
    assert rl.strings.length(tf.constant(["ab"])).tolist() == [2]


def check_models() -> None:
    module = tf.Module()
    module.kernel = tf.Variable(X[:3], name="kernel")
    spec = tf.TensorSpec([None, 3], name="x")
    module.apply = tf.function(lambda x: tf.tanh(x @ module.kernel), [spec], autograph=False)
    tf.saved_model.save(module, "theirs", module.apply)

    model = rl.load("theirs")
    with tf.GradientTape() as their_tape, rl.GradientTape() as tape:
        expected, (found,) = module.apply(X), model.function("apply")(X)
    assert_allclose(found, expected, atol=1e-6)
    slope = their_tape.gradient(expected, module.kernel)
    assert_allclose(tape.gradient(found, model.variable("kernel")), slope, atol=1e-5)

    rl.optimizers.SGD(0.1).minimize(tape, found)
    model.save("tuned")
    assert_allclose(tf.saved_model.load("tuned").kernel, module.kernel - 0.1 * slope, atol=1e-6)
    doubled = rl.function(
        lambda x: model(x)["output_0"] * 2, input_signature=[rl.TensorSpec([4, 3])]
    )
    rl.save_model("ours", doubled)
    loaded = tf.saved_model.load("ours")
    assert_allclose(loaded.signatures["serving_default"](x=X)["output_0"], doubled(X), atol=1e-6)

    Path("graph.pbtxt").write_text(str(module.apply.get_concrete_function().graph.as_graph_def()))
    assert rl.load("graph.pbtxt").summary().ops["Tanh"] == 1


def check_optimizers() -> None:
    ours, theirs = rl.optimizers, keras.optimizers
    for optimizer, reference in [
        (ours.SGD(0.1, momentum=0.5, nesterov=True), theirs.SGD(0.1, 0.5, True)),
        (ours.Adam(0.1, beta1=0.5, beta2=0.7, epsilon=0.1), theirs.Adam(0.1, 0.5, 0.7, 0.1)),
        (ours.AdamW(0.1, weight_decay=0.3, beta1=0.5), theirs.AdamW(0.1, 0.3, 0.5)),
        (ours.Adagrad(0.1, initial_accumulator=2, epsilon=1), theirs.Adagrad(0.1, 2.0, 1.0)),
        (ours.Adadelta(0.1, rho=0.5, epsilon=0.1), theirs.Adadelta(0.1, 0.5, 0.1)),
        (ours.RMSProp(0.1, rho=0.5, momentum=0.2), theirs.RMSprop(0.1, 0.5, 0.2)),
        (ours.SGD(0.1, clip_norm=0.5), theirs.SGD(0.1, clipnorm=0.5)),
        (ours.SGD(0.1, global_clip_norm=0.5), theirs.SGD(0.1, global_clipnorm=0.5)),
    ]:
        variable, twin = rl.Variable(X[0]), tf.Variable(X[0])
        for gradient in X[1:]:
            optimizer.apply_gradients([(gradient, variable)])
            reference.apply_gradients([(tf.constant(gradient), twin)])
        assert_allclose(variable, twin, atol=1e-5, err_msg=type(optimizer).__name__)


check_tensors()
check_models()
check_optimizers()
print("agreed")
