"""minikeras on its own: gradients against outside judges, the graph, the tracer, and what it refuses."""

import numpy as np
import pytest

import scratch_ref
from keras_dnn import assert_parity
from scratch_ref import minikeras as keras
from scratch_ref import numerical_gradients
from scratch_ref.errors import InputError
from scratch_ref.minikeras import GradientTape, Tensor, Variable, activations, layers, losses, ops

each = pytest.mark.parametrize
X, Y = np.random.default_rng(0).normal(size=(12, 3)), np.arange(12) % 2
F64 = {"dtype": "float64"}

# a is (2, 3, 4) and b is (3, 1), so most of these broadcast too.
EXPRESSIONS = {
    "arithmetic": lambda a, b: (a + b) * (1 - b) / (b * b + 1) - 2 / (3 + b),
    "fan-out": lambda a, b: a * a + a * b + a,
    "power": lambda a, b: ops.abs(a) ** b + (-b) ** 3,
    "matmul": lambda a, b: ops.transpose(b) @ a @ np.ones((4, 2)),
    "slices": lambda a, b: a[:, [0, 0, 2], 1:] * b[::-1],
    "exp, log, sqrt": lambda a, b: ops.log(ops.exp(a) + ops.sqrt(ops.square(b) + 1)),
    "clip": lambda a, b: ops.clip(a, -0.5, ops.abs(b)),
    "sums": lambda a, b: ops.sum(a, axis=(0, 2)) * ops.mean(b) + ops.mean(a, axis=-1, keepdims=True),
    "shapes": lambda a, b: ops.reshape(ops.transpose(a, (2, 0, 1)), (8, 3)) * ops.squeeze(b, axis=1),
    "negative axes": lambda a, b: ops.transpose(a * b, (0, -1, -2)),
    "concatenate": lambda a, b: ops.concatenate([a[0], b, a[1]], axis=-1),
    "lookup": lambda a, b: ops.lookup(a[0], np.array([[2, 0, 2]])) * b,
    "softmax": lambda a, b: activations.softmax(a * b, axis=1) + activations.log_softmax(a),
    "relu's options": lambda a, b: activations.relu(a + b, 0.1, 1.0, 0.3) + activations.elu(a, 0.5),
    "huber": lambda a, b: losses.huber(a, b, 0.8),
} | {name: lambda a, b, name=name: activations.get(name)(3 * a + b) for name in activations.elementwise()}


@each("name", EXPRESSIONS)
def test_each_vjp_equals_finite_differences(name):
    random = np.random.default_rng(1)
    arrays = {"a": random.normal(size=(2, 3, 4)) / 2, "b": random.normal(size=(3, 1))}
    tensors = {key: Tensor(value) for key, value in arrays.items()}
    with GradientTape() as tape:
        y = EXPRESSIONS[name](**tensors)
    direction = random.normal(size=y.shape)
    expected = numerical_gradients(
        lambda p: (EXPRESSIONS[name](Tensor(p["a"]), Tensor(p["b"])).numpy() * direction).sum(), arrays
    )
    for key, gradient in tape.gradient(y, tensors, direction).items():
        np.testing.assert_allclose(gradient, expected[f"d{key}"], atol=1e-6)


@each(("task", "outputs"), [("binary", 1), ("multiclass", 3), ("regression", 2)])
def test_gradients_equal_those_derived_on_paper(task, outputs):
    arch = scratch_ref.Architecture((3, 5, 4, outputs), ["tanh", "relu"], task, batch_norm=True, l2=0.25)
    parameters, y = scratch_ref.initialize(arch), np.eye(3)[np.arange(12) % 3, :outputs]
    model, dense = (
        keras.Sequential([keras.Input((3,), **F64)]),
        {"kernel_regularizer": keras.regularizers.L2(0.25)},
    )
    for units, activation in zip((5, 4), arch.activations, strict=True):
        model.add(layers.Dense(units, use_bias=False, **dense, **F64))
        model.add(layers.BatchNormalization(epsilon=float(np.float32(1e-3)), **F64))
        model.add(layers.Activation(activation, **F64))
    model.add(layers.Dense(outputs, arch.output_activation, **dense, **F64))
    model.set_weights([p.T if name[0] == "W" else p[:, 0] for name, p in parameters.items()])
    model.compile(
        loss={"binary": "binary_crossentropy", "multiclass": "categorical_crossentropy"}.get(task, "mse")
    )

    with GradientTape() as tape:
        J = model.compute_loss(X, y, model(X, training=True))
    gradients = zip(arch.trainable, tape.gradient(J, model.trainable_weights), strict=True)
    ours = {"J": J.numpy()} | {f"d{name}": np.atleast_2d(g).T for name, g in gradients}
    theirs = scratch_ref.trace(arch, parameters, X.T, y.T, training=True)
    assert_parity(ours, {name: theirs[name] for name in ours})


