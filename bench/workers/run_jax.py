"""Runs a workload's Keras model under jax.jit, which uses all the cores that the process has."""

import jax
import keras
from serve import FOLDER, INPUTS, serve


def main() -> None:
    model = keras.saving.load_model(FOLDER / "model.keras")
    groups = model.trainable_variables, model.non_trainable_variables
    weights = [[variable.value for variable in group] for group in groups]
    x = jax.device_put(INPUTS["x"])
    call = jax.jit(lambda weights, x: model.stateless_call(*weights, x, training=False)[0])
    serve(lambda: call(weights, x).block_until_ready(), lambda y: {"y": y})


if __name__ == "__main__":
    main()
