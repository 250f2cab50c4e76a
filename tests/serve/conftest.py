"""The models that the tests serve, which TensorFlow makes once."""

import tarfile

import pytest
import tensorflow as tf
from harness import ROOT, Server, config_text

v1 = tf.compat.v1
HOSTILE_KEY = '<img src=x onerror="document.title=1">'
DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 "
    "complex64 complex128 string"
).split()


def write_half_plus(folder, offset):
    """y = x / 2 + offset, with the signatures of TensorFlow Serving's own test models."""
    with tf.Graph().as_default(), v1.Session() as session:
        half, added = v1.Variable(0.5), v1.Variable(float(offset))
        examples = v1.placeholder(tf.string, [None])
        parsed = v1.parse_example(examples, {"x": tf.io.FixedLenFeature([1], tf.float32)})
        x = tf.identity(parsed["x"])
        y = half * x + added
        session.run(v1.global_variables_initializer())
        regress = v1.saved_model.regression_signature_def
        signatures = {
            "serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y}),
            "regress_x_to_y": regress(examples, y),
            "regress_x_to_y2": regress(examples, half * x + 3),
            "tensorflow/serving/regress": regress(examples, y),
            "classify_x_to_y": v1.saved_model.classification_signature_def(examples, None, y),
        }
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


def signature(body, **specs):
    specs = {key: tf.TensorSpec(*spec, name=key) for key, spec in specs.items()}
    return tf.function(body, autograph=False).get_concrete_function(**specs)


def count_to(n):
    """Takes as many turns as the largest n, so 2**62 never ends."""
    turns = tf.while_loop(
        lambda i: i < tf.reduce_max(n), lambda i: [i + 1 + i % 2], [tf.zeros([], tf.int64)]
    )
    return {"n": tf.minimum(n, turns[0])}


def labelled(inputs):
    features = {
        "word": tf.io.FixedLenFeature([], tf.string),
        "n": tf.io.FixedLenFeature([2], tf.int64),
    }
    parsed = tf.io.parse_example(inputs, features)
    classes = tf.stack([parsed["word"], parsed["word"] + "!"], 1)
    return {"classes": classes, "scores": tf.cast(parsed["n"], tf.float32)}


def write_toolbox(folder):
    root = tf.Module()
    root.table = tf.Variable([10.0, 20.0, 30.0])
    root.calls = tf.Variable(0.0)
    rows, texts, lists = ([None], tf.float32), ([None], tf.string), ([None, None], tf.float32)
    signatures = {
        "serving_default": signature(
            lambda a, b: {"sum": a + b[:, None], "twice": 2 * b}, a=([None, 2], tf.float32), b=rows
        ),
        "text": signature(lambda text: {"plain": text, "same_bytes": text}, text=texts),
        "labelled": signature(labelled, inputs=texts),
        "look_up": signature(lambda at: {"y": tf.gather(root.table, at)}, at=([None], tf.int32)),
        "centre": signature(lambda x: {"y": x - tf.reduce_mean(x)}, x=rows),
        "total": signature(lambda x: {"y": tf.reduce_sum(x)}, x=rows),
        "running_sum": signature(
            lambda x: {"y": tf.cumsum(x, 1), "sum": tf.reduce_sum(x, 1)}, x=lists
        ),
        "row_mean": signature(lambda x: {"y": tf.reduce_mean(x, 1)}, x=lists),
        "count_calls": signature(lambda x: {"y": x + root.calls.assign_add(1.0)}, x=rows),
        "count_to": signature(count_to, n=([None], tf.int64)),
        "fill": signature(lambda n: {"y": tf.fill(n, 1.0)}, n=([None], tf.int64)),
    }
    for name in DTYPES:
        signatures[name] = signature(lambda x: {"y": tf.identity(x)}, x=(None, tf.as_dtype(name)))
    tf.saved_model.save(root, str(folder), signatures)


def write_colours(folder):
    body = signature(
        lambda image: {HOSTILE_KEY: tf.reduce_mean(image, [1, 2])},
        image=([None, 8, 8, 3], tf.float32),
    )
    tf.saved_model.save(tf.Module(), str(folder), {"serving_default": body})


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_half_plus(folder / "half_plus_two/123", 2)
    write_half_plus(folder / "half_plus_three/123", 3)
    write_toolbox(folder / "toolbox/1")
    write_colours(folder / "colours/1")
    (folder / "models.config").write_text(
        config_text(**{path.name: path for path in folder.iterdir()})
    )
    return folder


@pytest.fixture(scope="session")
def server(models):
    with Server(f"--model_config_file={models}/models.config") as running:
        yield running


@pytest.fixture(scope="session", params=["made here", "from TensorFlow Serving"])
def half_plus(request, tmp_path_factory):
    """A server of half_plus_two and half_plus_three, at version 123."""
    if request.param == "made here":
        yield request.getfixturevalue("server")
        return
    cases = ROOT.parent / "shared/cases/models.tar.xz"
    if not cases.exists():
        pytest.skip("the reference cases are not beside the checkout")
    folder = tmp_path_factory.mktemp("reference")
    with tarfile.open(cases) as archive:
        archive.extractall(folder, (member for member in archive if "half_plus" in member.name))
    paths = {
        name: folder / f"plain/serving_{name}" for name in ["half_plus_two", "half_plus_three"]
    }
    for path in paths.values():
        (path / "model").rename(path / "00000123")
    (folder / "models.config").write_text(config_text(**paths))
    with Server(f"--model_config_file={folder}/models.config") as running:
        yield running
