"""Parity for models that exist: other people's, live or saved, and our own trained files."""

import json
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers

from keras_dnn import DNNClassifier, build_model, compare_model
from scratch_ref import Architecture, activations

each = pytest.mark.parametrize
ROWS = np.random.default_rng(0).normal([0, 50, -3, 1000], [1, 10, 0.01, 0], size=(40, 4))


def shaken(model):
    """No bias stays 0 and no variance 1."""
    random = np.random.default_rng(0)
    for layer in model.layers:
        for variable in [] if isinstance(layer, layers.Normalization) else layer.weights:
            low = 0.5 if variable.name in ("gamma", "moving_variance") else -1
            variable.assign(random.uniform(low, 1, variable.shape))
    return model


def sequential(*body, dtype="float32"):
    return shaken(keras.Sequential([keras.Input((4,), dtype=dtype), *body]))


def functional(connect):
    inputs = keras.Input((4,))
    return shaken(keras.Model(inputs, connect(inputs)))


def everything(dtype):
    normalization = layers.Normalization(dtype=dtype)
    normalization.adapt(ROWS)
    return sequential(
        normalization,
        layers.Dense(9, "tanh", name="hidden", dtype=dtype),
        layers.BatchNormalization(epsilon=1e-5, name="norm", dtype=dtype),
        layers.Dropout(0.5, dtype=dtype),
        layers.Dense(8, use_bias=False, trainable=False, name="frozen", dtype=dtype),
        layers.BatchNormalization(center=False, dtype=dtype),
        layers.LeakyReLU(0.37, dtype=dtype),
        layers.Activation("swish", dtype=dtype),
        layers.Dense(7, "leaky_relu", kernel_regularizer="l2", dtype=dtype),
        layers.Dense(6, layers.LeakyReLU(dtype=dtype), dtype=dtype),
        layers.BatchNormalization(scale=False, dtype=dtype),
        layers.ELU(dtype=dtype),
        layers.Softmax(dtype=dtype),
        layers.Dense(5, dtype=dtype),
        layers.ReLU(negative_slope=0.1, dtype=dtype),
        layers.Dense(3, "softmax", name="out", dtype=dtype),
        layers.Normalization(mean=2.0, variance=9.0, axis=None, invert=True, dtype=dtype),
        dtype=dtype,
    )


def assert_passes(*arguments, **options):
    comparison = compare_model(*arguments, **options)
    assert comparison.passed, comparison.verdict
    return {row.name: row for row in comparison}


@each("dtype", ["float32", "float64"])
def test_every_supported_layer_live_and_saved(dtype, tmp_path):
    model = everything(dtype)
    model.save(tmp_path / "model.keras")
    for rows in (assert_passes(model), assert_passes(model, ROWS), assert_passes(tmp_path / "model.keras")):
        assert {"Z[hidden]", "A[hidden]", "dW[frozen]", "dgamma[norm]", "dS[out]", "db[out]"} <= set(rows)
        assert "db[frozen]" not in rows
        assert max(row.error for row in rows.values()) < (1e-12 if dtype == "float64" else 1e-3)


@each("activation", activations.ACTIVATIONS)
def test_functional_models_with_each_activation_on_unscaled_rows(activation):
    model = functional(lambda x: layers.Dense(1, "sigmoid")(layers.Dense(6, activation)(x)))
    assert_passes(model)
    assert_passes(model, ROWS)


def test_a_normalization_that_was_adapted_to_one_flat_column(tmp_path):
    normalization = layers.Normalization(axis=None)
    normalization.adapt(ROWS[:, 1])
    model = keras.Sequential([keras.Input((1,)), normalization, layers.Dense(1)])
    model.save(tmp_path / "model.keras")
    assert_passes(model)
    assert_passes(tmp_path / "model.keras")


def test_our_own_functional_model():
    assert_passes(build_model(Architecture((3, 5, 4, 1), dropout=0.2, batch_norm=True, l2=0.1), "float64"))


def test_one_float32_layer_sets_the_tolerance():
    rows = assert_passes(sequential(layers.Dense(3, name="a", dtype="float64"), layers.Activation("tanh")))
    assert rows["Z[a]"].allowance == pytest.approx(2**-13)


def test_the_model_is_left_as_it_was():
    model = everything("float32")
    before = model.get_config(), [variable.numpy().tolist() for variable in model.variables]
    assert_passes(model)
    assert (model.get_config(), [variable.numpy().tolist() for variable in model.variables]) == before


def test_it_is_that_very_model_which_runs():
    model = sequential(layers.Dense(5, "relu"), layers.Dropout(0.1, name="odd"), layers.Dense(1))
    model.get_layer("odd").call = lambda inputs, training=False: inputs * 1.001
    assert compare_model(model).first_mismatch.name == "A[odd]"


def test_a_fault_in_the_reference_is_caught(monkeypatch):
    wrong = activations.Activation(np.tanh, lambda Z: 1.001 - np.tanh(Z) ** 2)
    monkeypatch.setitem(activations.ACTIVATIONS, "tanh", wrong)
    assert compare_model(everything("float64")).first_mismatch.name == "dZ[hidden]"


class Dense(layers.Dense):
    """Only the name is familiar."""


class Subclassed(keras.Model):
    pass


def twice(x):
    shared = layers.Dense(4, name="shared")
    return shared(shared(x))


def two_outputs(x):
    hidden = layers.Dense(3, name="early")(x)
    return [hidden, layers.Dense(1)(hidden)]


