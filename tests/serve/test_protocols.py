"""Every dtype and form of request, and the errors for wrong ones."""

import gzip
import math

import grpc
import numpy as np
import pytest
import tensorflow as tf
from conftest import DTYPES
from harness import Server, predict_request

PREDICT = "/v1/models/toolbox:predict"


def sample(name):
    dtype = tf.as_dtype(name)
    if dtype == tf.string:
        return np.array([[b"", b"\xff\0"]], object)
    if dtype.is_complex:
        return np.array([[1 + 2j, -3j]], dtype.as_numpy_dtype)
    values = [True, False] if dtype == tf.bool else [dtype.min, dtype.max]
    return np.array([values], dtype.as_numpy_dtype)


def grpc_failure(method, request):
    with pytest.raises(grpc.RpcError) as caught:
        method(request)
    return caught.value.code().name, caught.value.details()


@pytest.mark.parametrize("name", DTYPES)
def test_each_dtype_over_grpc(server, name):
    # The client sends an array as tensor_content, and a scalar in the dtype's list.
    for x in [sample(name), sample(name)[0, 1:].reshape(()), sample(name)[:0]]:
        y = server.predict("toolbox", name, x=x)["y"]
        assert (y.dtype, y.shape, y.tolist()) == (x.dtype, x.shape, x.tolist())


@pytest.mark.parametrize(
    "name", [name for name in DTYPES if not name.startswith(("complex", "str"))]
)
def test_each_dtype_over_rest(server, name):
    x = sample(name)
    values = (x.astype(float) if "float" in name else x).tolist()
    _, answer = server.http(PREDICT, {"signature_name": name, "instances": values})
    assert np.array(answer["predictions"], x.dtype).tolist() == x.tolist()


def test_floats_come_back_exactly(server):
    values = np.frombuffer(np.random.default_rng(0).bytes(8000), np.float64)
    values = [
        *values[np.isfinite(values)].tolist(),
        math.inf,
        -math.inf,
        math.nan,
        -0.0,
        5e-324,
        1e22,
    ]
    _, answer = server.http(PREDICT, {"signature_name": "float64", "inputs": values})
    assert repr(answer["outputs"]) == repr(values)


def test_several_inputs_and_outputs(server):
    rows = {"instances": [{"a": [1, 2], "b": 10}, {"b": 20, "a": [3, 4]}]}
    assert server.http(PREDICT, rows)[1] == {
        "predictions": [{"sum": [11, 12], "twice": 20}, {"sum": [23, 24], "twice": 40}]
    }
    columns = {"inputs": {"a": [[1, 2], [3, 4]], "b": [10, 20]}}
    assert server.http(PREDICT, columns)[1] == {
        "outputs": {"sum": [[11, 12], [23, 24]], "twice": [20, 40]}
    }


def test_text_and_base64(server):
    request = {"signature_name": "text", "inputs": ['é"\n\0', {"b64": "/wA="}]}
    assert server.http(PREDICT, request)[1]["outputs"] == {
        "plain": ['é"\n\0', {"b64": "/wA="}],
        "same_bytes": [{"b64": "w6kiCgA="}, {"b64": "/wA="}],
    }


def test_classes_with_labels(server):
    examples = [{"word": "a", "n": [1, 2]}, {"word": {"b64": "Yg=="}, "n": [True, 4]}]
    _, answer = server.http(
        "/v1/models/toolbox:classify", {"signature_name": "labelled", "examples": examples}
    )
    assert answer == {"results": [[["a", 1], ["a!", 2]], [["b", 1], ["b!", 4]]]}


def test_gzip_chunks_and_continue(server):
    body = '{"signature_name": "int32", "inputs": 7}'
    answer = {"outputs": 7}
    assert (
        server.http(PREDICT, gzip.compress(body.encode()), {"Content-Encoding": "gzip"})[1]
        == answer
    )
    for header in ["Transfer-Encoding: chunked", "Expect: 100-continue"]:
        assert (
            server.curl(PREDICT, "-H", header, "--expect100-timeout", "100", "-d", body) == answer
        )


