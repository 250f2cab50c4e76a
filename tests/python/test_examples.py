"""Data as people have it gives what clean data does, or an error that says where it is wrong."""

import csv
import gzip
import json
import wave

import numpy as np
import pytest
import rillet as rl

CLEAN = "width,height,kind\n1.5,2,tall\n3,0.25,wide\n-1,4,tall\n"
ROWS = [[1.5, 2], [3, 0.25], [-1, 4]]
KIND = rl.Task(label="kind")


def echo(tmp_path, shape, dtype=rl.float32):
    """A model that gives its input back, so that tests see what it was fed."""
    spec = rl.TensorSpec([None, *shape], dtype, "x")
    serve = rl.function(lambda x: {"y": rl.identity(x)}, input_signature=[spec])
    rl.save_model(tmp_path / "echo", serve)
    return rl.load(tmp_path / "echo")


def fed(model, data, task=None, batch=None):
    return [one["y"].numpy().tolist() for one in rl.predict(model, data, task, batch=batch)]


def written(tmp_path, text, name="data.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", ").rstrip(),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Shapes, 2024\n,,\n" + CLEAN.replace("tall\n", "tall\n\n,,\n"),
        CLEAN.replace("kind", " KIND "),
        CLEAN.replace("\n", ",,\n"),
        ',width,height,kind\n0,"1.5",2,tall\n1,3,.25,"wide"\n2,-1,+4,tall\n',
        CLEAN.replace("-1,", "width,height,kind\n-1,"),
        gzip.compress(CLEAN.encode()),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, text):
    assert fed(echo(tmp_path, [2]), written(tmp_path, text), KIND) == [ROWS]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "n/a"), "data.csv, line 3: in 'height', 'n/a' is no number"),
        (CLEAN.replace("0.25", ""), "line 3: in 'height', it is empty"),
        (CLEAN.replace("0.25", '"1,250"'), "line 3: .* decimal point"),
        (CLEAN.replace("wide", '"wide'), "line 3: a quote"),
        (CLEAN * 9 + "1,2,tall,thin\n", "line 37 has 4 cells, but the header has 3"),
        (CLEAN.replace("wide", "étroit").encode("cp1252"), "line 3: .* not UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        ("1,2\n3,4\n", "no header"),
        ("width,height,kind\n", "holds no examples"),
        ("a,b,c,kind\n1,2,3,tall\n", "--column x=A,B"),
    ],
)
def test_a_bad_table_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(rl.Error, match=message):
        fed(echo(tmp_path, [2]), written(tmp_path, text), KIND)


def test_a_saved_task_finds_its_columns_in_any_order(tmp_path):
    model = echo(tmp_path, [2]).with_task(rl.Task(columns={"x": ["width", "height"]}))
    model.save(tmp_path / "saved")
    data = written(tmp_path, "id,Height,Width\n7,2,1.5\n")
    assert fed(rl.load(tmp_path / "saved"), data) == [ROWS[:1]]
    with pytest.raises(rl.Error, match="has no 'width'"):
        fed(model, written(tmp_path, "a,b\n1,2\n"))


def test_a_shuffle_of_a_large_table_has_each_row_once(tmp_path):
    text = "x,label,note\n" + "".join(f'{i},{i},"two\nlines"\n' for i in range(3000))
    rest, part = rl.Examples(written(tmp_path, text)).split(0.25)
    model = echo(tmp_path, [])
    numbers = [sum(fed(model, some), []) for some in (rest, part)]
    assert len(numbers[1]) == 750
    assert sorted(numbers[0] + numbers[1]) == list(range(3000))


