"""Forward and backward propagation: the heart of the reference.

dZl and dAl hold each example's own gradient, m · ∂J/∂Zl. The mean over examples is taken in dWl and dbl.
"""

import numpy as np

from scratch_ref import batch_norm
from scratch_ref.activations import activation
from scratch_ref.architecture import Architecture
from scratch_ref.inputs import checked_examples, checked_masks, checked_parameters, checked_X
from scratch_ref.notation import Array, Masks, Parameters, Trace
from scratch_ref.outputs import output
from scratch_ref.training.batches import Examples


def forward(
    arch: Architecture, parameters: Parameters, X: Array, masks: Masks | None = None, training: bool = False
) -> Trace:
    """Run the forward pass, and keep every tensor. The arguments are not checked.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays
        W1, b1, W2, …, as from `initialize`.
    X : array of shape (n0, m)
    masks : dict of arrays, optional
        Dropout masks, from `dropout_masks`.
    training : bool
        Whether batch norm uses the batch's own statistics.

    Returns
    -------
    dict of arrays
        Z1, A1, …, ZL, AL. A normalised layer has Ul before Zl.

    Examples
    --------
    >>> arch = Architecture((1, 1), task="regression")
    >>> parameters = {"W1": np.array([[2.0]]), "b1": np.array([[1.0]])}
    >>> forward(arch, parameters, np.array([[3.0]]))
    {'Z1': array([[7.]]), 'A1': array([[7.]])}
    """
    cache, A = {}, X
    for l in range(1, arch.L + 1):
        W = parameters[f"W{l}"]
        if arch.normalises(l):
            U = cache[f"U{l}"] = W @ A
            mean, variance = statistics(parameters, l, U, training)
            Z = batch_norm.forward(U, parameters[f"gamma{l}"], parameters[f"beta{l}"], mean, variance)
        else:
            b = parameters[f"b{l}"]
            Z = W @ A + b

        g = activation(arch.activations[l - 1], arch.slope) if l < arch.L else output(arch)
        A = g.function(Z)
        if masks and l < arch.L:
            A = A * masks[f"D{l}"]
        cache[f"Z{l}"], cache[f"A{l}"] = Z, A
    return cache


def losses(arch: Architecture, ZL: Array, Y: Array, sample_weight: Array | None = None) -> Array:
    """Return the loss of each example, times its weight."""
    loss = output(arch).loss(ZL, Y)
    return loss if sample_weight is None else sample_weight * loss


def cost(
    arch: Architecture, parameters: Parameters, ZL: Array, Y: Array, sample_weight: Array | None = None
) -> Array:
    """Compute the cost J: the mean weighted loss, plus the L2 penalty.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays
        W1, b1, W2, …, as from `initialize`.
    ZL, Y : arrays of shape (nL, m)
        The last layer before its activation, and the targets.
    sample_weight : array of shape (m,), optional
        Each example's weight in the cost.

    Returns
    -------
    array of shape ()

    Examples
    --------
    >>> arch = Architecture((1, 1), task="regression")
    >>> parameters = {"W1": np.array([[2.0]]), "b1": np.array([[1.0]])}
    >>> cost(arch, parameters, ZL=np.array([[7.0]]), Y=np.array([[4.0]]))
    array(9.)
    """
    J = losses(arch, ZL, Y, sample_weight).mean()
    if arch.l2:
        J = J + arch.l2 * sum((parameters[f"W{l}"] ** 2).sum() for l in range(1, arch.L + 1))
    return np.asarray(J)


