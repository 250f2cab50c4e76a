"""The answers that TensorFlow Serving documents, through curl and its own Python client."""

import numpy as np
import pytest
import tensorflow as tf
from harness import predict_request
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    regression_pb2,
)

TWO, THREE = "/v1/models/half_plus_two", "/v1/models/half_plus_three"
FEATURES = [{"x": tf.train.Feature(float_list={"value": [x]})} for x in (2, 4)]
EXAMPLES = {"example_list": {"examples": [{"features": {"feature": each}} for each in FEATURES]}}


def spec(signature=""):
    return {"name": "half_plus_two", "signature_name": signature}


def test_status(half_plus):
    status = {"error_code": "OK", "error_message": ""}
    assert half_plus.curl(THREE) == {
        "model_version_status": [{"version": "123", "state": "AVAILABLE", "status": status}]
    }


@pytest.mark.parametrize(
    "path, body, answer",
    [
        (f"{THREE}:predict", '{"instances": [1.0,2.0,5.0]}', {"predictions": [3.5, 4.0, 5.5]}),
        (f"{TWO}:predict", '{"instances": [1.0, 2.0, 5.0]}', {"predictions": [2.5, 3.0, 4.5]}),
        (f"{TWO}/versions/123:predict", '{"instances": [{"x": [2]}]}', {"predictions": [[3.0]]}),
        (f"{TWO}:predict", '{"inputs": [2.0, 3.0, 4.0]}', {"outputs": [3.0, 3.5, 4.0]}),
        (f"{TWO}:predict", '{"inputs": {"x": [[2.0]]}}', {"outputs": [[3.0]]}),
        (
            f"{THREE}:regress",
            '{"signature_name": "tensorflow/serving/regress",'
            ' "examples": [{"x": 1.0}, {"x": 2.0}]}',
            {"results": [3.5, 4.0]},
        ),
        (
            f"{TWO}:classify",
            '{"signature_name": "classify_x_to_y", "examples": [{"x": 2.0}]}',
            {"results": [[["", 3.0]]]},
        ),
        (
            f"{TWO}:regress",
            '{"signature_name": "regress_x_to_y", "context": {"x": 2.0},'
            ' "examples": [{}, {"x": 4.0}]}',
            {"results": [3.0, 4.0]},
        ),
        (
            "/v1/models/half:predict",
            '{"instances": [1.0,5.0]}',
            {"error": "Servable not found for request: Latest(half)"},
        ),
    ],
)
def test_curl(half_plus, path, body, answer):
    # The text of a number matters too: 3.0 must not become 3.
    assert repr(half_plus.curl(path, "-d", body, "-X", "POST")) == repr(answer)


def test_rest_metadata(half_plus):
    answer = half_plus.curl(f"{TWO}/metadata")
    assert answer["model_spec"] == {"name": "half_plus_two", "signature_name": "", "version": "123"}
    signatures = answer["metadata"]["signature_def"]["signature_def"]
    assert signatures["classify_x_to_y"]["method_name"] == "tensorflow/serving/classify"
    x = signatures["serving_default"]["inputs"]["x"]
    assert x["dtype"] == "DT_FLOAT"
    dims = [{"size": "-1", "name": ""}, {"size": "1", "name": ""}]
    assert x["tensor_shape"] == {"dim": dims, "unknown_rank": False}


def test_predict(half_plus):
    response = half_plus.predictions.Predict(predict_request("half_plus_two", x=np.float32([2.0])))
    assert response.outputs["y"].dtype == tf.float32.as_datatype_enum
    assert list(response.outputs["y"].float_val) == [3.0]
    assert response.model_spec.name == "half_plus_two"
    assert response.model_spec.signature_name == "serving_default"
    assert response.model_spec.version.value == 123


def test_classify(half_plus):
    request = classification_pb2.ClassificationRequest(
        model_spec=spec("classify_x_to_y"), input=EXAMPLES
    )
    examples = half_plus.predictions.Classify(request).result.classifications
    assert [[each.score for each in example.classes] for example in examples] == [[3.0], [4.0]]


def test_regress(half_plus):
    request = regression_pb2.RegressionRequest(model_spec=spec("regress_x_to_y"), input=EXAMPLES)
    response = half_plus.predictions.Regress(request)
    assert [each.value for each in response.result.regressions] == [3.0, 4.0]
    assert response.model_spec.signature_name == "regress_x_to_y"


def test_multi_inference(half_plus):
    tasks = [
        {"model_spec": spec("regress_x_to_y2"), "method_name": "tensorflow/serving/regress"},
        {"model_spec": spec("classify_x_to_y"), "method_name": "tensorflow/serving/classify"},
    ]
    request = inference_pb2.MultiInferenceRequest(tasks=tasks, input=EXAMPLES)
    regressed, classified = half_plus.predictions.MultiInference(request).results
    assert [each.value for each in regressed.regression_result.regressions] == [4.0, 5.0]
    assert classified.classification_result.classifications[0].classes[0].score == 3.0
    assert classified.model_spec.signature_name == "classify_x_to_y"


def test_grpc_metadata(half_plus):
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec=spec(), metadata_field=["signature_def"]
    )
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert (
        half_plus.predictions.GetModelMetadata(request).metadata["signature_def"].Unpack(signatures)
    )
    assert signatures.signature_def["regress_x_to_y"].method_name == "tensorflow/serving/regress"
    shape = signatures.signature_def["serving_default"].outputs["y"].tensor_shape
    assert tf.TensorShape(shape).as_list() == [None, 1]


def test_grpc_status(half_plus):
    request = get_model_status_pb2.GetModelStatusRequest(model_spec=spec())
    (status,) = half_plus.management.GetModelStatus(request).model_version_status
    assert (status.version, status.state, status.status.error_code) == (123, status.AVAILABLE, 0)
