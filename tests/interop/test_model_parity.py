"""Parity for models that exist: other people's, live or saved, and our own trained files."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers, losses

from keras_dnn import DNNClassifier, build_model, compare_model
from keras_dnn.errors import InputError
from keras_dnn.interop.file_checks import HARMLESS, load_foreign
from keras_dnn.interop.two_models import compare_models
from scratch_ref import Architecture, activations

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Keras' own, from NumPy
each = pytest.mark.parametrize
ROWS = np.random.default_rng(0).normal([0, 50, -3, 1000], [1, 10, 0.01, 0], size=(40, 4))


def with_random_weights(model):
    """Randomise the weights, so that no bias stays 0 and no variance 1."""
    random = np.random.default_rng(0)
    for layer in model.layers:
        for variable in [] if isinstance(layer, layers.Normalization) else layer.weights:
            low = 0.5 if variable.name in ("gamma", "moving_variance") else -1
            variable.assign(random.uniform(low, 1, variable.shape))
    return model


def sequential(*body, dtype="float32"):
    return with_random_weights(keras.Sequential([keras.Input((4,), dtype=dtype), *body]))


def functional(connect):
    inputs = keras.Input((4,))
    return with_random_weights(keras.Model(inputs, connect(inputs)))


def model_with_every_layer(dtype):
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


def passes_live_and_saved(model, folder):
    for name in ("model.keras", "model.h5"):
        model.save(folder / name)
    return [assert_passes(given) for given in (model, folder / "model.keras", folder / "model.h5")]


@each("dtype", ["float32", "float64"])
def test_every_supported_layer_live_and_saved(dtype, tmp_path):
    model = model_with_every_layer(dtype)
    for rows in (assert_passes(model, ROWS), *passes_live_and_saved(model, tmp_path)):
        assert {"Z[hidden]", "A[hidden]", "dW[frozen]", "dgamma[norm]", "dS[out]", "db[out]"} <= set(rows)
        assert "db[frozen]" not in rows
        assert max(row.error for row in rows.values()) < (1e-12 if dtype == "float64" else 1e-3)


@each("dtype", ["float32", "float64"])
def test_each_activation_on_unscaled_rows_and_at_its_kinks(dtype):
    x = keras.Input((4,), dtype=dtype)
    Z = layers.Dense(4, kernel_initializer="identity", dtype=dtype)(x)
    names = {*activations.ACTIVATIONS, *activations.RARER_ACTIVATIONS, "softmax", "log_softmax"}
    for rows in ([[0, 0.5, 1, 3], [6, -0.5, -1, -3]], ROWS.clip(-30, 30), -ROWS[:, [1, 1, 1, 1]]):
        model = keras.Model(x, [layers.Activation(name, dtype=dtype)(Z) for name in sorted(names)])
        assert_passes(model, rows)


def test_a_normalization_that_was_adapted_to_one_flat_column(tmp_path):
    normalization = layers.Normalization(axis=None)
    normalization.adapt(ROWS[:, 1])
    model = keras.Sequential([keras.Input((1,)), normalization, layers.Dense(1)])
    passes_live_and_saved(model, tmp_path)


def recommender():
    """Ops in the graph, ids in two columns, and the activations of `tf.nn`."""
    ids = keras.Input((2,), dtype="int64")
    user = layers.Embedding(6, 4, embeddings_regularizer="l2", name="users")(ids[:, 0])
    film = layers.Dense(4, tf.nn.relu)(layers.Embedding(9, 4)(ids[:, 1]))
    score = keras.ops.sum(user * film, axis=1, keepdims=True) + layers.Dot(1, normalize=True)([user, film])
    model = keras.Model(ids, layers.Activation(tf.nn.sigmoid)(score / 2 - 1))
    model.compile(loss="binary_crossentropy")
    return model, {"dW[users]", "RW[users]", "dJ/dW[users]"}


def nested():
    """A nested model that is called twice, and outputs in a dict with a loss and a weight each."""
    x, a, b = (keras.Input((2, 3), name=name) for name in "xab")
    hidden = layers.Dense(3, layers.PReLU(), activity_regularizer="l1", name="hidden")
    tower = keras.Model(x, layers.LayerNormalization(axis=[1, 2])(hidden(x)), name="tower")
    joined = layers.Flatten()(layers.Subtract()([tower(a), tower(b)]))
    head = keras.Sequential([layers.Dense(3, "softmax")], name="kind")
    model = keras.Model(
        {"a": a, "b": b}, {"size": layers.Dense(1, name="size")(joined), "kind": head(joined)}
    )
    loss = {"size": losses.Huber(0.7), "kind": losses.CategoricalCrossentropy(label_smoothing=0.1)}
    model.compile(loss=loss, loss_weights={"size": 0.3, "kind": 2.0}, metrics={"size": "mae"})
    return model, {"Z[tower/hidden]", "dZ[tower/hidden#2]", "dalpha[tower/hidden]", "RA[tower/hidden#2]"}


def every_op():
    ops, x = keras.ops, keras.Input((2, 3))
    h = layers.Dense(3)(x)
    parts = [
        getattr(ops, name)(h) for name in ("relu", "sigmoid", "tanh", "softmax", "silu", "selu", "softplus")
    ]
    parts += [
        ops.log(ops.sqrt(ops.exp(-h) + ops.square(h))),
        abs(h) ** 1.5,
        ops.clip(h, -0.3, 0.4),
        1 / (h + 9),
    ]
    parts += [
        ops.maximum(h, x),
        ops.minimum(h, 0.1),
        ops.stop_gradient(h) * h,
        ops.transpose(h, (0, 2, 1)) @ h,
    ]
    parts += [ops.expand_dims(ops.max(h, axis=1) - ops.min(h, axis=1), 1), ops.reshape(h, (-1, 2, 3))]
    parts += [ops.cast(ops.cast(h, "float64"), "float32"), layers.Maximum()([h, layers.Minimum()([x, -h])])]
    model = keras.Model(x, ops.squeeze(ops.mean(ops.concatenate(parts, 1), axis=-1, keepdims=True), -1))
    model.compile(loss="mae")
    return model, set()


def activations_as_ops():
    """Such as `keras.activations.relu(x)`, with no layer around it."""
    x = keras.Input((4,))
    Z = 3 * layers.Dense(3)(x)
    names = {*activations.ACTIVATIONS, *activations.RARER_ACTIVATIONS, "log_softmax"}
    parts = [getattr(keras.ops, name)(Z) for name in sorted(names) if hasattr(keras.ops, name)]
    parts += [getattr(keras.activations, name)(Z) for name in ("relu", "gelu")]
    parts += [keras.activations.relu(Z, 0.1, 2.0, 0.5), keras.ops.elu(Z, 0.5), keras.ops.leaky_relu(Z, 0.4)]
    model = keras.Model(x, keras.ops.stack(parts, axis=1))
    model.compile(loss="mse")
    return model, set()


def pooled():
    x = keras.Input((2, 3, 4))
    h = layers.UnitNormalization()(layers.Dense(3)(layers.Permute((3, 1, 2))(x)))
    rows = layers.GlobalMaxPooling1D()(layers.Reshape((-1, 3))(h))
    model = keras.Model(x, rows + layers.GlobalAveragePooling2D()(h) * layers.GlobalMaxPooling2D()(h))
    model.compile(loss="mse")
    return model, set()


def text():
    words = keras.Input((None,))
    embedded = layers.Embedding(3, 4, mask_zero=True)(words)
    model = keras.Model(words, layers.Dense(3)(layers.GlobalAveragePooling1D()(embedded)))
    model.compile(loss=losses.SparseCategoricalCrossentropy(from_logits=True))
    return model, set()


@each("build", [recommender, nested, every_op, activations_as_ops, pooled, text])
def test_graphs_with_their_losses_live_and_saved(build, tmp_path):
    model, names = build()
    for rows in passes_live_and_saved(model, tmp_path):
        assert {"J", *names} <= set(rows)


def test_every_loss_in_float64_with_and_without_logits():
    f64 = {"dtype": "float64"}
    kinds = [losses.MeanSquaredError, losses.MeanAbsoluteError, losses.Huber, losses.LogCosh, losses.Poisson]
    kinds += [losses.Hinge, losses.SquaredHinge, losses.KLDivergence, losses.CosineSimilarity]
    kinds += [losses.MeanAbsolutePercentageError, losses.MeanSquaredLogarithmicError]
    cases = [("softplus", kind(**f64)) for kind in kinds] + [(None, losses.MeanSquaredError("sum", **f64))]
    for kind in (
        losses.BinaryCrossentropy,
        losses.CategoricalCrossentropy,
        losses.SparseCategoricalCrossentropy,
    ):
        smoothing = {"label_smoothing": 0.2} if "label_smoothing" in kind().get_config() else {}
        cases += [(g, kind(not g, **smoothing, **f64)) for g in (None, "softmax", "sigmoid", "hard_sigmoid")]
    x = keras.Input((4,), **f64)
    model = keras.Model(x, [layers.Dense(3, g, **f64)(x) for g, _ in cases])
    model.compile(loss=[loss for _, loss in cases])
    rows = assert_passes(model)
    assert max(row.error for name, row in rows.items() if name.startswith("dJ/")) < 1e-12


@each("loss", ["binary_crossentropy", "mse"])
def test_a_saturated_float32_model_passes_on_the_rounding_floor(loss):
    model = sequential(layers.Dense(6, "tanh"), layers.Dense(1, "sigmoid"))
    model.layers[1].bias.assign([12.0])
    model.compile(loss=loss)
    assert any(row.on_floor for row in assert_passes(model, ROWS / 100).values())


def test_what_is_not_checked_is_listed():
    x = keras.Input((4,))
    odd = layers.Dense(2, kernel_regularizer="orthogonal_regularizer", bias_constraint="non_neg", name="odd")
    model = keras.Model(x, layers.Dropout(0.5, name="drop")(odd(x), training=True))
    model.compile(loss=lambda y_true, y_pred: y_pred)
    comparison = compare_model(model)
    assert comparison.passed and "J" not in [row.name for row in comparison]
    assert comparison.unchecked == (
        "the custom loss <lambda>",
        "the kernel regularizer of 'odd'",
        "what 'drop' would do in training",
        "the constraints of 'odd'",
        "the optimizer and the metrics",
    )
    assert odd.kernel.regularizer and "Not checked: the custom loss" in comparison.verdict


def test_several_inputs_take_a_list_a_dict_or_a_table():
    amounts, kind = keras.Input((3,), name="amounts"), keras.Input((1,), dtype="int32", name="kind")
    embedded = layers.Flatten()(layers.Embedding(5, 2, name="kinds")(kind))
    model = keras.Model([amounts, kind], layers.Dense(1, name="out")(layers.concatenate([amounts, embedded])))
    ids = np.arange(40) % 5
    for data in ([ROWS[:, :3], ids], {"kind": ids, "amounts": ROWS[:, :3]}, np.c_[ROWS[:, :3], ids]):
        assert assert_passes(model, data)["Z[out]"].shape == (1, 40)
    for bad, reason in (
        (ids + 1, "from 0 to 4; got 5"),
        (ids / 2, "takes int32; got 0.5"),
        (ids[1:], "rows"),
    ):
        with pytest.raises(InputError, match=reason):
            compare_model(model, [ROWS[:, :3], bad])


def test_our_own_functional_model():
    assert_passes(build_model(Architecture((3, 5, 4, 1), dropout=0.2, batch_norm=True, l2=0.1), "float64"))


def test_one_float32_layer_sets_the_tolerance():
    rows = assert_passes(sequential(layers.Dense(3, name="a", dtype="float64"), layers.Activation("tanh")))
    assert rows["Z[a]"].allowance == pytest.approx(2**-13)


def test_the_model_is_left_as_it_was():
    model, _ = nested()
    model({"a": np.ones((1, 2, 3)), "b": np.ones((1, 2, 3))})
    before = model.get_config(), [variable.numpy().tolist() for variable in model.variables]
    assert_passes(model)
    assert (model.get_config(), [variable.numpy().tolist() for variable in model.variables]) == before
    assert not any(variable.numpy().any() for variable in model.metrics_variables)
    x, y = {"a": np.ones((1, 2, 3)), "b": np.ones((1, 2, 3))}, {"size": np.ones(1), "kind": np.eye(3)[:1]}
    assert np.isfinite(model.train_on_batch(x, y)).all()


def test_the_given_model_runs_and_not_a_copy():
    model = sequential(layers.Dense(5, "relu"), layers.Dropout(0.1, name="odd"), layers.Dense(1))
    model.get_layer("odd").call = lambda inputs, training=False: inputs * 1.001
    assert compare_model(model).first_mismatch.name == "A[odd]"


def test_a_fault_in_the_reference_is_caught(monkeypatch):
    wrong = activations.Activation(np.tanh, lambda Z: 1.001 - np.tanh(Z) ** 2)
    monkeypatch.setitem(activations.ACTIVATIONS, "tanh", wrong)
    assert compare_model(model_with_every_layer("float64")).first_mismatch.name == "dZ[hidden]"


class Dense(layers.Dense):
    """Only the name is familiar."""


class Subclassed(keras.Model):
    pass


WITHOUT_TWIN = {
    "'odd' is a Conv1D": lambda: sequential(layers.Reshape((4, 1)), layers.Conv1D(2, 2, name="odd")),
    "'inner/odd' is a SimpleRNN": lambda: sequential(
        keras.Sequential([layers.Reshape((4, 1)), layers.SimpleRNN(2, name="odd")], name="inner")
    ),
    "'odd' is a Lambda": lambda: sequential(layers.Lambda(lambda x: x * 2, name="odd"), layers.Dense(1)),
    "'odd' is a custom Dense": lambda: sequential(Dense(3, name="odd")),
    "'odd' has the activation sparsemax": lambda: sequential(layers.Dense(3, "sparsemax", name="odd")),
    "'odd' is a Dense with lora_rank=2": lambda: sequential(layers.Dense(3, lora_rank=2, name="odd")),
    "'odd' computes in mixed_float16": lambda: sequential(layers.Dense(3, name="odd", dtype="mixed_float16")),
    "is a Celu with alpha=2": lambda: functional(lambda x: keras.ops.celu(x, alpha=2)),
    "is a Cos": lambda: functional(keras.ops.cos),
}


@each("reason", WITHOUT_TWIN)
def test_a_layer_without_a_twin_is_passed_through_and_listed(reason, tmp_path):
    odd = WITHOUT_TWIN[reason]()
    model = functional(
        lambda x: layers.Dense(2, name="after")(odd(layers.Dense(4, "tanh", name="before")(x)))
    )
    model.compile(loss="mse")
    model.save(path := tmp_path / "model.keras")
    holds_code = "Lambda" in reason or "custom" in reason
    for given in [model] if holds_code else [model, path]:
        assert {"dW[before]", "dJ/dW[after]", "Z[after]"} <= set(assert_passes(given))
    comparison = compare_model(model, strict=True)
    assert not comparison.passed and reason.replace("' ", "', which ").lstrip("'") in comparison.verdict
    if holds_code:
        with pytest.raises(InputError, match=r"may run code|cannot load it"):
            compare_model(path)


def test_lookups_attention_and_a_fault_behind_them(monkeypatch):
    words = keras.Input((3,), dtype="string")
    h = layers.Embedding(4, 4)(layers.StringLookup(vocabulary=["a", "b", "c"])(words))
    h, _ = layers.MultiHeadAttention(2, 2)(h, h, return_attention_scores=True)
    model = keras.Model(words, layers.Dense(2, "tanh", name="out")(h))
    rows = np.array([["a", "b", "x"], ["c", "c", "a"]])
    assert "dW[out]" in assert_passes(model, rows)
    with pytest.raises(InputError, match="takes strings"):
        compare_model(model)
    monkeypatch.setitem(activations.ACTIVATIONS, "tanh", activations.Activation(np.exp, np.exp))
    assert compare_model(model, rows).first_mismatch.name == "A[out]"


def test_a_custom_loss_that_is_not_finite_fails_and_strict_mode_fails_any_custom_loss():
    model = sequential(layers.Dense(1))
    model.compile(loss="mse")
    assert compare_model(model, strict=True).passed
    model.compile(loss=lambda y_true, y_pred: y_pred * np.nan)
    assert compare_model(model).first_mismatch.name == "J"
    model.compile(loss=lambda y_true, y_pred: keras.ops.log(y_true) * y_pred)
    assert compare_model(model).passed and not compare_model(model, strict=True).passed


def test_sizes_are_checked_in_a_file_without_a_twin_too(tmp_path):
    sequential(layers.Dense(3, "sparsemax")).save(path := tmp_path / "model.keras")
    rewrite(path, "config.json", with_units(1, 10**7))
    with pytest.raises(InputError, match="claims a size"):
        compare_model(path)


@each(
    ("model", "reason"),
    [
        (Subclassed, "got the class Subclassed"),
        (lambda: keras.Sequential([layers.Dense(1)]), "not built"),
        (dict, "dict"),
    ],
)
def test_what_is_not_a_built_graph_is_refused(model, reason):
    with pytest.raises(InputError, match=reason):
        compare_model(model())


def test_a_negative_variance_is_refused():
    model = sequential(layers.BatchNormalization(name="sick"))
    model.layers[0].moving_variance.assign([1, 1, -1, 1])
    with pytest.raises(InputError, match="variance of 'sick' is negative"):
        compare_model(model)


def test_weights_that_are_not_finite_are_refused():
    model = sequential(layers.Dense(2, name="sick"))
    model.layers[0].bias.assign([0, np.nan])
    with pytest.raises(InputError, match="bias of 'sick' holds NaN"):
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


def with_units(layer, count):
    def edit(content):
        config = json.loads(content)
        config["config"]["layers"][layer]["config"]["units"] = count
        return json.dumps(config)

    return edit


DENSE = {"module": "keras.layers", "class_name": "Dense", "config": {"units": 3}}
DENSE |= {"build_config": {"input_shape": [None, 3]}}
WIDE_VALUE = {"class_name": "__numpy__", "config": {"value": "a", "dtype": "U999"}}


def with_options(**options):
    def edit(content):
        config = json.loads(content)
        config["config"]["layers"][1]["config"] |= options
        return json.dumps(config)

    return edit


def compiled_with_a_layer(content):
    return json.dumps(json.loads(content) | {"compile_config": {"metrics": [DENSE]}})


def constant(value):
    return {"module": "keras.initializers", "class_name": "Constant", "config": {"value": value}}


@each(
    ("entry", "edit", "reason"),
    [
        ("config.json", with_units(2, 10**10), "claims a size .* the limit is"),
        ("config.json", with_units(2, 10**7), "claims a size .* holds only"),
        ("config.json", with_units(1, 10**7), "claims a size"),
        (
            "config.json",
            lambda content: content.replace(b"[null, 5]", b"[null, 6]"),
            "claims inputs of shape",
        ),
        ("config.json", lambda content: content.replace(b"[null, 4]", b"[null, 4000000000]"), "activations"),
        ("config.json", with_options(kernel_initializer=DENSE), "kernel_initializer of 'a' holds a Dense"),
        ("config.json", with_options(bias_regularizer=DENSE), "bias_regularizer of 'a' holds a Dense"),
        ("config.json", with_options(bias_initializer=constant({"layers": [DENSE]})), "holds a Dense"),
        ("config.json", with_options(bias_initializer=constant(WIDE_VALUE)), "holds a __numpy__"),
        ("config.json", compiled_with_a_layer, "is compiled with a Dense"),
        ("config.json", with_units(2, -1), "in 'b', units must be"),
        ("config.json", with_units(2, 2), "Keras cannot load it"),
        ("config.json", lambda content: content[:100], "damaged"),
        ("config.json", lambda content: b"{}", "damaged|Sequential"),
        ("model.weights.h5", lambda content: content[:2000], "damaged or cut short"),
    ],
)
def test_an_edited_file_is_refused_with_the_reason(saved, entry, edit, reason):
    rewrite(saved, entry, edit)
    with pytest.raises(InputError, match=reason):
        compare_model(saved)


def test_every_stock_initializer_regularizer_and_constraint_may_stand_in_a_file():
    for module in (keras.initializers, keras.regularizers, keras.constraints):
        kinds = {kind.__name__ for kind in vars(module).values() if isinstance(kind, type)}
        assert kinds - HARMLESS <= {"Initializer", "Regularizer", "Constraint", "STFT"}


def test_a_size_claimed_inside_an_activation_is_refused(tmp_path):
    model = sequential(layers.Dense(7, layers.PReLU()))
    model(ROWS[:3])
    assert_passes(model)
    model.save(path := tmp_path / "model.keras")
    assert_passes(path)
    rewrite(path, "config.json", lambda content: content.replace(b"[3, 7]", b"[3, 7000000]"))
    with pytest.raises(InputError, match="claims a size"):
        compare_model(path)


def claim_units(store):
    store.attrs["model_config"] = store.attrs["model_config"].replace('"units": 1,', '"units": 10000000,')


def add_code(store):
    store.attrs["model_config"] = store.attrs["model_config"].replace('"Dense"', '"Lambda"')


LEGACY_EDITS = {
    "holds only": claim_units,
    "is a Lambda": add_code,
    "holds a Dense": lambda store: store.attrs.update(
        model_config=with_options(kernel_constraint=DENSE)(store.attrs["model_config"])
    ),
    "claims a size .* for its weights": lambda store: store.create_dataset(
        "vast", (10**6, 10**6), "float32", chunks=True
    ),
    "is a link": lambda store: store.update(link=h5py.ExternalLink("other.h5", "/")),
    "holds no model": lambda store: store.attrs.pop("model_config"),
    "damaged": lambda store: store.attrs.update(model_config="[]"),
}


@each("reason", LEGACY_EDITS)
def test_an_edited_legacy_file_is_refused_with_the_reason(reason, tmp_path):
    sequential(layers.Dense(1)).save(path := tmp_path / "model.h5")
    with h5py.File(path, "r+") as store:
        LEGACY_EDITS[reason](store)
    with pytest.raises(InputError, match=reason):
        compare_model(path)


def test_a_nested_model_as_keras_2_wrote_it(tmp_path):
    inner = keras.Sequential([keras.Input((4,)), layers.Dense(4, name="deep")], name="inner")
    model = functional(lambda x: layers.Dense(1, name="out")(inner(x)))
    model.compile(loss="mse")
    model.save(path := tmp_path / "model.h5")
    with h5py.File(path, "r+") as store:
        config = json.loads(store.attrs["model_config"])
        start, middle, end = config["config"]["layers"]
        middle["inbound_nodes"], end["inbound_nodes"] = [[[start["name"], 0, 0, {}]]], [[["inner", 1, 0, {}]]]
        store.attrs["model_config"] = json.dumps(config | {"class_name": "Model"})
    assert {"Z[inner/deep]", "J"} <= set(assert_passes(path))
    assert load_foreign(path, compile=True).model.compiled and not load_foreign(path).model.compiled


def test_a_truncated_file_is_reported_as_truncated(saved):
    saved.write_bytes(saved.read_bytes()[:-500])
    with pytest.raises(InputError, match="truncated"):
        compare_model(saved)


def test_a_table_feeds_a_foreign_model(saved, tmp_path):
    """It takes the ID and the constant column too, which training would ignore."""
    frame = pd.DataFrame(ROWS, columns=["id", "b", "c", "constant"]).assign(id=range(40), label="cat")
    frame.loc[3, "b"] = np.nan
    frame.to_csv(table := tmp_path / "rows.csv", index=False)
    assert assert_passes(saved, table, drop=["label"])["Z[a]"].shape == (5, 39)
    assert assert_passes(saved, table, drop="label", examples=6)["Z[a]"].shape == (5, 6)
    with pytest.raises(InputError, match="takes 4 columns, but the data has 3"):
        compare_model(saved, table, drop=["label", "b"])
    with pytest.raises(InputError, match=r"drop.*'label'"):
        compare_model(saved, table)
    with pytest.raises(InputError, match="finite in float32"):
        compare_model(saved, ROWS * 1e40)


def test_our_own_file_is_compared_member_by_member(tmp_path):
    frame = pd.DataFrame({"size": ROWS[:, 1], "colour": ["red", "green"] * 20})
    estimator = DNNClassifier(hidden_layer_sizes=(5,), members=2, epochs=2, engine="numpy", random_state=0)
    estimator.fit(frame, ROWS[:, 0] > 0).save(path := tmp_path / "model.keras")
    frame.assign(extra=1).to_csv(tmp_path / "rows.csv", index=False)
    for data, m in ((None, 16), (frame, 40), (tmp_path / "rows.csv", 40)):
        rows = assert_passes(path, data)
        assert rows["member1_Z1"].shape == rows["member2_dZ1"].shape == (5, m)
    with pytest.raises(InputError, match="none to drop"):
        compare_model(path, tmp_path / "rows.csv", drop=["size"])
    with pytest.raises(InputError, match="none to drop"):
        compare_models(path, path, tmp_path / "rows.csv", drop=["size"])
    with pytest.raises(InputError, match="got a dict"):
        compare_model(path, dict(frame))
