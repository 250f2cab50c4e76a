"""Limits, deadlines, slow clients, TLS and stopping."""

import gzip
import json
import os
import subprocess
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest
from harness import PATIENCE, Server, free_ports, predict_request, refusal, wait_until
from tensorflow_serving.apis import prediction_service_pb2_grpc

PREDICT = "/v1/models/toolbox:predict"
QUICK = {"signature_name": "int32", "inputs": 7}
ENDLESS = {"signature_name": "count_to", "inputs": [2**62]}
QUEUED = "rillet_queued_requests"


def toolbox(models, *flags):
    return Server(models / "toolbox", "--enable_model_warmup=false", *flags)


def raw_request(body):
    text = json.dumps(body)
    return f"POST {PREDICT} HTTP/1.1\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


def endless_call(server, timeout=PATIENCE):
    request = predict_request("toolbox", "count_to", n=np.int64([2**62]))
    return server.predictions.Predict.future(request, timeout)


def test_it_listens_on_loopback_alone(server):
    tables = Path("/proc/net/tcp").read_text() + Path("/proc/net/tcp6").read_text()
    listening = [row[1].split(":") for row in map(str.split, tables.splitlines()) if row[3] == "0A"]
    for port in [server.rest_port, server.grpc_port]:
        addresses = {address for address, at in listening if int(at, 16) == port}
        assert addresses and addresses <= {"0100007F", "0000000000000000FFFF00000100007F"}


def test_a_port_that_is_taken_is_an_error(server, models):
    model = models / "half_plus_two"
    assert (
        "cannot serve HTTP" in refusal(model, f"--rest_api_port={server.rest_port}", "--port=0")[1]
    )
    status, message = refusal(
        model, f"--port={server.grpc_port}", f"--rest_api_port={free_ports()[0]}"
    )
    assert status == 1 and "cannot serve gRPC" in message


def test_other_sites_are_kept_out_unless_allowed(server, models):
    foreign = [{"Host": "site.example"}, {"Origin": "https://site.example"}]
    assert [server.http(PREDICT, QUICK, headers)[0] for headers in foreign] == [403, 403]
    assert server.http(PREDICT, QUICK, {"Origin": server.url})[0] == 200
    with toolbox(models, "--allowed_hosts=site.example") as allowing:
        assert [allowing.http(PREDICT, QUICK, headers)[0] for headers in foreign] == [200, 200]
    with (
        toolbox(models, "--rest_api_enable_cors_support") as open_server,
        open_server.connect() as client,
    ):
        client.sendall(
            f"OPTIONS {PREDICT} HTTP/1.0\r\nOrigin: https://site.example\r\n\r\n".encode()
        )
        assert "Access-Control-Allow-Origin: *" in client.makefile().read()


def test_sizes(models):
    flags = ["--max_request_bytes=200kB", "--max_tensor_bytes=100kB", "--max_memory=50MB"]
    with toolbox(models, *flags, "--max_queued_bytes=10kB") as server:

        def failure(body, headers=None):
            status, answer = server.http(PREDICT, body, headers)
            return f"{status} {answer['error']}"

        assert failure(b" " * 5_000_000) == "413 the body is over --max_request_bytes=204800"
        assert (
            failure(b" " * 150_000) == "503 the server is at its limit of --max_queued_bytes=10240"
        )
        assert failure(gzip.compress(b" " * 10**7), {"Content-Encoding": "gzip"}).startswith(
            "400 the body expands"
        )
        assert failure(QUICK, {"Padding": "x" * 50_000}).startswith("431")
        assert "--max_tensor_bytes" in failure({"signature_name": "int32", "inputs": [0] * 10_000})
        assert "--max_tensor_bytes" in failure({"signature_name": "fill", "inputs": [10**6]})
        assert "--max_tensor_bytes" in failure({"signature_name": "fill", "inputs": [10**6, 0]})
        assert failure({"signature_name": "fill", "inputs": [10**9]}).startswith("429")
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            server.predict("toolbox", "int32", x=np.zeros(10**5, np.int32))
        assert server.http(PREDICT, QUICK)[0] == 200
        wait_until(lambda: server.metric("rillet_queued_bytes") == 0)


def test_a_full_queue_refuses_and_leaving_clients_cancel(models):
    with toolbox(models, "--workers=1", "--max_queued_requests=2") as server:
        call = endless_call(server)
        wait_until(lambda: server.metric(QUEUED) == 1)
        with server.connect() as client:
            client.sendall(raw_request(ENDLESS))
            wait_until(lambda: server.metric(QUEUED) == 2)
            assert server.http(PREDICT, QUICK)[0] == 503
            assert endless_call(server).code() == grpc.StatusCode.UNAVAILABLE
            assert server.states("toolbox") == {1: "AVAILABLE"}
            call.cancel()
            wait_until(lambda: server.metric(QUEUED) == 1)
        wait_until(lambda: server.metric(QUEUED) == 0)
        assert (
            server.metric(
                ':tensorflow:serving:request_count{model_name="toolbox",status="CANCELLED"'
            )
            >= 1
        )
        assert server.http(PREDICT, QUICK)[0] == 200


