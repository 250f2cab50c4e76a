"""New SavedModels and frozen graphs hold all that a model needs, for TensorFlow and for Rillet."""

# ruff: noqa: ANN401  (TensorFlow has no annotations.)

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pytest
import rillet as rl
import tensorflow as tf

WORDS = np.array([b"cat", b"dog", b"eel", b"fox"], dtype=object)
TURNS = rl.Variable(0, name="turns", trainable=False)
X = np.array([[1.3, -2.6, 0.4], [0.2, 0.7, -1.1]], dtype=np.float32)


def export(folder: Path, module: tf.Module, body: Callable[..., Any], x: Any) -> rl.Model:
    """Saves `body` from TensorFlow, loads it, and removes the files."""
    spec = tf.TensorSpec(x.shape, tf.as_dtype(x.dtype), name="x")
    function = tf.function(lambda x: {"y": body(x)}, input_signature=[spec], autograph=False)
    tf.saved_model.save(module, str(folder / "original"), function)
    model = rl.load(folder / "original")
    shutil.rmtree(folder / "original")
    return model


def save(folder: Path, body: Callable[..., Any], x: Any) -> Path:
    spec = rl.TensorSpec([None, *x.shape[1:]], rl.constant(x).dtype, "x")
    rl.save_model(folder / "saved", rl.function(lambda x: {"y": body(x)}, input_signature=[spec]))
    return folder / "saved"


def callers_of(saved: Path) -> list[Callable[[Any], Any]]:
    """The model as each of the three loaders has it."""
    loaded, model = tf.saved_model.load(str(saved)), rl.load(saved)
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        meta = tf.compat.v1.saved_model.load(session, ["serve"], str(saved))
    signature = meta.signature_def["serving_default"]
    return [
        lambda x: loaded.signatures["serving_default"](x=tf.constant(x))["y"].numpy(),
        lambda x: session.run(signature.outputs["y"].name, {signature.inputs["x"].name: x}),
        lambda x: model(x=x)["y"].numpy(),
    ]


def freeze(folder: Path, model: rl.Model) -> Any:
    rl.save_graph(folder / "frozen.pb", model.variables_to_constants().graph)
    return tf.compat.v1.GraphDef.FromString((folder / "frozen.pb").read_bytes())


def frozen_callers_of(folder: Path, model: rl.Model) -> list[Callable[[Any], Any]]:
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        tf.import_graph_def(freeze(folder, model), name="")
    frozen = rl.load(folder / "frozen.pb")
    assert list(frozen.summary().likely_outputs) == ["y:0"]
    return [lambda x: session.run("y:0", {"x:0": x}), lambda x: frozen.run("y", {"x": x}).numpy()]


def expect_everywhere(folder: Path, model: rl.Model, x: Any, expected: Any) -> None:
    """Also after a second save, of a model that Rillet loaded from the first."""
    model.submodel("y").save(folder / "first")
    again = rl.load(folder / "first")
    shutil.rmtree(folder / "first")
    again.submodel("y").save(folder / "second")
    for call in callers_of(folder / "second") + frozen_callers_of(folder, again):
        for _ in range(2):
            np.testing.assert_array_equal(call(x), expected)


def test_a_new_head_on_a_text_model(tmp_path: Path) -> None:
    (tmp_path / "words.txt").write_text("eel\ncat\ndog\n")
    index = tf.lookup.TextFileIndex
    module = tf.Module()
    module.table = tf.lookup.StaticVocabularyTable(
        tf.lookup.TextFileInitializer(
            str(tmp_path / "words.txt"), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        ),
        num_oov_buckets=1,
    )
    module.rows = tf.Variable([10.0, 20.0, 30.0, 40.0])
    base = export(tmp_path, module, lambda x: tf.gather(module.rows, module.table[x]), WORDS)
    (tmp_path / "words.txt").unlink()
    scale = rl.Variable(2.0)
    saved = save(tmp_path, lambda x: base(x=x)["y"] * scale, WORDS)
    for call in callers_of(saved):
        np.testing.assert_array_equal(call(WORDS), [40, 60, 20, 80])
    expect_everywhere(tmp_path, rl.load(saved), WORDS, [40, 60, 20, 80])


