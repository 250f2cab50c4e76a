"""Text models: generation loops, ragged tokens and structured prediction."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from recording import Served, Tensors, integers, normal, served, strings, weights

VOCABULARY, WIDTH, HEADS, END = 40, 16, 2, 1
SENTENCES = ("The quick, brown fox!", "", "Größe naïve 東京 fox", "jumps over the lazy dog's back")


class Decoder:
    """One transformer block with rotary positions, which reads a token at a time."""

    def __init__(self) -> None:
        self.embedding = tf.Variable(normal(VOCABULARY, WIDTH))
        self.projection = weights(WIDTH, 3 * WIDTH)
        self.widen, self.narrow = weights(WIDTH, 4 * WIDTH), weights(4 * WIDTH, WIDTH)
        self.head = weights(WIDTH, VOCABULARY)

    def project(self, token: tf.Tensor, position: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Gives the embedding, the query, and the key and value stacked."""
        x = tf.gather(self.embedding, token)
        query, key, value = tf.unstack(tf.reshape(x @ self.projection, [-1, 3, HEADS, 8]), axis=1)
        angles = tf.tile(tf.cast(position, tf.float32) * 100 ** (-tf.range(4.0) / 4), [2])
        query, key = (
            y * tf.cos(angles) + tf.concat([-y[..., 4:], y[..., :4]], -1) * tf.sin(angles)
            for y in (query, key)
        )
        return x, query, tf.stack([key, value], 1)

    def logits(
        self, x: tf.Tensor, query: tf.Tensor, cache: tf.Tensor, position: tf.Tensor
    ) -> tf.Tensor:
        """The cache's axes are batch, time, key or value, head and depth."""
        scores = tf.einsum("bhd,bthd->bht", query, cache[:, :, 0]) / 8**0.5
        scores = tf.where(tf.range(tf.shape(cache)[1]) <= position, scores, -np.inf)
        mixed = tf.einsum("bht,bthd->bhd", tf.nn.softmax(scores), cache[:, :, 1])
        x += tf.reshape(mixed, [-1, WIDTH])
        x *= tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-6)
        return (x + tf.nn.gelu(x @ self.widen, approximate=True) @ self.narrow) @ self.head


@served
def greedy_decoder() -> Served:
    """Its cache and its text grow with every turn."""
    decoder = Decoder()

    def generate(prompt: tf.Tensor, limit: tf.Tensor) -> Tensors:
        batch = tf.shape(prompt)[0]
        tokens, cache = prompt[:, :1], tf.zeros([batch, 0, 2, HEADS, 8])
        done, total = tf.zeros([batch], tf.bool), tf.zeros([batch])
        for position in tf.range(limit):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[
                    (tokens, tf.TensorShape([None, None])),
                    (cache, tf.TensorShape([None, None, 2, HEADS, 8])),
                ]
            )
            x, query, entry = decoder.project(tokens[:, -1], position)
            cache = tf.concat([cache, entry[:, tf.newaxis]], 1)
            scores = tf.nn.log_softmax(decoder.logits(x, query, cache, position))
            if position + 1 < tf.shape(prompt)[1]:
                token = prompt[:, position + 1]
            else:
                token = tf.where(done, END, tf.argmax(scores, -1, tf.int32))
                done |= token == END
            total += tf.gather(scores, token, batch_dims=1)
            tokens = tf.concat([tokens, token[:, tf.newaxis]], 1)
            if tf.reduce_all(done):
                break
        return {"tokens": tokens, "log_probability": total}

    inputs = {"prompt": integers(VOCABULARY, 3, 4), "limit": np.array(24, np.int32)}
    return Served(generate, inputs, unknown_dims=2)