def backward(
    arch: Architecture,
    parameters: Parameters,
    examples: Examples,
    cache: Trace,
    masks: Masks | None = None,
    training: bool = False,
) -> Trace:
    """Run the backward pass: backpropagation, from the last layer to the first.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays
        W1, b1, W2, …, as from `initialize`.
    examples : Examples
        The inputs, the targets and any sample weights.
    cache : dict of arrays
        What `forward` returned.
    masks, training
        As given to `forward`.

    Returns
    -------
    dict of arrays
        dZL, dWL, dbL, dA(L-1), …, dZ1, dW1, db1.

    Examples
    --------
    >>> arch = Architecture((1, 1), task="regression")
    >>> parameters = {"W1": np.array([[2.0]]), "b1": np.array([[1.0]])}
    >>> examples = Examples(X=np.array([[3.0]]), Y=np.array([[4.0]]))
    >>> backward(arch, parameters, examples, forward(arch, parameters, examples.X))["dW1"]
    array([[18.]])
    """
    X, Y, sample_weight = examples
    gradients, m = {}, X.shape[1]

    dZ = output(arch).gradient(cache[f"A{arch.L}"], Y)
    if sample_weight is not None:
        dZ = dZ * sample_weight

    for l in range(arch.L, 0, -1):
        W, A_previous = parameters[f"W{l}"], cache.get(f"A{l - 1}", X)
        gradients[f"dZ{l}"] = dZ
        if arch.normalises(l):  # from here on, dU plays the part of dZ
            U, gamma = cache[f"U{l}"], parameters[f"gamma{l}"]
            mean, variance = statistics(parameters, l, U, training)
            dgamma, dbeta, dZ = batch_norm.backward(dZ, U, gamma, mean, variance, training=training)
            gradients |= {f"dgamma{l}": dgamma, f"dbeta{l}": dbeta, f"dU{l}": dZ}

        dW = dZ @ A_previous.T / m
        if arch.l2:
            dW = dW + 2 * arch.l2 * W
        gradients[f"dW{l}"] = dW
        if not arch.normalises(l):
            gradients[f"db{l}"] = dZ.sum(axis=1, keepdims=True) / m

        if l > 1:
            dA = gradients[f"dA{l - 1}"] = np.dot(W.T, dZ)  # W.T @ dZ, but quick for one unit too
            if masks:
                dA = dA * masks[f"D{l - 1}"]
            g = activation(arch.activations[l - 2], arch.slope)
            dZ = dA * g.derivative(cache[f"Z{l - 1}"])
    return gradients


def statistics(parameters: Parameters, l: int, U: Array, training: bool) -> tuple[Array, Array]:
    """Return the mean and variance that normalise layer l: the batch's in training, else the running ones."""
    return batch_norm.statistics(U) if training else (parameters[f"mean{l}"], parameters[f"variance{l}"])


def predict(arch: Architecture, parameters: Parameters, X: Array) -> Array:
    """Predict with the network, without dropout.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays
        W1, b1, W2, …, as from `initialize`.
    X : array of shape (n0, m)

    Returns
    -------
    array of shape (nL, m)
        ŷ = AL, which for a classifier holds probabilities.

    Examples
    --------
    >>> predict(Architecture((1, 1)), {"W1": [[2.0]], "b1": [[0.0]]}, X=[[0.0]])
    array([[0.5]])
    """
    parameters = checked_parameters(arch, parameters)
    return forward(arch, parameters, checked_X(arch, X, parameters["W1"].dtype))[f"A{arch.L}"]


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
    """Record every tensor of one forward and one backward pass.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays
        W1, b1, W2, …, as from `initialize`.
    X, Y : arrays of shape (n0, m) and (nL, m)
        Inputs and targets, with a column per example.
    sample_weight : array of shape (m,), optional
        Each example's weight in the cost.
    masks : dict of arrays, optional
        Dropout masks, from `dropout_masks`. In training they default to those of seed 0.
    training : bool
        Whether to apply dropout, and to normalise with the batch's own statistics.

    Returns
    -------
    dict of arrays
        Z1, A1, …, J, dZL, dWL, dbL, …, db1, in the order of computation.

    Examples
    --------
    >>> list(trace(Architecture((1, 1)), {"W1": [[2.0]], "b1": [[0.0]]}, X=[[0.5]], Y=[[1.0]]))
    ['Z1', 'A1', 'J', 'dZ1', 'dW1', 'db1']
    """
    parameters = checked_parameters(arch, parameters)
    examples = checked_examples(arch, Examples(X, Y, sample_weight), parameters["W1"].dtype)
    masks = checked_masks(arch, masks, examples.X, training)

    cache = forward(arch, parameters, examples.X, masks, training)
    J = cost(arch, parameters, cache[f"Z{arch.L}"], examples.Y, examples.weight)
    return cache | {"J": J} | backward(arch, parameters, examples, cache, masks, training)