def test_a_source_that_is_not_used_has_no_gradient():
    used, unused = Variable(3.0), Variable(1.0)
    with GradientTape() as tape:
        y = used * used + ops.stop_gradient(unused)
    gradient, none = tape.gradient(y, [used, unused])
    assert (float(gradient), none) == (6, None)


def test_weights_are_made_on_the_first_call_and_shared_after():
    dense = layers.Dense(3)
    assert dense.weights == []
    dense.build((None, 3))
    x = keras.Input((None, 3))
    model = keras.Model(x, dense(dense(x)) + x)
    assert (model.output.shape, model.count_params(), len(model.nodes)) == ((None, None, 3), 12, 3)
    assert model.predict(X.reshape(2, 6, 3)).shape == (2, 6, 3)


def test_input_and_output_stay_those_of_the_first_call():
    x, dense = keras.Input((3,)), layers.Dense(3)
    model = keras.Model(x, y := dense(x))
    model(keras.Input((3,)))
    dense(keras.Input((3,)))
    assert (model.input, model.output, dense.input, dense.output) == (x, y, x, y)


@each("loss", [losses.mse, losses.mae, losses.huber, losses.binary_crossentropy])
def test_flat_targets_do_not_broadcast_against_a_column(loss):
    column = Tensor(np.linspace(0.1, 0.9, 12)[:, None])
    np.testing.assert_array_equal(loss(Y, column), loss(Y[:, None], column))


@each(("shape", "fans"), [((4000,), 8000), ((40, 100), 140), ((20, 10, 20), 600)])
def test_glorot_counts_the_fans_of_any_shape(shape, fans):
    glorot = keras.initializers.GlorotUniform(seed=0)
    assert glorot(shape).var() == pytest.approx(2 / fans, rel=0.05)
    assert np.shape(glorot(())) == ()


