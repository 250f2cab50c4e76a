"""Derivatives: by tape, of functions, and in graphs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Self

from . import _core, _nest, _variable
from ._dtypes import DType, from_number
from ._nest import Nest
from ._operands import LITERAL, firmness_of, to_handle, to_tensor
from ._operation import call
from ._state import contained, local
from ._tensor import Tensor, TensorLike, View, from_handle
from ._variable import Variable

__all__ = [
    "GradientTape", "SparseGradient", "custom_gradient", "grad", "gradients", "jacobian",
    "stop_gradient", "value_and_grad",
]  # fmt: skip


class SparseGradient(Tensor):
    """A gradient that is zero but for some rows. Optimisers use those; elsewhere it is dense."""

    __slots__ = ("_native",)
    _native: _core.Gradient

    def _read(self) -> _core.Tensor:
        return self._native.dense()

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return from_number(self._native.values().dtype)

    @property
    def indices(self) -> Tensor:
        """Row `indices[i]` gets `values[i]`. Rows with equal indices add up."""
        return from_handle(self._native.indices())

    @property
    def values(self) -> Tensor:
        """The rows."""
        return from_handle(self._native.values())


def _from_native(native: _core.Gradient) -> Tensor | None:
    if not native.is_sparse:
        return from_handle(native.values()) if native.connected else None
    gradient = object.__new__(SparseGradient)
    gradient._native = native
    return gradient


def to_native(gradient: TensorLike | None, dtype: DType) -> _core.Gradient:
    """A gradient for the library. None is an unconnected one."""
    if isinstance(gradient, SparseGradient):
        return gradient._native
    return _core.Gradient() if gradient is None else _core.Gradient(to_handle(gradient, dtype))


def _known(tensor: object) -> _core.Tensor:
    """A target or a source. Tapes know tensors by identity, which a converted array would lack."""
    if not isinstance(tensor, Tensor) or isinstance(tensor, View):
        kind = "view of an array" if isinstance(tensor, View) else type(tensor).__name__
        raise TypeError(f"a {kind} has no gradient: make a tensor of it with rillet.constant first")
    return tensor._read()


def _source(source: object) -> _core.Tensor:
    return source._native.handle() if isinstance(source, Variable) else _known(source)


def _differentiate(
    walk: Callable[..., list[_core.Gradient]],
    targets: Nest,
    sources: Nest,
    upstream: Nest,
    stop_at: Sequence[Tensor],
    zeros_if_unconnected: bool,
) -> Nest:
    ends, nesting = _nest.flatten(targets)
    ends = [end.read() if isinstance(end, Variable) else end for end in ends]
    handles = [_known(end) for end in ends]
    given = [] if upstream is None else _nest.leaves_like(nesting, upstream, "upstream")
    pairs = zip(given, ends, strict=False)
    seeds = [None if seed is None else to_handle(seed, end.dtype) for seed, end in pairs]
    options = _core.GradientOptions(seeds, [_known(stop) for stop in stop_at], zeros_if_unconnected)
    starts, structure = _nest.flatten(sources)
    found = walk(handles, [_source(start) for start in starts], options)
    return _nest.pack(structure, map(_from_native, found))


class GradientTape:
    """Within its `with` block, records the ops that use watched tensors or trainable variables.

    It sees only its own thread. It can be asked many times, and tapes nest for higher derivatives.

        with rl.GradientTape() as tape:
            loss = rl.sum(rl.square(weights - 3))
        slope = tape.gradient(loss, weights)
    """

    def __init__(self) -> None:
        self._native = _core.GradientTape()
        self._is_recording = False

    def __enter__(self) -> Self:
        if self._is_recording:
            raise RuntimeError("the tape is recording already")
        self._is_recording = True
        local.tapes.append(self._native)
        self._native.resume()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._native not in local.tapes:
            raise RuntimeError("the tape is not recording on this thread")
        self._native.stop()
        local.tapes.remove(self._native)
        self._is_recording = False

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Within the block, the tape misses what happens."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def watch(self, sources: Nest) -> None:
        """Follows these tensors or variables from now on."""
        for source in _nest.flatten(sources)[0]:
            self._native.watch(_source(source))

    def watched_variables(self) -> list[Variable]:
        """The trainable variables that recorded ops have used, in order of first use."""
        return [_variable.from_native(native) for native in self._native.watched_variables()]

    def gradient(
        self,
        targets: Nest,
        sources: Nest,
        upstream: Nest = None,
        *,
        zeros_if_unconnected: bool = False,
    ) -> Nest:
        """The gradient of the sum of `targets` for each of `sources`, nested as those are.

        It is None for a source that the targets do not depend on. `upstream` is the gradient that
        arrives at each target, by default ones.
        """
        walk = self._native.gradients
        return _differentiate(walk, targets, sources, upstream, (), zeros_if_unconnected)

    def jacobian(self, target: Tensor, source: Tensor | Variable) -> Tensor:
        """The derivative of each element of `target`, shaped as `target` followed by `source`."""
        return from_handle(self._native.jacobian(_known(target), _source(source)))


def gradients(
    targets: Nest,
    sources: Nest,
    upstream: Nest = None,
    *,
    stop_at: Sequence[Tensor] = (),
    zeros_if_unconnected: bool = False,
) -> Nest:
    """`GradientTape.gradient` for a graph, to which it adds nodes. `stop_at` count as constants."""
    walk = _core.gradients
    return _differentiate(walk, targets, sources, upstream, stop_at, zeros_if_unconnected)


def stop_gradient(x: TensorLike) -> Tensor:
    """Passes `x` on, and no gradient back."""
    return call("StopGradient", x)


def _fresh(value: TensorLike) -> Tensor:
    """A tensor of its own, so that other uses of `value` are not watched with it."""
    tensor = call("Identity", value)
    if not (tensor.dtype.is_floating or tensor.dtype.is_complex):
        raise TypeError(f"an argument of dtype {tensor.dtype} has no gradient")
    return tensor


def value_and_grad(
    f: Callable[..., Nest], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Nest, Nest]]:
    """Turns `f` into a function that returns its result, and the gradient of that result's sum.

    The gradient is for the argument at `argnums`, which may be a nest of tensors, or a tuple for
    several. With `has_aux`, `f` returns a pair, of which only the first part is differentiated.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(f)
    def both(*args: Nest, **kwargs: object) -> tuple[Nest, Nest]:
        arguments = list(args)
        for position in positions:
            if not -len(args) <= position < len(args):
                raise TypeError(f"argument {position} is differentiated, but there are {len(args)}")
            given = args[position]
            is_numbers = not isinstance(given, dict) and firmness_of(given) == LITERAL
            arguments[position] = _fresh(given) if is_numbers else _nest.map_leaves(_fresh, given)
        sources = tuple(arguments[position] for position in positions)
        with GradientTape() as tape:
            tape.watch(sources)
            result = f(*arguments, **kwargs)
            targets = _nest.map_leaves(to_tensor, result[0] if has_aux else result)
        slopes = tape.gradient(targets, sources, zeros_if_unconnected=True)
        return result, _nest.map_leaves(
            to_tensor, slopes[0] if isinstance(argnums, int) else slopes
        )

    return both


