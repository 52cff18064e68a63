"""Record every tensor of one forward and one backward pass through the Keras model."""

from collections.abc import Iterable
from typing import Any

from keras_dnn.network.backend import keras, tf
from keras_dnn.network.building import build_model
from keras_dnn.network.objective import build_loss
from keras_dnn.network.weights import set_parameters, to_columns, to_rows, variables
from scratch_ref.architecture import Architecture
from scratch_ref.inputs import checked_examples, checked_masks, checked_parameters
from scratch_ref.notation import Array, Masks, Parameters, Trace
from scratch_ref.training.batches import Examples


def run_layers(model: keras.Model, X: Any, masks: Iterable[Any], training: bool) -> dict[str, Any]:
    """Run the model layer by layer, and return each output by name. The masks replace Dropout's own draws."""
    outputs = {}
    tensor = X
    masks = iter(masks)
    for layer in model.layers[1:]:
        if isinstance(layer, keras.layers.Dropout):
            mask = next(masks, None)
            if mask is not None:
                tensor = tensor * mask
        else:
            tensor = layer(tensor, training=training)
        outputs[layer.name] = tensor
    return outputs


def with_penalty(loss: Any, model: keras.Model) -> Any:
    """Add the model's L2 penalties to the loss."""
    return tf.add_n([loss, *model.losses])


def differentiate(
    arch: Architecture,
    model: keras.Model,
    X: Any,
    Y: Any,
    sample_weight: Array | None = None,
    masks: Iterable[Any] = (),
    training: bool = False,
) -> dict[str, Any]:
    """Run both passes under one GradientTape. Return a trace's tensors in Keras' layout and scale."""
    loss = build_loss(arch, X.dtype.name)
    with tf.GradientTape() as tape:
        outputs = run_layers(model, X, masks, training)
        J = with_penalty(loss(Y, outputs[f"Z{arch.L}"], sample_weight), model)

    sources = outputs | variables(model)
    order = backward_order(arch)
    gradients = tape.gradient(J, [sources[name] for name in order])
    backward = {f"d{name}": gradient for name, gradient in zip(order, gradients, strict=True)}
    # The reference does not keep Gl, the activation before dropout.
    forward = {name: tensor for name, tensor in outputs.items() if not name.startswith("G")}
    return forward | {"J": J} | backward


def trace(
    arch: Architecture,
    parameters: Parameters,
    X: Array,
    Y: Array,
    *,
    sample_weight: Array | None = None,
    masks: Masks | None = None,
    training: bool = False,
) -> Trace:
    """Record every tensor of one forward and one backward pass through Keras.

    The names and shapes are those of `scratch_ref.trace`, and every gradient comes from TensorFlow's tape.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays
        W1, b1, W2, … in the reference's layout. The pass runs in float32 if W1 is float32.
    X, Y : arrays of shape (n0, m) and (nL, m)
        Inputs and targets, with a column per example.
    sample_weight : array of shape (m,), optional
        Each example's weight in the cost.
    masks : dict of arrays, optional
        Dropout masks, from `scratch_ref.dropout_masks`. In training they default to those of seed 0.
    training : bool
        Whether to apply dropout, and to normalise with the batch's own statistics.

    Returns
    -------
    dict of arrays
        Z1, A1, …, J, dZL, dWL, dbL, …, db1, in the order of computation.

    Examples
    --------
    >>> from scratch_ref import Architecture, initialize
    >>> arch = Architecture((2, 1))
    >>> list(trace(arch, initialize(arch), [[0.5], [2.0]], [[1.0]]))
    ['Z1', 'A1', 'J', 'dZ1', 'dW1', 'db1']
    """
    parameters = checked_parameters(arch, parameters)
    dtype = parameters["W1"].dtype
    X, Y, sample_weight = checked_examples(arch, Examples(X, Y, sample_weight), dtype)
    row_masks = [to_rows(mask) for mask in checked_masks(arch, masks, X, training).values()]
    with tf.device("CPU"):  # a GPU may round the factors of a float32 product to 10 bits
        model = build_model(arch, dtype.name)
        set_parameters(model, parameters)
        rows = tf.constant(to_rows(X))
        tensors = differentiate(arch, model, rows, to_rows(Y), sample_weight, row_masks, training)

    arrays = {}
    for name, tensor in tensors.items():
        # The reference keeps each example's own gradient in these: dZ is m · ∂J/∂Z.
        scale = X.shape[1] if name.startswith(("dZ", "dA", "dU")) else 1
        arrays[name] = to_columns(tensor) * scale
    return arrays


def backward_order(arch: Architecture) -> list[str]:
    """List the tensors whose gradients a trace holds, in the order of the reference's backward pass."""
    names = []
    for l in range(arch.L, 0, -1):
        symbols = ("A", "Z", "gamma", "beta", "U", "W") if arch.normalises(l) else ("A", "Z", "W", "b")
        names += [f"{symbol}{l}" for symbol in symbols]
    return names[1:]  # the loss starts from ZL, so there is no dAL
