"""Each fault is planted in a model that is otherwise sound, and must be the only cause named."""

import keras
import numpy as np
import pytest
from keras import initializers, layers, losses, optimizers
from sklearn import datasets
from sklearn.preprocessing import scale

from keras_dnn import diagnose
from keras_dnn.diagnosis.faults import FIT_FAULTS, OPTIMIZATION_FAULTS, STATIC_FAULTS

BINARY, ONE_HOT, SPARSE = "binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"

RAW_CANCER = datasets.load_breast_cancer(return_X_y=True)
RAW_DIABETES = datasets.load_diabetes(return_X_y=True)
RAW_WINE = datasets.load_wine(return_X_y=True)
IRIS = datasets.load_iris(return_X_y=True)
CANCER, DIABETES, WINE = ((scale(X), y) for X, y in (RAW_CANCER, RAW_DIABETES, RAW_WINE))
CIRCLES = datasets.make_circles(400, noise=0.08, factor=0.5, random_state=0)
XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def case(
    data=CANCER, hidden=(16,), units=1, output="sigmoid", loss=BINARY, optimizer="adam", fit=None, **dense
):
    """`hidden` has widths, or functions that make a layer."""

    def make():
        options = {"activation": "relu"} | dense
        body = [n() if callable(n) else layers.Dense(n, **options) for n in hidden]
        model = keras.Sequential([*body, layers.Dense(units, **options | {"activation": output})])
        model.compile(optimizer() if callable(optimizer) else optimizer, loss)
        return diagnose(model, *data, **fit or {})

    return make


def relabelled(data, change):
    return data[0], change(data[1])


def with_nan(data, side):
    arrays = [np.array(values, float) for values in data]
    arrays[side][7] = np.nan
    return arrays


def shuffled(y):
    return np.random.default_rng(0).permutation(y)


def half_wrong(y):
    return np.where(np.arange(len(y)) % 2, y, shuffled(y))


CLASSES = {"units": 3, "output": "softmax", "loss": SPARSE}
REGRESSION = {"output": None, "loss": "mse"}
SCALED_DIABETES = relabelled(DIABETES, scale)

BROKEN = [
    ("missing inputs", case(with_nan(CANCER, 0))),
    ("missing targets", case(with_nan(CANCER, 1))),
    ("extra axes", case((DIABETES[0][..., None], SCALED_DIABETES[1][:, None]), **REGRESSION)),
    ("labels out of range", case(relabelled(CANCER, lambda y: 2 * y + 2))),
    ("labels out of range", case(relabelled(WINE, lambda y: y + 1), **CLASSES)),
    ("softmax on one unit", case(output="softmax")),
    ("wrong loss", case(loss=ONE_HOT)),
    ("wrong loss", case(WINE)),
    ("wrong loss", case(WINE, units=3, output="softmax", loss=ONE_HOT)),
    ("broadcast", case(relabelled(WINE, lambda y: y[:, None]), units=3, output="softmax", loss="mse")),
    ("broadcast", case((DIABETES[0][:, None], SCALED_DIABETES[1]), **REGRESSION)),
    ("squashed twice", case(WINE, units=3, output="tanh", loss=losses.SparseCategoricalCrossentropy(True))),
    ("never squashed", case(WINE, units=3, output=None, loss=SPARSE)),
    ("out of reach", case(SCALED_DIABETES, output="relu", loss="mse")),
    ("frozen layers", case(trainable=False)),
    ("unscaled inputs", case(RAW_WINE, optimizer="sgd", **CLASSES)),
    ("unscaled inputs", case((CANCER[0] * 1e-5, CANCER[1]))),
    ("unscaled targets", case(relabelled(DIABETES, lambda y: 1000 * y), **REGRESSION)),
    ("equal weights", case(kernel_initializer="zeros")),
    (
        "huge weights",
        case(hidden=(16, 16), activation="tanh", kernel_initializer=initializers.RandomNormal(0, 20)),
    ),
    (
        "tiny weights",
        case(hidden=(16,) * 3, optimizer="sgd", kernel_initializer=initializers.RandomNormal(0, 0.01)),
    ),
    ("hidden softmax", case(hidden=(16, 16), activation="softmax", optimizer="sgd")),
    ("no nonlinearity", case(CIRCLES, hidden=(16, 16), activation=None)),
    ("no hidden layer", case(XOR, hidden=())),
    ("rate too high", case(hidden=(16, 16), optimizer=lambda: optimizers.Adam(3.0))),
    ("rate too low", case(optimizer=lambda: optimizers.SGD(1e-6))),
    ("heavy penalty", case(kernel_regularizer=keras.regularizers.L2(5.0))),
    ("heavy dropout", case(CIRCLES, hidden=(32, 32, lambda: layers.Dropout(0.99)))),
    ("vanishing gradients", case(hidden=(8,) * 6, activation="sigmoid", optimizer="sgd")),
    ("dead units", case(bias_initializer=initializers.Constant(-20))),
    ("saturated units", case(activation="tanh", optimizer="sgd", bias_initializer=initializers.Constant(15))),
    ("sorted rows", case(IRIS, fit={"validation_split": 0.33}, **CLASSES)),
    ("overfitting", case(relabelled(CANCER, half_wrong), hidden=(64, 64), fit={"epochs": 100})),
    ("too few steps", case(CIRCLES, hidden=(16, 16), fit={"epochs": 1})),
]


