"""Whole runs in float64: the NumPy engine, the compiled loop and stock `fit` take the same steps."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

import scratch_ref
from keras_dnn import assert_parity, build_model, compare, get_parameters, set_parameters
from keras_dnn.network import engine as keras_engine
from keras_dnn.network import session as runner
from keras_dnn.network.engine import KerasEngine
from keras_dnn.network.objective import build_loss, build_optimizer
from scratch_ref import Examples, Settings, optimizers
from scratch_ref.engine import NumpyEngine
from scratch_ref.training import batches
from scratch_ref.training.batches import Plan
from scratch_ref.training.settings import OPTIMIZER_NAMES, warmup_steps
from tests.parity.cases import OTHER_LOSSES, case

each = pytest.mark.parametrize
TOLERANCE = 1e-10
M, BATCH, EPOCHS = 37, 8, 40  # 200 steps, and every fifth batch is short


@pytest.fixture(autouse=True)
def compiled_however_brief(monkeypatch):
    monkeypatch.setattr(keras_engine, "XLA_STEPS", 0)


def build_schedule(settings, total_steps):
    """The learning rate for stock `fit`. A schedule computes in float32 unless it is given np.float64."""
    if settings.schedule == "constant":
        return settings.learning_rate
    warmup = warmup_steps(total_steps)
    return keras.optimizers.schedules.CosineDecay(
        np.float64(0), total_steps - warmup, warmup_target=settings.learning_rate, warmup_steps=warmup
    )


def examples_of(network):
    return Examples(network.X, network.Y, network.options["sample_weight"])


def settings_for(optimizer, **options):
    return Settings(optimizer=optimizer, learning_rate=0.01, epochs=EPOCHS, batch_size=BATCH, **options)


def train(network, settings, engine, **options):
    arguments = network.arch, network.parameters, examples_of(network), settings
    return scratch_ref.train(*arguments, engine=engine, **options)


def step_by_step(network, settings, engine):
    """The parameters after each step. An engine hands back control after a chunk, so make each one step."""
    steps = []

    class Watched(engine):
        def run_steps(self, chunk):
            losses = super().run_steps(chunk)
            steps.append(self.parameters())
            return losses

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "CHUNK_STEPS", 1)
        train(network, settings, Watched)
    return steps


def stock_fit(network, settings):
    """The same, from `compile` and `fit`. Arrays would be cast to float32, so the batches are a Dataset."""
    plan = Plan(network.arch, settings, examples_of(network), seed=0)
    parts = [
        chunk.examples.part(start, BATCH)
        for epoch in range(settings.epochs)
        for chunk in plan.epoch(epoch)
        for start in range(0, chunk.examples.m, BATCH)
    ]
    X, Y, weight = (np.hstack(arrays).T for arrays in zip(*parts, strict=True))
    ragged = tuple(
        tf.RaggedTensor.from_row_lengths(rows, [part.m for part in parts]) for rows in (X, Y, weight)
    )

    model = build_model(network.arch, "float64")
    set_parameters(model, network.parameters)
    logits = keras.Model(model.input, model.get_layer(f"Z{network.arch.L}").output)
    optimizer = build_optimizer(settings, build_schedule(settings, plan.total_steps))
    logits.compile(optimizer, build_loss(network.arch, "float64"))
    steps = []
    watch = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: steps.append(get_parameters(model))
    )
    logits.fit(tf.data.Dataset.from_tensor_slices(ragged), shuffle=False, verbose=0, callbacks=[watch])
    return steps


def assert_same_steps(ours, theirs):
    assert len(ours) == len(theirs) == 200
    for step, sides in enumerate(zip(ours, theirs, strict=True), start=1):
        comparison = compare(*sides, tolerance=TOLERANCE)
        assert comparison.passed, f"after step {step}, {comparison.verdict}"


RUNS = {
    "sgd": (case((4, 6, 1), "relu", m=M, weighted=True), {"weight_decay": 0.05}),
    "momentum": (case((4, 6, 3), "tanh", "multiclass", m=M, weighted=True), {"schedule": "cosine"}),
    "nesterov": (case((4, 6, 2), "elu", "regression", m=M, weighted=True), {"momentum": 0.8}),
    "rmsprop": (case((4, 6, 1), "leaky_relu", m=M, weighted=True), {"rho": 0.95}),
    "adam": (case((3, 5, 5, 3, 1), "tanh", m=M, weighted=True), {}),
    "adamw": (
        case((4, 6, 3), "silu", "multiclass", m=M, weighted=True, batch_norm=True),
        {"schedule": "cosine"},
    ),
}


@each("optimizer", OPTIMIZER_NAMES)
def test_all_three_take_the_same_200_steps(optimizer):
    network, options = RUNS[optimizer]
    settings = settings_for(optimizer, **options)
    ours = step_by_step(network, settings, NumpyEngine)
    assert not compare(ours[-1], network.parameters, tolerance=0.01).passed
    assert_same_steps(ours, stock_fit(network, settings))
    assert_same_steps(ours, step_by_step(network, settings, KerasEngine))


@each(
    ("network", "settings"),
    [
        (case((4, 6, 5, 1), "relu", m=M, dropout=0.3, l2=0.01), settings_for("adamw", schedule="cosine")),
        (case((4, 6, 3), "tanh", "multiclass", m=33, dropout=0.3, batch_norm=True), settings_for("momentum")),
    ],
    ids=["dropout and L2", "dropout and batch norm, with a last batch of one"],
)
def test_whole_epochs_as_users_run_them(network, settings):
    """Here a chunk is an epoch, so the steps run inside the compiled loop."""
    validation = Examples(network.X[:, :9] + 0.5, network.Y[:, :9], np.linspace(0, 2, 9))
    (ours, our_history), (theirs, their_history) = (
        train(network, settings, engine, validation=validation) for engine in (NumpyEngine, KerasEngine)
    )
    assert len(our_history.batch_loss) == 200
    assert_parity(vars(our_history), vars(their_history), tolerance=TOLERANCE)
    assert_parity(ours, theirs, tolerance=TOLERANCE)
    ours, theirs = (train(network, settings, engine)[0] for engine in (NumpyEngine, KerasEngine))
    assert_parity(ours, theirs, tolerance=TOLERANCE)


@each("loss", OTHER_LOSSES)
def test_both_engines_descend_each_regression_loss_alike(loss):
    network = case((4, 6, 2), "tanh", "regression", m=M, weighted=True, loss=loss, quantile=0.9)
    (ours, our_history), (theirs, their_history) = (
        train(network, settings_for("momentum"), engine) for engine in (NumpyEngine, KerasEngine)
    )
    assert our_history.loss[-1] < our_history.loss[0]
    assert our_history.batch_loss == pytest.approx(their_history.batch_loss, rel=TOLERANCE)
    assert_parity(ours, theirs, tolerance=TOLERANCE)


def test_without_xla_the_steps_are_the_same(monkeypatch):
    monkeypatch.setattr(runner, "has_xla", lambda large: False)
    network = case((40, 6, 5, 1), "silu", m=M, dropout=0.3, batch_norm=True, l2=0.01)
    ours, theirs = (train(network, settings_for("adamw"), engine)[0] for engine in (NumpyEngine, KerasEngine))
    assert_parity(ours, theirs, tolerance=TOLERANCE)


def test_a_chunk_longer_than_the_padded_program_is_cut(monkeypatch):
    monkeypatch.setattr(keras_engine, "XLA_STEPS", 1000)
    monkeypatch.setattr(batches, "CHUNK_INPUTS", 2 * BATCH * 32)  # two batches of the padded width
    network = case((4, 6, 1), "tanh", m=M, dropout=0.3)
    ours, theirs = (train(network, settings_for("adam"), engine)[0] for engine in (NumpyEngine, KerasEngine))
    assert_parity(ours, theirs, tolerance=TOLERANCE)


def test_similar_runs_share_one_program_even_at_the_same_time():
    keras_engine.compiled.cache_clear()
    networks = [case((n, 6, 1), "tanh", m=10 * n, dropout=n / 20) for n in range(3, 9)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda network: train(network, settings_for("sgd"), KerasEngine), networks))
    assert keras_engine.compiled.cache_info().misses == 1
    for network, (theirs, _) in zip(networks, results, strict=True):
        assert_parity(train(network, settings_for("sgd"), NumpyEngine)[0], theirs, tolerance=TOLERANCE)


def test_a_reused_program_gives_the_same_result_as_a_new_one():
    keras_engine.compiled.cache_clear()
    network, other = (case((4, 5, 1), m=16, seed=seed, dropout=0.3, batch_norm=True) for seed in (0, 1))
    settings = replace(settings_for("adam"), epochs=3)

    first, _ = train(network, settings, KerasEngine)
    train(other, replace(settings, learning_rate=0.1, epochs=5), KerasEngine, seed=9)
    again, _ = train(network, settings, KerasEngine)
    assert keras_engine.compiled.cache_info().misses == 1
    assert_parity(first, again, tolerance=0)


def test_a_fault_in_an_optimizer_fails_at_its_first_step(monkeypatch):
    network, settings = RUNS["adam"][0], settings_for("adam")
    theirs = step_by_step(network, settings, KerasEngine)
    monkeypatch.setattr(optimizers.SGD, "epsilon", 0.99e-7)
    with pytest.raises(AssertionError, match="after step 1, W1"):
        assert_same_steps(step_by_step(network, settings, NumpyEngine), theirs)


def test_a_stock_dropout_layer_with_its_own_mask_agrees_with_the_reference():
    """Elsewhere a shared mask stands in for the layer. Here it draws, and a twin with its seed tells what."""
    network = case((4, 6, 5, 1), "tanh", m=9, dropout=0.3)
    model = build_model(network.arch, "float64")
    set_parameters(model, network.parameters)
    masks = {}
    for l in (1, 2):
        layer = model.get_layer(f"A{l}")
        twin = keras.layers.Dropout(layer.rate, seed=0, dtype="float64")
        twin.seed_generator.state.assign(layer.seed_generator.state)
        masks[f"D{l}"] = twin(np.ones((9, network.arch.layer_sizes[l])), training=True).numpy().T
    assert set(np.hstack([mask.ravel() for mask in masks.values()]).round(12)) == {
        0,
        round(1 / (1 - network.arch.dropout), 12),
    }

    probe = keras.Model(model.input, [model.get_layer(name).output for name in ("A1", "A2", "Z3")])
    with tf.GradientTape() as tape:
        A1, A2, Z3 = probe(network.X.T, training=True)
        J = build_loss(network.arch, "float64")(network.Y.T, Z3)
    dW1 = tape.gradient(J, model.get_layer("Z1").kernel)
    theirs = {name: tensor.numpy().T for name, tensor in {"A1": A1, "A2": A2, "J": J, "dW1": dW1}.items()}

    network.options = {"masks": masks, "training": True}
    assert_parity({name: network.ours()[name] for name in theirs}, theirs)