@served
def beam_search_decoder() -> Served:
    """Its cache has a fixed size, and is reordered with the beams."""
    decoder, beams, length = Decoder(), 3, 10

    def generate(first: tf.Tensor) -> Tensors:
        batch = tf.size(first)
        tokens = tf.pad(tf.repeat(first, beams)[:, tf.newaxis], [[0, 0], [0, length]])
        cache = tf.zeros([batch * beams, length, 2, HEADS, 8])
        totals = tf.tile(tf.one_hot([0], beams, 0.0, -1e9), [batch, 1])
        rows = tf.range(batch * beams)
        for position in tf.range(length):
            x, query, entry = decoder.project(tokens[:, position], position)
            cache = keras.ops.slice_update(cache, [0, position, 0, 0, 0], entry[:, tf.newaxis])
            scores = tf.nn.log_softmax(decoder.logits(x, query, cache, position))
            scores = tf.reshape(scores + tf.reshape(totals, [-1, 1]), [-1, beams * VOCABULARY])
            totals, choices = tf.math.top_k(scores, beams)
            parents = tf.reshape(choices // VOCABULARY, [-1]) + rows // beams * beams
            cache, tokens = tf.gather(cache, parents), tf.gather(tokens, parents)
            chosen = tf.reshape(choices % VOCABULARY, [-1])
            places = tf.stack([rows, tf.fill([batch * beams], position + 1)], 1)
            tokens = tf.tensor_scatter_nd_update(tokens, places, chosen)
        return {"tokens": tf.reshape(tokens, [batch, beams, -1]), "scores": totals}

    return Served(generate, {"first": integers(VOCABULARY, 2)})


@served
def nucleus_sampler() -> Served:
    """Its cache is a tensor array, and its result is text."""
    decoder = Decoder()
    words = tf.constant([f"word{i}" for i in range(VOCABULARY)])

    def generate(token: tf.Tensor, seed: tf.Tensor) -> Tensors:
        cache = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False)
        text = tf.TensorArray(tf.string, 8)
        for position in tf.range(8):
            x, query, entry = decoder.project(token, position)
            cache = cache.write(position, entry)
            logits = decoder.logits(
                x, query, tf.transpose(cache.stack(), [1, 0, 2, 3, 4]), position
            )
            ranked = tf.sort(logits, direction="DESCENDING")
            inside = tf.cumsum(tf.nn.softmax(ranked), -1, exclusive=True) < 0.8
            least = tf.reduce_min(tf.where(inside, ranked, np.inf), -1, keepdims=True)
            logits = tf.where(logits < least, -np.inf, logits)
            token = tf.random.stateless_categorical(logits, 1, [seed, position], tf.int32)[:, 0]
            text = text.write(position, tf.gather(words, token))
        return {"text": tf.strings.reduce_join(text.stack(), 0, separator=" ")}

    inputs = {"token": integers(VOCABULARY, 3), "seed": np.array(5, np.int32)}
    return Served(generate, inputs)


@served
def ragged_text_classifier() -> Served:
    known = tf.lookup.KeyValueTensorInitializer(["the", "fox", "dog"], np.arange(3, dtype=np.int64))
    table = tf.lookup.StaticVocabularyTable(known, num_oov_buckets=13)
    embedding, head = weights(16, 6), weights(18, 3)

    def classify(text: tf.Tensor) -> Tensors:
        words = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(text), r"[,!']", " "))
        pairs = tf.strings.ngrams(words, 2, pad_values=("<", ">"))
        letters = tf.strings.unicode_decode(words, "UTF-8")
        by_word = tf.nn.embedding_lookup(embedding, table.lookup(words))
        by_pair = tf.gather(embedding, tf.strings.to_hash_bucket_fast(pairs, 16))
        by_letter = tf.reduce_max(tf.gather(embedding, letters % 16), 2)
        attended = by_word * tf.sigmoid(tf.reduce_sum(by_letter, 2, keepdims=True))
        pooled = [tf.reduce_sum(part, 1) for part in (attended, by_pair, by_letter[:, :2])]
        long_words = tf.ragged.boolean_mask(words, letters.row_lengths(2) > 3)
        marked = tf.concat([tf.fill([tf.size(text), 1], "[CLS]"), long_words], 1)
        return {
            "logits": tf.concat(pooled, 1) @ head,
            "tokens": marked.to_tensor("[PAD]", shape=[None, 6]),
            "reversed": tf.strings.unicode_encode(letters[:, :, ::-1], "UTF-8").to_tensor(),
            "longest": tf.map_fn(
                lambda row: tf.reduce_max(tf.strings.length(row, "UTF8_CHAR")),
                words,
                fn_output_signature=tf.int32,
            ),
        }

    return Served(classify, {"text": strings(*SENTENCES)}, tables=[table])


