"""Judge an epoch's parameters on examples that training does not see."""

import numpy as np

from scratch_ref.architecture import Architecture
from scratch_ref.notation import Parameters
from scratch_ref.propagation import forward, losses
from scratch_ref.training.batches import Examples

SOFTENINGS = (1.0, 0.85, 0.7, 0.55, 0.4)
BLOCK = 1024  # examples at a time, since `forward` keeps every layer's values


def blend(average: Parameters, latest: Parameters, memory: float) -> Parameters:
    """A moving average over epochs. Steps jitter about a minimum, and their average lies closer to it."""
    return {name: memory * average[name] + (1 - memory) * latest[name] for name in latest}


def validate(
    arch: Architecture, parameters: Parameters, examples: Examples, calibrate: bool
) -> tuple[float, Parameters]:
    """Return the mean loss, and the parameters that reach it.

    A classifier grows over-confident long before it stops getting better at telling the classes apart, and
    its loss rises too early. Calibrating scales ZL down, inside the last layer, so that training can go on.
    """
    blocks = (examples.X[:, start : start + BLOCK] for start in range(0, examples.m, BLOCK))
    ZL = np.hstack([forward(arch, parameters, X)[f"Z{arch.L}"] for X in blocks])
    factors = SOFTENINGS if calibrate and arch.task != "regression" else (1.0,)
    loss = {f: float(losses(arch, f * ZL, examples.Y, examples.weight).mean()) for f in factors}
    best = min(factors, key=loss.__getitem__)
    return loss[best], parameters | {name: best * parameters[name] for name in (f"W{arch.L}", f"b{arch.L}")}