def grad(f: Callable[..., Nest], argnums: int | Sequence[int] = 0) -> Callable[..., Nest]:
    """The same, returning only the gradient. `grad(grad(f))` is the second derivative."""
    both = value_and_grad(f, argnums)
    return functools.wraps(f)(lambda *args, **kwargs: both(*args, **kwargs)[1])


def jacobian(f: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Turns `f(x, ...)` into a function that returns its Jacobian with respect to `x`."""

    @functools.wraps(f)
    def derivative(x: TensorLike, *args: object, **kwargs: object) -> Tensor:
        source = _fresh(x)
        with GradientTape() as tape:
            tape.watch(source)
            result = f(source, *args, **kwargs)
        return tape.jacobian(result, source)

    return derivative


def custom_gradient(
    f: Callable[..., tuple[Tensor, Callable[[Tensor], Nest]]],
) -> Callable[..., Tensor]:
    """Decorates a function that returns its result and the rule by which to differentiate it.

    Given the result's gradient, the rule returns a gradient or None for each positional argument.
    Nothing else that `f` uses gets a gradient, so a trainable variable must be one of those
    arguments. The rule is traced at once.

        @rl.custom_gradient
        def round_through(x):
            return rl.round(x), lambda upstream: upstream
    """

    @functools.wraps(f)
    def forward(*args: TensorLike, **kwargs: object) -> Tensor:
        inputs = [to_tensor(arg) for arg in args]
        may_be_differentiated = local.tapes or _core.building_graph()
        tape = GradientTape()
        with tape if may_be_differentiated else nullcontext():
            result, rule = f(*inputs, **kwargs)
        if missed := [variable.name for variable in tape.watched_variables()]:
            raise TypeError(
                f"the custom gradient would leave out the trainable variables {missed}:"
                " pass them as positional arguments"
            )

        def backward(upstream: _core.Tensor) -> list[_core.Gradient]:
            with contained():
                slopes = rule(from_handle(upstream))
                slopes = slopes if isinstance(slopes, tuple | list) else [slopes]
                if len(slopes) != len(inputs):
                    raise ValueError(
                        f"the rule must give {len(inputs)} gradients, got {len(slopes)}"
                    )
                return [to_native(one, x.dtype) for one, x in zip(slopes, inputs, strict=True)]

        handles = [x._handle for x in inputs]
        return from_handle(_core.custom_gradient(to_handle(result), handles, backward))

    return forward