@served
def ragged_recurrent_tagger() -> Served:
    old = tf_keras.layers
    vectorizer = old.TextVectorization(ragged=True)
    vectorizer.set_vocabulary(["the", "fox", "over", "dog"])
    stack = [old.Embedding(6, 8), old.Bidirectional(old.LSTM(5, return_sequences=True))]
    model = tf_keras.Sequential([*stack, old.TimeDistributed(old.Dense(3))])

    def tag(text: tf.Tensor) -> Tensors:
        return {"tags": model(vectorizer(text)).to_tensor()}

    inputs = {"text": strings(*SENTENCES)}
    tag(tf.constant(inputs["text"]))
    return Served(tag, inputs, tables=[vectorizer])


@served
def conditional_random_field() -> Served:
    transitions = weights(5, 5)
    encoder = keras.Sequential([keras.layers.GRU(5, return_sequences=True)])
    encoder(normal(1, 2, 4))

    def tag(features: tf.Tensor) -> Tensors:
        emissions = tf.transpose(encoder(features), [1, 0, 2])

        def advance(total: tf.Tensor, emission: tf.Tensor) -> tf.Tensor:
            return tf.reduce_logsumexp(total[..., tf.newaxis] + transitions, 1) + emission

        def extend(best: tuple[tf.Tensor, ...], emission: tf.Tensor) -> tuple[tf.Tensor, ...]:
            scores = best[0][..., tf.newaxis] + transitions
            return tf.reduce_max(scores, 1) + emission, tf.argmax(scores, 1, tf.int32)

        start = emissions[0], tf.zeros_like(emissions[0], tf.int32)
        scores, parents = tf.scan(extend, emissions[1:], start)
        last = tf.argmax(scores[-1], 1, tf.int32)
        path = tf.scan(
            lambda tag, row: tf.gather(row, tag, batch_dims=1), parents, last, reverse=True
        )
        normalizer = tf.reduce_logsumexp(tf.foldl(advance, emissions[1:], emissions[0]), 1)
        return {"tags": path, "log_probability": tf.reduce_max(scores[-1], 1) - normalizer}

    inputs = {"features": normal(3, 7, 4)}
    return Served(tag, inputs, unknown_dims=2, wrt=["features"])


@served
def mixture_of_experts() -> Served:
    router, experts = weights(8, 6), [weights(8, 8) for _ in range(6)]

    def mix(x: tf.Tensor) -> Tensors:
        gates, chosen = tf.math.top_k(x @ router, 2)
        chosen, copies = tf.reshape(chosen, [-1]), tf.repeat(x, 2, axis=0)
        places = tf.dynamic_partition(tf.range(tf.size(chosen)), chosen, 6)
        shares = tf.dynamic_partition(copies, chosen, 6)
        results = [tf.nn.softplus(share @ w) for share, w in zip(shares, experts, strict=True)]
        weighted = tf.dynamic_stitch(places, results) * tf.reshape(tf.nn.softmax(gates), [-1, 1])
        used, _, load = tf.unique_with_counts(chosen)
        y = tf.math.segment_sum(weighted, tf.range(tf.size(chosen)) // 2)
        return {"y": y, "used": used, "load": load}

    return Served(mix, {"x": normal(3, 8)}, wrt=["x"])
