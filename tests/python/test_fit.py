"""`fit` and `evaluate`, and the layers and datasets around them."""

import gc
import signal
import weakref

import numpy as np
import pytest
import rillet as rl
from rillet import layers

X = np.random.default_rng(0).normal(size=(96, 4)).astype(np.float32)
CLASSES = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0.5)
NAMES = np.array(["<b>low", "mid", "top"])


@pytest.fixture
def network(tmp_path):
    """Gives a function that loads a fresh copy."""

    def save(units=3, activation=rl.nn.softmax):
        rl.random.set_seed(1)
        model = layers.Sequential(
            [layers.Dense(8, activation=rl.tanh), layers.Dense(units), activation]
        )
        model.build([None, 4])
        serve = rl.function(
            lambda x: {"y": model(x)}, input_signature=[rl.TensorSpec([None, 4], name="x")]
        )
        rl.save_model(tmp_path / "model", serve)
        return rl.load(tmp_path / "model")

    return save


def table(tmp_path, labels):
    rows = [",".join([*map(str, row), str(label)]) for row, label in zip(X, labels, strict=True)]
    (tmp_path / "data.csv").write_text("\n".join(["a,b,c,d,label", *rows]))
    return tmp_path / "data.csv"


def weights(model):
    return np.concatenate([variable.numpy().ravel() for variable in model.variables])


def test_a_new_head_learns_named_classes_and_keeps_them(network, tmp_path):
    data = table(tmp_path, NAMES[CLASSES])
    options = {"new_head": True, "epochs": 40, "learning_rate": 0.1, "output": tmp_path / "tuned"}
    result = rl.fit(network(7), data, validation_split=0.25, **options)
    tuned = rl.load(tmp_path / "tuned")
    assert tuned.task.classes == list(NAMES)
    assert result.validation.examples == 24
    predicted = np.concatenate([one["prediction"].numpy() for one in rl.predict(tuned, data)])
    accuracy = np.mean(predicted.astype(str) == NAMES[CLASSES])
    evaluation = rl.evaluate(tuned, data)
    assert evaluation.scores.accuracy == pytest.approx(accuracy)
    assert accuracy > 0.85
    assert sum(evaluation.confusion.values()) == len(X)
    probabilities = tuned(X)["probabilities"].numpy()[np.arange(len(X)), CLASSES]
    assert evaluation.worst[0].source.endswith(f"line {probabilities.argmin() + 2}")
    page = (tmp_path / "tuned/training/report.html").read_text()
    assert "&#60;b&#62;low" in page
    assert "<b>low" not in page
    with pytest.raises(rl.Error, match="line 2: its label 'other' is none of the model's classes"):
        rl.evaluate(tuned, table(tmp_path, ["other"] * len(X)))


@pytest.mark.parametrize(
    ("units", "activation", "labels", "loss"),
    [
        (3, rl.nn.softmax, CLASSES, "sparse_cross_entropy"),
        (3, lambda x: rl.exp(rl.nn.log_softmax(x)), CLASSES, "sparse_cross_entropy"),
        (3, rl.identity, CLASSES, "sparse_softmax_cross_entropy"),
        (3, rl.nn.softmax, np.eye(3)[CLASSES], "cross_entropy"),
        (3, rl.identity, np.eye(3)[CLASSES], "softmax_cross_entropy"),
        (1, rl.sigmoid, CLASSES > 0, "binary_cross_entropy"),
        (3, rl.sigmoid, X[:, :3] > 0, "binary_cross_entropy"),
        (1, rl.identity, X[:, 0], "mean_squared_error"),
    ],
)
def test_the_loss_follows_from_the_output_and_the_labels(network, units, activation, labels, loss):
    model = network(units, activation)
    found = rl.evaluate(model, {"x": X, "label": labels})
    assert found.task.loss == loss
    y = model(X)["y"].numpy()
    if "softmax" in loss:
        y = rl.nn.softmax(y).numpy()
    if loss == "mean_squared_error":
        expected = np.mean((y[:, 0] - labels) ** 2)
    elif loss == "binary_cross_entropy":
        expected = -np.log(np.where(labels.reshape(y.shape), y, 1 - y)).mean()
    else:
        expected = -np.log(y[np.arange(len(X)), CLASSES]).mean()
    assert found.scores.loss == pytest.approx(expected, rel=1e-5)