REFUSED = {
    "'odd' is a LayerNormalization": lambda: sequential(
        layers.Dense(3), layers.LayerNormalization(name="odd")
    ),
    "'odd' is a Lambda": lambda: sequential(layers.Lambda(lambda x: x * 2, name="odd"), layers.Dense(1)),
    "'odd' is a custom Dense": lambda: sequential(Dense(3, name="odd")),
    "'odd' is a Sequential": lambda: sequential(keras.Sequential([layers.Dense(2)], name="odd")),
    "'odd' has the activation gelu": lambda: sequential(layers.Dense(3, "gelu", name="odd")),
    "'odd' is a ReLU with max_value=6": lambda: sequential(layers.ReLU(6, name="odd")),
    "'odd' computes in mixed_float16": lambda: sequential(layers.Dense(3, name="odd", dtype="mixed_float16")),
    "'odd' is an Add": lambda: functional(lambda x: layers.Add(name="odd")([x, layers.Dense(4)(x)])),
    "is a Multiply": lambda: functional(lambda x: layers.Dense(4)(x) * 2),
    "training=True": lambda: functional(lambda x: layers.Dropout(0.5)(x, training=True)),
    "shares a layer at 'shared'": lambda: functional(twice),
    "branches to the outputs .'early'": lambda: functional(two_outputs),
    "branches": lambda: functional(lambda x: [layers.Dense(1)(x), layers.Dense(2)(x)]),
    "of shape .None, 5, 4": lambda: keras.Sequential([keras.Input((5, 4)), layers.Dense(1)]),
}


@each("reason", REFUSED)
def test_what_is_not_supported_is_refused_by_name_live_and_saved(reason, tmp_path):
    model = REFUSED[reason]()
    model.save(tmp_path / "model.keras")
    for given in (model, tmp_path / "model.keras"):
        with pytest.raises(ValueError, match=reason):
            compare_model(given)


@each(
    ("model", "reason"),
    [
        (Subclassed, "got the class Subclassed"),
        (lambda: keras.Sequential([layers.Dense(1)]), "not built"),
        (dict, "dict"),
    ],
)
def test_what_is_not_a_built_chain_is_refused(model, reason):
    with pytest.raises(ValueError, match=reason):
        compare_model(model())


def test_weights_that_are_not_finite_are_refused():
    model = sequential(layers.Dense(2, name="sick"))
    model.layers[0].bias.assign([0, np.nan])
    with pytest.raises(ValueError, match="b of 'sick' holds NaN"):
        compare_model(model)


@pytest.fixture
def saved(tmp_path):
    sequential(layers.Dense(5, "relu", name="a"), layers.Dense(1, name="b")).save(tmp_path / "model.keras")
    return tmp_path / "model.keras"


def rewrite(path, name, edit):
    with zipfile.ZipFile(path) as archive:
        entries = {entry: archive.read(entry) for entry in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for entry, content in entries.items():
            archive.writestr(entry, edit(content) if entry == name else content)


def units(layer, count):
    def edit(content):
        config = json.loads(content)
        config["config"]["layers"][layer]["config"]["units"] = count
        return json.dumps(config)

    return edit


@each(
    ("entry", "edit", "reason"),
    [
        ("config.json", units(2, 10**10), "claims a size .* the limit is"),
        ("config.json", units(2, 10**7), "claims a size .* holds only"),
        ("config.json", units(1, 10**7), "damaged: 'b' claims 5 inputs"),
        ("config.json", units(2, -1), "units of 'b'"),
        ("config.json", units(2, 2), "Keras cannot load it"),
        ("config.json", lambda content: content[:100], "damaged"),
        ("config.json", lambda content: b"{}", "damaged|Sequential"),
        ("model.weights.h5", lambda content: content[:2000], "Keras cannot load it"),
    ],
)
def test_an_edited_file_is_refused_with_the_reason(saved, entry, edit, reason):
    rewrite(saved, entry, edit)
    with pytest.raises(ValueError, match=reason):
        compare_model(saved)


def test_a_truncated_file_is_called_that(saved):
    saved.write_bytes(saved.read_bytes()[:-500])
    with pytest.raises(ValueError, match="truncated"):
        compare_model(saved)


def test_a_table_feeds_a_foreign_model(saved, tmp_path):
    """It takes the ID and the constant column too, which training would ignore."""
    frame = pd.DataFrame(ROWS, columns=["id", "b", "c", "constant"]).assign(id=range(40), label="cat")
    frame.loc[3, "b"] = np.nan
    frame.to_csv(table := tmp_path / "rows.csv", index=False)
    assert assert_passes(saved, table, drop=["label"])["Z[a]"].shape == (5, 39)
    assert assert_passes(saved, table, drop="label", examples=6)["Z[a]"].shape == (5, 6)
    with pytest.raises(ValueError, match="takes 4 columns, but the data has 3"):
        compare_model(saved, table, drop=["label", "b"])
    with pytest.raises(ValueError, match=r"--drop.*'label'"):
        compare_model(saved, table)
    with pytest.raises(ValueError, match="finite in float32"):
        compare_model(saved, ROWS * 1e40)


def test_our_own_file_is_compared_member_by_member(tmp_path):
    frame = pd.DataFrame({"size": ROWS[:, 1], "colour": ["red", "green"] * 20})
    estimator = DNNClassifier(hidden_layer_sizes=(5,), members=2, epochs=2, engine="numpy", random_state=0)
    estimator.fit(frame, ROWS[:, 0] > 0).save(path := tmp_path / "model.keras")
    frame.assign(extra=1).to_csv(tmp_path / "rows.csv", index=False)
    for data, m in ((None, 16), (frame, 40), (tmp_path / "rows.csv", 40)):
        rows = assert_passes(path, data)
        assert rows["member1_Z1"].shape == rows["member2_dZ1"].shape == (5, m)
    with pytest.raises(ValueError, match="none to drop"):
        compare_model(path, tmp_path / "rows.csv", drop=["size"])