MANY = np.arange(1, 41, dtype=np.int64) * 16
TABLES: dict[str, tuple[Callable[[], Any], Any]] = {
    "scalars": (lambda: tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1), WORDS),
    "vectors": (lambda: tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, [-1]), MANY),
    "dense": (
        lambda: tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, 0, -1, 8),
        MANY,
    ),
    "dense strings": (
        lambda: tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "", "$", 4),
        WORDS,
    ),
    "dense pairs": (
        lambda: tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, [0, 0], [0, 1], 4),
        MANY.reshape(20, 2),
    ),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_mutable_table_keeps_its_entries_and_goes_on_counting(tmp_path: Path, kind: str) -> None:
    make, keys = TABLES[kind]
    module = tf.Module()
    module.table = make()

    def count(x: tf.Tensor) -> tf.Tensor:
        counts = module.table.lookup(x) + 1
        module.table.insert(x, counts)
        return tf.reshape(counts, [-1])

    model = export(tmp_path, module, count, keys)
    model(x=keys)
    saved = save(tmp_path, lambda x: model(x=x)["y"], keys)
    for call in callers_of(saved) + frozen_callers_of(tmp_path, model):
        assert [set(call(keys)) for _ in range(2)] == [{1}, {2}]


def test_an_asset_that_a_run_reads(tmp_path: Path) -> None:
    (tmp_path / "suffix.txt").write_text("fish")
    module = tf.Module()
    module.asset = tf.saved_model.Asset(str(tmp_path / "suffix.txt"))
    model = export(tmp_path, module, lambda x: x + tf.io.read_file(module.asset), WORDS)
    (tmp_path / "suffix.txt").unlink()
    expect_everywhere(tmp_path, model, WORDS, WORDS + b"fish")
    assert (tmp_path / "second/assets/suffix.txt").read_text() == "fish"


def test_a_table_that_was_never_filled_is_refused(tmp_path: Path) -> None:
    table = rl.raw_ops.AnonymousHashTable(key_dtype=rl.string, value_dtype=rl.float32)
    with pytest.raises(rl.errors.FailedPreconditionError, match="no contents to save"):
        save(tmp_path, lambda x: rl.raw_ops.LookupTableFindV2(table, x, 0.0), WORDS)
    assert not (tmp_path / "saved").exists()


def tensorflow_gradients(saved: Path, x: Any) -> list[Any]:
    loaded, x = tf.saved_model.load(str(saved)), tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loaded.signatures["serving_default"](x=x)["y"]
    variables = [variable for variable in loaded.variables if variable.trainable]
    return [tf.convert_to_tensor(g).numpy() for g in tape.gradient(y, [x, *variables])]


def rillet_gradients(body: Callable[..., Any], variables: list[rl.Variable], x: Any) -> list[Any]:
    x = rl.constant(x)
    with rl.GradientTape() as tape:
        tape.watch(x)
        y = body(x)
    variables = [variable for variable in variables if variable.trainable]
    return [rl.identity(g).numpy() for g in tape.gradient(y, [x, *variables])]


def expect_gradients(folder: Path, body: Callable[..., Any], variables: list[Any], x: Any) -> None:
    """Both libraries differentiate the model as Rillet does `body`, after each of two saves."""
    expected = rillet_gradients(body, variables, x)
    saved = save(folder, body, x)
    rl.load(saved).submodel("y").save(folder / "again")
    for path in (saved, folder / "again"):
        model = rl.load(path)
        ours = rillet_gradients(lambda x, model=model: model(x=x)["y"], model.variables, x)
        for found in (ours, tensorflow_gradients(path, x)):
            for actual, wanted in zip(found, expected, strict=True):
                np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5)
        for call in callers_of(path):
            np.testing.assert_allclose(call(x), body(rl.constant(x)).numpy(), atol=1e-5)