def test_what_is_ambiguous_or_does_not_fit_is_an_error(network, tmp_path):
    with pytest.raises(rl.Error, match="Choose with --loss"):
        rl.fit(network(1, rl.identity), {"x": X, "label": CLASSES > 0})
    with pytest.raises(rl.Error, match="has 2 classes, but the labels are .* --new-head"):
        rl.fit(network(2), {"x": X, "label": CLASSES})
    with pytest.raises(rl.Error, match="different whole numbers"):
        rl.fit(network(), table(tmp_path, 1000 + 7 * np.arange(len(X))), new_head=True)
    with pytest.raises(rl.Error, match="'MID' and 'mid' differ only by case"):
        rl.fit(network(), table(tmp_path, ["MID", *NAMES[CLASSES[1:]]]), new_head=True)
    with pytest.raises(rl.Error, match="line 97 has 'n/a'"):
        rl.fit(network(), table(tmp_path, [*X[1:, 0], "n/a"]), new_head=True)


def test_accumulating_equals_a_larger_batch(network):
    options = {
        "optimizer": "sgd",
        "learning_rate": 0.5,
        "warmup": 1,
        "decay": "cosine",
        "epochs": 2,
    }
    data = {"x": X[:90], "label": CLASSES[:90]}
    whole = rl.fit(network(), data, batch=36, **options).model
    parts = rl.fit(network(), data, batch=12, accumulate=3, **options).model
    np.testing.assert_allclose(weights(parts), weights(whole), atol=1e-6)
    assert not np.allclose(weights(whole), weights(network()))


def test_class_weights_scale_each_examples_loss(network):
    model = network()
    losses = -np.log(model(X)["y"].numpy()[np.arange(len(X)), CLASSES])
    factors = len(X) / 3 / np.bincount(CLASSES) * [1, 1, 5]
    options = {"learning_rate": 0, "balance_classes": True, "class_weights": {"2": 5}}
    result = rl.fit(model, {"x": X, "label": CLASSES}, **options)
    assert result.history[0].training.loss == pytest.approx(np.mean(losses * factors[CLASSES]))


def test_stopping_early_keeps_the_best_weights_also_after_ctrl_c(network, tmp_path):
    def run(folder, **more):
        contrary = {"x": X, "label": (CLASSES + 1) % 3}
        options = {"epochs": 50, "patience": 3, "new_head": True, "lora": 2, "accumulate": 2}
        data = table(tmp_path, CLASSES)
        return rl.fit(
            network(), data, validation=contrary, output=tmp_path / folder, **options, **more
        )

    whole = run("whole")
    assert (len(whole.history), whole.kept_epoch) == (4, 1)
    assert whole.validation.scores == whole.history[0].validation
    with pytest.raises(KeyboardInterrupt):
        run(
            "parts", on_epoch=lambda epoch: epoch.number == 2 and signal.raise_signal(signal.SIGINT)
        )
    parts = run("parts", resume=True)
    assert parts.history == whole.history
    np.testing.assert_array_equal(weights(parts.model), weights(whole.model))


def test_adapters_alone_train_and_merge_without_a_change(network):
    model = network()
    before = {variable.name: variable.numpy() for variable in model.variables}
    tuned = rl.fit(
        model, {"x": X, "label": CLASSES}, lora=1, lora_weights="dense/*", learning_rate=0.1
    ).model
    changes = {
        variable.name: variable.numpy() - before[variable.name] for variable in tuned.variables
    }
    assert [name for name, change in changes.items() if change.any()] == ["dense/kernel"]
    assert np.linalg.matrix_rank(changes["dense/kernel"], 1e-5) == 1
    assert all(variable.trainable for variable in tuned.variables)
    with pytest.raises(rl.Error, match="matches 'conv\\*'.* dense/kernel"):
        rl.Lora(model, weights="conv*")


