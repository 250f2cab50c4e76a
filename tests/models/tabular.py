"""Recommenders and other models of records, tables and graphs."""

import numpy as np
import tensorflow as tf
import tf_keras
from recording import (
    Array,
    Served,
    Tensors,
    Version1,
    integers,
    normal,
    served,
    strings,
    v1,
    version1,
    weights,
)

GENRES = ["drama", "comedy", "horror", "western"]


def feature(values: list[str] | list[int] | list[float]) -> tf.train.Feature:
    if values and isinstance(values[0], str):
        return tf.train.Feature(bytes_list={"value": [str(value).encode() for value in values]})
    kind = "float_list" if values and isinstance(values[0], float) else "int64_list"
    return tf.train.Feature(**{kind: {"value": values}})


def viewers() -> Array:
    records = []
    for i, genres in enumerate([["drama", "noir"], ["horror"], [], ["comedy", "drama", "western"]]):
        features = {
            "user": feature([f"user{i}"]),
            "seen": feature([int(film) for film in integers(20, i + 1)]),
        }
        if genres:
            features["age"] = feature([20.0 + 11 * i])
            features["genres"] = feature(genres)
            features["liking"] = feature([np.random.uniform(1, 2) for _ in genres])
        records.append(tf.train.Example(features={"feature": features}).SerializeToString())
    return strings(*records)


@version1
def wide_and_deep() -> Version1:
    """Feature columns over partitioned variables, as an Estimator exports and trains them."""
    columns = tf.feature_column
    age = columns.numeric_column("age", default_value=30.0, normalizer_fn=lambda x: x / 50)
    ages = columns.bucketized_column(age, [0.5, 0.7, 1.0])
    genres = columns.categorical_column_with_vocabulary_list("genres", GENRES, num_oov_buckets=2)
    liked = columns.weighted_categorical_column(genres, "liking")
    user = columns.categorical_column_with_hash_bucket("user", 30)
    seen = columns.categorical_column_with_identity("seen", 16, default_value=0)
    wide = [ages, liked, user, columns.crossed_column([ages, "genres"], 50)]
    deep = [
        age,
        columns.indicator_column(liked),
        columns.embedding_column(user, 4, max_norm=0.8),
        columns.embedding_column(liked, 3),
        columns.embedding_column(seen, 4, combiner="sqrtn"),
    ]
    records = v1.placeholder(tf.string, [None], "records")
    features = tf.io.parse_example(records, columns.make_parse_example_spec(wide + deep))
    with v1.variable_scope("wide", partitioner=v1.fixed_size_partitioner(2)):
        logits = v1.feature_column.linear_model(features, wide)
    with v1.variable_scope("deep", partitioner=v1.fixed_size_partitioner(3)):
        hidden = v1.feature_column.input_layer(features, deep)
        logits += tf.tanh(hidden) @ v1.get_variable("head", [hidden.shape[1], 1])
    loss = v1.losses.sigmoid_cross_entropy([[1], [0], [0], [1]], logits)
    train = tf.group(
        v1.train.FtrlOptimizer(0.3).minimize(loss, var_list=v1.trainable_variables("wide")),
        v1.train.AdagradOptimizer(0.1).minimize(loss, var_list=v1.trainable_variables("deep")),
    )
    fetches = [tf.sigmoid(logits), loss, tf.as_string(tf.cast(logits > 0, tf.int32))]
    return Version1({records: viewers()}, fetches, before=[train] * 3, format="saved_model")


@served
def two_tower_retrieval() -> Served:
    old = tf_keras.layers
    hashing, crossing = old.Hashing(32, salt=7), old.HashedCrossing(16)
    genres = old.StringLookup(vocabulary=GENRES, output_mode="multi_hot")
    ages, seen = old.Discretization([25, 40]), old.IntegerLookup(vocabulary=[3, 5, 7, 12, 15])
    titles = old.StringLookup(vocabulary=[f"film {i}" for i in range(49)], invert=True)
    embedding, tower, films = weights(32, 6), weights(3 * 6 + 5, 8), weights(50, 8)
    spec = {
        "user": tf.io.FixedLenFeature([], tf.string),
        "age": tf.io.FixedLenFeature([], tf.float32, 30.0),
        "genres": tf.io.VarLenFeature(tf.string),
        "seen": tf.io.RaggedFeature(tf.int64),
    }

    def recommend(records: tf.Tensor) -> Tensors:
        x = tf.io.parse_example(records, spec)
        parts = [
            tf.gather(embedding, hashing(x["user"])),
            tf.gather(embedding, crossing((x["user"], ages(x["age"])))),
            tf.reduce_mean(tf.gather(embedding, seen(x["seen"])), 1),
            genres(x["genres"]),
        ]
        scores = tf.matmul(tf.concat(parts, 1) @ tower, films, transpose_b=True)
        watched = tf.sparse.to_indicator(x["seen"].to_sparse(), 50)
        scores, best = tf.math.top_k(tf.where(watched, -1e9, scores), 20)
        near = tf.sets.intersection(tf.cast(best, tf.int64) + 1, x["seen"].to_sparse())
        return {"scores": scores, "titles": titles(best[:, :5]), "near": tf.sets.size(near)}

    return Served(recommend, {"records": viewers()}, tables=[genres, seen, titles])


