"""Check gradients by finite differences: nudge each parameter and watch the cost."""

from collections.abc import Callable

import numpy as np

from scratch_ref.architecture import Architecture
from scratch_ref.inputs import checked, checked_examples, checked_masks, checked_parameters
from scratch_ref.notation import Array, Masks, Parameters, Trace
from scratch_ref.propagation import cost, forward, trace
from scratch_ref.training.batches import Examples


def numerical_gradients(J: Callable[[Parameters], float], parameters: Parameters, h: float = 1e-6) -> Trace:
    """Estimate gradients by central differences: (J(θ + h) − J(θ − h)) / 2h for each element θ.

    Parameters
    ----------
    J : function
        Takes the parameters, and returns the cost.
    parameters : dict of arrays
        Where to take the gradient.
    h : float
        The step. A larger one suffers from curvature, and a smaller one from rounding.

    Returns
    -------
    dict of arrays
        The gradient of each parameter, named dW1, db1, …

    Examples
    --------
    >>> numerical_gradients(lambda p: (p["w"] ** 2).sum(), {"w": np.array([3.0])})
    {'dw': array([6.])}
    """
    nudged = {name: np.array(values, np.float64) for name, values in parameters.items()}
    gradients = {}
    for name, values in nudged.items():
        gradient = gradients[f"d{name}"] = np.empty_like(values)
        for index, theta in np.ndenumerate(values):
            values[index] = theta + h
            above = J(nudged)
            values[index] = theta - h
            below = J(nudged)
            values[index] = theta
            gradient[index] = (above - below) / (2 * h)
    return gradients


def gradient_check(
    arch: Architecture,
    parameters: Parameters,
    X: Array,
    Y: Array,
    *,
    gradients: Trace | None = None,
    sample_weight: Array | None = None,
    masks: Masks | None = None,
    training: bool = False,
) -> dict[str, float]:
    """Compare gradients with finite differences, in float64.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays
        W1, b1, W2, …, as from `initialize`.
    X, Y : arrays of shape (n0, m) and (nL, m)
        Inputs and targets, with a column per example.
    gradients : dict of arrays, optional
        Your dW1, db1, … By default the reference's own are checked.
    sample_weight : array of shape (m,), optional
        Each example's weight in the cost.
    masks : dict of arrays, optional
        Dropout masks, from `dropout_masks`. In training they default to those of seed 0.
    training : bool
        Whether to apply dropout, and to normalise with the batch's own statistics.

    Returns
    -------
    dict of float
        ‖given − numerical‖ / (‖given‖ + ‖numerical‖) for each gradient. Expect 1e-6 or less when it is
        right, unless a Z lies on a kink or the gradient is nearly zero.

    Examples
    --------
    >>> from scratch_ref import initialize
    >>> arch = Architecture((2, 3, 1), "tanh")
    >>> distances = gradient_check(arch, initialize(arch), X=[[0.5], [2.0]], Y=[[1.0]])
    >>> max(distances.values()) < 1e-6
    True
    """
    parameters = checked_parameters(arch, {name: np.asarray(p, float) for name, p in parameters.items()})
    X, Y, weight = checked_examples(arch, Examples(X, Y, sample_weight), np.dtype(float))
    masks = checked_masks(arch, masks, X, training)
    if gradients is None:
        gradients = trace(arch, parameters, X, Y, sample_weight=weight, masks=masks, training=training)

    def J(trainable: Parameters) -> float:
        nudged = parameters | trainable
        ZL = forward(arch, nudged, X, masks, training)[f"Z{arch.L}"]
        return float(cost(arch, nudged, ZL, Y, weight))

    numerical = numerical_gradients(J, {name: parameters[name] for name in arch.trainable})
    return {
        name: relative_distance(checked(name, gradients[name], values.shape, values.dtype), values)
        for name, values in numerical.items()
    }


def relative_distance(a: Array, b: Array) -> float:
    size = np.linalg.norm(a) + np.linalg.norm(b)
    return float(np.linalg.norm(a - b) / size) if size else 0.0
