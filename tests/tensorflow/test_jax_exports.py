"""Functions that JAX exports as StableHLO give JAX's results and gradients."""

import subprocess

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import rillet as rl
import tensorflow as tf
from jax import lax
from jax.experimental import jax2tf
from judging import RILLET, Judged, assert_same

X = np.random.default_rng(0).standard_normal((4, 6), np.float32)


def image(x):
    return jnp.tile(x[:, None, :, None], (1, 5, 1, 2)) * jnp.arange(1.0, 6.0)[:, None, None]


def convolved(x, **options):
    options = {"window_strides": (1, 1), "padding": "SAME", **options}
    channels = 2 // options.get("feature_group_count", 1)
    taps = jnp.sin(jnp.arange(24.0 * channels)).reshape(3, 2, channels, 4)
    return lax.conv_general_dilated(
        image(x), taps, dimension_numbers=("NHWC", "HWIO", "NHWC"), **options
    )


@jax.custom_vjp
def clipped_gradient(x):
    return x * 2


clipped_gradient.defvjp(lambda x: (x * 2, None), lambda _, dy: (jnp.clip(dy, -0.1, 0.1),))

# These also take a batch of any size.
POLYMORPHIC = {
    "softmax": lambda x: jax.nn.log_softmax(x) * jax.nn.gelu(x, approximate=False),
    "reshape": lambda x: x.reshape(-1, 3).T @ jnp.flip(x, 0).reshape(-1, 3),
    "moments": lambda x: (x - x.mean(0)) / x.std(0) + jnp.arange(x.shape[0])[:, None],
    "take": lambda x: jnp.take_along_axis(x, jnp.argsort(x, 1), 1)
    + x[:, np.array([1, 1, 0, 5, 2, 3])],
    "scatter": lambda x: x.at[:, np.array([1, 1, 4])].add(x[:, :3] ** 2).at[0].max(x[-1]),
    "cumulative": lambda x: jnp.cumsum(x, 1) + lax.cummax(x, 1) + lax.cumlogsumexp(x, 1, True),
    "top": lambda x: lax.top_k(x, 3)[0] * jnp.argmax(x, 1, keepdims=True),
    "pad": lambda x: jnp.concatenate([lax.pad(x, 1.0, [(1, 0, 1), (-1, 1, 0)]), x]),
    "scan": lambda x: lax.scan(lambda s, row: (jnp.tanh(s + row), s * row), x[0], x)[1],
    "branch": lambda x: lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x)
    + lax.switch(jnp.argmin(x[0, :3]), [jnp.exp, jnp.abs, jnp.square], x),
    "slice": lambda x: lax.dynamic_update_slice(
        x, lax.dynamic_slice_in_dim(x, jnp.argmax(x[0]), 3, 1), (0, 1)
    ),
    "convolution": lambda x: convolved(x, window_strides=(2, 1), rhs_dilation=(1, 2)),
    "groups": lambda x: convolved(x, feature_group_count=2),
    "transposed": lambda x: convolved(x, lhs_dilation=(2, 2), padding=[(2, 1), (0, 1)]),
    "pools": lambda x: nn.max_pool(image(x), (2, 3), (2, 2), "SAME")
    + nn.avg_pool(image(x), (3, 3), (2, 2), "SAME"),
    "einsum": lambda x: jnp.einsum("bhwc,bw->cbh", image(x), x),
    "fourier": lambda x: jnp.fft.irfft(jnp.fft.rfft(x) * 1j) + jnp.fft.fft(x).real,
}
STATIC = {
    "sort": lambda x: lax.sort((jnp.round(x), x), num_keys=2)[1] + jnp.median(x),
    "resize": lambda x: jax.image.resize(x, (7, 9), "cubic"),
    "segments": lambda x: jax.ops.segment_sum(x, jnp.array([2, 0, 2, 9]), 3)
    * jax.ops.segment_max(x, jnp.array([2, 0, 2, 1]), 3),
    "random": lambda x: x * jax.random.normal(jax.random.key(1), x.shape)
    + jax.random.permutation(jax.random.key(2), 6),
    "special": lambda x: jax.scipy.special.gammaln(x * x + 1)
    + jax.scipy.special.erfinv(jnp.tanh(x)),
    "triangles": lambda x: jnp.tril(x) + jnp.trace(x) + jnp.roll(x, 2, 1),
    "checkpoint": jax.checkpoint(lambda x: jnp.sin(x @ x.T)),
    "derivative": jax.grad(
        lambda x: jnp.sum(nn.max_pool(convolved(x, window_strides=(2, 1)), (2, 2)) ** 2)
    ),
    "searching": lambda x: jnp.interp(x, jnp.linspace(-2, 2, 7), jnp.arange(7.0) ** 2),
}