def test_texts_in_parts_give_the_gradient_of_the_whole_batch(tmp_path):
    def load():
        kernel = rl.Variable(np.linspace(-1, 1, 8, dtype=np.float32).reshape(4, 2), name="kernel")

        @rl.function(input_signature=[rl.TensorSpec([None], rl.string, "text")])
        def serve(text):
            return {"y": rl.one_hot(rl.strings.length(text) % 4, 4) @ kernel}

        rl.save_model(tmp_path / "model", serve)
        return rl.load(tmp_path / "model")

    data = {"text": ["a" * (n * n % 61) for n in range(30)], "label": np.arange(30) % 2}
    options = {"optimizer": "sgd", "learning_rate": 1, "epochs": 2}
    by_hand = rl.Lora(load(), 2)
    rl.fit(by_hand.model, data, freeze="kernel", **options)
    in_parts = rl.fit(load(), data, lora=2, **options).model
    np.testing.assert_allclose(weights(in_parts), weights(by_hand.merge()), atol=1e-6)


@pytest.mark.parametrize(
    ("layer", "given", "result", "variables"),
    [
        (lambda: layers.Conv2D(5, 3, strides=2, padding="same"), (2, 8, 8, 3), (2, 4, 4, 5), 2),
        (lambda: layers.Conv1D(5, 3, padding="causal", use_bias=False), (2, 8, 3), (2, 8, 5), 1),
        (lambda: layers.SeparableConv2D(4, (3, 1)), (2, 8, 8, 3), (2, 6, 8, 4), 3),
        (lambda: layers.Conv2DTranspose(1, 2, strides=2), (2, 3, 3, 3), (2, 6, 6, 1), 2),
        (
            lambda: layers.Sequential([layers.MaxPool2D(2), layers.Flatten()]),
            (2, 4, 4, 3),
            (2, 12),
            0,
        ),
        (lambda: layers.ZeroPadding([(1, 2)]), (2, 4, 3), (2, 7, 3), 0),
        (
            lambda: layers.Parallel([layers.LSTM(2), layers.GRU(3, reverse=True)]),
            (2, 4, 3),
            (2, 5),
            6,
        ),
        (lambda: layers.Residual(layers.MultiHeadAttention(2, 4)), (2, 4, 3), (2, 4, 3), 8),
        (lambda: layers.EinsumDense("bf,fhs->bhs", [2, 4], "hs"), (2, 3), (2, 2, 4), 2),
        (layers.BatchNormalization, (2, 3), (2, 3), 4),
        (lambda: layers.RandomRotation(-0.1, 0.1), (2, 4, 4, 3), (2, 4, 4, 3), 1),
    ],
)
def test_layers_have_their_shapes_and_variables(layer, given, result, variables):
    made = layer()
    assert made(rl.ones(given), training=True).shape == result
    assert len(made.variables) == variables


def test_a_layer_takes_python_functions_and_is_collected():
    start = {
        "kernel_initializer": lambda shape, dtype: np.full(shape, 2.0),
        "bias_initializer": "ones",
    }
    model = layers.Sequential(
        [layers.Dense(1, activation=lambda y: -y, **start), layers.Dropout(0.5)]
    )
    assert model([[1.0, 2.0]]).numpy().tolist() == [[-7]]
    assert set(model(np.float32([[1, 2]] * 50), training=True).numpy().ravel()) == {0, -14}
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_a_dataset_maps_ahead_and_resumes():
    ragged = rl.Dataset.from_tensors({"n": [1, 3, 2]}).map(
        lambda one: {"x": rl.range(one["n"]) + 1}
    )
    batches = ragged.padded_batch(2).prefetch(1)
    assert [batch["x"].numpy().tolist() for batch in batches] == [[[1, 0, 0], [1, 2, 3]], [[1, 2]]]
    reader = rl.DatasetReader(batches, (4, 1))
    assert [batch["x"].numpy().tolist() for batch in reader] == [[[1, 2]]]
    assert reader.position == (5, 0)
    next(iter(batches))  # Its thread must end, although it wants the GIL.
    with pytest.raises(ZeroDivisionError):
        list(ragged.map(lambda one: 1 / 0).prefetch(1))
