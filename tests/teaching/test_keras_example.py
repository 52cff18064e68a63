"""`explain` on a model that the learner built."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers as L

import keras_dnn
from keras_dnn import InputError
from keras_dnn.teaching.keras_example import keras_example
from scratch_ref import trace

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(6, 4)).astype("float32")
CLASSES, AMOUNTS = np.array([0, 1, 2, 0, 1, 2]), RANDOM.random(6)


def sequential(*layers, loss=None, shape=(4,)):
    model = keras.Sequential([keras.Input(shape), *layers])
    model.set_weights(
        [
            RANDOM.uniform(0.2, 1, w.shape) * (-1 if w.ndim == 2 else 1) ** RANDOM.integers(2, size=w.shape)
            for w in model.get_weights()
        ]
    )
    if loss:
        model.compile("sgd", loss)
    return model


def functional(loss):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, L.Dense(1)(L.Dense(3, "elu")(inputs)))
    model.compile("sgd", loss)
    return model


LOGITS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
MODELS = {
    "binary": (lambda: sequential(L.Dense(5, "relu"), L.Dense(1, "sigmoid"), loss="bce"), CLASSES % 2),
    "one-hot": (
        lambda: sequential(
            L.Dense(5), L.LeakyReLU(), L.Dense(3), L.Softmax(), loss="categorical_crossentropy"
        ),
        np.eye(3)[CLASSES],
    ),
    "image": (
        lambda: sequential(
            L.Rescaling(0.5),
            L.Flatten(),
            L.Dense(5, "leaky_relu"),
            L.Dropout(0.5),
            L.Dense(3),
            loss=LOGITS,
            shape=(2, 2),
        ),
        CLASSES,
    ),
    "batch norm on both sides": (
        lambda: sequential(
            *(L.Dense(5, use_bias=False), L.BatchNormalization(), L.Activation("tanh")),
            *(L.BatchNormalization(epsilon=0.1), L.Dense(1)),
            loss="mae",
        ),
        AMOUNTS,
    ),
    "nested": (lambda: sequential(keras.Sequential([L.Dense(3, "silu")]), L.Dense(1), loss="mse"), AMOUNTS),
    "sigmoids": (lambda: sequential(L.Dense(3, "sigmoid"), loss="mse"), np.eye(3)[CLASSES]),
    "ends in relu": (lambda: sequential(L.Dense(3), L.Dense(1, "relu"), loss="mse"), AMOUNTS),
    "functional": (lambda: functional(keras.losses.Huber()), AMOUNTS),
}


def example_of(model, data=None, target=None, row=None, **reading):
    return keras_example(model, data, target, row, 0, reading)


@pytest.mark.parametrize("name", MODELS)
def test_the_network_has_the_models_own_output_and_loss(name):
    build, y = MODELS[name]
    model = build()
    rows = X.reshape(-1, *model.input_shape[1:])
    example = example_of(model, rows, y, 2)
    tensors, output = trace(example.arch, example.parameters, example.X, example.Y), model(rows[1:2])
    last = f"{'Z' if name == 'image' else 'A'}{example.arch.L}"
    np.testing.assert_allclose(tensors[last].T, output, atol=1e-5)
    np.testing.assert_allclose(example.own_output.T, output)
    assert tensors["J"] == pytest.approx(float(model.compute_loss(y=y[1:2], y_pred=output)), abs=1e-5)
    assert "own loss" not in example.origin


def test_a_saved_model_and_a_file_with_named_labels(cli, tmp_path):
    model = sequential(L.Dense(5, "relu"), L.Dense(3), loss=LOGITS)
    model.save(tmp_path / "mine.keras")
    table = pd.DataFrame(X, columns=list("abcd")).assign(c=0, id=range(6), kind=["pig", "ant", "cow"] * 2)
    table.to_csv(tmp_path / "rows.csv", index=False)
    run = cli(
        "explain",
        tmp_path / "mine.keras",
        tmp_path / "rows.csv",
        "--target",
        "kind",
        "--drop",
        "id",
        "--row",
        2,
    )
    answer = ["ant", "cow", "pig"][np.argmax(model(table[list("abcd")].to_numpy())[1])]
    assert run.status == 0
    assert run.stdout.startswith(f"The model answers “{answer}”")
    assert "true answer is “ant”" in run.stdout and "dW1" in run.stdout


def test_a_saved_loss_that_is_only_a_name(tmp_path):
    sequential(L.Dense(1), loss="mae").save(tmp_path / "mine.keras")
    assert example_of(tmp_path / "mine.keras").arch.loss == "absolute"


def test_no_data_one_row_and_no_answer():
    model = sequential(L.Dense(1, "sigmoid"), loss="mse")
    before = model.get_weights()
    explanation = keras_dnn.explain(model)
    assert explanation.comparison.passed and "not the model's own loss, mse" in explanation.notes[0]
    np.testing.assert_equal(model.get_weights(), before)
    assert example_of(model, X[3], 1).X[:, 0].tolist() == X[3].tolist()
    assert example_of(model, X).Y is None


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [L.Dense(3), L.LayerNormalization(), L.Dense(1)], "got the LayerNormalization"),
        (lambda: [L.Dense(3, "relu"), L.ReLU(), L.Dense(1)], "is a second"),
        (lambda: [L.Dense(3), L.ReLU(max_value=6), L.Dense(1)], "got the ReLU"),
        (lambda: [L.Dense(3, lambda z: z), L.Dense(1)], "got the function"),
        (lambda: [L.Dense(3, "hard_tanh"), L.Dense(1)], "got 'hard_tanh'"),
        (lambda: [L.Reshape((2, 2)), L.Dense(3), L.Flatten(), L.Dense(1)], "Flatten them first"),
        (lambda: [L.Dropout(0.1)], "no Dense layer"),
    ],
)
def test_a_model_that_it_would_get_wrong_is_refused(layers, message):
    with pytest.raises(InputError, match=message):
        example_of(sequential(*layers()))


@pytest.mark.parametrize(
    ("data", "target", "message"),
    [
        (X[:, :3], None, "takes 4 values, but a row has 3"),
        (pd.DataFrame(X).assign(y=1), None, "Name the target column"),
        (X * np.nan, None, "has a missing or infinite value"),
        ([["a"] * 4], None, "must hold the numbers"),
        (X, CLASSES[:2], "6 rows, but 2 answers"),
        (X, CLASSES + 1, "hold 3 labels"),
        (X, "y", "no named columns"),
    ],
)
def test_bad_data(data, target, message):
    with pytest.raises(InputError, match=message):
        example_of(sequential(L.Dense(1, "sigmoid")), data, target)