@served
def session_recommender() -> Served:
    """Reads CSV lines, and keeps what it has learnt about each visitor in mutable tables."""
    visits = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    tastes = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, [0.0] * 4, -1, -2)
    items = weights(10, 4)

    def update(lines: tf.Tensor) -> Tensors:
        name, item, stay = tf.io.decode_csv(lines, ["", tf.constant(0, tf.int64), 1.0])
        names, owner, counts = tf.unique_with_counts(name, tf.int64)
        visits.insert(names, visits.lookup(names) + counts)
        keys = tf.strings.to_hash_bucket_strong(names, 1 << 40, [1, 2])
        seen = tf.gather(items, item) * stay[:, tf.newaxis]
        taste = 0.5 * tastes.lookup(keys) + tf.math.unsorted_segment_mean(
            seen, owner, tf.size(keys)
        )
        tastes.insert(keys, taste)
        return {"visits": visits.lookup(name), "scores": taste @ tf.transpose(items)}

    lines = strings("ann,3,0.5", '"bo, jr",7,', "ann,1,2.5", "cy,,1e-1")
    return Served(update, {"lines": lines}, tables=[visits, tastes], earlier_calls=2)


@served
def graph_attention() -> Served:
    projection, attention = weights(5, 6), weights(12, 1)

    def propagate(nodes: tf.Tensor, edges: tf.Tensor) -> Tensors:
        count, (source, target) = tf.shape(nodes, tf.int64)[0], tf.unstack(edges, axis=1)
        x = nodes @ projection
        pairs = tf.concat([tf.gather(x, source), tf.gather(x, target)], 1)
        scores = tf.nn.leaky_relu(pairs @ attention)[:, 0]
        adjacency = tf.sparse.reorder(tf.SparseTensor(edges, scores, [count, count]))
        x = tf.nn.elu(tf.sparse.sparse_dense_matmul(tf.sparse.softmax(adjacency), x))
        strongest = tf.math.unsorted_segment_max(tf.gather(x, source), target, count)
        degrees = tf.sparse.reduce_sum(tf.sparse.add(adjacency, tf.sparse.transpose(adjacency)), 1)
        return {"nodes": tf.maximum(strongest, x - 0.1), "degrees": degrees}

    edges = np.random.permutation(np.argwhere(normal(7, 7) > 0.3))
    inputs = {"nodes": normal(7, 5), "edges": edges}
    return Served(propagate, inputs, wrt=["nodes"])


@served
def gaussian_process() -> Served:
    def predict(x: tf.Tensor, y: tf.Tensor, scale: tf.Tensor) -> Tensors:
        distances = tf.reduce_sum(tf.math.squared_difference(x[:, tf.newaxis], x), -1)
        identity = tf.eye(tf.shape(x)[0], dtype=x.dtype)
        kernel = tf.exp(-distances / scale) + 0.1 * identity
        root = tf.linalg.cholesky(kernel)
        fit = tf.reduce_sum(y * tf.linalg.cholesky_solve(root, y))
        return {
            "evidence": -fit / 2 - tf.reduce_sum(tf.math.log(tf.linalg.diag_part(root))),
            "trend": tf.linalg.lstsq(x, y, 0.01),
            "inverse": tf.linalg.pinv(x),
            "diffusion": tf.linalg.expm(-kernel),
            "spectrum": tf.sqrt(tf.linalg.eigvalsh(kernel)),
        }

    sample = {"x": normal(6, 3), "y": normal(6, 1), "scale": np.array(2.0)}
    inputs = {key: value.astype(np.float64) for key, value in sample.items()}
    return Served(predict, inputs, wrt=list(inputs), tolerance=1e-8, gradient_tolerance=1e-8)