def test_a_sequential_without_an_input_waits_for_its_data():
    model = keras.Sequential([layers.Dense(8, "tanh"), layers.Dropout(0.1), layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
    keras.utils.set_random_seed(0)
    history = model.fit(X.tolist(), X[:, 0] > 0, epochs=30, verbose=0).history
    assert history["accuracy"][-1] == 1 and history["loss"][-1] < history["loss"][0] / 10


def test_dropout_follows_the_training_flag_and_draws_anew_in_a_replay():
    model = keras.Sequential([keras.Sequential([layers.Dropout(0.5, seed=0)])])
    run, ones = keras.function(model), np.ones((4, 50))
    first, second = (run(ones, training=True).numpy() for _ in range(2))
    assert set(first.flat) == {0, 2} and (first != second).any()
    assert (run(ones).numpy() == 1).all()


def test_python_runs_once_for_each_signature(capsys):
    w = Variable(1.0)

    @keras.function
    def scaled(x, factor):
        print("tracing")
        w.assign(w + 1)
        return x * w * factor

    results = [float(ops.sum(scaled(np.ones(n), k))) for n, k in [(2, 1), (2, 1), (2, 1), (3, 1), (3, 2)]]
    assert results == [4, 6, 8, 15, 36]
    assert capsys.readouterr().out.count("tracing") == 3


def test_a_replay_returns_a_copy_of_a_variable():
    count = Variable(0.0)

    @keras.function
    def increment():
        count.assign(count + 1)
        return count

    results = [increment() for _ in range(3)]
    assert list(map(float, results)) == [1, 2, 3]


def test_the_optimisation_folds_constants_and_prunes():
    @keras.function
    def f(x):
        ops.exp(x)
        return x * ops.sqrt(Tensor(4.0))

    assert (float(f(np.array(1.0))), float(f(np.array(5.0)))) == (2, 10)
    assert [node.op for node in f.traced.nodes] == ["input", "exp", "constant", "sqrt", "multiply"]
    assert f.optimized.edges == [("input:0", "multiply:2"), ("constant:1", "multiply:2")]


def compiled(loss="mse", **options):
    model = keras.Sequential([keras.Input((3,), name="rows"), layers.Dense(2)])
    model.compile(loss=loss, **options)
    return model


def second_derivative():
    x = Variable(1.0)
    with GradientTape() as outer:
        with GradientTape() as inner:
            y = ops.exp(x)
        gradient = inner.gradient(y, x)
    outer.gradient(gradient, x)


def accrued(y_true, y_pred):
    return y_pred


class Late(keras.callbacks.Callback):
    def on_test_end(self, logs): ...


REFUSED = {
    "Conv2D": lambda: layers.Conv2D(3, 3),
    "kernel_constraint": lambda: layers.Dense(3, kernel_constraint="max_norm"),
    "mask_zero": lambda: layers.Embedding(3, 3, mask_zero=True),
    "sparsemax": lambda: layers.Dense(3, "sparsemax"),
    "orthogonal": lambda: layers.Dense(3, kernel_initializer="orthogonal"),
    "mixed_float16": lambda: layers.Dense(3, dtype="mixed_float16"),
    "amsgrad": lambda: keras.optimizers.Adam(amsgrad=True),
    "ignore_class": lambda: losses.SparseCategoricalCrossentropy(ignore_class=0),
    "nadam": lambda: compiled(optimizer="nadam"),
    "hinge": lambda: compiled("hinge"),
    "auc": lambda: compiled(metrics=["auc"]),
    "steps_per_epoch": lambda: compiled().fit(X, Y, steps_per_epoch=3),
    "on_test_end": lambda: compiled().fit(X, Y, callbacks=[Late()]),
    "val_loss": lambda: compiled().fit(X, X[:, :2], verbose=0, callbacks=[keras.callbacks.EarlyStopping()]),
    "which way .*accrued improves": lambda: compiled(metrics=[accrued]).fit(
        X, X[:, :2], verbose=0, callbacks=[keras.callbacks.EarlyStopping("accrued")]
    ),
    "sample_weight needs each axis": lambda: losses.MeanSquaredError()(*np.ones((2, 4, 4, 1)), np.ones(4)),
    "train_step": lambda: type("Custom", (keras.Model,), {"train_step": None}),
    "Metric subclass": lambda: type("Custom", (keras.metrics.Metric,), {}),
    "generator": lambda: compiled().fit(row for row in X),
    "call `compile`": lambda: keras.Sequential([layers.Dense(1)]).fit(X, Y),
    "numbers of rows": lambda: compiled().fit(X, Y[1:]),
    r"rows takes the shape \(None, 3\)": lambda: compiled().predict(X[:, :2]),
    "from 0 to 1; got 2": lambda: compiled("sparse_categorical_crossentropy").fit(X, Y + 1),
    "one-hot": lambda: compiled("categorical_crossentropy").fit(X, Y),
    "kernel has the shape": lambda: compiled().set_weights([np.ones((2, 3)), np.ones(2)]),
    "depend on other": lambda: keras.Model(
        keras.Input((1,)), layers.Dense(1)(keras.Input((1,), name="other"))
    ),
    "traced tensor": lambda: keras.function(lambda x: 1 if ops.sum(x) else 0)(X),
    "gradient of a gradient": second_derivative,
}


@each("name", REFUSED)
def test_what_is_outside_the_subset_is_named(name):
    with pytest.raises((InputError, TypeError, AttributeError), match=name):
        REFUSED[name]()