def test_pipelined_requests_are_answered_in_order(server):
    bodies = [f'{{"signature_name": "int32", "inputs": {n}}}' for n in range(3)]
    heads = [f"POST {PREDICT} HTTP/1.1\r\nContent-Length: {len(body)}\r\n" for body in bodies]
    heads[-1] += "Connection: close\r\n"
    with server.connect() as connection:
        connection.sendall("".join(map("{}\r\n{}".format, heads, bodies)).encode())
        lines = connection.makefile().read().splitlines()
    assert [line for line in lines if line.startswith("{")] == [
        f'{{"outputs":{n}}}' for n in range(3)
    ]


@pytest.mark.parametrize(
    "body, message",
    [
        ("", "JSON Parse error: The document is empty"),
        ('{"inputs": 1} x', "JSON Parse error"),
        ('{"inputs": 1}\0', "zero byte"),
        ("[1]", "must be an object, not a list of 1"),
        ("{}", "Missing 'inputs' or 'instances' key"),
        ('{"inputs": 1, "instances": [1]}', "not both"),
        ('{"instances": []}', "a list with values"),
        ('{"instances": [1]}', "expected an object with the inputs 'a', 'b'"),
        (
            '{"instances": [{"a": [1, 2], "b": 1}, {"b": 1}]}',
            "only 1 of the 2 instances have the input 'a'",
        ),
        ('{"instances": [{"b": 1, "b": 2}, {}]}', "the input 'b' once"),
        ('{"inputs": {"c": 1}}', "there is no input 'c', only 'a', 'b'"),
        (
            '{"inputs": {"a": [[1, 2, 3]], "b": [1]}}',
            "must be float32[?,2], but it is float32[1,3]",
        ),
        ('{"inputs": {"a": [[1, 2], [3]], "b": [1]}}', "a list of 1 stands beside a list of 2"),
        ('{"signature_name": "nope", "inputs": 1}', '"nope" not found'),
        ('{"signature_name": "uint8", "inputs": 256}', "256 is not of expected type: uint8"),
        ('{"signature_name": "int32", "inputs": 1.5}', "1.5 is not of expected type: int32"),
        ('{"signature_name": "text", "inputs": [{"b64": "?"}]}', "not base64"),
        ('{"signature_name": "total", "instances": [1]}', "has no row for each instance"),
        ('{"inputs": ' + "[" * 100000, "nested over 64 deep"),
    ],
    ids=lambda value: value[:40],
)
def test_wrong_json(server, body, message):
    status, answer = server.http(PREDICT, body)
    assert status == 400 and message in answer["error"]


@pytest.mark.parametrize(
    "path, status, message",
    [
        ("/v1/models/nope", 404, "Could not find any versions of model nope"),
        ("/v1/models/toolbox/versions/7", 404, "Could not find version 7 of model toolbox"),
        ("/v1/models/toolbox/versions/7/metadata", 404, "Specific(toolbox, 7)"),
        ("/v1/models/toolbox/labels/x", 400, "Unrecognized servable version label: x"),
        ("/v1/models/toolbox/versions/x", 400, "must be a number"),
        (PREDICT, 400, "Malformed request: GET"),
        ("/v1/models/%f", 400, "not an escape"),
        ("/v1/models/%ff%0a", 404, r"\xff\n"),
    ],
)
def test_wrong_urls(server, path, status, message):
    code, answer = server.http(path)
    assert code == status and message in answer["error"]


def test_a_last_value_fills_the_shape(server):
    request = predict_request("toolbox", "int32")
    request.inputs["x"].CopyFrom(tf.make_tensor_proto([1, 2], shape=[4]))
    assert list(server.predictions.Predict(request).outputs["y"].int_val) == [1, 2, 2, 2]


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_calls(models, compression):
    def echo(count):
        request = predict_request("toolbox", "int32", x=np.full(count, 7, np.int32))
        return list(
            server.predictions.Predict(request, compression=compression).outputs["y"].int_val
        )

    with Server(models / "toolbox", "--max_request_bytes=100kB") as server:
        assert echo(10_000) == [7] * 10_000
        assert "expands past its limit of 102400" in grpc_failure(echo, 1_000_000)[1]


