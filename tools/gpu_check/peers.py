"""Times a workload's architecture in PyTorch or JAX: peers.py torch|jax WORKLOAD

Each architecture is written once, over the few functions in which the libraries differ. Both
compute in float32 without TF32. JAX compiles a step, and PyTorch replays it as a CUDA graph.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array of either library, neither of which need be installed."""
HostArray = NDArray[Any]
State = tuple[list[Array], list[Array], list[Array]]
Weights = Callable[..., Array]
"""Gives the next weight, which has the shape that it is called with."""
Network = Callable[["Torch | Jax", Weights, Array], Array]
Step = Callable[[], object]

rng = np.random.default_rng(0)


def resnet50(ops: "Torch | Jax", weight: Weights, x: Array) -> Array:
    """With each batch normalisation folded into its convolution."""

    def conv(x: Array, width: int, size: int = 1, stride: int = 1) -> Array:
        return ops.conv(x, weight(size, size, x.shape[-1], width), weight(width), stride)

    x = ops.max_pool(ops.relu(conv(x, 64, 7, 2)))
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            skip = conv(x, 4 * width, 1, stride) if block == 0 else x
            x = ops.relu(conv(ops.relu(conv(x, width, 1, stride)), width, 3))
            x = ops.relu(conv(x, 4 * width) + skip)
    return ops.dense(x.mean((1, 2)), weight(2048, 1000), weight(1000))


def encoder(depth: int, width: int, heads: int, vocabulary: int) -> Network:
    def apply(ops: "Torch | Jax", weight: Weights, tokens: Array) -> Array:
        def dense(x: Array, units: int) -> Array:
            return ops.dense(x, weight(x.shape[-1], units), weight(units))

        def normalized(x: Array) -> Array:
            return ops.layer_norm(x, weight(width), weight(width))

        x = normalized(ops.embed(weight(vocabulary, width), tokens))
        for _ in range(depth):
            parts = [dense(x, width).reshape(*tokens.shape, heads, -1) for _ in range(3)]
            x = normalized(x + dense(ops.attend(*parts).reshape(x.shape), width))
            x = normalized(x + dense(ops.gelu(dense(x, 4 * width)), width))
        return dense(x.mean(1), 10)

    return apply


def fresh_weights(made: list[Array], convert: Callable[[HostArray], Array]) -> Weights:
    def weight(*shape: int) -> Array:
        scale = np.float32(np.prod(shape[:-1]) ** -0.5)
        made.append(convert(rng.standard_normal(shape, dtype=np.float32) * scale))
        return made[-1]

    return weight


def in_turn(weights: Iterator[Array]) -> Weights:
    return lambda *_: next(weights)