def test_on_one_core_a_long_call_holds_up_no_other(models):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # The server inherits it.
    try:
        with toolbox(models) as server:
            call = endless_call(server)
            wait_until(lambda: server.metric(QUEUED) == 1)
            assert [server.http(PREDICT, QUICK)[0] for _ in range(20)] == [200] * 20
            call.cancel()
    finally:
        os.sched_setaffinity(0, cores)


def test_deadlines_stop_work(models):
    with toolbox(models, "--rest_api_timeout_in_ms=200") as server:
        assert server.http(PREDICT, ENDLESS)[0] == 504
        assert endless_call(server, 0.2).code() == grpc.StatusCode.DEADLINE_EXCEEDED
        wait_until(lambda: server.metric(QUEUED) == 0)


def test_slow_clients_hold_nobody_up(models):
    with toolbox(
        models, "--workers=1", "--max_connections=20", "--max_queued_requests=2"
    ) as server:
        deaf = server.connect()
        deaf.sendall(raw_request({"signature_name": "fill", "inputs": [4_000_000]}))
        assert deaf.recv(12) == b"HTTP/1.1 200"
        assert server.http(PREDICT, QUICK)[0] == 200
        slow = [server.connect() for _ in range(100)]
        for client in slow[-10:]:
            client.sendall(raw_request(QUICK)[:-3])
        assert server.http(PREDICT, QUICK)[0] == 200
        assert slow[0].recv(1) == b""
        for client in [deaf, *slow]:
            client.close()


def test_a_request_must_arrive_in_time_and_be_http(models):
    with toolbox(models, "--client_timeout_ms=500") as server:
        for sent, status in [
            (raw_request(QUICK)[:-3], "408"),
            (b"\x16\x03 nonsense\r\n\r\n", "400"),
        ]:
            with server.connect() as client:
                client.sendall(sent)
                assert client.makefile().read().split()[1] == status


def test_a_grpc_request_must_arrive_in_time(models):
    is_over = threading.Event()

    def nothing():
        is_over.wait(PATIENCE)
        yield b""

    with toolbox(models, "--client_timeout_ms=1000") as server:
        predict = server.channel.stream_unary("/tensorflow.serving.PredictionService/Predict")
        silent = predict.future(nothing())
        assert seven_over(server.channel) == [7]
        assert silent.code() == grpc.StatusCode.CANCELLED
        is_over.set()


def test_sigterm_finishes_what_is_in_hand(models, tmp_path):
    (tmp_path / "batching").write_text("batch_timeout_micros { value: 100000000 }")
    flags = ["--enable_batching", f"--batching_parameters_file={tmp_path}/batching"]
    with toolbox(models, *flags) as server, server.connect() as client, server.connect():
        call = server.predictions.Predict.future(
            predict_request("toolbox", "look_up", at=np.int32([1]))
        )
        client.sendall(raw_request({"signature_name": "look_up", "inputs": [2]}))
        wait_until(lambda: server.metric(QUEUED) == 2)
        server.process.terminate()
        assert list(call.result().outputs["y"].float_val) == [20]
        assert client.makefile().read().endswith('{"outputs":[30.0]}\n')
        assert server.process.wait(PATIENCE) == 0


def test_sigterm_cancels_what_does_not_end(models):
    with toolbox(models, "--drain_seconds=1") as server, server.connect() as client:
        call = endless_call(server)
        client.sendall(raw_request(ENDLESS))
        wait_until(lambda: server.metric(QUEUED) == 2)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        assert call.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def test_a_unix_socket(models, tmp_path):
    with toolbox(models, f"--grpc_socket_path={tmp_path}/socket"):
        with grpc.insecure_channel(f"unix:{tmp_path}/socket") as channel:
            assert seven_over(channel) == [7]


def seven_over(channel):
    stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
    return list(
        stub.Predict(predict_request("toolbox", "int32", x=7), PATIENCE).outputs["y"].int_val
    )


@pytest.mark.parametrize("verifies_clients", [False, True])
def test_tls(models, tmp_path, verifies_clients):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    fields = {"server_key": key, "server_cert": certificate, "custom_ca": certificate}
    text = " ".join(f"{name}: {json.dumps(path.read_text())}" for name, path in fields.items())
    (tmp_path / "ssl").write_text(f"{text} client_verify: {str(verifies_clients).lower()}")

    def over_rest(*identity):
        return server.curl(PREDICT, "--cacert", certificate, *identity, "-d", json.dumps(QUICK))

    def over_grpc(*identity):
        credentials = grpc.ssl_channel_credentials(
            *(path.read_bytes() for path in [certificate, *identity])
        )
        options = [("grpc.enable_http_proxy", 0)]
        with grpc.secure_channel(f"127.0.0.1:{server.grpc_port}", credentials, options) as channel:
            return seven_over(channel)

    with toolbox(models, f"--ssl_config_file={tmp_path}/ssl") as server:
        pytest.raises(subprocess.CalledProcessError, over_rest)
        pytest.raises(grpc.RpcError, seven_over, server.channel)
        server.url = server.url.replace("http", "https")
        assert over_rest("--key", key, "--cert", certificate) == {"outputs": 7}
        assert over_grpc(key, certificate) == [7]
        if verifies_clients:
            pytest.raises(subprocess.CalledProcessError, over_rest)
            pytest.raises(grpc.RpcError, over_grpc)
        else:
            assert (over_rest(), over_grpc()) == ({"outputs": 7}, [7])