@rl.custom_gradient
def round_through(x: rl.Tensor) -> Any:
    return rl.round(x), lambda upstream: rl.minimum(upstream, 0.5)


@rl.custom_gradient
def gated_root(x: rl.Tensor) -> Any:
    """Its own gradient is infinite at 0, and its rule captures a float, a bool and a shape."""
    is_open, shape = x > 0, rl.shape_of(x)
    y = rl.sqrt(rl.maximum(x, 0))
    return y, lambda upstream: rl.reshape(rl.where(is_open, upstream * y, -upstream), shape)


def captures_variable(x: rl.Tensor, w: rl.Variable) -> rl.Tensor:
    return rl.custom_gradient(lambda x: (x * x, lambda upstream: upstream * w))(x * w)


def count_down(x: rl.Tensor, w: rl.Variable, step: Callable[..., Any] = lambda y: y) -> Any:
    state = (rl.constant(3), rl.constant(1), x)
    return rl.while_loop(lambda n, a, y: n > 0, lambda n, a, y: (n - 1, a, step(y * w)), state)[2]


def nested_loops_that_count(x: rl.Tensor, w: rl.Variable) -> Any:
    def step(y: rl.Tensor) -> Any:
        TURNS.assign_add(1)
        return rl.tanh(count_down(y, w))

    return count_down(x, w, step)


def branch(x: rl.Tensor, w: rl.Variable) -> Any:
    def inner() -> Any:
        return rl.cond(rl.max(x) > 1, lambda: rl.sin(x) * w, lambda: x)

    return rl.cond(rl.sum(x) > 0, lambda: x * x * w, inner)


BODIES: dict[str, Callable[..., Any]] = {
    "straight through": lambda x, w: round_through(x * w),
    "captured tensors": lambda x, w: gated_root(x * w) * x,
    "captured variable": captures_variable,
    "countdown": count_down,
    "nested loops": lambda x, w: count_down(x, w, lambda y: rl.tanh(count_down(y, w))),
    "custom gradient in a loop": lambda x, w: count_down(x, w, gated_root),
    "nested loops that count": nested_loops_that_count,
    "scan": lambda x, w: rl.scan(lambda state, row: rl.tanh(state * w + row), x, x[0]),
    "branches": branch,
    "one tensor twice": lambda x, w: rl.custom_gradient(lambda y: (y, lambda dy: dy * y))(x * w),
    "branches in a loop": lambda x, w: count_down(x, w, lambda y: branch(rl.tanh(y) - 0.3, w)),
    "loop in a branch": lambda x, w: rl.cond(rl.sum(x) < 0, lambda: count_down(x, w), lambda: x),
}


@pytest.mark.parametrize("kind", BODIES)
def test_gradients_survive_a_save(tmp_path: Path, kind: str) -> None:
    w = rl.Variable([0.5, 1.5, -1.0], name="w")
    expect_gradients(tmp_path, lambda x: BODIES[kind](x, w), [w], X)


@pytest.mark.parametrize(
    "activation",
    [tf.nn.silu, tf.custom_gradient(lambda x: (tf.round(x), lambda upstream: upstream))],
    ids=["captures", "plain"],
)
def test_a_loaded_custom_gradient_survives(tmp_path: Path, activation: Any) -> None:
    module = tf.Module()
    module.w = tf.Variable([0.5, 1.5, -1.0])
    model = export(tmp_path, module, lambda x: activation(x * module.w), X)
    expect_gradients(tmp_path, lambda x: model(x=x)["y"], model.variables, X)


@pytest.mark.parametrize("kind", ["straight through", "captured variable"])
def test_a_frozen_graph_keeps_a_custom_gradient(tmp_path: Path, kind: str) -> None:
    w = rl.Variable([0.5, 1.5, -1.0], name="w")
    model = rl.load(save(tmp_path, lambda x: BODIES[kind](x, w), X))
    for call in frozen_callers_of(tmp_path, model):
        np.testing.assert_allclose(call(X), model(x=X)["y"].numpy(), rtol=1e-6)
    frozen = rl.load(tmp_path / "frozen.pb")
    np.testing.assert_allclose(
        rillet_gradients(lambda x: frozen.run("y", {"x": x}), [], X),
        rillet_gradients(lambda x: BODIES[kind](x, w), [], X),
        rtol=1e-6,
    )


