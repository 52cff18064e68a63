"""Each row of docs/keras-vs-textbook.md, shown on stock Keras alone."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import initializers, layers, losses, optimizers
from pytest import approx

F64 = {"dtype": "float64"}


def exactly(value):
    return approx(value, rel=1e-13, abs=0)


def float32(value):
    return float(np.float32(value))


def slope(function, z):
    Z = tf.constant([[z]], "float64")
    with tf.GradientTape() as tape:
        tape.watch(Z)
        result = function(Z)
    return tape.gradient(result, Z).numpy().item()


def path(optimizer, *gradients, start=0.0):
    """Where one weight is after each gradient."""
    w, places = keras.Variable(np.array([start]), **F64), []
    for g in gradients:
        optimizer.apply([tf.constant([g], "float64")], [w])
        places.append(w.numpy().item())
    return places


def identity(dtype="float64", **options):
    dense = layers.Dense(1, kernel_initializer="ones", dtype=dtype, **options)
    return keras.Sequential([keras.Input((1,), dtype=dtype), dense])


# Layers


def test_slopes_at_the_kink():
    slopes = [slope(keras.activations.get(name), 0.0) for name in ("relu", "leaky_relu", "elu", "selu")]
    assert slopes == approx([0, 0.2, 1, 1.0507], abs=1e-5)


def test_the_leaky_slope_has_two_defaults():
    assert slope(layers.Activation("leaky_relu"), -1.0) == approx(0.2)
    assert slope(layers.LeakyReLU(), -1.0) == approx(0.3)


def test_examples_are_rows_and_the_kernel_is_in_by_out():
    dense = layers.Dense(5)
    assert dense(np.ones((7, 3))).shape == (7, 5)
    assert (dense.kernel.shape, dense.bias.shape) == ((3, 5), (5,))


def test_batch_norm_uses_the_biased_variance_a_large_epsilon_and_slow_averages():
    norm = layers.BatchNormalization(**F64)
    assert norm(np.array([[0.0], [4.0]]), training=True).numpy()[1, 0] == exactly(2 / np.sqrt(4 + 1e-3))
    assert norm.moving_variance.numpy().item() == exactly(0.99 * 1 + 0.01 * 4)


def test_a_bias_before_batch_norm_has_no_gradient():
    dense, norm = layers.Dense(3, **F64), layers.BatchNormalization(**F64)
    with tf.GradientTape() as tape:
        J = tf.reduce_sum(tf.exp(norm(dense(np.random.default_rng(0).normal(size=(9, 4))), training=True)))
    dW, db = tape.gradient(J, [dense.kernel, dense.bias])
    assert np.abs(db).max() < 1e-12 * np.abs(dW).max()


def test_dropout_takes_the_share_dropped_and_scales_in_training():
    dropout, ones = layers.Dropout(0.2, seed=0), np.ones((100, 100))
    masked = dropout(ones, training=True).numpy()
    assert set(masked.ravel()) == {0, 1.25}
    assert (masked == 0).mean() == approx(0.2, abs=0.02)
    np.testing.assert_array_equal(dropout(ones), ones)


def test_he_and_glorot_normal_are_truncated():
    for initializer in (initializers.HeNormal(0), initializers.GlorotNormal(0)):
        W = initializer((300, 300)).numpy()
        assert np.abs(W).max() / W.std() == approx(2.27, abs=0.03)
    assert initializers.HeNormal(0)((300, 300)).numpy().std() == approx(np.sqrt(2 / 300), rel=0.01)


def test_one_initializer_repeats_itself():
    initializer = initializers.HeNormal()
    np.testing.assert_array_equal(initializer((3, 4)), initializer((3, 4)))


# The cost


def test_cross_entropy_on_probabilities_is_clipped():
    def loss(after):
        return lambda Z: losses.BinaryCrossentropy(**F64)(
            np.zeros((1, 1)), after(keras.activations.sigmoid(Z))
        )

    assert slope(loss(lambda A: A * 1), 30.0) == 0
    assert float(loss(lambda A: A * 1)(tf.constant([[30.0]], "float64"))) == approx(-np.log(1e-7), rel=0.05)
    assert slope(loss(lambda A: A), 30.0) == approx(1)  # Keras finds the logits behind a bare sigmoid


def test_sample_weights_are_divided_by_m():
    assert float(losses.MeanSquaredError()([[0.0], [0.0]], [[1.0], [2.0]], [3.0, 5.0])) == (3 * 1 + 5 * 4) / 2


def test_squared_error_is_a_mean_over_outputs_with_no_half():
    assert float(losses.MeanSquaredError()([[0.0, 0.0]], [[1.0, 3.0]])) == (1 + 9) / 2


def test_l2_has_no_half_and_no_m_and_is_counted_in_the_reported_loss():
    model = identity("float32", kernel_regularizer=keras.regularizers.L2(0.25))
    model.layers[0].kernel.assign([[3.0]])
    model.compile(loss="mse", run_eagerly=True)
    assert model.evaluate(np.zeros((4, 1)), np.zeros((4, 1)), verbose=0) == 0.25 * 9


def test_a_binary_label_of_2_gives_a_negative_loss():
    assert float(losses.BinaryCrossentropy(from_logits=True)([[2.0]], [[5.0]])) < 0


# Optimizers


def test_momentum_sums_gradients():
    assert path(optimizers.SGD(0.25, 0.5), 1, 1) == [-0.25, -0.25 - (0.5 * 0.25 + 0.25)]
    assert np.diff(path(optimizers.SGD(1.0, 0.9), *[1] * 70))[-1] == approx(-10, rel=1e-3)


def test_nesterov_looks_ahead_in_the_update():
    assert path(optimizers.SGD(0.25, 0.5, nesterov=True), 1) == [-(0.5 * 0.25 + 0.25)]


def test_rmsprop_has_epsilon_inside_the_root():
    assert path(optimizers.RMSprop(1.0), 1e-4) == [approx(-1e-4 / np.sqrt(0.1 * 1e-8 + 1e-7))]


def test_adam_adds_epsilon_before_the_bias_correction():
    g = 1e-6
    (step,) = path(optimizers.Adam(1.0), -g)
    assert step == approx(g / (g + 1e-7 / np.sqrt(1 - 0.999)), rel=1e-4)
    assert (step, g / (g + 1e-7)) == approx((0.24, 0.91), abs=0.005)


def test_weight_decay_comes_first_and_shrinks_biases_too():
    assert path(optimizers.SGD(0.5, weight_decay=0.25), 1, start=8.0) == [8 * (1 - 0.5 * 0.25) - 0.5]
    model = identity(bias_initializer="ones")
    optimizers.AdamW(0.5).apply([tf.zeros_like(v) for v in model.weights], model.weights)
    assert model.layers[0].bias.numpy().item() == approx(1 - 0.5 * 0.004)


def test_clipnorm_is_per_tensor():
    def after(**clipping):
        weights = [keras.Variable([0.0]), keras.Variable([0.0])]
        optimizers.SGD(1.0, **clipping).apply([tf.constant([-3.0]), tf.constant([-4.0])], weights)
        return [w.numpy().item() for w in weights]

    assert after(clipnorm=1) == approx([1, 1])
    assert after(global_clipnorm=1) == approx([0.6, 0.8])


def test_a_schedule_counts_batches_from_0():
    halving = optimizers.schedules.ExponentialDecay(1.0, decay_steps=1, decay_rate=0.5)
    assert path(optimizers.SGD(halving), 1, 1, 1) == [-1, -1.5, -1.75]


# float32 inside float64


def test_one_default_layer_or_loss_rounds_to_float32():
    tenth = np.array([[0.1]])
    assert layers.Activation("linear")(identity()(tenth)).numpy().item() == float32(0.1)
    assert losses.MeanAbsoluteError()(0 * tenth, tenth).numpy().item() == float32(0.1)
    assert losses.MeanAbsoluteError(**F64)(0 * tenth, tenth).numpy().item() == 0.1


def test_predict_rounds_an_array_but_not_a_dataset():
    model, tenth = identity(), np.array([[0.1]])
    assert model.predict(tenth, verbose=0).item() == float32(0.1)
    assert model.predict(tf.data.Dataset.from_tensors(tenth), verbose=0).item() == 0.1
    assert model(tenth).numpy().item() == 0.1


def test_constants_pass_through_float32():
    assert path(optimizers.SGD(0.1), 1) == [-float32(0.1)]
    assert path(optimizers.SGD(1.0, 0.9), 1, 0)[1] == exactly(-1 - float32(0.9))
    assert slope(layers.LeakyReLU(0.1, **F64), -1.0) == float32(0.1)


def test_a_schedule_is_float32_unless_given_a_float64():
    assert optimizers.schedules.CosineDecay(0.1, 10)(3).dtype == tf.float32
    assert optimizers.schedules.CosineDecay(np.float64(0.1), 10)(3).dtype == tf.float64


def test_fit_cannot_add_a_penalty_in_float64():
    model = identity(kernel_regularizer="l2")
    model.compile("sgd", losses.MeanSquaredError(**F64))
    with pytest.raises((TypeError, ValueError), match="float"):
        model.fit(np.ones((2, 1)), np.ones((2, 1)), verbose=0)


# Data


def test_validation_split_takes_the_last_rows():
    model = identity("float32")
    model.compile(optimizers.SGD(0.0), "mae", run_eagerly=True)
    history = model.fit(np.arange(10.0)[:, None], np.zeros(10), validation_split=0.2, verbose=0).history
    assert history["val_loss"] == [8.5]


def test_normalization_blows_up_a_change_in_a_constant_column():
    normalization = layers.Normalization()
    normalization.adapt(np.ones((5, 1)))
    assert normalization(np.array([[2.0]])).numpy().item() == approx(1e7)


def test_auc_is_binned():
    assert float(keras.metrics.AUC()([0, 0, 1, 1], [0.001, 0.002, 0.003, 0.004])) == 0.5
