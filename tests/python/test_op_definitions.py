"""Each op's record against TensorFlow's definition, on which a written node depends."""

# ruff: noqa: ANN401  (TensorFlow has no annotations.)

from typing import Any

import numpy as np
import pytest
import rillet as rl
import tensorflow as tf
import tensorflow_text  # noqa: F401  (It defines its ops.)
from rillet import _core
from rillet._operation import find_op
from tensorflow.python.framework import op_def_registry

OPS = [op for op in rl.registered_ops() if op_def_registry.get(op) and not op.startswith("_")]

# Attributes with a default in TensorFlow that change no result here. Records leave them out.
HINTS = {
    *("use_locking", "use_cudnn_on_gpu", "grad_a", "grad_b", "grad_x", "grad_y", "swap_memory"),
    *("a_is_sparse", "b_is_sparse", "validate_indices", "preferred_shard", "parallel_iterations"),
    *("config", "config_proto", "executor_type", "allowed_devices", "ignore_lookup_error"),
    *("debug_name", "var_name", "stack_name", "tensor_array_name", "is_constant"),
    *("metadata", "use_inter_op_parallelism", "use_unbounded_threadpool", "use_default_device"),
    *("deterministic", "sloppy", "force_synchronous", "parallel_copy", "legacy_autotune"),
    *("slack_period", "buffer_size_min", "algorithm", "cpu_budget", "ram_budget", "log_warning"),
    *("optimization_configs", "has_captured_ref", "cardinality_options", "require_non_empty"),
    *("sharding", "unspecified_dims", "partial_pivoting", "perturb_singular"),
}
NEWER_ATTRS = {"use_shardy_partitioner"}
# Those that an op reads only where they are given, or for which it has just one behaviour.
OPTIONAL = {
    **dict.fromkeys(["If", "StatelessIf", "Case", "StatelessCase"], {"output_shapes"}),
    **dict.fromkeys(["MaxPool", "MaxPoolGrad"], {"explicit_paddings"}),
    **dict.fromkeys(
        ["IteratorFromStringHandle", "IteratorFromStringHandleV2"],
        {"output_shapes", "output_types"},
    ),
    "ComputeAccidentalHits": {"seed", "seed2"},
    "CropAndResizeGradBoxes": {"method"},
    "FixedUnigramCandidateSampler": {"shard"},
}


def plain(value: Any) -> Any:
    """An AttrValue as the package gives a default."""
    kind = value.WhichOneof("value")
    if kind == "list":
        return [*value.list.i, *value.list.f, *value.list.s, *value.list.type, *value.list.shape]
    if kind == "type" and tf.as_dtype(value.type).is_quantized:  # It is the integer that stores it.
        return tf.as_dtype(tf.as_dtype(value.type).name.removeprefix("q")).as_datatype_enum
    if kind == "shape":
        shape = tf.TensorShape(value.shape)
        return None if shape.rank is None else tuple(shape.as_list())
    return tf.make_ndarray(value.tensor) if kind == "tensor" else getattr(value, kind)


def our_arguments(arguments: list[_core.Argument]) -> list[tuple[Any, ...]]:
    return [
        (x.name, x.dtype_attr or x.dtypes, x.length_attr, x.is_mixed_list, x.is_reference)
        for x in arguments
    ]


def their_arguments(arguments: Any) -> list[tuple[Any, ...]]:
    return [
        (
            x.name,
            x.type_attr or x.type_list_attr or [x.type],
            x.number_attr,
            bool(x.type_list_attr),
            x.is_ref,
        )
        for x in arguments
    ]


def test_only_ops_with_an_underscore_are_rillets_own() -> None:
    newer = {"DecodeWebP"}  # From TensorFlow 2.20 on.
    assert all(op.startswith("_") for op in set(rl.registered_ops()) - set(OPS) - newer)


@pytest.mark.parametrize("op", OPS)
def test_an_op_is_defined_as_in_tensorflow(op: str) -> None:
    ours, theirs = _core.OpDescription(op), op_def_registry.get(op)
    inputs = their_arguments(theirs.input_arg)
    if op in ("FusedBatchNormGradV2", "FusedBatchNormGradV3"):
        inputs[2] = ("scale", "U", "", False, False)  # TensorFlow allows only float32 for U too.
    assert our_arguments(ours.inputs) == inputs
    assert our_arguments(ours.outputs) == their_arguments(theirs.output_arg)

    # A written node states all its defaults, so Rillet may have one where TensorFlow has none.
    defaults = find_op(op).defaults
    assert set(defaults) - NEWER_ATTRS <= {attr.name for attr in theirs.attr}
    derived = {name for x in ours.inputs for name in (x.dtype_attr, x.length_attr)}
    for attr in theirs.attr:
        if not attr.HasField("default_value"):
            continue
        if attr.name in defaults:
            value = defaults[attr.name]
            assert np.array_equal(getattr(value, "value", value), plain(attr.default_value)), attr
        elif op != "BatchFunction":  # It calls its function at once.
            assert attr.name in derived | HINTS | OPTIONAL.get(op, set())


@pytest.mark.parametrize("op", OPS)
def test_an_op_takes_just_the_attributes_that_tensorflow_defines(op: str) -> None:
    with pytest.raises(rl.errors.InvalidArgumentError, match="no attribute 'misspelt'") as error:
        _core.operation(op, [], [("misspelt", _core.AttrKind.integer, 1)])
    listed = str(error.value).partition("its attributes are: ")[2].split(", ")
    listed = [name for name in listed if name not in NEWER_ATTRS]
    assert listed == (sorted(attr.name for attr in op_def_registry.get(op).attr) or ["none"])