def test_tables_and_assets_beside_a_custom_gradient(tmp_path: Path) -> None:
    (tmp_path / "number.txt").write_text("100")
    module = tf.Module()
    module.asset = tf.saved_model.Asset(str(tmp_path / "number.txt"))
    module.fixed = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["cat", "eel"], [1.2, 2.7]), 0.0
    )
    module.dense = tf.lookup.experimental.DenseHashTable(tf.string, tf.float32, 0.0, "", "$", 8)
    module.dense.insert(["dog"], [10.0])
    rounded = tf.custom_gradient(lambda x: (tf.round(x), lambda upstream: upstream))

    def body(x: tf.Tensor) -> tf.Tensor:
        offset = tf.strings.to_number(tf.io.read_file(module.asset))
        return rounded(module.fixed[x] + module.dense.lookup(x)) + offset

    expect_everywhere(tmp_path, export(tmp_path, module, body, WORDS), WORDS, [101, 110, 103, 100])


def test_a_custom_gradient_with_several_signatures_and_no_variables(tmp_path: Path) -> None:
    spec = rl.TensorSpec([None, 3])
    both = rl.function(lambda b, a: {"z": round_through(a), "y": a - b}, input_signature=[spec] * 2)
    rl.save_model(tmp_path, {"both": both, "root": rl.function(gated_root, input_signature=[spec])})
    rl.load(tmp_path).save(tmp_path / "copy")
    loaded = tf.saved_model.load(str(tmp_path / "copy"))
    results = loaded.signatures["both"](a=X, b=2 * X)
    np.testing.assert_array_equal([results["y"], results["z"]], [-X, X.round()])
    assert loaded.signatures["root"].structured_outputs["output_0"].shape == [None, 3]


@pytest.mark.parametrize("activation", ["tanh", "silu"])  # The second has a custom gradient.
def test_keras_fits_on_a_saved_gru(tmp_path: Path, activation: str) -> None:
    keras.utils.set_random_seed(0)
    series = np.random.default_rng(0).normal(size=(8, 5, 3)).astype(np.float32)
    gru = keras.Sequential(
        [keras.Input((5, 3), name="x"), keras.layers.GRU(2, activation=activation)]
    )
    gru.export(tmp_path / "original", verbose=False)
    model = rl.load(tmp_path / "original")
    saved = save(tmp_path, lambda x: model(x)["output_0"], series)

    x = keras.Input((5, 3))
    layer = keras.layers.TFSMLayer(str(saved), call_endpoint="serving_default")
    curves = []
    for network in (gru, keras.Model(x, layer(x)["y"])):
        network.compile(keras.optimizers.SGD(0.5), "mse")
        history = network.fit(series, series[:, 0, :2], epochs=4, shuffle=False, verbose=0)
        curves.append(history.history["loss"])
    assert curves[0][-1] < 0.95 * curves[0][0]
    np.testing.assert_allclose(curves[1], curves[0], rtol=1e-4)


@pytest.mark.parametrize("dtype", [tf.quint8, tf.qint8, tf.qint32])
def test_quantized_dtypes_are_written_as_such(tmp_path: Path, dtype: tf.DType) -> None:
    module = tf.Module()
    module.codes = tf.Variable(tf.quantization.quantize(X, -3, 3, dtype).output)

    def body(x: tf.Tensor) -> tf.Tensor:
        rounded = tf.reshape(tf.quantization.quantize(x, -3, 3, dtype).output, [2, 3])
        return sum(tf.quantization.dequantize(q, -3, 3) for q in (module.codes, rounded))

    model = export(tmp_path, module, body, X)
    saved = save(tmp_path, lambda x: model(x=x)["y"], X)
    for call in callers_of(saved) + frozen_callers_of(tmp_path, model):
        np.testing.assert_allclose(call(X), body(X), atol=1e-5)
    stored = tf.train.load_checkpoint(str(saved / "variables/variables"))
    assert list(stored.get_variable_to_dtype_map().values()) == [dtype]
    nodes = freeze(tmp_path, model).node
    assert "Bitcast" not in {node.op for node in nodes}


