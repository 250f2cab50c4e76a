"""Whatever shares its batch, a request gets what it would get alone."""

import numpy as np
import pytest
from harness import Server, at_once, refusal

BATCHES, ROWS = "rillet_batch_rows_count", "rillet_batch_rows_sum"


def batching_server(models, folder, parameters, *flags):
    (folder / "batching").write_text(parameters)
    file = f"--batching_parameters_file={folder}/batching"
    return Server(
        models / "toolbox", "--enable_batching", file, "--enable_model_warmup=false", *flags
    )


@pytest.fixture
def batched(models, tmp_path):
    """A batch runs only once it has four rows, so each test decides what is in it."""
    parameters = """max_batch_size { value: 4 } batch_timeout_micros { value: 100000000 }
        pad_variable_length_inputs: true"""
    with batching_server(models, tmp_path, parameters, "--rest_api_timeout_in_ms=3000") as server:
        yield server


def send(server, signature, inputs):
    """Each input as a request of its own. Gives the outputs, or the status of a failure."""

    def one(value):
        body = {"signature_name": signature, "inputs": value}
        status, answer = server.http("/v1/models/toolbox:predict", body)
        return answer["outputs"] if status == 200 else status

    return at_once(one, inputs)


def test_requests_share_a_batch(batched):
    for _ in range(6):  # The first four are also run alone, as a check.
        assert send(batched, "look_up", [[0], [2, 1], [1]]) == [[10], [30, 20], [20]]
    assert (batched.metric(BATCHES), batched.metric(ROWS)) == (6, 24)


def test_both_protocols_and_strings_share_a_batch(batched):
    calls = [
        lambda: batched.predict("toolbox", "string", x=[b"a", b"bc"])["y"].tolist(),
        lambda: send(batched, "string", [["d", ""]])[0],
    ]
    assert at_once(lambda call: call(), calls) == [[b"a", b"bc"], ["d", ""]]
    assert batched.metric(BATCHES) == 1


def test_a_request_that_fails_fails_alone(batched):
    assert send(batched, "look_up", [[0], [7], [1], [2]]) == [[10], 400, [20], [30]]
    assert batched.metric("rillet_undone_batches_total") == 1


def test_a_request_that_never_ends_times_out_alone(models, tmp_path):
    parameters = "max_batch_size { value: 3 } batch_timeout_micros { value: 100000000 }"
    with batching_server(models, tmp_path, parameters, "--rest_api_timeout_in_ms=4000") as server:
        assert send(server, "count_to", [[1], [2**62], [3]]) == [[1], 504, [3]]


def test_a_model_that_mixes_rows_is_found_out(batched):
    assert send(batched, "centre", [[1, 3], [1, 3]]) == [[-1, 1], [-1, 1]]
    assert send(batched, "centre", [[1, 3], [10, 20]]) == [[-1, 1], [-5, 5]]
    assert "no more batches for toolbox version 1, signature centre" in batched.log()
    assert send(batched, "centre", [[1, 3]]) == [[-1, 1]]


def test_padding_is_cut_off_again(batched):
    inputs = [[[1]], [[1, 2, 3]], [[4, 5], [6, 7]]]
    expected = [{"y": np.cumsum(x, 1).tolist(), "sum": np.sum(x, 1).tolist()} for x in inputs]
    assert send(batched, "running_sum", inputs) == expected
    assert batched.metric(BATCHES) == 1


def test_a_model_that_padding_would_change_is_found_out(batched):
    assert send(batched, "row_mean", [[[2], [4]], [[1, 3], [5, 7]]]) == [[2, 4], [2, 6]]
    assert "no more padding" in batched.log()


def test_what_cannot_be_batched_runs_at_once(batched):
    assert send(batched, "total", [[1, 2]]) == [3]
    assert send(batched, "look_up", [[0] * 5]) == [[10] * 5]
    assert send(batched, "float32", [[np.inf]]) == [[np.inf]]
    assert sorted(send(batched, "count_calls", [[0]]) + send(batched, "count_calls", [[0]])) == [
        [1],
        [2],
    ]
    assert batched.metric(BATCHES) == 0


def test_allowed_sizes_and_the_timeout(models, tmp_path):
    parameters = """max_batch_size { value: 8 } batch_timeout_micros { value: 1000 }
        allowed_batch_sizes: 4 allowed_batch_sizes: 8 num_batch_threads { value: 1 }"""
    with batching_server(models, tmp_path, parameters) as server:
        assert send(server, "look_up", [[2]]) == [[30]]
        assert send(server, "centre", [[1, 3]]) == [[-1, 1]]
        assert server.metric(BATCHES) == 1


def test_the_queue_of_batches_has_a_limit(models, tmp_path):
    parameters = """max_batch_size { value: 4 } max_enqueued_batches { value: 1 }
        batch_timeout_micros { value: 100000000 }"""
    with batching_server(models, tmp_path, parameters, "--rest_api_timeout_in_ms=2000") as server:
        assert sorted(send(server, "look_up", [[0] * 3] * 2)) == [503, 504]


def test_wrong_parameters(models, tmp_path):
    (tmp_path / "batching").write_text("max_batch_size { value: 8 } allowed_batch_sizes: 4")
    file = f"--batching_parameters_file={tmp_path}/batching"
    assert (
        "rise to the largest batch, 8" in refusal(models / "toolbox", "--enable_batching", file)[1]
    )
    assert "needs --enable_batching" in refusal(models / "toolbox", file)[1]
