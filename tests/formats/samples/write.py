"""Writes the files in this folder, which the tests damage and the fuzzers start from."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

HERE = Path(__file__).parent


def program(x):
    y = lax.scan(lambda state, row: (jnp.tanh(state + row), state), x[0], x)[1]
    y = lax.cond(x[0, 0] > 0, jnp.sort, jnp.negative, y)
    y = y.at[:, np.array([1, 1])].add(y[:, np.array([2, 0])]) @ x.T
    y = lax.conv(y[None, None], x[None, None], (1, 1), "SAME")[0, 0]
    return lax.reduce_window(y, -np.inf, lax.max, (2, 1), (1, 1), "SAME").sum(0) + jnp.argmax(x, 1)


jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
exported = export.export(jax.jit(program))(jax.ShapeDtypeStruct((2, 3), "float32"))
(HERE / "program.mlirbc").write_bytes(exported.mlir_module_serialized)