def converted(function, **options):
    return jax2tf.convert(function, with_gradient=options.pop("with_gradient", False), **options)


def gradient_of(model, x):
    with rl.GradientTape() as tape:
        tape.watch(source := rl.constant(x))
        loss = rl.sum(rl.sin(model({"x0": source})["y0"]))
    return tape.gradient(loss, source)


class JaxExports(Judged):
    def assert_like_jax(self, function, path, x):
        model = rl.load(path)
        assert_same(model({"x0": x})["y0"], function(jnp.asarray(x)))
        assert_same(gradient_of(model, x), jax.grad(lambda x: jnp.sin(function(x)).sum())(x), 1e-3)

    def test_static_shapes(self):
        for name, function in (POLYMORPHIC | STATIC).items():
            with self.subTest(name):
                self.assert_like_jax(function, self.export(converted(function), [X]), X)

    def test_polymorphic_shapes(self):
        for name, function in POLYMORPHIC.items():
            with self.subTest(name):
                path = self.export(
                    converted(function, polymorphic_shapes=["(b, 6)"]),
                    [X],
                    specs=[tf.TensorSpec([None, 6])],
                )
                self.assert_like_jax(function, path, X[:3])

    def test_a_shape_assertion_gives_its_message(self):
        even = converted(lambda x: x.reshape(2, -1), polymorphic_shapes=["(2*b,)"])
        model = rl.load(self.export(even, [], specs=[tf.TensorSpec([None])]))
        with self.assertRaisesRegex(rl.errors.InvalidArgumentError, "Division had remainder"):
            model({"x0": X[0, :3]})

    def test_a_stored_gradient_is_honoured(self):
        self.assert_like_jax(
            clipped_gradient, self.export(converted(clipped_gradient, with_gradient=True), [X]), X
        )

    def test_a_module_for_several_platforms_takes_the_cpus_way(self):
        def function(x):
            return lax.platform_dependent(x, cpu=jnp.sin, cuda=jnp.cos)

        self.assert_agrees(converted(function, native_serialization_platforms=["cuda", "cpu"]), X)

    def test_an_unknown_custom_call_is_named(self):
        model = rl.load(self.export(converted(lambda x: jnp.linalg.eigvals(x[:, :4])), [X]))
        with self.assertRaisesRegex(rl.errors.UnimplementedError, "geev"):
            model({"x0": X})

    def test_the_program_tunes_a_flax_export_that_tensorflow_then_loads(self):
        network = nn.Sequential([nn.Dense(8), nn.LayerNorm(), nn.relu, nn.Dense(3)])
        weights = tf.nest.map_structure(tf.Variable, network.init(jax.random.key(0), X))
        apply = converted(network.apply, polymorphic_shapes=[None, "(b, 6)"], with_gradient=True)
        path = self.export(
            lambda x: apply(weights, x), [], tf.nest.flatten(weights), [tf.TensorSpec([None, 6])]
        )
        labels = np.array([2, 0, 1, 1])
        np.savez(self.folder / "data.npz", x0=X, label=labels)
        tuned = str(self.folder / "tuned")
        options = "--loss sparse_softmax_cross_entropy --epochs 200 --learning-rate 0.02"
        command = [
            RILLET,
            "train",
            path,
            "--data",
            self.folder / "data.npz",
            "--output",
            tuned,
            *options.split(),
        ]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(finished.returncode, 0, finished.stderr)
        logits = tf.saved_model.load(tuned).signatures["serving_default"](x0=X)["y0"]
        assert_same(rl.load(tuned)({"x0": X})["y0"], logits)
        self.assertGreater(tf.nn.softmax(logits).numpy()[range(4), labels].min(), 0.9)
