"""Audio models: recognition with CTC, streaming with state, and separation."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from recording import Served, Tensors, integers, normal, served, weights


def log_mel(samples: tf.Tensor) -> tf.Tensor:
    spectrum = tf.abs(tf.signal.stft(samples, 200, 80, pad_end=True))
    bands = tf.signal.linear_to_mel_weight_matrix(12, 129, 8000, 80, 3800)
    return tf.math.log(tf.tensordot(spectrum, bands, 1) + 1e-3)


@served
def ctc_recognizer() -> Served:
    filters = weights(3, 8, 6)

    def recognize(samples: tf.Tensor, frames: tf.Tensor, truth: tf.Tensor) -> Tensors:
        cepstrum = tf.signal.mfccs_from_log_mel_spectrograms(log_mel(samples))[..., 1:9]
        logits = tf.transpose(4 * tf.nn.conv1d(cepstrum, filters, 1, "SAME"), [1, 0, 2])
        (greedy,), _ = tf.nn.ctc_greedy_decoder(logits, frames)
        paths, scores = tf.nn.ctc_beam_search_decoder(logits, frames, beam_width=8, top_paths=2)
        return {
            "greedy": tf.sparse.to_dense(greedy, -1),
            "best": tf.sparse.to_dense(paths[0], -1),
            "second": tf.sparse.to_dense(paths[1], -1),
            "scores": scores,
            "error_rate": tf.edit_distance(
                paths[0], tf.sparse.from_dense(tf.cast(truth, tf.int64))
            ),
        }

    inputs = {
        "samples": normal(2, 1600),
        "frames": np.array([20, 13], np.int32),
        "truth": integers(5, 2, 6),
    }
    return Served(recognize, inputs)


@served
def ctc_losses() -> Served:
    """The op with sparse labels, and the loop with a custom gradient that dense labels use."""

    def losses(logits: tf.Tensor, labels: tf.Tensor, frames: tf.Tensor) -> Tensors:
        sizes = tf.math.count_nonzero(labels, 1, dtype=tf.int32)
        sparse = tf.sparse.from_dense(labels)
        return {
            "sparse": tf.nn.ctc_loss(sparse, logits, None, frames, blank_index=0),
            "dense": tf.nn.ctc_loss(labels, logits, sizes, frames, blank_index=0),
        }

    inputs = {
        "logits": normal(9, 2, 5),
        "labels": np.array([[1, 1, 3, 4], [2, 4, 0, 0]], np.int32),
        "frames": np.array([9, 6], np.int32),
    }
    return Served(losses, inputs, unknown_dims=0, wrt=["logits"])


@served
def streaming_keyword_spotter() -> Served:
    """A ring buffer, a stateful recurrent layer from each Keras and a counter outlast the call."""
    ring, calls = tf.Variable(tf.zeros([1, 12, 12])), tf.Variable(0, dtype=tf.int64)
    filters = weights(3, 12, 8)
    first = keras.Sequential([keras.layers.GRU(6, stateful=True, return_sequences=True)])
    second = tf_keras.Sequential([tf_keras.layers.LSTM(4, stateful=True)])
    second(first(normal(1, 8, 8)))

    def listen(chunk: tf.Tensor) -> Tensors:
        ring[:, :8].assign(ring[:, 4:])
        ring[:, 8:].assign(log_mel(chunk))
        if calls.assign_add(1) % 3 == 0:
            ring.assign(ring * 0.5)
        features = tf.nn.conv1d(ring, filters, 1, "VALID", dilations=2)
        return {"scores": second(first(features / 4)), "calls": calls.read_value()}

    return Served(listen, {"chunk": normal(1, 320)}, unknown_dims=0, earlier_calls=4)


@served
def source_separator() -> Served:
    layers = keras.layers
    stack = [layers.Conv1D(8, 2, padding="causal", dilation_rate=rate) for rate in (1, 2, 4)]
    masker = keras.Sequential([*stack, layers.Conv1DTranspose(2 * 33, 3, padding="same")])
    masker(normal(1, 9, 33))

    def separate(mixture: tf.Tensor) -> Tensors:
        spectrum = tf.signal.stft(mixture, 64, 16)
        mask = tf.complex(*tf.split(tf.tanh(masker(tf.math.log1p(tf.abs(spectrum)))), 2, -1))
        window = tf.signal.inverse_stft_window_fn(16)
        voice = tf.signal.inverse_stft(spectrum * mask, 64, 16, window_fn=window)
        return {"voice": voice, "coded": tf.signal.mdct(voice, 32) ** 2}

    return Served(separate, {"mixture": normal(2, 400)}, unknown_dims=2, wrt=["mixture"])
