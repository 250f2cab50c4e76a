"""Stopping a training run, and going on from there."""

from pathlib import Path

import numpy as np
import pytest
import rillet as rl

BATCHES = [np.ones((rows, 4), np.float32) for rows in (2, 2, 1)] * 2


def train(
    prefix: Path,
    seed: int | None,
    saved_step: int | None = None,
    settings: dict[str, int] | None = None,
) -> list[float]:
    rl.random.set_seed(seed)
    weights = rl.Variable(np.ones(4, np.float32))
    adam = rl.optimizers.Adam(0.1)
    checkpoint = rl.TrainingCheckpoint(prefix, [weights], adam, settings)

    @rl.function
    def step(x: rl.Tensor) -> None:
        with rl.GradientTape() as tape:
            noise = rl.random.normal(x.shape, seed=7)
            loss = rl.nn.mean_squared_error(rl.nn.dropout(x, 0.5) * weights, noise)
        adam.minimize(tape, loss)

    _, start = checkpoint.restore() or (0, 0)
    for index in range(start, len(BATCHES)):
        step(BATCHES[index] + rl.random.uniform([4]))
        if index + 1 == saved_step:
            checkpoint.save(0, index + 1)
    rl.random.set_seed(None)
    return list(weights.numpy())


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("saved_step", range(1, len(BATCHES)))
def test_random_ops_resume_to_the_same_bits(
    tmp_path: Path, seed: int | None, saved_step: int
) -> None:
    whole = train(tmp_path / "last", seed, saved_step)
    np.testing.assert_array_equal(train(tmp_path / "last", seed), whole)


def test_another_setting_is_refused(tmp_path: Path) -> None:
    train(tmp_path / "last", None, 1, {"batch size": 2})
    with pytest.raises(rl.Error, match="batch size: was 2, is 3"):
        train(tmp_path / "last", None, settings={"batch size": 3})
