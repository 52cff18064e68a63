"""One step of plain gradient descent, by the reference's own optimizer."""

import numpy as np

from keras_dnn.teaching.data import mean_cost
from scratch_ref import Architecture, Examples, Settings
from scratch_ref.notation import Array, Parameters, Trace
from scratch_ref.optimizers import SGD


def descend(arch: Architecture, parameters: Parameters, trace: Trace, sgd: Settings) -> Parameters:
    updated = {name: values.copy() for name, values in parameters.items()}
    for name in arch.trainable:
        SGD(sgd, updated[name]).step(trace[f"d{name}"], sgd.learning_rate)
    return updated


@np.errstate(over="ignore", invalid="ignore")
def safe_settings(arch: Architecture, parameters: Parameters, trace: Trace, X: Array, Y: Array) -> Settings:
    """The first of the rates 0.1, 0.01, … that does not overshoot. A target in dollars needs a tiny one."""
    for power in range(1, 31):
        sgd = Settings(optimizer="sgd", learning_rate=10.0**-power)
        if mean_cost(arch, descend(arch, parameters, trace, sgd), Examples(X, Y)) <= trace["J"]:
            break
    return sgd
