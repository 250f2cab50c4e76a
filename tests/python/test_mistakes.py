"""Mistakes that would otherwise give a stale or wrong result without a word."""

import dataclasses
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest
import rillet as rl


@dataclasses.dataclass
class Settings:
    scale: Any


@pytest.mark.parametrize("kind", [Settings, SimpleNamespace])
def test_an_argument_that_was_changed_in_place_is_traced_again(kind: type) -> None:
    traces = []

    @rl.function
    def scaled(x: rl.Tensor, settings: Settings) -> rl.Tensor:
        traces.append(settings)
        return rl.multiply(x, settings.scale)

    x, settings = rl.constant(2.0), kind(scale=3.0)
    assert [scaled(x, settings).item() for _ in range(2)] == [6, 6]
    assert len(traces) == 1
    settings.scale = np.array([4.0])
    assert scaled(x, settings).item() == 8
    settings.scale[0] = 5
    assert scaled(x, settings).item() == 10


def test_arguments_that_only_compare_equal_have_their_own_traces() -> None:
    inverse = rl.function(lambda zero: 1 / rl.constant(zero))
    assert [inverse(0.0).item(), inverse(-0.0).item()] == [np.inf, -np.inf]


def test_an_argument_may_refer_to_itself() -> None:
    settings = Settings(None)
    settings.scale = [settings]
    assert rl.function(lambda x, _: x + 1)(np.int32(1), settings).item() == 2


def test_a_custom_gradient_does_not_leave_out_a_variable() -> None:
    weight = rl.Variable(2.0, name="weight")
    captures = rl.custom_gradient(lambda x: (x * weight, lambda upstream: upstream))
    takes = rl.custom_gradient(lambda x, w: (x * w, lambda upstream: (upstream * w, upstream * x)))
    assert captures(3.0).item() == 6
    with rl.GradientTape() as tape:
        with pytest.raises(TypeError, match="weight"):
            captures(3.0)
        result = takes(3.0, weight)
    assert tape.gradient(result, weight).item() == 3


def test_an_assignment_that_no_run_could_reach_is_refused() -> None:
    count = rl.Variable(0)
    with rl.Graph().as_default(), pytest.raises(TypeError, match="would never run"):
        count += 1
    count += 2
    assert count.item() == 2


def test_masked_elements_are_refused() -> None:
    readings = np.array([1.0, 999.0]).view(np.ma.MaskedArray)
    assert rl.sum(readings).item() == 1000
    readings.mask = [False, True]
    with pytest.raises(ValueError, match="mask"):
        rl.sum(readings)
