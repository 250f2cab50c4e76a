"""Formats, versions, labels and configurations, while requests go on."""

import contextlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from harness import ROOT, Server, config_text, predict_request, refusal, wait_until
from tensorflow_serving.apis import model_management_pb2, prediction_log_pb2


@pytest.fixture
def add_version(models, tmp_path):
    """Copies half_plus_two or half_plus_three to a version's folder."""
    return lambda version, name: shutil.copytree(
        models / f"half_plus_{name}/123", tmp_path / f"m/{version}"
    )


def offset(server, model="m"):
    status, answer = server.http(f"/v1/models/{model}:predict", {"instances": [0]})
    assert status == 200, answer
    return answer["predictions"][0]


def error_of(server, version):
    statuses = server.http(f"/v1/models/m/versions/{version}")[1].get("model_version_status")
    return statuses[0]["status"]["error_message"] if statuses else ""


@contextlib.contextmanager
def traffic(server):
    """Requests that must all succeed. Gives the list of their answers."""
    is_over, answers = threading.Event(), []

    def send():
        while not is_over.wait(0.002):
            answers.append(offset(server))

    with ThreadPoolExecutor() as pool:
        sender = pool.submit(send)
        try:
            yield answers
        finally:
            is_over.set()
        sender.result()


def test_a_half_copied_version_waits_and_no_request_fails(add_version, tmp_path):
    add_version(1, "two")
    with Server(tmp_path / "m") as server, traffic(server) as answers:
        weights = next(add_version("new", "three").glob("variables/*data*"))
        whole = weights.read_bytes()
        weights.write_bytes(whole[:2])
        (tmp_path / "m/new").rename(tmp_path / "m/2")
        wait_until(lambda: error_of(server, 2))
        assert server.states("m") == {2: "END", 1: "AVAILABLE"}
        assert set(answers) == {2}

        (tmp_path / "m/2/variables" / weights.name).write_bytes(whole)
        wait_until(lambda: server.states("m") == {2: "AVAILABLE", 1: "END"})
        assert offset(server) == 3 and not error_of(server, 2)

        shutil.rmtree(tmp_path / "m/2")
        wait_until(lambda: server.states("m") == {2: "END", 1: "AVAILABLE"})
        shutil.rmtree(tmp_path / "m")
        wait_until(lambda: "cannot list" in server.log())
        assert offset(server) == 2


def test_a_version_with_an_op_that_rillet_lacks_is_not_served(add_version, tmp_path):
    add_version(1, "two")
    graph = add_version(2, "three") / "saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"AddV2", b"AddV9"))
    with Server(tmp_path / "m") as server:
        assert server.states("m") == {2: "END", 1: "AVAILABLE"}
        assert "AddV9" in error_of(server, 2) and offset(server) == 2


def test_a_model_that_is_exported_again_is_loaded_again(add_version, models, tmp_path):
    with Server(add_version(1, "two"), "--model_name=m") as server, traffic(server):
        shutil.copytree(models / "half_plus_three/123", tmp_path / "m/1", dirs_exist_ok=True)
        wait_until(lambda: offset(server) == 3)


def test_an_empty_folder_is_not_ready_until_it_has_a_version(add_version, tmp_path):
    (tmp_path / "m").mkdir()
    with Server(f"--model_base_path={tmp_path}/m") as server:
        assert server.http("/readyz")[0] == 503
        add_version(1, "two")
        wait_until(lambda: server.http("/readyz")[0] == 200)
        assert offset(server, "default") == 2


def test_policies_labels_and_a_watched_configuration(add_version, tmp_path):
    for version, name in enumerate(["two", "three", "two"], 1):
        add_version(version, name)
    config = tmp_path / "config"

    def configure(policy, stable):
        config.write_text(f"""model_config_list {{ config {{
            name: "m" base_path: "{tmp_path}/m" model_platform: "tensorflow"
            model_version_policy {{ {policy} }}
            version_labels {{ key: "stable" value: {stable} }} }} }}""")

    configure("specific { versions: 1 versions: 2 }", 1)
    with Server(
        f"--model_config_file={config}", "--model_config_file_poll_wait_seconds=1"
    ) as server:
        assert server.states("m") == {2: "AVAILABLE", 1: "AVAILABLE"}
        assert [offset(server, model) for model in ["m", "m/labels/stable", "m/versions/1"]] == [
            3,
            2,
            2,
        ]
        configure("all {}", 9)
        wait_until(lambda: "names version 9, which is not available" in server.log())
        assert server.states("m") == {2: "AVAILABLE", 1: "AVAILABLE"}
        configure("latest { num_versions: 2 }", 2)
        wait_until(lambda: server.states("m") == {3: "AVAILABLE", 2: "AVAILABLE", 1: "END"})
        request = predict_request("m", x=np.float32([0]))
        request.model_spec.version_label = "stable"
        assert server.predictions.Predict(request).model_spec.version.value == 2