def test_a_shuffle_of_very_many_has_each_once_and_mixes_them(tmp_path):
    size = 2**18 + 77
    np.savez(
        tmp_path / "data.npz", x=np.arange(size, dtype=np.int32), label=np.zeros(size, np.float32)
    )
    weight = rl.Variable(0.0)
    seen = rl.Variable(np.zeros(size, np.int32), trainable=False, name="seen")

    @rl.function(input_signature=[rl.TensorSpec([None], rl.int32, "x")])
    def serve(x):
        rl.raw_ops.ResourceScatterAdd(resource=seen, indices=x, updates=rl.dim_of(x, 0) + 0 * x)
        return {"y": weight * rl.cast(x, rl.float32)}

    rl.save_model(tmp_path / "model", serve)
    task = rl.Task(loss="mean_squared_error")
    model = rl.fit(rl.load(tmp_path / "model"), tmp_path / "data.npz", task, batch=2**17).model
    batch_sizes = model.variable("seen").numpy()
    assert set(batch_sizes) == {2**17, 77}
    assert np.flatnonzero(batch_sizes == 77).std() > size / 5


def test_sequences_are_padded_by_batch(tmp_path):
    lines = [json.dumps({"tokens": list(range(1, n + 1)), "label": 0}) for n in (1, 3, 2)]
    data = written(tmp_path, "\n\n".join(lines), "data.jsonl")
    assert fed(echo(tmp_path, [None], rl.int32), data, batch=2) == [
        [[1, 0, 0], [1, 2, 3]],
        [[1, 2]],
    ]
    with pytest.raises(rl.Error, match=r"data.jsonl, line 3: the input 'x' takes \[2\]"):
        fed(echo(tmp_path, [2], rl.int32), data)


def test_pictures_come_from_folders_tables_and_arrays(tmp_path):
    pixels = np.arange(3 * 6 * 6 * 3, dtype=np.uint8).reshape(3, 6, 6, 3)
    (tmp_path / "photos/cat").mkdir(parents=True)
    for i, picture in enumerate(pixels):
        png = rl.raw_ops.EncodePng(image=picture).numpy().item()
        (tmp_path / f"photos/cat/{i}.PNG").write_bytes(png)
    (tmp_path / "photos/cat/Thumbs.db").write_text("")
    table = written(tmp_path, "id,path\n" + "".join(f"{i},photos/cat/{i}.PNG\n" for i in range(3)))
    np.savez(tmp_path / "data.npz", images=pixels, label=[0, 1, 0], about="three pictures")
    model = echo(tmp_path, [6, 6, 3])
    for data in (tmp_path / "photos", table, tmp_path / "data.npz"):
        np.testing.assert_allclose(fed(model, data)[0], pixels / 255, atol=1e-6)
    planes = fed(echo(tmp_path, [3, 6, 6]), tmp_path / "photos", rl.Task(pixel_range=(0, 255)))
    np.testing.assert_array_equal(planes[0], pixels.transpose(0, 3, 1, 2))
    (tmp_path / "photos/cat/1.PNG").write_bytes(png[:40])
    with pytest.raises(rl.Error, match="cat/1.PNG: "):
        fed(model, tmp_path / "photos")


def test_sounds_are_mixed_and_fitted_and_must_have_one_rate(tmp_path):
    def write(name, rate, samples):
        (tmp_path / "sounds/yes").mkdir(parents=True, exist_ok=True)
        with wave.open(str(tmp_path / "sounds/yes" / name), "wb") as file:
            file.setparams((2, 2, rate, 0, "NONE", ""))
            file.writeframes(np.int16(samples).tobytes())

    write("a.wav", 8000, [16384, 0] * 2)
    write("b.wav", 8000, [-16384, -16384] * 4)
    (tmp_path / "sounds/yes/cover.jpg").write_text("")
    model = echo(tmp_path, [3])
    assert fed(model, tmp_path / "sounds") == [[[0.25, 0.25, 0], [-0.5] * 3]]
    write("c.wav", 16000, [0, 0])
    with pytest.raises(rl.Error, match="c.wav: it has 16000 samples a second"):
        fed(model, tmp_path / "sounds")


def test_text_in_predictions_never_becomes_a_formula(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-2+3", "-2", 'say "hi",\nthen go']
    with (tmp_path / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["=text"], *([text] for text in texts)])
    rl.save_predictions(tmp_path / "out.csv", echo(tmp_path, [], rl.string), tmp_path / "data.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=text", "y"]
    assert rows == [[text, text] for text in ["'=1+1", "'@SUM(A1)", "'-2+3", *texts[3:]]]