def test_quantized_inputs_and_outputs_stay_so(tmp_path: Path) -> None:
    codes = tf.quantization.quantize(X, -3, 3, tf.quint8).output
    export(tmp_path, tf.Module(), lambda x: tf.reshape(x, [6]), codes).submodel("y").save(tmp_path)
    y = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](x=codes)["y"]
    assert y.dtype == tf.quint8


def test_a_quantized_op_may_sit_among_integer_ops(tmp_path: Path) -> None:
    def body(x: rl.Tensor) -> Any:
        codes = rl.raw_ops.QuantizeV2(x, -3.0, 3.0, T=rl.uint8)[0]
        return rl.raw_ops.Dequantize(codes + 1, -3.0, 3.0)

    for call in callers_of(save(tmp_path, body, X)):
        np.testing.assert_allclose(call(X), body(rl.constant(X)).numpy(), atol=1e-6)


@pytest.mark.parametrize("update", ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"])
def test_scattering_into_a_variable(tmp_path: Path, update: str) -> None:
    module = tf.Module()
    module.rows = tf.Variable(np.full((3, 3), 0.5, np.float32))

    def body(x: tf.Tensor) -> tf.Tensor:
        getattr(module.rows, f"scatter_{update.lower()}")(tf.IndexedSlices(x, [2, 0]))
        return module.rows.read_value()

    export(tmp_path, module, body, X).submodel("y").save(tmp_path / "saved")
    expected = body(X)
    for call in callers_of(tmp_path / "saved"):
        np.testing.assert_allclose(call(X), expected, rtol=1e-6)


@pytest.mark.parametrize("rank", [4, 5])
def test_the_gradient_of_fixed_statistics_with_channels_first(tmp_path: Path, rank: int) -> None:
    def slope(x: rl.Tensor) -> Any:
        with rl.GradientTape() as tape:
            tape.watch(x)
            layout = "NCHW" if rank == 4 else "NCDHW"
            y = rl.raw_ops.FusedBatchNormV3(
                x, *[X[1] ** 2] * 4, is_training=False, data_format=layout
            )
            loss = y[0] * x
        return tape.gradient(loss, [x])[0]

    x = np.linspace(-1, 1, 48, dtype=np.float32).reshape([2, 3, 4, 2, 1][:rank])
    for call in callers_of(save(tmp_path, slope, x)):
        np.testing.assert_allclose(call(x), slope(rl.constant(x)).numpy(), atol=1e-5)


def test_an_op_that_tensorflow_has_retired(tmp_path: Path) -> None:
    def body(x: rl.Tensor) -> Any:
        return rl.raw_ops.BatchNormWithGlobalNormalization(
            x, *[X[1] ** 2] * 4, variance_epsilon=0.1, scale_after_normalization=True
        )

    x = X.reshape(2, 1, 1, 3)
    for call in frozen_callers_of(tmp_path, rl.load(save(tmp_path, body, x))):
        np.testing.assert_allclose(call(x), body(rl.constant(x)).numpy(), atol=1e-5)


def test_references_of_tensorflow_1_become_resources(tmp_path: Path) -> None:
    with tf.Graph().as_default() as graph:
        total = tf.compat.v1.Variable(X, use_resource=False)
        added = tf.compat.v1.assign_add(total, tf.compat.v1.placeholder(tf.float32, X.shape, "x"))
        tf.identity(tf.compat.v1.scatter_mul(added, [0], 2.0), name="y")
    model = rl.load_from_memory(graph.as_graph_def().SerializeToString())
    model.session.run(total.initializer.name)
    model.submodel("y").save(tmp_path)
    for call in callers_of(tmp_path):
        np.testing.assert_allclose(call(X), 2 * X * [[2], [1]])