def reload(server, text):
    request = text_format.Parse(f"config {{ {text} }}", model_management_pb2.ReloadConfigRequest())
    try:
        return server.management.HandleReloadConfigRequest(request).status.error_code
    except grpc.RpcError as error:
        return error.code().name


def test_reloading_over_the_network(server, models):
    text = config_text(other=models / "half_plus_three")
    assert reload(server, text) == "PERMISSION_DENIED"
    with Server(models / "half_plus_two", "--allow_config_reload") as reloaded:
        assert reload(reloaded, config_text(other=models / "missing")) == "NOT_FOUND"
        assert (
            reload(reloaded, text.replace("name:", "logging_config {} name:")) == "INVALID_ARGUMENT"
        )
        assert offset(reloaded, "half_plus_two") == 2
        assert reload(reloaded, text) == 0
        assert offset(reloaded, "other") == 3
        assert reloaded.http("/v1/models/half_plus_two")[0] == 404


def test_warming_replays_recorded_requests_and_otherwise_leaves_state_alone(models, tmp_path):
    def calls(folder):
        with Server(folder, "--model_name=m", "--num_request_iterations_for_warmup=2") as server:
            return server.predict("m", "count_calls", x=np.float32([0]))["y"].item()

    def record(request):
        with tf.io.TFRecordWriter(f"{folder}/assets.extra/tf_serving_warmup_requests") as writer:
            writer.write(
                prediction_log_pb2.PredictionLog(
                    predict_log={"request": request}
                ).SerializeToString()
            )

    folder = shutil.copytree(models / "toolbox/1", tmp_path / "m")
    assert calls(folder) == 1
    (folder / "assets.extra").mkdir()
    record(predict_request("m", "count_calls", x=np.float32([0])))
    assert calls(folder) == 3
    record(predict_request("m", "nope"))
    status, message = refusal(folder)
    assert status == 1 and "tf_serving_warmup_requests failed" in message


@pytest.mark.parametrize("name", ["model.keras", "model.h5", "model.tflite"])
def test_model_files(name, tmp_path):
    sample = ROOT / "tests/formats/samples" / name
    (tmp_path / "m/4").mkdir(parents=True)
    shutil.copy(sample, tmp_path / "m/4")
    answers = []
    for path, model in [(sample, "model"), (tmp_path / "m", "m")]:
        with Server(path) as server:
            signatures = server.http(f"/v1/models/{model}/metadata")[1]["metadata"]["signature_def"]
            inputs = {
                key: np.ones(
                    [abs(int(dim["size"])) for dim in info["tensor_shape"]["dim"]], int
                ).tolist()
                for key, info in signatures["signature_def"]["serving_default"]["inputs"].items()
            }
            answers.append(server.http(f"/v1/models/{model}:predict", {"inputs": inputs}))
    assert answers[0] == answers[1] and answers[0][0] == 200


def test_a_bare_graph_and_an_archive(models, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.add(tf.compat.v1.placeholder(tf.float32, [None], "x"), 7.0)
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    archive = shutil.make_archive(tmp_path / "packed", "gztar", models / "half_plus_two/123")
    (tmp_path / "config").write_text(config_text(graph=tmp_path / "graph.pb", packed=archive))
    with Server(f"--model_config_file={tmp_path}/config") as server:
        assert (offset(server, "graph"), offset(server, "packed")) == (7, 2)


@pytest.mark.parametrize(
    "text, message",
    [
        ('config { name: "m" base_path: "gs://bucket/m" }', "must be a local path"),
        ('config { name: "m" base_path: "/m" logging_config {} }', "logging_config"),
        ('config { name: "m" base_path: "/m" model_platform: "x" }', "must be 'tensorflow'"),
        ('config { name: "m" base_path: "/m" } config { name: "m" base_path: "/n" }', "two models"),
        ('config { name: "m" base_path: "/no/such/folder" }', "does not exist"),
    ],
)
def test_wrong_configurations(text, message, tmp_path):
    (tmp_path / "config").write_text(f"model_config_list {{ {text} }}")
    status, printed = refusal(f"--model_config_file={tmp_path}/config")
    assert status == 1 and message in printed


@pytest.mark.parametrize(
    "flag", ["--platform_config_file=x", "--use_alts_credentials", "--made_up=1"]
)
def test_unsupported_flags(models, flag):
    status, message = refusal(models / "toolbox", flag)
    assert status == 2 and flag.split("=")[0] in message


def test_flags_that_change_nothing(models):
    flags = "--rest_api_num_threads=8 --ssl_config_file= --prefer_tflite_model=false"
    flags += " --enable_batching=false"
    with Server(
        *flags.split(), "--model_name=m", f"--model_base_path={models}/half_plus_two"
    ) as server:
        assert offset(server) == 2
