"""Keras's own files: training, saving, and what must be refused. tests/models has every layer."""

import io
import subprocess
import tarfile
import zipfile

import h5py
import keras
import numpy as np
import rillet as rl
import tensorflow as tf
import tf_keras
from judging import RILLET, Judged, assert_same

X = np.random.default_rng(0).normal(size=(8, 5, 3)).astype(np.float32)
FORMS = [(library, ending) for library in (keras, tf_keras) for ending in (".keras", ".h5")]


def network(library, *more):
    layers = library.layers
    frozen = library.Sequential([layers.Dense(3), layers.BatchNormalization()], name="base")
    steps = [frozen, layers.Conv1D(4, 2), layers.BatchNormalization(momentum=0.5), *more]
    y = x = library.Input(X.shape[1:], name="x")
    for layer in (*steps, layers.LSTM(3), layers.Dense(2, name="y")):
        y = layer(y)
    frozen.trainable = False
    return library.Model(x, y)


class KerasFiles(Judged):
    def saved(self, model, name):
        model.save(self.folder / name)
        return self.folder / name

    def test_a_training_step_is_keras_own(self):
        for library, ending in FORMS:
            with self.subTest(library=library.__name__, ending=ending):
                original = network(library)
                model = rl.load(self.saved(original, "model" + ending))
                with tf.GradientTape() as tape:
                    loss = tf.reduce_sum(original(X, training=True) ** 2)
                expected = tape.gradient(loss, original.trainable_weights)
                with rl.GradientTape() as own_tape:
                    own_loss = rl.sum(model.in_training_mode()(X)["y"] ** 2)
                found = own_tape.gradient(own_loss, model.trainable_variables)
                for own, theirs in zip(found, expected, strict=True):
                    np.testing.assert_allclose(np.asarray(own), theirs, atol=1e-4)
                for own, theirs in zip(model.variables, original.weights, strict=True):
                    np.testing.assert_allclose(own.numpy(), theirs.numpy(), atol=1e-5)

    def test_dropout_is_on_only_in_training(self):
        model = rl.load(self.saved(network(keras, keras.layers.Dropout(0.5)), "model.keras"))
        training = model.in_training_mode(frozen=model.variables)
        assert_same(model(X)["y"], model(X)["y"], 0)
        self.assertFalse(np.array_equal(training(X)["y"], training(X)["y"]))
        plain = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
        self.assertIsNone(rl.load(self.saved(plain, "plain.keras")).in_training_mode())

    def test_the_program_tunes_a_file_into_its_own_format(self):
        np.savez(self.folder / "data.npz", x=X, label=X[:, 0, :2])
        for library, ending in FORMS:
            with self.subTest(library=library.__name__, ending=ending):
                original = network(library)
                original.compile("adam", "mse")
                original.fit(X, X[:, 0, :2], verbose=0)
                tuned = self.folder / (library.__name__ + ending)
                flags = ["--data", self.folder / "data.npz", "--loss", "mean_squared_error"]
                path = self.saved(original, "model" + ending)
                command = [RILLET, "train", path, *flags, "--epochs", "3", "--output", tuned.name]
                subprocess.run(command, check=True, capture_output=True, cwd=self.folder)
                again = library.models.load_model(
                    tuned, compile=(library, ending) != (keras, ".h5")
                )
                assert_same(rl.load(tuned)(X)["y"], again(X))
                self.assertFalse(np.allclose(again(X), original(X)))
                assert_same(again.get_layer("base")(X), original.get_layer("base")(X), 0)

    def test_it_saves_as_a_saved_model(self):
        texts = np.array([["a cat"], ["the dog and a bird"]])
        words = keras.layers.TextVectorization(output_sequence_length=3)
        words.adapt(texts[:1])
        layers = [
            words,
            keras.layers.Embedding(9, 4, mask_zero=True),
            keras.layers.GRU(2, name="y"),
        ]
        original = keras.Sequential([keras.Input((1,), dtype="string", name="x"), *layers])
        model = rl.load(self.saved(original, "model.keras"))
        model.save(self.folder / "export")
        served = tf.saved_model.load(self.folder / "export").signatures["serving_default"]
        assert_same(served(x=tf.constant(texts))["y"], original(tf.constant(texts)))
        with self.assertRaisesRegex(rl.Error, "as .keras or as a SavedModel"):
            model.save(self.folder / "other.h5")

    def test_a_stateful_layer_goes_on(self):
        layer = keras.layers.LSTM(2, stateful=True, name="y")
        original = keras.Sequential([keras.Input(batch_shape=X.shape), layer])
        model = rl.load(self.saved(original, "model.keras"))
        for _ in range(3):
            assert_same(model(X)["y"], original(X))

    def test_layers_are_named_and_dicts_keep_their_keys(self):
        x = keras.Input((3,), name="features")
        hidden = keras.layers.Dense(4, name="hidden")(x)
        original = keras.Model({"in": x}, {"out": keras.layers.Dense(1)(hidden)})
        model = rl.load(self.saved(original, "model.keras"))
        assert_same(model({"in": X[0]})["out"], original({"in": X[0]})["out"])
        assert_same(model.submodel("hidden")(X[0])["hidden"], original.get_layer("hidden")(X[0]))

    def test_a_description_takes_its_weights_as_a_checkpoint(self):
        for library, name in ((keras, "best.weights.h5"), (tf_keras, "best.h5")):
            original = network(library)
            text = original.to_json().replace(", ", ",\r\n")
            (self.folder / "model.json").write_text(text, encoding="utf-8-sig")
            original.save_weights(self.folder / name)
            model = rl.load(self.folder / "model.json", checkpoint=self.folder / name)
            assert_same(model(X)["y"], original(X))
            with self.assertRaisesRegex(rl.Error, "give this as its checkpoint"):
                rl.load(self.folder / name)
            with self.assertRaisesRegex(rl.Error, "has no weights"):
                rl.load(self.folder / "model.json")

    def test_code_is_refused_unless_the_user_implements_it(self):
        def scale(call):
            return call.inputs[0] * call.weights[0] + call.config["offset"]

        for library, ending in FORMS:

            class Scale(library.layers.Layer):
                def build(self, shape):
                    self.factor = self.add_weight(name="factor", shape=shape[-1:])

                def call(self, x):
                    return x * self.factor + 2

                def get_config(self):
                    return {**super().get_config(), "offset": 2}

            twice = library.layers.Lambda(lambda x: x + x, name="twice")
            inner = library.Sequential([Scale(), library.layers.Dense(4)])
            original = network(library, twice, inner)
            path = self.saved(original, "model" + ending)
            with self.assertRaisesRegex(rl.Error, "Lambda 'twice'.*export a SavedModel"):
                rl.load(path)
            known = {"twice": lambda call: 2 * call.inputs[0]}
            with self.assertRaisesRegex(rl.Error, "Scale 'scale.*never runs"):
                rl.load(path, custom_layers=known)
            model = rl.load(path, custom_layers={**known, "Scale": scale})
            assert_same(model(X)["y"], original(X))

    def test_a_namesake_of_an_applications_layer_is_custom(self):
        for library, ending in FORMS:

            class StochasticDepth(library.layers.Layer):
                def call(self, x):
                    return x * 0.8

                def get_config(self):
                    return {**super().get_config(), "drop_path_rate": 0.2, "scale_by_keep": False}

            path = self.saved(network(library, StochasticDepth()), "model" + ending)
            self.assertRaisesRegex(rl.Error, "StochasticDepth .*never runs", rl.load, path)

    def test_it_reads_no_other_file(self):
        path = self.saved(network(keras), "model.h5")
        with h5py.File(self.folder / "secret.h5", "w") as other:
            other["bias"] = np.ones(2, np.float32)
        (self.folder / "secret").write_bytes(bytes(8))

        def link(group):
            group["bias"] = h5py.ExternalLink(str(self.folder / "secret.h5"), "bias")

        def store(group):
            group.create_dataset("bias", (2,), "f4", external=[(str(self.folder / "secret"), 0, 8)])

        for lead_out in (link, store):
            with h5py.File(path, "r+") as file:
                del file["model_weights/y/y/bias"]
                lead_out(file["model_weights/y/y"])
            with self.assertRaisesRegex(rl.Error, "another file|other file"):
                rl.load(path)

    def test_archives_load_directly(self):
        original = network(keras)
        self.saved(original, "model.keras")
        original.export(self.folder / "export", verbose=False)
        with tarfile.open(self.folder / "hub.tar.gz", "w:gz") as archive:
            archive.add(self.folder / "export", ".")
        with tarfile.open(self.folder / "keras.tar", "w") as archive:
            archive.add(self.folder / "model.keras", "deep/model.keras")
        with zipfile.ZipFile(self.folder / "hub.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in (self.folder / "export").rglob("*"):
                archive.write(file, file.relative_to(self.folder))
            archive.writestr("__MACOSX/export/._saved_model.pb", "")
        zipfile.ZipFile(self.folder / "model.keras").extractall(self.folder / "unzipped")
        for name in ("hub.tar.gz", "keras.tar", "hub.zip", "unzipped"):
            model = rl.load(self.folder / name)
            (found,) = model(X).values()
            assert_same(found, original(X))
            model.save(self.folder / "again")
            assert_same(*rl.load(self.folder / "again")(X).values(), original(X))

    def test_an_archive_may_not_lead_outside(self):
        for name, target in (("../saved_model.pb", ""), ("saved_model.pb", "../../secret")):
            entry = tarfile.TarInfo(name)
            if target:
                entry.type, entry.linkname = tarfile.SYMTYPE, target
            with tarfile.open(self.folder / "hub.tar", "w") as archive:
                archive.addfile(entry, io.BytesIO())
            with self.assertRaisesRegex(rl.Error, "leads out|outside"):
                rl.load(self.folder / "hub.tar")