def test_output_filter(server):
    request = predict_request("toolbox", b=np.float32([4]))
    request.output_filter.append("twice")
    outputs = server.predictions.Predict(request).outputs
    assert {key: list(value.float_val) for key, value in outputs.items()} == {"twice": [8]}


@pytest.mark.parametrize(
    "fields, dims, message",
    [
        ({"dtype": 1}, [1], "must be int32[...], but it is float32[1]"),
        ({"dtype": 3, "tensor_content": b"123"}, [1], "has 3 bytes, and its shape needs 4"),
        ({"dtype": 3, "int_val": [1, 2]}, [1], "2 values are too many"),
        ({"dtype": 3}, [-1], "negative dimension"),
        ({"dtype": 3}, [2**40, 2**40], "--max_tensor_bytes"),
        ({"dtype": 3}, [2**40, 0], "--max_tensor_bytes"),
        ({"dtype": 7, "string_val": [b"x" * 10**6]}, [10**6], "--max_tensor_bytes"),
        ({"dtype": 7, "tensor_content": b"x" * 32}, [1], "string_val"),
        ({"dtype": 20}, [1], "cannot be sent"),
    ],
)
def test_wrong_tensors(server, fields, dims, message):
    request = predict_request("toolbox", "int32")
    shape = {"dim": [{"size": size} for size in dims]}
    request.inputs["x"].CopyFrom(type(request.inputs["x"])(tensor_shape=shape, **fields))
    code, details = grpc_failure(server.predictions.Predict, request)
    assert code == "INVALID_ARGUMENT" and message in details


def test_wrong_calls(server):
    predict = server.predictions.Predict
    assert grpc_failure(predict, predict_request("é" * 10**5))[0] == "NOT_FOUND"
    assert grpc_failure(predict, predict_request("toolbox", "nope"))[0] == "FAILED_PRECONDITION"
    raw = server.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
    assert grpc_failure(raw, b"\xff")[0] == "INVALID_ARGUMENT"
    assert grpc_failure(server.channel.unary_unary("/no.Such/Method"), b"")[0] == "UNIMPLEMENTED"


def test_health(server):
    assert server.http("/healthz") == server.http("/readyz") == (200, "ok\n")
    check = server.channel.unary_unary("/grpc.health.v1.Health/Check")
    long_name = b"\n\x80\x80\x08" + b"x" * 2**17
    assert "at most 65536 bytes" in grpc_failure(check, long_name)[1]
    serving = b"\x08\x01"
    assert check(b"") == serving


def test_metrics_and_tensor_content(models, tmp_path):
    (tmp_path / "monitoring").write_text('prometheus_config { enable: true path: "/metrics" }')
    name = 'a"b\n'
    flags = [
        f"--monitoring_config_file={tmp_path}/monitoring",
        "--enable_serialization_as_tensor_content",
    ]
    with Server(models / "half_plus_two", f"--model_name={name}", *flags) as server:
        response = server.predictions.Predict(predict_request(name, x=np.float32([2])))
        assert response.outputs["y"].tensor_content == np.float32(3).tobytes()
        server.http("/v1/models/made_up:predict", "{}")
        lines = server.http("/metrics")[1].splitlines()
    assert r':tensorflow:serving:request_count{model_name="a\"b\n",status="OK"} 1' in lines
    assert ':tensorflow:serving:request_count{model_name="",status="NOT_FOUND"} 1' in lines
    labels = r'model_name="a\"b\n",API="Predict",entrypoint="GRPC"'
    assert f":tensorflow:serving:request_latency_count{{{labels}}} 1" in lines