@pytest.mark.parametrize(("name", "make"), BROKEN, ids=[name for name, _ in BROKEN])
def test_a_fault_is_named_and_confirmed(name, make):
    diagnosis = make()
    assert [(cause.name, cause.confirmed) for cause in diagnosis.causes] == [(name, True)], diagnosis
    cause = diagnosis.causes[0]
    assert not diagnosis.healthy and cause.change in str(cause)
    assert cause.loss_without is None or not cause.loss_without <= cause.loss_with


def test_every_fault_has_a_case():
    elsewhere = {"spoilt weights", "two activations", "dropped output"}
    assert {fault.name for fault in STATIC_FAULTS + OPTIMIZATION_FAULTS + FIT_FAULTS} == {
        name for name, _ in BROKEN
    } | elsewhere


@pytest.mark.parametrize(
    ("name", "activation", "last"),
    [
        ("two activations", "relu", lambda: layers.Activation("sigmoid")),
        ("dropped output", "sigmoid", lambda: layers.Dropout(0.5)),
    ],
)
def test_a_layer_too_many_at_the_output(name, activation, last):
    model = keras.Sequential([layers.Dense(1, activation), last()])
    model.compile("adam", BINARY)
    assert [cause.name for cause in diagnose(model, *CANCER).causes] == [name]


def test_the_lines_for_the_data_can_be_pasted():
    X, y = with_nan(relabelled(RAW_WINE, lambda y: y + 1), 0)
    y[20] = np.nan
    script = {"np": np, "X": X, "y": y}
    causes = case((X, y), optimizer="sgd", **CLASSES)().causes
    for cause in causes:
        exec(cause.change, script)
    assert len(causes) == 4 and case((script["X"], script["y"]), optimizer="sgd", **CLASSES)().healthy


def test_a_custom_loss_that_takes_the_log_of_a_negative_number():
    make = case(output=None, loss=lambda y, guess: -keras.ops.mean(y * keras.ops.log(guess)))
    assert [cause.name for cause in make().causes] == ["loss not finite"]


def test_weights_that_an_earlier_training_spoilt():
    model = keras.Sequential(
        [keras.Input((30,)), layers.Dense(8, activation="relu"), layers.Dense(1, "sigmoid")]
    )
    model.compile("adam", BINARY)
    model.set_weights([weights * np.nan for weights in model.get_weights()])
    [cause] = diagnose(model, *CANCER).causes
    assert (cause.name, cause.confirmed) == ("spoilt weights", True) and "NaN" in cause.seen


def test_faults_that_hide_each_other_are_all_found():
    diagnosis = case(with_nan(CIRCLES, 0), (16, 16), output="softmax", kernel_initializer="zeros")()
    confirmed = [cause.name for cause in diagnosis.causes if cause.confirmed]
    assert confirmed == ["missing inputs", "softmax on one unit", "equal weights"]
    assert np.isnan(diagnosis.loss) and diagnosis.repaired_loss < diagnosis.guessing_loss / 4


def test_a_mistake_that_keras_forgives_is_named_but_not_confirmed():
    [cause] = case(loss=losses.BinaryCrossentropy(from_logits=True))().causes
    assert (cause.name, cause.confirmed) == ("squashed twice", False)
    assert cause.loss_with == pytest.approx(cause.loss_without, rel=1e-3)


@pytest.mark.parametrize("change", [shuffled, np.ones_like])
def test_labels_without_a_signal(change):
    assert [(c.name, c.confirmed) for c in case(relabelled(CANCER, change))().causes] == [
        ("no signal", False)
    ]


def test_a_model_that_no_change_fixes_is_not_called_healthy():
    blind = case(hidden=(lambda: layers.Lambda(lambda x: x * 0), 8), activation="tanh")
    assert [(cause.name, cause.confirmed) for cause in blind().causes] == [("unexplained", False)]


SOUND = {
    "plain": case(),
    "sorted, but with no validation_split": case(IRIS, **CLASSES),
    "logits": case(WINE, units=3, output=None, loss=losses.SparseCategoricalCrossentropy(from_logits=True)),
    "one-hot": case(relabelled(WINE, lambda y: np.eye(3)[y]), units=3, output="softmax", loss=ONE_HOT),
    "sigmoids for classes": case(IRIS, units=3, loss=SPARSE),
    "logistic regression": case(hidden=(), optimizer="sgd"),
    "targets in the hundreds": case(DIABETES, hidden=(64, 64), **REGRESSION),
    "positive targets and a relu": case(relabelled(DIABETES, lambda y: y / 100), output="relu", loss="mae"),
    "a small uniform start": case(hidden=(6, 6), kernel_initializer="uniform", fit={"epochs": 50}),
    "four rows": case(XOR, loss="mse"),
    "warm-up": case(
        optimizer=lambda: optimizers.Adam(optimizers.schedules.CosineDecay(0.0, 900, 0, "", 0.01, 99))
    ),
}


@pytest.mark.parametrize("make", SOUND.values(), ids=SOUND)
def test_a_sound_model_is_healthy(make):
    diagnosis = make()
    assert diagnosis.healthy and diagnosis.loss < diagnosis.guessing_loss, diagnosis