class Torch:
    def __init__(self) -> None:
        import torch

        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.torch, self.nn = torch, torch.nn.functional
        self.relu, self.gelu = self.nn.relu, self.nn.gelu
        self.has_gpu = torch.cuda.is_available()
        self.device = "cuda" if self.has_gpu else "cpu"

    def conv(self, x: Array, kernel: Array, bias: Array, stride: int) -> Array:
        kernel = kernel.permute(3, 2, 0, 1)
        y = self.nn.conv2d(x.permute(0, 3, 1, 2), kernel, bias, stride, kernel.shape[-1] // 2)
        return y.permute(0, 2, 3, 1)

    def max_pool(self, x: Array) -> Array:
        return self.nn.max_pool2d(x.permute(0, 3, 1, 2), 3, 2, 1).permute(0, 2, 3, 1)

    def dense(self, x: Array, kernel: Array, bias: Array) -> Array:
        return self.nn.linear(x, kernel.T, bias)

    def embed(self, table: Array, tokens: Array) -> Array:
        return self.nn.embedding(tokens, table)

    def layer_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        return self.nn.layer_norm(x, scale.shape, scale, shift, 1e-3)

    def attend(self, *parts: Array) -> Array:
        heads_first = [part.transpose(1, 2) for part in parts]
        return self.nn.scaled_dot_product_attention(*heads_first).transpose(1, 2)

    def to_weight(self, array: HostArray) -> Array:
        weight = self.torch.from_numpy(array).to(self.device)
        if array.ndim == 4:  # Stored as cuDNN wants it.
            weight = weight.permute(3, 0, 1, 2).contiguous().permute(1, 2, 3, 0)
        return weight

    def step(self, network: Network, x: HostArray, labels: HostArray | None) -> Step:
        source = self.torch.from_numpy(x)
        fed = source.to(self.device)
        weights: list[Array] = []
        network(self, fresh_weights(weights, self.to_weight), fed)

        def infer() -> Array:
            return network(self, in_turn(iter(weights)), fed)

        replay = self.captured(infer if labels is None else self.trainer(infer, weights, labels))

        def run() -> object:
            fed.copy_(source)
            return replay().cpu()

        return run

    def trainer(
        self, infer: Callable[[], Array], weights: list[Array], labels: HostArray
    ) -> Callable[[], Array]:
        targets = self.torch.from_numpy(labels).to(self.device)
        trained = [weight.requires_grad_() for weight in weights]
        adam = self.torch.optim.Adam(trained, fused=True, capturable=self.has_gpu)

        def train() -> Array:
            adam.zero_grad()
            loss = self.nn.cross_entropy(infer(), targets)
            loss.backward()
            adam.step()
            return loss.detach()

        return train

    def captured(self, body: Callable[[], Array]) -> Callable[[], Array]:
        if not self.has_gpu:
            return body
        cuda = self.torch.cuda
        with cuda.stream(cuda.Stream()):
            for _ in range(3):
                body()
        cuda.synchronize()
        graph = cuda.CUDAGraph()
        with cuda.graph(graph):
            result = body()
        return lambda: graph.replay() or result


class Jax:
    def __init__(self) -> None:
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")  # type: ignore[no-untyped-call]
        self.jax, self.relu, self.attend = jax, jax.nn.relu, jax.nn.dot_product_attention
        self.has_gpu = jax.default_backend() == "gpu"

    def gelu(self, x: Array) -> Array:
        return self.jax.nn.gelu(x, approximate=False)

    def conv(self, x: Array, kernel: Array, bias: Array, stride: int) -> Array:
        axes = ("NHWC", "HWIO", "NHWC")
        convolve = self.jax.lax.conv_general_dilated
        return convolve(x, kernel, (stride, stride), "SAME", dimension_numbers=axes) + bias

    def max_pool(self, x: Array) -> Array:
        lax = self.jax.lax
        return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    def dense(self, x: Array, kernel: Array, bias: Array) -> Array:
        return x @ kernel + bias

    def embed(self, table: Array, tokens: Array) -> Array:
        return table[tokens]

    def layer_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        return self.jax.nn.standardize(x, epsilon=1e-3) * scale + shift

    def step(self, network: Network, x: HostArray, labels: HostArray | None) -> Step:
        jax = self.jax
        made: list[Array] = []
        make = fresh_weights(made, np.asarray)
        jax.eval_shape(lambda x: network(self, lambda *s: jax.numpy.asarray(make(*s)), x), x)
        weights = jax.device_put(made)

        def infer(weights: list[Array], x: Array) -> Array:
            return network(self, in_turn(iter(weights)), x)

        if labels is not None:
            return self.trainer(infer, weights, x, labels)
        compiled = jax.jit(infer)
        return lambda: np.asarray(compiled(weights, x))

    def trainer(
        self, infer: Callable[..., Array], weights: list[Array], x: Array, labels: HostArray
    ) -> Step:
        jax = self.jax

        def loss_of(weights: list[Array], x: Array) -> Array:
            return -jax.nn.log_softmax(infer(weights, x))[np.arange(len(labels)), labels].mean()

        def adam(state: State, x: Array) -> tuple[Array, State]:
            weights, means, squares = state
            loss, slopes = jax.value_and_grad(loss_of)(weights, x)
            means = [0.9 * m + 0.1 * g for m, g in zip(means, slopes, strict=True)]
            squares = [0.999 * s + 0.001 * g * g for s, g in zip(squares, slopes, strict=True)]
            moments = zip(weights, means, squares, strict=True)
            return loss, ([w - 1e-3 * m / (s**0.5 + 1e-7) for w, m, s in moments], means, squares)

        compiled = jax.jit(adam, donate_argnums=0)
        state = (weights, [0 * w for w in weights], [0 * w for w in weights])

        def run() -> object:
            nonlocal state
            loss, state = compiled(state, x)
            return np.asarray(jax.block_until_ready((loss, state))[0])

        return run


def step_of(library: Torch | Jax, workload: str) -> Step:
    if workload == "resnet50":
        return library.step(resnet50, rng.standard_normal((1, 224, 224, 3), np.float32), None)
    if workload == "bert_base":
        return library.step(encoder(12, 768, 12, 30522), rng.integers(0, 30522, (1, 128)), None)
    tokens, labels = rng.integers(0, 8000, (16, 128)), rng.integers(0, 10, 16)
    return library.step(encoder(4, 256, 4, 8000), tokens, labels)


def median_milliseconds(step: Step) -> float:
    step()
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


if __name__ == "__main__":
    peer = Torch() if sys.argv[1] == "torch" else Jax()
    median = median_milliseconds(step_of(peer, sys.argv[2]))
    print(json.dumps({"median_ms": median, "has_gpu": peer.has_gpu}))
